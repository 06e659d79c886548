/* The answer of /sched, between reading the stats and writing them. */
#ifndef PROF_HTTP_ROUTES_SCHED_H
#define PROF_HTTP_ROUTES_SCHED_H

#include "http/stats.h"
#include "stats/histogram.h"

typedef struct {
    bool is_known; /* some thread's switches were recorded */
    int64_t lost_records;
    int64_t unwatched_threads;
    prof_histogram waits;
} prof_preemptions;

typedef struct {
    const char *server;
    const char *location;
    prof_histogram runs;
} prof_handler_times;

typedef struct {
    prof_stats_report *stats;
    prof_preemptions *preemptions; /* for each worker, then for all */
    unsigned cgroup_version;       /* 0 if the throttling is unknown */
    int64_t throttling[PROF_MAX_VALUES];
    bool has_event_loop;
    prof_handler_times *handlers; /* the longest run first */
    size_t handler_count;

    const char *finding; /* one word, for programs */
    const char *verdict;
} prof_sched_report;

static inline prof_preemptions *prof_sched_all_preemptions(const prof_sched_report *report)
{
    return &report->preemptions[report->stats->worker_count];
}

/* Fills in the finding and the verdict. */
void prof_sched_judge(prof_sched_report *report);

bool prof_sched_write_json(const prof_sched_report *report);
bool prof_sched_write_text(const prof_sched_report *report);

#endif
