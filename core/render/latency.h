/* The figures of event=latency, in text and in JSON. */
#ifndef PROF_RENDER_LATENCY_H
#define PROF_RENDER_LATENCY_H

#include "base/json.h"
#include "profile/latency.h"

/* Appends the tables of locations, causes and slowest requests, and returns their lines. */
size_t prof_latency_write(prof_buffer *out, prof_profile *profile, size_t max_lines);

/* Adds the percentiles and causes of the location in `labels` to `object`. */
void prof_latency_json_location(prof_json object, const prof_profile *profile,
                                const prof_latency_summary *summary, const prof_labels *labels);

/* Adds `causes`, `slowest`, `upgraded` and the figures of the whole profile to `root`. */
void prof_latency_json(prof_json root, prof_profile *profile, const prof_latency_summary *summary);

#endif
