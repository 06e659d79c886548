/* From a settled capture of stats to JSON or text. No request is needed. */
#ifndef PROF_REPORT_STATS_REPORT_H
#define PROF_REPORT_STATS_REPORT_H

#include "base/json.h"
#include "profile/profile.h"
#include "stats/stats.h"

typedef struct {
    const prof_worker *is; /* NULL for the sum of all workers */
    int64_t of[PROF_STAT_END];
} prof_worker_stats;

typedef struct {
    /* The caller sets these. */
    prof_capture *capture; /* pinned */
    uint32_t flags;        /* those of its settings */
    bool is_text;          /* memory has only JSON */
    prof_buffer *zones;    /* for memory: from prof_stats_copy_zones */
    prof_buffer *out;

    /* What prof_stats_report_write found. */
    size_t worker_count;
    size_t delivered;

    /* These last from prof_stats_report_load to prof_stats_report_free. */
    prof_profile description;   /* the capture's duration, workers and notes; it has no samples */
    prof_worker_stats *workers; /* by pid */
    int32_t unresponsive;       /* the first such worker's pid, or 0 */
    prof_worker_stats total;    /* a stat is unknown here if it is for any worker that delivered */
} prof_stats_report;

/* Reads the stats of `report->capture` and appends them to `report->out`. Run it as a job. */
bool prof_stats_report_write(prof_stats_report *report, prof_error *error);

/* Only reads them, and needs no `out`. Free `report` even if this fails. */
bool prof_stats_report_load(prof_stats_report *report, prof_error *error);
void prof_stats_report_free(prof_stats_report *report);

typedef struct {
    size_t size;
    size_t used;
    size_t failures;
    char name[256];
} prof_zone_copy;

/* Adds a prof_zone_copy of each shared zone. Only the server's own thread may read them. */
bool prof_stats_copy_zones(prof_buffer *zones, prof_error *error);

/* The rest is for the files of this folder. These three return false if the stats are garbage. */
bool prof_sched_report(prof_stats_report *report);
bool prof_counters_report(prof_stats_report *report);
bool prof_memory_report(prof_stats_report *report);

static inline bool prof_has_stats(const prof_worker_stats *worker)
{
    return worker->of[PROF_STAT_ELAPSED_NS] != PROF_UNKNOWN;
}

/* Returns the worker whose `stat` is the largest, or the total if there is no worker. */
const prof_worker_stats *prof_stats_most(const prof_stats_report *report, prof_stat stat);

/* Returns "cause. Fix." for a `refusal` of engines/perf/support.h. It lasts as long as `report`. */
const char *prof_stats_explain(prof_stats_report *report, int64_t refusal);

/* Begin the JSON document, add `worker` to the array `workers`, and end with the notes. */
prof_json prof_stats_begin_json(const prof_stats_report *report);
prof_json prof_stats_worker_json(prof_json workers, const prof_worker_stats *worker);
void prof_stats_finish_json(const prof_stats_report *report, prof_json document);

/* Write `amount`. PROF_UNKNOWN is null in JSON and "-" in text. */
void prof_stat_json(prof_json parent, const char *name, int64_t amount);
void prof_stat_column(prof_buffer *out, int width, int64_t amount, prof_unit unit);

/* Writes the line that says what was measured, for how long and in how many workers. */
void prof_stats_heading(const prof_stats_report *report);

/* Ends a table's row with the pid of `worker`, or "all", and its state unless that is complete. */
void prof_stats_end_row(prof_buffer *out, const prof_worker_stats *worker);

#endif
