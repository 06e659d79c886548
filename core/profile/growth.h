/* How much of the workers' resident memory a heap profile explains. */
#ifndef PROF_PROFILE_GROWTH_H
#define PROF_PROFILE_GROWTH_H

#include "profile/profile.h"

/* Fills `profile->growth`, and notes what is unexplained. Call it before filtering. */
void prof_explain_growth(prof_profile *profile);

/* Tells whether `profile->growth` exceeds what sampling, allocators and the profiler explain. */
bool prof_growth_is_unexplained(const prof_profile *profile);

#endif
