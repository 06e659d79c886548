/* Histograms of durations: four buckets to each doubling, each a stat of count, sum and max. */
#ifndef PROF_STATS_HISTOGRAM_H
#define PROF_STATS_HISTOGRAM_H

#include "stats/names.h"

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

/* Signal-safe. What does not fit is added to the capture's `lost_count`. */
void prof_histogram_record(prof_capture *capture, prof_stat_name name, uint64_t label, int64_t ns);

/* Adds a bucket's stat. False if it is garbage. */
bool prof_histogram_add(prof_histogram *histogram, unsigned bucket, const int64_t *values);

/* The mean of the bucket that holds this percentile, which is within a quarter of it. */
int64_t prof_histogram_percentile(const prof_histogram *histogram, int percent);

int64_t prof_histogram_row_start(unsigned row);
int64_t prof_histogram_row_count(const prof_histogram *histogram, unsigned row);

/* The rows from the first that is not empty to just beyond the last; equal if all are. */
void prof_histogram_span(const prof_histogram *histogram, unsigned *first, unsigned *end);

/* Adds an amount from the shared region. False if it is negative, or too large to be true. */
static inline bool prof_stat_add(int64_t *sum, int64_t amount)
{
    return amount >= 0 && !__builtin_add_overflow(*sum, amount, sum) && *sum < INT64_C(1) << 61;
}

#endif
