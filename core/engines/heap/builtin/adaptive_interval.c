#include "engines/heap/builtin/adaptive_interval.h"

#include "base/clock.h"

int64_t prof_adaptive_interval_next(prof_adaptive_interval *state, int64_t samples, int64_t now_ns)
{
    double bytes = (double)(samples - state->samples_before) * (double)state->interval;
    double affordable =
        (double)(now_ns - state->since_ns) / (double)PROF_SECOND * PROF_INTERVAL_SAMPLES_A_SECOND;

    *state = (prof_adaptive_interval){PROF_INTERVAL_SHORTEST, now_ns, samples};
    while (samples >= PROF_INTERVAL_FIRST_SAMPLES && state->interval < PROF_INTERVAL_LONGEST &&
           bytes / (double)state->interval > affordable) {
        state->interval *= 2;
    }
    return state->interval;
}
