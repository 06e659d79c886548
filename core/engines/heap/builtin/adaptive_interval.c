#include "engines/heap/builtin/adaptive_interval.h"

#include <math.h>

#include "base/clock.h"

int64_t prof_adaptive_interval_next(prof_adaptive_interval *state, int64_t samples, int64_t now_ns)
{
    double taken = (double)(samples - state->samples_before);
    double burst = fmin(taken, PROF_INTERVAL_BURST);
    double bytes = burst * (double)state->interval + (taken - burst) * PROF_INTERVAL_LONGEST;
    double seconds = (double)(now_ns - state->since_ns) / (double)PROF_SECOND;
    bool is_exempt = !state->is_sparing && samples < PROF_INTERVAL_FIRST_SAMPLES &&
                     bytes <= PROF_INTERVAL_BURST * PROF_INTERVAL_SHORTEST;

    *state = (prof_adaptive_interval){PROF_INTERVAL_SHORTEST, now_ns, samples, state->is_sparing};
    while (!is_exempt && state->interval < PROF_INTERVAL_LONGEST &&
           bytes / (double)state->interval > seconds * PROF_INTERVAL_SAMPLES_A_SECOND) {
        state->interval *= 2;
    }
    return state->interval;
}
