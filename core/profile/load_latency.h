/* The part of loading a capture that only event=latency has, and what load.c lends it. */
#ifndef PROF_PROFILE_LOAD_LATENCY_H
#define PROF_PROFILE_LOAD_LATENCY_H

#include "profile/profile.h"
#include "store/layout.h"

struct prof_load;

/* Fills `labels` from what a record has. `tags` may be 0. False if they are garbage. */
bool prof_load_labels(struct prof_load *load, uint64_t label, int32_t pid, prof_ref tags,
                      prof_labels *labels);

/* Fills `sites` from `leaf`, unless that is 0, and `callers`. Returns the depth; 0 for garbage. */
size_t prof_load_stack(struct prof_load *load, prof_frame leaf, prof_ref callers,
                       uint32_t sites[PROF_MAX_DEPTH]);

/*
 * Adds the durations, request counts and slowest requests of `capture`, and scales its samples,
 * which begin at index `first`, to the exact time that they stand for. If `base_scale` is not 0,
 * they are the base of a difference. False if the capture is damaged.
 */
bool prof_load_latency(struct prof_load *load, prof_profile *profile, const prof_capture *capture,
                       size_t first, double base_scale);

#endif
