/* The arithmetic behind /sched and /counters: most machines never multiplex a counter. */
#include "support/unit.h"

#include "engines/perf/event.h"
#include "stats/histogram.h"

static void counts_are_scaled_for_multiplexing(void **state)
{
    (void)state;
    assert_int_equal(prof_perf_scale(1000, &(prof_perf_count){0, 400, 400}), 1000);
    assert_int_equal(prof_perf_scale(1000, &(prof_perf_count){0, 400, 100}), 4000);
    assert_int_equal(prof_perf_scale(0, &(prof_perf_count){0, 400, 0}), 0);
    assert_true(prof_perf_scale(UINT64_MAX, &(prof_perf_count){0, UINT64_MAX, 1}) > 0);
}

/* Values are a bucket's count, sum and max. */
static void percentiles_come_from_the_right_bucket(void **state)
{
    prof_histogram histogram = {0};
    unsigned first;
    unsigned end;

    (void)state;
    assert_true(prof_histogram_add(&histogram, 4, (int64_t[]){500, 550000, 1200}));
    assert_true(prof_histogram_add(&histogram, 8, (int64_t[]){490, 1029000, 2200}));
    assert_true(prof_histogram_add(&histogram, 44, (int64_t[]){10, 11000000, 1200000}));
    assert_int_equal(prof_histogram_percentile(&histogram, 50), 1100);
    assert_int_equal(prof_histogram_percentile(&histogram, 99), 2100);
    assert_int_equal(histogram.max_ns, 1200000);

    assert_true(prof_histogram_add(&histogram, 44, (int64_t[]){1, 1100000, 1100000}));
    assert_int_equal(prof_histogram_percentile(&histogram, 50), 2100);
    assert_int_equal(prof_histogram_percentile(&histogram, 99), 1100000);

    prof_histogram_span(&histogram, &first, &end);
    assert_int_equal(prof_histogram_row_start(first), 1000);
    assert_int_equal(prof_histogram_row_start(end), 2048000);
    assert_int_equal(prof_histogram_row_count(&histogram, end - 1), 11);
}

static void garbage_is_refused(void **state)
{
    prof_histogram histogram = {0};

    (void)state;
    assert_false(prof_histogram_add(&histogram, PROF_HISTOGRAM_BUCKETS, (int64_t[]){1, 1, 1}));
    assert_false(prof_histogram_add(&histogram, 0, (int64_t[]){-1, 1, 1}));
    assert_false(prof_histogram_add(&histogram, 0, (int64_t[]){1, INT64_MAX, 1}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_scaled_for_multiplexing),
        cmocka_unit_test(percentiles_come_from_the_right_bucket),
        cmocka_unit_test(garbage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
