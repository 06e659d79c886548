/*
 * The figures of event=latency: percentiles and causes by location, and the slowest requests. They
 * come from a profile that is named and filtered. Strings are the profile's.
 */
#ifndef PROF_PROFILE_LATENCY_H
#define PROF_PROFILE_LATENCY_H

#include "profile/view.h"

/* A stack in a few words: "upstream 127.0.0.1:9000, first byte", or "ngx.sleep (auth.lua:6)". */
typedef struct {
    const char *name;
    int64_t ns;
    int64_t base_ns;
    int64_t samples; /* in a snapshot, requests */
} prof_latency_cause;

/* A run of a summary's `all_causes`, largest first. */
typedef struct {
    size_t first;
    size_t count;
    int64_t total_ns;
} prof_causes;

/* All are 0 if there are no requests. A percentile is exact to a 32nd. */
typedef struct {
    int64_t requests;
    int64_t in_flight; /* of those, at the end: they count with their time until then */
    int64_t p50_ns;
    int64_t p90_ns;
    int64_t p99_ns;
    int64_t max_ns;
} prof_percentiles;

typedef struct {
    const char *server;
    const char *location;
    prof_percentiles times;
    prof_percentiles base;     /* not scaled */
    prof_percentiles upgraded; /* connections, which are in no other figure */
    prof_causes causes;        /* of all its requests */
    prof_causes tail;          /* of the slowest 1%; in a snapshot, of all */
} prof_location_latency;

typedef struct {
    const prof_slow_request *request;
    prof_causes causes;
} prof_slow_breakdown;

typedef struct {
    prof_buffer locations; /* of prof_location_latency, those that took most time first */
    prof_buffer slowest;   /* of prof_slow_breakdown, slowest first */
    prof_causes causes;    /* of the whole profile; in a difference, the largest change first */
    prof_percentiles times;
    prof_percentiles upgraded;
    prof_buffer all_causes; /* of prof_latency_cause */
    prof_map by_name;       /* see prof_latency_of */
} prof_latency_summary;

/* Sums `profile`. Free `summary` even if this fails. */
bool prof_latency_build(prof_latency_summary *summary, prof_profile *profile);
void prof_latency_free(prof_latency_summary *summary);

/* Returns the figures of the location in `labels`, or NULL. */
const prof_location_latency *prof_latency_of(const prof_latency_summary *summary,
                                             const prof_labels *labels);

static inline const prof_latency_cause *prof_cause_at(const prof_latency_summary *summary,
                                                      prof_causes causes, size_t index)
{
    return &PROF_ITEMS(&summary->all_causes, prof_latency_cause)[causes.first + index];
}

/* Returns the name of the cause that a stack of `depth` `sites` shows. */
const char *prof_cause_name(prof_profile *profile, const uint32_t *sites, uint32_t depth);

#endif
