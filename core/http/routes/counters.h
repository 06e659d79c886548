/* The answer of /counters, between reading the stats and writing them. */
#ifndef PROF_HTTP_ROUTES_COUNTERS_H
#define PROF_HTTP_ROUTES_COUNTERS_H

#include "http/stats.h"

typedef struct {
    const char *name; /* as perf spells it */
    const char *column;
    prof_perf_counter counter;
    prof_unit unit;
    prof_usage_stat other_source; /* PROF_USAGE_END if there is none */
} prof_counter_info;

/* In the order in which they are shown. */
extern const prof_counter_info prof_counter_infos[PROF_COUNTER_END];

typedef struct {
    int64_t value;      /* scaled; or PROF_UNKNOWN */
    const char *reason; /* why perf did not count it, or NULL */
    const char *source;
    bool is_user_space_only;
    double counted_share; /* of the time; below 1 if it took turns on a hardware counter */
} prof_counted;

typedef struct {
    prof_counted of[PROF_COUNTER_END]; /* by prof_perf_counter */
} prof_counts;

typedef struct {
    prof_stats_report *stats;
    bool is_of_cgroup;
    prof_counts *workers;
    prof_counts total; /* the cgroup's, or the sum of the workers' */
} prof_counters_report;

/* Instructions per cycle; negative if that is unknown. */
double prof_counts_ipc(const prof_counts *counts);

bool prof_counters_write_json(const prof_counters_report *report);
bool prof_counters_write_text(const prof_counters_report *report);

#endif
