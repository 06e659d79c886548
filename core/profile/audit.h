/* Checks a loaded profile against what else is known, before any filter narrows it. */
#ifndef PROF_PROFILE_AUDIT_H
#define PROF_PROFILE_AUDIT_H

#include "profile/profile.h"

/*
 * Notes missing workers, lost samples, and CPU totals that the kernel disagrees with, once. Returns
 * how many of the profile's notes then come first and are on missing data, not on precision.
 */
size_t prof_audit(prof_profile *profile);

/*
 * Adds the note for a profile that has no samples, or none for `filter` ("location=/a") unless that
 * is NULL. `requests` is how many were served under that filter.
 */
void prof_explain_empty(prof_profile *profile, const char *filter, int64_t requests);

/* Tells whether the capture still runs, and some worker keeps its samples until it stops. */
bool prof_awaits_delivery(const prof_profile *profile);

/* Fills `profile->growth` with how much resident memory a heap profile explains; notes the rest. */
void prof_explain_growth(prof_profile *profile);

/* Tells whether `profile->growth` exceeds what sampling, allocators and the profiler explain. */
bool prof_growth_is_unexplained(const prof_profile *profile);

#endif
