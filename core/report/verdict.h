/* The parameter `max`: whether CPU per request has grown by more than that. */
#ifndef PROF_REPORT_VERDICT_H
#define PROF_REPORT_VERDICT_H

#include "profile/view.h"

/*
 * Sets the `verdict` of `profile`, a filtered difference of CPU that is weighed by time, and adds a
 * note that explains it. `max` is 0.1 for 10%. False when out of memory.
 */
bool prof_judge(prof_profile *profile, const prof_view *view, double max);

#endif
