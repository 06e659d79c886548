/* Writes the requests that one worker has finished with into a capture. One thread uses it. */
#ifndef PROF_ENGINES_LATENCY_RESULTS_H
#define PROF_ENGINES_LATENCY_RESULTS_H

#include "base/hash.h"
#include "capture/durations.h"
#include "profiler.h"

#define PROF_TALLY_BITS 8

/* Zero it, and set `capture`, which is pinned, and `slower_ns`. */
typedef struct {
    prof_capture *capture;
    int64_t slower_ns;

    /* Counts wait here, so that a request touches no memory that workers share. */
    struct prof_duration_tally {
        prof_durations_key key;
        int64_t values[PROF_DURATIONS_VALUES];
    } tallies[1 << PROF_TALLY_BITS];

    _Atomic int64_t least_slow_ns; /* what a request must exceed to be among the slowest */
    size_t least_slow;
    size_t unwritten[PROF_SLOWEST]; /* each one's size, or 0 once it is in the capture */
    prof_tags slowest_tags[PROF_SLOWEST];
    prof_slow_request_key slowest[PROF_SLOWEST];
} prof_latency_results;

typedef struct {
    const prof_request_info *request;
    int status;            /* 0 if it is still in flight */
    const prof_tags *tags; /* if NULL, the adapter is asked when they are needed */
    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t covered_ns; /* the part of that within the capture */

    /* These add up to `covered_ns`, unless there are none. */
    size_t part_count;
    const prof_request_part *parts;
    const uint32_t *samples; /* of each part */
} prof_request_result;

/* Counts `result`. If it is slow enough, records its parts, and keeps it if among the slowest. */
void prof_results_add(prof_latency_results *results, const prof_request_result *result);

static inline struct prof_duration_tally *prof_results_tally(prof_latency_results *results,
                                                             prof_durations_key key)
{
    size_t index = prof_hash_index(key.label, PROF_TALLY_BITS) + key.bucket;

    return &results->tallies[index % (1 << PROF_TALLY_BITS)];
}

static inline void prof_tally_add(struct prof_duration_tally *counted, int64_t ns)
{
    counted->values[PROF_DURATIONS_COUNT]++;
    counted->values[PROF_DURATIONS_TOTAL] += ns;
    if (ns > counted->values[PROF_DURATIONS_MAX]) {
        counted->values[PROF_DURATIONS_MAX] = ns;
    }
}

/*
 * Counts a request of `ns` that lay wholly within the capture and has no parts. False, with nothing
 * counted, if it needs prof_results_add.
 */
static inline bool prof_results_add_plain(prof_latency_results *results, prof_label label,
                                          int64_t ns)
{
    prof_durations_key key = {.label = label, .bucket = (uint16_t)prof_duration_bucket(ns)};
    struct prof_duration_tally *counted = prof_results_tally(results, key);
    bool is_recorded = ns >= results->slower_ns;

    if (counted->key.label != label || counted->key.bucket != key.bucket ||
        counted->key.is_upgraded || (is_recorded && ns > results->least_slow_ns)) {
        return false;
    }
    prof_tally_add(counted, ns);
    counted->values[PROF_DURATIONS_COVERED] += is_recorded ? ns : 0;
    return true;
}

/* Write the counts, and the slowest requests, that the capture does not have yet. */
void prof_results_write_counts(prof_latency_results *results);
void prof_results_write_slowest(prof_latency_results *results);

#endif
