/* Activities: what a sample was spent on, in an operator's words. Its stack decides. */
#ifndef PROF_PROFILE_ACTIVITY_H
#define PROF_PROFILE_ACTIVITY_H

#include "profile/profile.h"

typedef enum {
    PROF_ACTIVITY_OTHER,
    PROF_ACTIVITY_TLS_HANDSHAKE,
    PROF_ACTIVITY_TLS,
    PROF_ACTIVITY_COMPRESSION,
    PROF_ACTIVITY_REGEX,
    PROF_ACTIVITY_SCRIPT,
    PROF_ACTIVITY_WAF,
    PROF_ACTIVITY_AUTH,
    PROF_ACTIVITY_CONFIGURATION,
    PROF_ACTIVITY_LOGGING,
    PROF_ACTIVITY_FILE,
    PROF_ACTIVITY_NETWORK,
    PROF_ACTIVITY_MEMORY,
    PROF_ACTIVITY_HTTP,
    PROF_ACTIVITY_END,
} prof_activity;

extern const char *const prof_activity_names[PROF_ACTIVITY_END];

/* The root of stacks whose callers were left out to keep a profile small. */
#define PROF_FOLDED "[folded]"

/* Such a sample keeps the activity that its whole stack had. */
bool prof_sample_is_folded(const prof_profile *profile, const prof_sample *sample);

/*
 * Sets `labels.activity` in every sample of a symbolized `profile`. prof_view_filter does this
 * first, while the stacks are whole. False when out of memory.
 */
bool prof_assign_activities(prof_profile *profile);

#endif
