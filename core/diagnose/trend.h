/* Memory at five moments of a recording, which tells steady growth from a step or a warm-up. */
#ifndef PROF_DIAGNOSE_TREND_H
#define PROF_DIAGNOSE_TREND_H

#include "base/map.h"

#define PROF_TREND_READINGS 5

/* Zero it, and set `duration_ns`. */
typedef struct {
    int64_t duration_ns;
    size_t count;
    int64_t taken_ns[PROF_TREND_READINGS];
    prof_buffer zones[PROF_TREND_READINGS]; /* of prof_zone_copy */
    prof_map workers; /* pid -> its private memory at each reading; 0 where that is unknown */
} prof_trend;

/*
 * Takes the readings that are due: all, if the recording `has_ended`. Returns when the next one
 * is, or PROF_NEVER. Only the server's own thread may call it, because it reads the zones.
 */
int64_t prof_trend_read(prof_trend *trend, bool has_ended);
bool prof_trend_failed(const prof_trend *trend);
void prof_trend_free(prof_trend *trend);

/* Tells whether `values`, one for each reading, rose in three of four intervals and in the last. */
bool prof_trend_is_steady(const prof_trend *trend, const int64_t *values);

#endif
