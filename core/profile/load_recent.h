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
} prof_recent_step;

/* Fills an empty array of prof_recent_step with those that overlap [from, until), oldest first. */
void prof_find_steps(prof_buffer *steps, int64_t from_unix_ns, int64_t until_unix_ns);

/* Describes the profile by these steps, and adds their samples. Steps may have gone meanwhile. */
bool prof_load_steps(prof_profile *profile, const prof_buffer *steps, prof_error *error);

/* Adds them as the base of a difference, scaled to the profile's duration. */
bool prof_load_steps_as_base(prof_profile *profile, const prof_buffer *steps, prof_error *error);

#endif
