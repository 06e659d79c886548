/* When a gap between the RSS and a heap profile is worth a note. */
#include "support/unit.h"

#include "profile/audit.h"
#include "support/sketch.h"

#define MIB (INT64_C(1) << 20)

/* Gives the one note, or "". The first worker holds what is `explained`. */
static const char *explain(prof_profile *profile, int workers, int64_t each_grew, int64_t explained)
{
    profile->event = PROF_EVENT_HEAP;
    profile->engine = "jemalloc";
    profile->period = MIB / 2;
    for (int pid = 1; pid <= workers; pid++) {
        sketch_add_labelled(profile, "main", 1, sketch_labels(profile, NULL, NULL, pid))
            ->amount.value = pid == 1 ? explained : 0;
        prof_worker *worker = &PROF_ITEMS(&profile->workers, prof_worker)[pid - 1];
        worker->rss_before = 100 * MIB;
        worker->rss_after = 100 * MIB + each_grew;
    }
    prof_explain_growth(profile);
    assert_true(profile->growth.is_known);
    return profile->notes.length > 0 ? PROF_ITEMS(&profile->notes, const char *)[0] : "";
}

SKETCH_TEST(a_large_rest_points_to_builtin)
{
    sketch_assert_contains(explain(profile, 1, 20 * MIB, 5 * MIB), "engine=builtin");
}

SKETCH_TEST(sampling_error_is_no_rest)
{
    assert_string_equal(explain(profile, 1, 20 * MIB, 14 * MIB), "");
}

SKETCH_TEST(a_little_in_each_of_many_workers_is_no_rest)
{
    assert_string_equal(explain(profile, 150, MIB / 3, 0), "");
}

SKETCH_TEST(a_profile_may_hold_more)
{
    sketch_assert_contains(explain(profile, 1, MIB, 40 * MIB), "holds more");
}

SKETCH_TEST(an_empty_profile_of_a_shrinking_worker_does_not)
{
    assert_string_equal(explain(profile, 1, -40 * MIB, 0), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(a_large_rest_points_to_builtin),
        SKETCH_CASE(sampling_error_is_no_rest),
        SKETCH_CASE(a_little_in_each_of_many_workers_is_no_rest),
        SKETCH_CASE(a_profile_may_hold_more),
        SKETCH_CASE(an_empty_profile_of_a_shrinking_worker_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
