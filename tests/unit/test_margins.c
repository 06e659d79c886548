/* Margins and verdicts, against simulated captures whose truth is known. */
#include "support/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "profile/margin.h"
#include "report/verdict.h"
#include "support/sketch.h"

#define RUNS 1000
#define LOCATIONS 2

static unsigned short seed[3];

static double normal(void)
{
    return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

static int64_t poisson(double mean)
{
    int64_t count = 0;

    if (mean > 200) {
        return llround(mean + sqrt(mean) * normal());
    }
    while ((mean += log(1 - erand48(seed))) > 0) {
        count++;
    }
    return count;
}

typedef struct {
    double seconds;
    double base_seconds;
    double rates[LOCATIONS]; /* requests a second */
    double costs[LOCATIONS]; /* seconds of CPU each */
    double wander;           /* of the machine's speed, over one second */
} scene;

static void record(prof_profile *profile, const scene *with, bool is_base, double growth)
{
    double seconds = is_base ? with->base_seconds : with->seconds;
    double scale = with->seconds / seconds;
    double slowness = growth * exp(with->wander / sqrt(seconds) * normal());

    for (size_t i = 0; i < LOCATIONS; i++) {
        prof_labels labels = sketch_labels(profile, "example.org", i == 0 ? "/" : "/dear/", 101);
        double requests = (double)poisson(with->rates[i] * seconds);
        double samples = (double)poisson(requests * with->costs[i] * slowness * 100);
        prof_sample *sample = sketch_add_labelled(profile, "work", 0, labels);
        prof_requests *counts = prof_profile_add_requests(profile, &labels);

        *(is_base ? &sample->base : &sample->amount) =
            (prof_amount){llround(samples * scale), llround(samples * scale * SKETCH_PERIOD)};
        *(is_base ? &counts->base_count : &counts->count) = llround(requests * scale);
    }
}

/* Returns how many of RUNS comparisons end in `outcome`. */
static int count_outcomes(const scene *with, double growth, double max, prof_outcome outcome)
{
    int count = 0;

    memcpy(seed, (unsigned short[]){1, 2, 3}, sizeof(seed));
    for (int run = 0; run < RUNS; run++) {
        prof_profile profile;
        prof_view view = {0};

        sketch_init(&profile);
        profile.base_id = 6;
        profile.duration_ns = llround(with->seconds * PROF_SECOND);
        profile.base_scale = with->seconds / with->base_seconds;
        record(&profile, with, true, 1);
        record(&profile, with, false, growth);
        prof_measure_noise(&profile, &view);
        assert_true(prof_judge(&profile, &view, max));
        count += profile.verdict.outcome == outcome;
        prof_profile_free(&profile);
    }
    return count;
}

static void an_unchanged_server_fails_under_1_run_in_100(void **state)
{
    static const scene scenes[] = {
        {1, 1, {100}, {0.0003}, 0.2},              /* three samples */
        {10, 10, {5000}, {0.0002}, 0.2},           /* a busy core on a noisy machine */
        {60, 2, {5000}, {0.0002}, 0.2},            /* a short base */
        {2, 60, {5000}, {0.0002}, 0.2},            /* a long one */
        {30, 30, {1000, 0.3}, {0.0001, 1.0}, 0.1}, /* a few requests take most of the CPU */
        {300, 300, {5000}, {0.002}, 0.2}, /* so many samples that only the machine counts */
    };

    (void)state;
    for (size_t i = 0; i < PROF_COUNT_OF(scenes); i++) {
        assert_in_range(count_outcomes(&scenes[i], 1, 0.1, PROF_OUTCOME_FAIL), 0, RUNS / 100 - 1);
        assert_in_range(count_outcomes(&scenes[i], 1, 0, PROF_OUTCOME_FAIL), 0, RUNS / 100 - 1);
    }
}

static void enough_recording_decides(void **state)
{
    const scene minute = {60, 60, {5000}, {0.0002}, 0.05};
    const scene second = {1, 1, {500}, {0.0002}, 0.05};

    (void)state;
    assert_in_range(count_outcomes(&minute, 1, 0.1, PROF_OUTCOME_PASS), RUNS * 98 / 100, RUNS);
    assert_in_range(count_outcomes(&minute, 1.2, 0.1, PROF_OUTCOME_FAIL), RUNS * 98 / 100, RUNS);
    assert_int_equal(count_outcomes(&minute, 1.2, 0.1, PROF_OUTCOME_PASS), 0);
    assert_in_range(count_outcomes(&second, 1.2, 0.1, PROF_OUTCOME_RECORD_LONGER), RUNS * 9 / 10,
                    RUNS);
}

static void an_unchanged_row_seldom_leaves_its_margin(void **state)
{
    static const double means[] = {0.5, 3, 11, 100, 10000};
    static const double scales[] = {0.1, 1, 10};

    (void)state;
    for (size_t i = 0; i < PROF_COUNT_OF(means) * PROF_COUNT_OF(scales); i++) {
        double mean = means[i / PROF_COUNT_OF(scales)];
        double scale = scales[i % PROF_COUNT_OF(scales)];
        int beyond = 0;

        for (int run = 0; run < 10 * RUNS; run++) {
            prof_change change = prof_compare((prof_noise){10, 10 * scale}, 10 * poisson(mean),
                                              llround(10 * scale * (double)poisson(mean / scale)));
            beyond += change.amount != 0 && !change.is_chance;
        }
        assert_in_range(beyond, mean > 1000, 50);
    }
}

SKETCH_TEST(every_format_marks_a_change_within_chance)
{
    prof_view view = {0};

    sketch_add_change(profile, "luck", 11, 3);
    sketch_add_change(profile, "real", 100, 300);
    const char *text = sketch_show(sketch, prof_render_text, view);
    sketch_assert_contains(text, "+1.92 s +/- 610 ms\n");
    sketch_assert_contains(text, "  +2.00 s    600 ms   1.00 s   3.00 s   +2.00 s    600 ms  real");
    sketch_assert_contains(text, " -80.0 ms?   112 ms   110 ms  30.0 ms  -80.0 ms?   112 ms  luck");
    sketch_assert_contains(sketch_show(sketch, prof_render_json, view), "112249722");

    prof_renderer *const drawn[] = {prof_render_dot, prof_render_svg};
    for (size_t i = 0; i < PROF_COUNT_OF(drawn); i++) {
        text = sketch_show(sketch, drawn[i], view);
        sketch_assert_contains(text, "-80.0 ms +/- 112 ms, within chance");
        assert_null(strstr(text, "600 ms, within chance"));
    }
}

SKETCH_TEST(no_requests_are_no_pass)
{
    sketch_add_change(profile, "work", 1000, 0);
    prof_measure_noise(profile, &(prof_view){0});
    assert_true(prof_judge(profile, &(prof_view){0}, 0.1));
    assert_int_equal(profile->verdict.outcome, PROF_OUTCOME_RECORD_LONGER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unchanged_server_fails_under_1_run_in_100),
        cmocka_unit_test(enough_recording_decides),
        cmocka_unit_test(an_unchanged_row_seldom_leaves_its_margin),
        SKETCH_CASE(every_format_marks_a_change_within_chance),
        SKETCH_CASE(no_requests_are_no_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
