/* Histograms of durations: four buckets to each doubling, each with a count, sum and max. */
#ifndef PROF_STATS_HISTOGRAM_H
#define PROF_STATS_HISTOGRAM_H

#include "stats/stats.h"

/* Row 0 is below a microsecond, and each later row ends at twice its start. */
#define PROF_HISTOGRAM_ROWS 39
#define PROF_HISTOGRAM_BUCKETS (4 * PROF_HISTOGRAM_ROWS)

typedef struct {
    int64_t count;
    int64_t total_ns;
    int64_t max_ns;
    struct {
        int64_t count;
        int64_t total_ns;
    } buckets[PROF_HISTOGRAM_BUCKETS];
} prof_histogram;

/* Counts a duration of `ns` in this worker's histogram `name`, or else as lost. Signal-safe. */
void prof_histogram_record(prof_capture *capture, prof_stats_name name, uint64_t label, int64_t ns);

/* Adds the count, sum and max in `values` to `bucket`. Returns false if they are garbage. */
bool prof_histogram_add(prof_histogram *histogram, unsigned bucket, const int64_t *values);

/* Returns the percentile to within a quarter (the 100th exactly), or PROF_UNKNOWN if it is empty.
 */
int64_t prof_histogram_percentile(const prof_histogram *histogram, int percent);

/* Return the nanoseconds at which `row` starts, and how many durations it holds. */
int64_t prof_histogram_row_start(unsigned row);
int64_t prof_histogram_row_count(const prof_histogram *histogram, unsigned row);

/* Finds the `first` row that is not empty, and the `end` just beyond the last; equal if none. */
void prof_histogram_span(const prof_histogram *histogram, unsigned *first, unsigned *end);

#endif
