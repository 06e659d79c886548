/* The recent past as a list of steps: the segments in the region, and the files of older ones. */
#ifndef PROF_DIRECTORY_RECENT_H
#define PROF_DIRECTORY_RECENT_H

#include "directory/files.h"
#include "profile/load_recent.h"

typedef struct {
    prof_recent_segment segment; /* its handle is 0 for a file */
    prof_file file;
} prof_recent_step;

/*
 * Fills an empty array with the prof_recent_steps that overlap [from, until), oldest first. If the
 * directory cannot be read, it lists the segments and fails.
 */
bool prof_steps_find(prof_buffer *steps, int64_t from_unix_ns, int64_t until_unix_ns,
                     prof_error *error);

/* Returns how much of [from, until) `steps` cover. Those of two masters may overlap. */
int64_t prof_steps_recorded(const prof_buffer *steps, int64_t from_unix_ns, int64_t until_unix_ns);

/* Loads the description and the samples of `steps`. A file that cannot be read gets a note. */
bool prof_steps_load(prof_profile *profile, const prof_buffer *steps, prof_error *error);

/* Adds `steps` as the base of a difference, scaled to the profile's duration. */
bool prof_steps_load_as_base(prof_profile *profile, const prof_buffer *steps, prof_error *error);

/* Adds the step in `file` to `profile`. If it cannot be read, `*is_read` and `error` say so. */
bool prof_step_load_saved(prof_profile *profile, const prof_file *file, bool *is_read,
                          prof_error *error);

/* Fills an empty array with the prof_files of the steps, each series in order. */
bool prof_steps_list_saved(prof_buffer *files, prof_error *error);

/* Moves the steps whose segments another step has too from the listed `files` to `covered`. */
void prof_steps_set_covered_aside(prof_buffer *files, prof_buffer *covered);

#endif
