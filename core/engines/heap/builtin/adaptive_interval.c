#include "engines/heap/builtin/adaptive_interval.h"

#include "base/clock.h"

int64_t prof_adaptive_interval_next(prof_adaptive_interval *pace, int64_t samples, int64_t now_ns)
{
    double bytes = (double)(samples - pace->samples_before) * (double)pace->interval;
    double affordable =
        (double)(now_ns - pace->since_ns) / (double)PROF_SECOND * PROF_INTERVAL_SAMPLES_A_SECOND;

    *pace = (prof_adaptive_interval){PROF_INTERVAL_SHORTEST, now_ns, samples};
    while (samples >= PROF_INTERVAL_FIRST_SAMPLES && pace->interval < PROF_INTERVAL_LONGEST &&
           bytes / (double)pace->interval > affordable) {
        pace->interval *= 2;
    }
    return pace->interval;
}
