/* How the builtin engine's default interval follows a worker's allocations. */
#include "support/unit.h"

#include "base/clock.h"
#include "engines/heap/builtin/adaptive_interval.h"

#define MIB (INT64_C(1) << 20)

static prof_adaptive_interval pace;
static int64_t samples;

static int begin(void **state)
{
    (void)state;
    pace = (prof_adaptive_interval){.interval = PROF_INTERVAL_SHORTEST};
    samples = 0;
    return 0;
}

static int64_t after_a_second_of(int64_t bytes)
{
    samples += bytes / pace.interval;
    return prof_adaptive_interval_next(&pace, samples, pace.since_ns + PROF_SECOND);
}

static void the_first_samples_are_never_thinned(void **state)
{
    (void)state;
    assert_int_equal(after_a_second_of(500 * MIB), PROF_INTERVAL_SHORTEST);
    assert_int_equal(after_a_second_of(500 * MIB), PROF_INTERVAL_LONGEST);
}

static void it_follows_the_rate_both_ways_within_bounds(void **state)
{
    (void)state;
    assert_int_equal(after_a_second_of(9000 * MIB), PROF_INTERVAL_LONGEST);
    assert_int_equal(after_a_second_of(25 * MIB), 128 * 1024);
    assert_int_equal(after_a_second_of(25 * MIB), 128 * 1024);
    assert_int_equal(after_a_second_of(0), PROF_INTERVAL_SHORTEST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_first_samples_are_never_thinned, begin),
        cmocka_unit_test_setup(it_follows_the_rate_both_ways_within_bounds, begin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
