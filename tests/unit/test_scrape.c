/* What Go's protocol adds to pprof: four heap values, and limits on size. */
#include "support/unit.h"

#include "support/pprof_reader.h"
#include "support/sketch.h"

enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    DEFAULT_SAMPLE_TYPE = 14
};

static pprof_span encode(sketch_fixture *sketch, prof_renderer *render)
{
    sketch_show(sketch, render, (prof_view){0});
    return pprof_unpack(&sketch->out);
}

static bool has_text(const sketch_fixture *sketch, const char *text)
{
    return memmem(sketch->out.data, sketch->out.length, text, strlen(text)) != NULL;
}

SKETCH_TEST(a_heap_has_four_values_and_opens_on_the_routes_own)
{
    static const char *const types[] = {"alloc_objects", "alloc_space", "inuse_objects",
                                        "inuse_space"};
    static const int64_t totals[] = {7, 700, 2, 200};

    profile->event = PROF_EVENT_HEAP;
    profile->has_allocated = true;
    sketch_add(profile, "main;leak", 1)->amount = (prof_amount){2, 200};
    sketch_add(profile, "main;churn", 0)->allocated = (prof_amount){7, 700};

    pprof_span proto = encode(sketch, prof_render_scrape);
    for (size_t i = 0; i < 4; i++) {
        pprof_assert_text(proto, pprof_part(proto, SAMPLE_TYPE, i), 1, types[i]);
        assert_int_equal(pprof_total(proto, i), totals[i]);
    }
    pprof_assert_text(proto, proto, DEFAULT_SAMPLE_TYPE, "inuse_space");
    proto = encode(sketch, prof_render_allocs_scrape);
    pprof_assert_text(proto, proto, DEFAULT_SAMPLE_TYPE, "alloc_space");

    profile->has_allocated = false;
    assert_int_equal(pprof_count(encode(sketch, prof_render_scrape), SAMPLE_TYPE), 2);
}

SKETCH_TEST(allocations_stay_when_nothing_is_live)
{
    profile->event = PROF_EVENT_HEAP;
    profile->has_allocated = true;
    sketch_add(profile, "main;churn", 0)->allocated = (prof_amount){7, 700};
    assert_int_equal(pprof_total(encode(sketch, prof_render_scrape), 1), 700);
}

static void assert_folded(sketch_fixture *sketch, int64_t count)
{
    pprof_span proto = encode(sketch, prof_render_scrape);

    assert_in_range(pprof_count(proto, SAMPLE), 250, PROF_SCRAPE_MOST_SAMPLES);
    assert_in_range(sketch->out.length, 1, 2 << 20);
    assert_int_equal(pprof_total(proto, 0), count);
    assert_int_equal(pprof_total(proto, 1), count * SKETCH_PERIOD);
    assert_true(has_text(sketch, "[folded]"));
    assert_true(has_text(sketch, "heavy_caller"));
}

SKETCH_TEST(too_many_stacks_are_folded_and_the_total_holds)
{
    for (int i = 0; i < 20000; i++) {
        sketch_add(profile, prof_profile_printf(profile, "main;a%d;leaf%d", i % 7, i), 1);
    }
    sketch_add(profile, "heavy_caller;leaf1", 50);
    assert_folded(sketch, 20050);
    assert_int_equal(pprof_count(encode(sketch, prof_render_pprof), SAMPLE), 20001);
}

SKETCH_TEST(too_many_bytes_are_folded_too)
{
    for (int i = 0; i < 3000; i++) {
        sketch_add(profile, prof_profile_printf(profile, "f%03000d;leaf", i), 1);
    }
    sketch_add(profile, "heavy_caller;leaf", 50);
    assert_folded(sketch, 3050);
}

SKETCH_TEST(too_many_locations_share_a_label_and_keep_their_stacks)
{
    for (int i = 1; i <= 3000; i++) {
        const char *location = prof_profile_printf(profile, "/at%d/", i);
        sketch_add_labelled(profile, i == 1 ? "rare;leaf" : "main;leaf", i,
                            sketch_labels(profile, "example.org", location, 101));
    }
    pprof_span proto = encode(sketch, prof_render_scrape);

    /* The label [folded] has both stacks. */
    assert_int_equal(pprof_count(proto, SAMPLE), PROF_SCRAPE_MOST_LABELS + 1);
    assert_int_equal(pprof_total(proto, 0), 3000 * 3001 / 2);
    assert_true(has_text(sketch, "/at2002/") && !has_text(sketch, "/at2001/"));
    assert_true(has_text(sketch, "rare") && has_text(sketch, "2001 lightest locations"));
    assert_int_equal(pprof_count(encode(sketch, prof_render_pprof), SAMPLE), 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(a_heap_has_four_values_and_opens_on_the_routes_own),
        SKETCH_CASE(allocations_stay_when_nothing_is_live),
        SKETCH_CASE(too_many_stacks_are_folded_and_the_total_holds),
        SKETCH_CASE(too_many_bytes_are_folded_too),
        SKETCH_CASE(too_many_locations_share_a_label_and_keep_their_stacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
