/* What the files of this folder share. All is signal-safe, unless it says otherwise. */
#ifndef PROF_STATS_COLLECT_H
#define PROF_STATS_COLLECT_H

#include "context/threads.h"
#include "stats/stats.h"
#include "store/table.h"

#define PROF_CGROUP_LEVELS 16
#define PROF_LIMIT_STATS (PROF_STAT_THROTTLED_NS - PROF_STAT_LIMIT_MILLICPUS + 1)

/* The CPU limits of this process's cgroup and of its ancestors. */
typedef struct {
    unsigned version; /* 0 if no cgroup could be read */
    int64_t levels[PROF_CGROUP_LEVELS][PROF_LIMIT_STATS];
} prof_cpu_limits;

/* A session's `state`. */
typedef struct {
    bool is_stopping;
    bool lacks_threads;                           /* they could not all be listed */
    int64_t stats[PROF_STAT_CGROUP_VERSION];      /* those that each tick copies to the capture */
    int64_t at_start[PROF_STAT_RUNQUEUE_WAIT_NS]; /* those of the whole process */

    size_t ring_size; /* for the next thread's switch records; 0 if none are recorded */
    prof_cpu_limits limits_at_start;

    prof_perf_counter opening;
    int counter_status[2 * PROF_COUNTER_END]; /* the worker's, then the cgroup's: see counters.c */
} prof_stats_state;

/* Returns this worker's record with that key, zero at first, or NULL if there is no room. */
prof_counter *prof_stats_put(prof_capture *capture, prof_stats_name name, unsigned index,
                             uint64_t label);

/* Returns that record of worker `pid`, or NULL if there is none. */
prof_counter *prof_stats_find(const prof_capture *capture, int32_t pid, prof_stats_name name,
                              unsigned index);

/* Replaces this worker's `stat` in the capture with `amount`. */
void prof_stat_set(const prof_session *session, prof_stat stat, int64_t amount);

/* usage.c: what getrusage and /proc tell. Reading brings the state's stats up to date. */
void prof_usage_start(prof_session *session);
void prof_usage_add_thread(size_t entry);
void prof_usage_read_process(prof_stats_state *state);
prof_thread_visitor prof_usage_read_thread;

/* switches.c: how long preempted threads wait. Draining moves records into the histogram. */
size_t prof_switches_ring_size(const prof_capture *capture);
prof_thread_visitor prof_switches_open, prof_switches_drain, prof_switches_close;

/* throttling.c: the most throttled CPU limit above this process. */
void prof_cpu_limits_read(prof_cpu_limits *limits);
void prof_throttling_write(const prof_session *session);

/* handlers.c: how long an event loop's handlers run. */
void prof_handlers_start(prof_session *session);
void prof_handlers_stop(prof_session *session);

/* counters.c: perf's counters. The check, which is not signal-safe, is for counting a cgroup. */
bool prof_counters_check_cgroup(prof_error *error);
void prof_counters_open_cgroup(prof_session *session);
void prof_counters_open_threads(prof_session *session, int refusal);
void prof_counters_write(const prof_session *session);
void prof_counters_close(const prof_session *session);

/* memory.c: fills in the `stats` of `pid` that workers leave to the reader. Not signal-safe. */
void prof_memory_stats_complete(int32_t pid, int64_t stats[PROF_STAT_END]);

#endif
