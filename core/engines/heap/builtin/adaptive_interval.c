#include "engines/heap/builtin/adaptive_interval.h"

#include "base/clock.h"

int64_t prof_adaptive_interval_next(prof_adaptive_interval *state, prof_sample_counts counts,
                                    int64_t now_ns)
{
    double taken = (double)(counts.taken - state->before.taken);
    double freed = (double)(counts.freed - state->before.freed);
    double bytes = (double)(counts.bytes - state->before.bytes);
    double freed_bytes = freed < taken ? bytes * freed / taken : bytes;
    double seconds = (double)(now_ns - state->since_ns) / (double)PROF_SECOND;
    bool is_exempt = !state->is_sparing && counts.taken < PROF_INTERVAL_FIRST_SAMPLES &&
                     bytes <= PROF_INTERVAL_BURST * PROF_INTERVAL_SHORTEST &&
                     freed_bytes < PROF_INTERVAL_CHURN * PROF_INTERVAL_SHORTEST;
    int64_t interval = PROF_INTERVAL_SHORTEST;

    state->since_ns = now_ns;
    state->before = counts;
    while (!is_exempt && interval < PROF_INTERVAL_LONGEST &&
           bytes / (double)interval > seconds * PROF_INTERVAL_SAMPLES_A_SECOND) {
        interval *= 2;
    }
    return interval;
}
