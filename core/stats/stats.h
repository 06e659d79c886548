/*
 * Stats: numbers that have no stacks, for the events sched, counters and memory.
 *
 * A capture of PROF_KIND_STATS has neither engine nor period. Each worker writes its stats into the
 * capture about once a second and at the end, or just once for memory. report/stats/ reads them.
 */
#ifndef PROF_STATS_STATS_H
#define PROF_STATS_STATS_H

#include "allocators/allocator.h"
#include "sampling/engine.h"

#define PROF_UNKNOWN (-1)

/* The flags in the settings. */
enum {
    PROF_STATS_WHOLE_CGROUP = 1,     /* counters: count the cgroup besides each worker */
    PROF_STATS_ALLOCATOR_REPORT = 2, /* memory: add the allocator's own report */
    PROF_STATS_TOTALS_ONLY = 4,      /* sched: time neither handlers nor preemptions */
};

/* In the order of opening. Those with no other source come first, in case descriptors run out. */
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

/* The stats of one perf counter. */
enum {
    PROF_COUNT_REFUSAL,         /* why it did not count (engines/perf/support.h), or 0 */
    PROF_COUNT_USER_SPACE_ONLY, /* 0 or 1 */
    PROF_COUNT_MILLIONTHS,      /* of the time, for which it had a hardware counter */
    PROF_COUNT_VALUE,           /* scaled to the whole time */
    PROF_COUNT_STATS,
};

/* A worker's stats. Each is an amount of 0 or more, or PROF_UNKNOWN. */
typedef enum {
    PROF_STAT_ELAPSED_NS, /* the time that the others cover; unknown until the worker delivers */

    /* What the kernel counts without perf events, for sched and counters. */
    PROF_STAT_CPU_NS,
    PROF_STAT_VOLUNTARY_SWITCHES,
    PROF_STAT_INVOLUNTARY_SWITCHES,
    PROF_STAT_PAGE_FAULTS,
    PROF_STAT_RUNQUEUE_WAIT_NS,
    PROF_STAT_MIGRATIONS,

    /* How complete the histogram of preemptions is. */
    PROF_STAT_WATCHED_THREADS,
    PROF_STAT_UNWATCHED_THREADS,
    PROF_STAT_WATCH_REFUSAL, /* why those are not watched, or 0 */
    PROF_STAT_LOST_RECORDS,

    /* The cgroup's CPU limit, from the worker that began the capture. */
    PROF_STAT_CGROUP_VERSION,
    PROF_STAT_LIMIT_MILLICPUS, /* 0 if there is no limit */
    PROF_STAT_PERIODS,
    PROF_STAT_THROTTLED_PERIODS,
    PROF_STAT_THROTTLED_NS,

    /* Memory, in bytes. The allocator's totals are in the order of its `total_names`. */
    PROF_STAT_RSS,
    PROF_STAT_PSS,
    PROF_STAT_PRIVATE_DIRTY,
    PROF_STAT_SWAP,
    PROF_STAT_ALLOCATOR,

    /* PROF_COUNT_STATS for each counter. The cgroup's come from the worker that began it. */
    PROF_STAT_COUNTERS = PROF_STAT_ALLOCATOR + PROF_MOST_TOTALS,
    PROF_STAT_CGROUP_COUNTERS = PROF_STAT_COUNTERS + PROF_COUNTER_END * PROF_COUNT_STATS,
    PROF_STAT_END = PROF_STAT_CGROUP_COUNTERS + PROF_COUNTER_END * PROF_COUNT_STATS,
} prof_stat;

/* The `name` in a prof_stat_key, and what its `index` is. */
typedef enum {
    PROF_STATS_AMOUNTS,     /* prof_stat / PROF_MAX_VALUES */
    PROF_STATS_PREEMPTIONS, /* a histogram's bucket */
    PROF_STATS_HANDLERS,    /* the same, for each label */
    PROF_STATS_REPORT,      /* a piece of the allocator's report */
} prof_stats_name;

/*
 * Completes the `settings` of sched or counters with what this host allows, or refuses them. Call
 * it in the thread that will wait for the capture; for more than totals, after prof_perf_warm_up.
 */
bool prof_stats_check(prof_settings *settings, prof_error *error);

/* Start, update and end this worker's stats in `session`. Signal-safe; one call at a time. */
void prof_stats_start(prof_session *session);
void prof_stats_tick(prof_session *session);
void prof_stats_stop(prof_session *session);

/* Writes this worker's memory stats into `session`. Not signal-safe. */
void prof_stats_snapshot(prof_session *session);

/* Reads all the `stats` of worker `pid`, with garbage as unknown. Slow: for the render thread. */
void prof_stats_read(const prof_capture *capture, int32_t pid, int64_t stats[PROF_STAT_END]);

/* Appends the allocator's own report from worker `pid` to `out`. */
void prof_stats_read_allocator_report(const prof_capture *capture, int32_t pid, prof_buffer *out);

/* Adds `amount` to `*sum`. Returns false if either is negative, or too large to be true. */
static inline bool prof_stat_add(int64_t *sum, int64_t amount)
{
    return amount >= 0 && *sum >= 0 && !__builtin_add_overflow(*sum, amount, sum) &&
           *sum <= PROF_MAX_AMOUNT;
}

#endif
