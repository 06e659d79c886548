/*
 * CPU samples are timed by the kernel's tick, which overcharges some tasks and undercharges others
 * when they compete for a core. The scheduler's own clock is exact, so the ratio of the two clocks
 * over the capture corrects the samples. It does not depend on them: a thread that was missed
 * still shows as a gap to the kernel's count.
 */
#ifndef PROF_PROFILE_CALIBRATE_H
#define PROF_PROFILE_CALIBRATE_H

#include "profile/profile.h"
#include "store/layout.h"

/* Corrects the samples from index `first` on, which came from this pinned capture. */
void prof_calibrate(prof_profile *profile, size_t first, const prof_capture *capture);

#endif
