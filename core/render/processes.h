/* The processes that are not sampled, and draining workers, in JSON and in text. */
#ifndef PROF_RENDER_PROCESSES_H
#define PROF_RENDER_PROCESSES_H

#include "base/json.h"
#include "profile/profile.h"

/* Adds `processes` and `processes_scope` to `document`. */
void prof_processes_json(prof_json document, const prof_profile *profile);

/* Adds `draining` to the object of worker `pid`: null unless it is. */
void prof_draining_json(prof_json worker, const prof_profile *profile, int32_t pid);

/* Appends a few lines on those that matter, and returns their number. */
size_t prof_processes_write(prof_buffer *out, prof_profile *profile, size_t width);

#endif
