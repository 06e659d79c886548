/* Stores stats: numbers that a worker reports without a stack. The capture must be pinned. */
#ifndef PROF_CAPTURE_STATS_H
#define PROF_CAPTURE_STATS_H

#include "store/table.h"

/* PROF_RECORD_STAT: the key of PROF_MAX_VALUES counters. No padding. */
typedef struct {
    uint64_t label; /* or 0 */
    int32_t pid;
    uint16_t name;  /* each event has its own enum of these */
    uint16_t index; /* a histogram's bucket, say */
} prof_stat_key;

/* Returns this worker's counters for a stat, which start at zero, or NULL if there is no room. */
prof_counter *prof_stat(prof_capture *capture, uint16_t name, uint16_t index, uint64_t label);

typedef bool prof_stat_visitor(void *context, const prof_stat_key *key, const int64_t *values);

/* Visits every worker's stats, which may be garbage. Returns what prof_table_each does. */
bool prof_stats_each(const prof_capture *capture, prof_stat_visitor *visit, void *context);

#endif
