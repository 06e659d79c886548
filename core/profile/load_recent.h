/* A stretch of the continuous CPU recording as one profile. */
#ifndef PROF_PROFILE_LOAD_RECENT_H
#define PROF_PROFILE_LOAD_RECENT_H

#include "base/error.h"
#include "profile/profile.h"
#include "store/layout.h"

typedef struct {
    prof_handle handle;
    int64_t from_unix_ns;
    int64_t duration_ns;
} prof_recent_segment;

/* Fills an empty array with the prof_recent_segments that overlap [from, until), oldest first. */
void prof_find_segments(prof_buffer *segments, int64_t from_unix_ns, int64_t until_unix_ns);

/* Loads the description and the samples of `segments`, skipping any that have been evicted. */
bool prof_load_segments(prof_profile *profile, const prof_buffer *segments, prof_error *error);

/* Adds `segments` as the base of a difference, scaled to the profile's duration. */
bool prof_load_segments_as_base(prof_profile *profile, const prof_buffer *segments,
                                prof_error *error);

#endif
