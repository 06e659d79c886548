/*
 * Each worker's memory in stats. Only a worker itself can ask its allocator, and httpd's children
 * cannot read each other's /proc, so each answers a snapshot capture of PROF_EVENT_MEMORY.
 */
#ifndef PROF_STATS_MEMORY_H
#define PROF_STATS_MEMORY_H

#include "allocators/allocator.h"
#include "sampling/engine.h"

/* In the settings' flags: with the allocator's own report. */
#define PROF_STATISTICS_FULL 1

extern const prof_engine prof_statistics_engine;

enum {
    PROF_STATISTIC_RSS,
    PROF_STATISTIC_PSS,
    PROF_STATISTIC_PRIVATE,
    PROF_STATISTIC_SWAP,
    PROF_STATISTIC_TOTALS, /* the allocator's follow */
    PROF_STATISTICS = PROF_STATISTIC_TOTALS + PROF_MOST_TOTALS,
};

/* Its name in JSON; NULL for a total that this allocator lacks. */
const char *prof_statistic_name(size_t statistic);

/* Bytes, or -1 where unknown. The capture must be pinned. Only in the render thread. */
void prof_statistics_read(const prof_capture *capture, int32_t pid,
                          int64_t values[PROF_STATISTICS]);

/* Appends the allocator's own report from that worker. */
void prof_statistics_read_report(const prof_capture *capture, int32_t pid, prof_buffer *out);

#endif
