/* What /sched and /counters share: a capture of stats, and the frame of their answers. */
#ifndef PROF_HTTP_STATS_H
#define PROF_HTTP_STATS_H

#include "base/json.h"
#include "http/exchange.h"
#include "profile/profile.h"
#include "stats/names.h"

#define PROF_UNKNOWN (-1)

typedef struct {
    int32_t pid;
    const char *state; /* NULL for the sum of all workers */
    bool has_stats;
    int64_t usage[PROF_USAGE_END]; /* or PROF_UNKNOWN */
} prof_worker_stats;

typedef struct {
    prof_exchange *exchange;
    prof_profile description;   /* its id, duration and notes; it has no samples */
    prof_worker_stats *workers; /* by pid */
    size_t worker_count;
    size_t delivered;
    prof_worker_stats total; /* a stat is unknown here if it is for any that delivered */
    int64_t perf_refusal;    /* why workers were told not to use perf events, or 0 */
} prof_stats_report;

typedef struct {
    prof_event event;

    /* May be NULL. It adds to the settings, or refuses them. */
    bool (*adjust)(prof_exchange *exchange, prof_settings *settings);

    /* In the render thread: writes the body. If it fails without running out of memory, the
     * stats were garbage. */
    bool (*write)(prof_stats_report *stats);
} prof_stats_route;

/* A whole route. */
bool prof_stats_answer(prof_exchange *exchange, const prof_stats_route *route);

/* The index of a worker that has stats, or PROF_NO_INDEX. */
uint32_t prof_stats_report_find(const prof_stats_report *stats, int32_t pid);

/* "cause. Fix." for a refusal of engines/perf/support.h; it lasts as long as the stats. */
const char *prof_stats_report_explain(prof_stats_report *stats, int64_t refusal);

prof_json prof_stats_report_begin_json(const prof_stats_report *stats);
prof_json prof_stats_report_worker_json(prof_json workers, const prof_worker_stats *worker);
bool prof_stats_report_finish_json(const prof_stats_report *stats, prof_json document);

/* PROF_UNKNOWN is null in JSON and "-" in text. */
void prof_stat_json(prof_json parent, const char *name, int64_t amount);
void prof_stat_column(prof_buffer *out, int width, int64_t amount, prof_unit unit);

void prof_stats_report_heading(const prof_stats_report *stats);

/* Ends a row of a table with the worker's pid, or "all", and its state unless that is complete. */
void prof_stats_report_end_row(prof_buffer *out, const prof_worker_stats *worker);
void prof_stats_report_notes(const prof_stats_report *stats);

#endif
