/* The stats that workers report for /sched and /counters. They renew them every second. */
#ifndef PROF_STATS_NAMES_H
#define PROF_STATS_NAMES_H

#include "capture/stats.h"

/* The flags in the settings of both events. */
#define PROF_CGROUP_READER 0x00ffffffU /* the pid of the one worker that reads the cgroup */
#define PROF_MAY_USE_PERF 0x01000000U
#define PROF_COUNT_CGROUP 0x02000000U

/* A stat's name. */
typedef enum {
    PROF_STAT_USAGE,          /* by prof_usage_stat: {is known, amount} */
    PROF_STAT_SWITCH_RECORDS, /* see below */
    PROF_STAT_PREEMPTIONS,    /* a histogram */
    PROF_STAT_HANDLERS,       /* a histogram for each label */
    PROF_STAT_THROTTLING,     /* by the cgroup's version: see below */
    PROF_STAT_COUNTER,        /* by prof_perf_counter: see below */
    PROF_STAT_CGROUP_COUNTER, /* the same */
} prof_stat_name;

/* What the kernel keeps count of without perf events. */
typedef enum {
    PROF_USAGE_ELAPSED,
    PROF_USAGE_CPU,
    PROF_USAGE_RUNQUEUE_WAIT,
    PROF_USAGE_VOLUNTARY,
    PROF_USAGE_INVOLUNTARY,
    PROF_USAGE_MIGRATIONS,
    PROF_USAGE_FAULTS,
    PROF_USAGE_END,
} prof_usage_stat;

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

/* Replaces this worker's stat. The first value goes last, since it vouches for the rest. */
static inline void prof_stat_set(prof_capture *capture, prof_stat_name name, unsigned index,
                                 const int64_t values[PROF_MAX_VALUES])
{
    prof_counter *stat = prof_stat(capture, (uint16_t)name, (uint16_t)index, 0);

    for (size_t i = PROF_MAX_VALUES; stat != NULL && i-- > 0;) {
        stat[i] = values[i];
    }
}

#endif
