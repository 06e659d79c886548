/*
 * Adapts the sampling interval of a capture that was given none. A short one finds a slow leak, but
 * costs a busy worker several percent. Each sample is weighed by the interval of its time, so a
 * change adds no bias.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_ADAPTIVE_INTERVAL_H
#define PROF_ENGINES_HEAP_BUILTIN_ADAPTIVE_INTERVAL_H

#include <stdbool.h>
#include <stdint.h>

/* A leak of 10 MB gives 300 samples, so its standard error is below 6%. */
#define PROF_INTERVAL_SHORTEST (INT64_C(32) * 1024)

/* jemalloc's default. */
#define PROF_INTERVAL_LONGEST (INT64_C(512) * 1024)

/* After so many samples in one tick, the rest of that tick has the longest interval. */
#define PROF_INTERVAL_BURST 2048

/* Freed samples show no leak. After each so many in one tick, the interval grows by this factor. */
#define PROF_INTERVAL_CHURN 320
#define PROF_INTERVAL_CHURN_FACTOR 4

/* So many have the shortest interval, below a burst and a churn a tick. Else so many a second. */
#define PROF_INTERVAL_FIRST_SAMPLES 16384
#define PROF_INTERVAL_SAMPLES_A_SECOND 250

#define PROF_INTERVAL_NOTE                                                                         \
    "A worker allocated so fast that it took fewer samples, to spare its CPU. The amounts allow "  \
    "for that. To keep one rate, give an interval, such as interval=32k."

/* What a session has sampled so far. */
typedef struct {
    int64_t taken;
    int64_t freed;
    int64_t bytes; /* the sum of the intervals that they were taken at */
} prof_sample_counts;

typedef struct {
    int64_t since_ns;
    prof_sample_counts before;
    bool is_sparing; /* not even the first samples may come faster */
} prof_adaptive_interval;

/* Returns the interval to use from `now_ns` on, given the `counts` so far. */
int64_t prof_adaptive_interval_next(prof_adaptive_interval *state, prof_sample_counts counts,
                                    int64_t now_ns);

#endif
