/* The figures that workers report for /sched and /counters. They renew them every second. */
#ifndef PROF_STATS_NAMES_H
#define PROF_STATS_NAMES_H

#include "capture/stats.h"

/* The flags in the settings of both events. */
#define PROF_CGROUP_READER 0x00ffffffU /* the pid of the one worker that reads the cgroup */
#define PROF_MAY_USE_PERF 0x01000000U
#define PROF_COUNT_CGROUP 0x02000000U

/* A figure's name. */
typedef enum {
    PROF_READING_ACCOUNT,        /* by prof_account: {is known, amount} */
    PROF_READING_SWITCH_RECORDS, /* see below */
    PROF_READING_PREEMPTIONS,    /* a histogram */
    PROF_READING_HANDLERS,       /* a histogram for each label */
    PROF_READING_THROTTLING,     /* by the cgroup's version: see below */
    PROF_READING_COUNTER,        /* by prof_perf_counter: see below */
    PROF_READING_CGROUP_COUNTER, /* the same */
} prof_reading;

/* What the kernel keeps count of without perf events. */
typedef enum {
    PROF_ACCOUNT_ELAPSED,
    PROF_ACCOUNT_CPU,
    PROF_ACCOUNT_RUNQUEUE_WAIT,
    PROF_ACCOUNT_VOLUNTARY,
    PROF_ACCOUNT_INVOLUNTARY,
    PROF_ACCOUNT_MIGRATIONS,
    PROF_ACCOUNT_FAULTS,
    PROF_ACCOUNT_END,
} prof_account;

enum {
    PROF_SWITCHES_WATCHED, /* threads */
    PROF_SWITCHES_UNWATCHED,
    PROF_SWITCHES_REFUSAL, /* why those are not */
    PROF_SWITCHES_LOST,    /* records */
};

enum {
    PROF_THROTTLING_LIMIT, /* thousandths of a CPU; 0 if there is none */
    PROF_THROTTLING_PERIODS,
    PROF_THROTTLING_THROTTLED_PERIODS,
    PROF_THROTTLING_NS,
};

/* Those that have no other source come first, when descriptors are short. */
typedef enum {
    PROF_COUNTER_CYCLES,
    PROF_COUNTER_INSTRUCTIONS,
    PROF_COUNTER_CACHE_MISSES,
    PROF_COUNTER_BRANCH_MISSES,
    PROF_COUNTER_CACHE_REFERENCES,
    PROF_COUNTER_BRANCHES,
    PROF_COUNTER_TASK_CLOCK,
    PROF_COUNTER_PAGE_FAULTS,
    PROF_COUNTER_CONTEXT_SWITCHES,
    PROF_COUNTER_CPU_MIGRATIONS,
    PROF_COUNTER_END,
} prof_perf_counter;

enum {
    PROF_COUNT_STATUS, /* minus a refusal, or one of the two below */
    PROF_COUNT_VALUE,
    PROF_COUNT_ENABLED,
    PROF_COUNT_RUNNING,
};

enum {
    PROF_COUNTS_EVERYTHING = 1,
    PROF_COUNTS_USER_SPACE,
};

/* Replaces this worker's figure. The first value goes last, since it vouches for the rest. */
static inline void prof_reading_set(prof_capture *capture, prof_reading name, unsigned index,
                                    const int64_t values[PROF_MAX_VALUES])
{
    prof_counter *figure = prof_figure(capture, (uint16_t)name, (uint16_t)index, 0);

    for (size_t i = PROF_MAX_VALUES; figure != NULL && i-- > 0;) {
        figure[i] = values[i];
    }
}

#endif
