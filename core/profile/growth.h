/* How much of the workers' resident memory a heap profile explains. */
#ifndef PROF_PROFILE_GROWTH_H
#define PROF_PROFILE_GROWTH_H

#include "profile/profile.h"

/* Fills `profile->growth` and says what is left and what could see it. Call it before filtering. */
void prof_explain_growth(prof_profile *profile);

/* Afterwards: whether more is left than sampling, allocators and the profiler account for. */
bool prof_growth_is_unexplained(const prof_profile *profile);

#endif
