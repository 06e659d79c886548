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

/* Tells whether more than a sliver of `segment` lies in [from, until). */
bool prof_segment_overlaps(const prof_recent_segment *segment, int64_t from, int64_t until);

/* Adds the description and the samples of `segment`, unless it has been evicted. Oldest first. */
bool prof_load_segment(prof_profile *profile, const prof_recent_segment *segment,
                       prof_error *error);

/* The same for one or more segments that were `saved`. */
bool prof_load_saved_segment(prof_profile *profile, const prof_profile *saved, prof_error *error);

#endif
