#include "stats/histogram.h"

#include "stats/collect.h"

#define MICROSECOND INT64_C(1000)
#define PER_ROW (PROF_HISTOGRAM_BUCKETS / PROF_HISTOGRAM_ROWS)

enum {
    COUNT,
    TOTAL,
    MAX,
};

static unsigned bucket_of(int64_t ns)
{
    uint64_t quarters = (uint64_t)(ns / (MICROSECOND / PER_ROW));

    if (quarters < PER_ROW) {
        return (unsigned)quarters;
    }
    unsigned doublings = 61 - (unsigned)__builtin_clzll(quarters);
    unsigned bucket = doublings * PER_ROW + (unsigned)(quarters >> doublings);
    return bucket < PROF_HISTOGRAM_BUCKETS ? bucket : PROF_HISTOGRAM_BUCKETS - 1;
}

void prof_histogram_record(prof_capture *capture, prof_stats_name name, uint64_t label, int64_t ns)
{
    ns = ns > 0 ? ns : 0;
    prof_counter *values = prof_stats_put(capture, name, bucket_of(ns), label);

    if (values == NULL) {
        capture->lost_count++;
        return;
    }
    /* A record is one worker's, and only one of its threads writes to it. */
    if (ns > values[MAX]) {
        values[MAX] = ns;
    }
    values[TOTAL] += ns;
    values[COUNT]++;
}

bool prof_histogram_add(prof_histogram *histogram, unsigned bucket, const int64_t *values)
{
    if (bucket >= PROF_HISTOGRAM_BUCKETS || !prof_stat_add(&histogram->count, values[COUNT]) ||
        !prof_stat_add(&histogram->total_ns, values[TOTAL])) {
        return false;
    }
    histogram->buckets[bucket].count += values[COUNT];
    histogram->buckets[bucket].total_ns += values[TOTAL];
    histogram->max_ns = values[MAX] > histogram->max_ns ? values[MAX] : histogram->max_ns;
    return true;
}

int64_t prof_histogram_percentile(const prof_histogram *histogram, int percent)
{
    int64_t above = (int64_t)((double)histogram->count * (100 - percent) / 100);

    if (percent == 100 && histogram->count > 0) {
        return histogram->max_ns;
    }
    for (unsigned bucket = PROF_HISTOGRAM_BUCKETS; bucket-- > 0;) {
        int64_t count = histogram->buckets[bucket].count;
        if (count > above) {
            return histogram->buckets[bucket].total_ns / count;
        }
        above -= count;
    }
    return PROF_UNKNOWN;
}

int64_t prof_histogram_row_start(unsigned row)
{
    return row > 0 ? MICROSECOND << (row - 1) : 0;
}

int64_t prof_histogram_row_count(const prof_histogram *histogram, unsigned row)
{
    int64_t count = 0;

    for (unsigned i = 0; i < PER_ROW; i++) {
        count += histogram->buckets[row * PER_ROW + i].count;
    }
    return count;
}

void prof_histogram_span(const prof_histogram *histogram, unsigned *first, unsigned *end)
{
    *first = 0;
    *end = PROF_HISTOGRAM_ROWS;
    while (*end > 0 && prof_histogram_row_count(histogram, *end - 1) == 0) {
        --*end;
    }
    while (*first < *end && prof_histogram_row_count(histogram, *first) == 0) {
        ++*first;
    }
}
