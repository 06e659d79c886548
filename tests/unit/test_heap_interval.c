/* How the builtin engine's default interval follows a worker's allocations. */
#include "support/unit.h"

#include "base/clock.h"
#include "engines/heap/builtin/adaptive_interval.h"

#define MIB (INT64_C(1) << 20)

static prof_adaptive_interval pace;
static prof_sample_counts counts;
static int64_t interval;

static int begin(void **state)
{
    (void)state;
    pace = (prof_adaptive_interval){0};
    counts = (prof_sample_counts){0};
    interval = PROF_INTERVAL_SHORTEST;
    return 0;
}

static int64_t after_a_second_of(int64_t bytes)
{
    int64_t burst = PROF_INTERVAL_BURST * interval;

    counts.taken += bytes <= burst ? bytes / interval
                                   : PROF_INTERVAL_BURST + (bytes - burst) / PROF_INTERVAL_LONGEST;
    counts.bytes += bytes;
    return interval = prof_adaptive_interval_next(&pace, counts, pace.since_ns + PROF_SECOND);
}

static int64_t after_a_second_that_frees(int64_t freed, int64_t bytes)
{
    counts.freed += freed / interval;
    return after_a_second_of(bytes);
}

static void the_first_samples_come_fast_only_while_few_are_freed(void **state)
{
    (void)state;
    assert_int_equal(after_a_second_that_frees(8 * MIB, 60 * MIB), PROF_INTERVAL_SHORTEST);
    assert_int_equal(after_a_second_that_frees(25 * MIB, 25 * MIB), 128 * 1024);
    assert_int_equal(after_a_second_that_frees(25 * MIB, 25 * MIB), 128 * 1024);
    assert_int_equal(after_a_second_that_frees(50 * MIB, 9 * MIB), PROF_INTERVAL_SHORTEST);
}

static void the_first_samples_come_at_most_a_burst_a_second(void **state)
{
    (void)state;
    assert_int_equal(after_a_second_of(60 * MIB), PROF_INTERVAL_SHORTEST);
    assert_int_equal(after_a_second_of(500 * MIB), PROF_INTERVAL_LONGEST);
    while (counts.taken < PROF_INTERVAL_FIRST_SAMPLES - PROF_INTERVAL_BURST) {
        assert_int_equal(after_a_second_of(60 * MIB), PROF_INTERVAL_SHORTEST);
    }
    after_a_second_of(64 * MIB);
    assert_int_equal(after_a_second_of(60 * MIB), 256 * 1024);
}

static void it_follows_the_rate_both_ways_within_bounds(void **state)
{
    (void)state;
    assert_int_equal(after_a_second_of(9000 * MIB), PROF_INTERVAL_LONGEST);
    assert_int_equal(after_a_second_of(25 * MIB), 128 * 1024);
    assert_int_equal(after_a_second_of(25 * MIB), 128 * 1024);
    assert_int_equal(after_a_second_of(0), PROF_INTERVAL_SHORTEST);
}

static void a_sparing_one_shortens_only_for_a_worker_that_allocates_little(void **state)
{
    (void)state;
    pace.is_sparing = true;
    interval = PROF_INTERVAL_LONGEST;
    assert_int_equal(after_a_second_of(60 * MIB), 256 * 1024);
    assert_int_equal(after_a_second_of(60 * MIB), 256 * 1024);
    assert_int_equal(after_a_second_of(2 * MIB), PROF_INTERVAL_SHORTEST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_first_samples_come_at_most_a_burst_a_second, begin),
        cmocka_unit_test_setup(the_first_samples_come_fast_only_while_few_are_freed, begin),
        cmocka_unit_test_setup(it_follows_the_rate_both_ways_within_bounds, begin),
        cmocka_unit_test_setup(a_sparing_one_shortens_only_for_a_worker_that_allocates_little,
                               begin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
