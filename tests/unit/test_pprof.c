/* Field numbers are those of profile.proto. */
#include "support/unit.h"

#include "support/pprof_reader.h"
#include "support/sketch.h"

static pprof_span encode(sketch_fixture *sketch, prof_view view)
{
    sketch_show(sketch, prof_render_pprof, view);
    return pprof_unpack(&sketch->out);
}

static pprof_span first_leaf(pprof_span proto)
{
    pprof_span locations = pprof_part(pprof_part(proto, 2, 0), 1, 0);
    uint64_t id = pprof_next(&locations);
    pprof_span location = pprof_part(proto, 4, id - 1);

    assert_int_equal(pprof_integer(location, 1), id);
    return location;
}

static pprof_span function_of(pprof_span proto, pprof_span location)
{
    return pprof_part(proto, 5, pprof_integer(pprof_part(location, 4, 0), 1) - 1);
}

SKETCH_TEST(an_idle_profile_has_types_times_and_a_comment)
{
    pprof_span proto = encode(sketch, (prof_view){0});

    assert_int_equal(pprof_count(proto, 2), 0);
    pprof_assert_text(proto, pprof_part(proto, 1, 0), 1, "samples");
    pprof_assert_text(proto, pprof_part(proto, 1, 1), 2, "nanoseconds");
    pprof_assert_text(proto, proto, 14, "cpu");
    pprof_assert_text(proto, proto, 13,
                      "No samples: no worker was caught on a CPU. Try more seconds or a higher hz; "
                      "if requests are slow, event=latency.");
    assert_int_equal(pprof_integer(proto, 9), profile->started_unix_ns);
    assert_int_equal(pprof_integer(proto, 10), profile->duration_ns);
    assert_int_equal(pprof_integer(proto, 12), SKETCH_PERIOD);
}

SKETCH_TEST(a_heap_snapshot_has_no_duration)
{
    profile->event = PROF_EVENT_HEAP;
    profile->duration_ns = 0;
    pprof_span proto = encode(sketch, (prof_view){.by_count = true});
    pprof_assert_text(proto, proto, 14, "inuse_objects");
    pprof_assert_text(proto, pprof_part(proto, 1, 1), 2, "bytes");
    assert_int_equal(pprof_integer(proto, 10), 0);
}

SKETCH_TEST(the_program_is_the_first_mapping_and_all_have_functions)
{
    uint32_t leaf = sketch_add(profile, "libc.so.6!start;main;libz.so.1!deflate", 1)->sites[0];
    prof_site *site = prof_profile_site(profile, leaf);
    site->file = prof_profile_text(profile, "deflate.c");
    site->line = 42;

    pprof_span proto = encode(sketch, (prof_view){0});
    pprof_assert_text(proto, pprof_part(proto, 3, 0), 5, "/sketch/nginx");
    assert_int_equal(pprof_integer(pprof_part(proto, 3, 0), 9), false);
    for (size_t i = 0; i < pprof_count(proto, 3); i++) {
        assert_int_equal(pprof_integer(pprof_part(proto, 3, i), 1), i + 1);
        assert_int_equal(pprof_integer(pprof_part(proto, 3, i), 7), true);
    }

    pprof_span location = first_leaf(proto);
    pprof_span mapping = pprof_part(proto, 3, pprof_integer(location, 2) - 1);
    pprof_assert_text(proto, mapping, 6, prof_profile_object(profile, site->object)->build_id);
    assert_int_equal(pprof_integer(mapping, 9), true);
    assert_int_equal(pprof_integer(location, 3) - pprof_integer(mapping, 2) +
                         pprof_integer(mapping, 4),
                     site->address);
    assert_int_equal(pprof_integer(pprof_part(location, 4, 0), 2), 42);
    pprof_assert_text(proto, function_of(proto, location), 4, "deflate.c");
}

SKETCH_TEST(samples_merge_unless_a_label_tells_them_apart)
{
    sketch_add_labelled(profile, "main;a", 1, sketch_labels(profile, "s", "/", 1));
    sketch_add_labelled(profile, "main;a", 2, sketch_labels(profile, "s", "/", 2));
    pprof_span proto = encode(sketch, (prof_view){0});
    assert_int_equal(pprof_count(proto, 2), 1);
    assert_int_equal(pprof_count(pprof_part(proto, 2, 0), 3), 2);

    proto = encode(sketch, (prof_view){.groups = {PROF_GROUP_PID}, .group_count = 1});
    pprof_span label = pprof_part(pprof_part(proto, 2, 1), 3, 2);
    pprof_assert_text(proto, label, 1, "pid");
    pprof_assert_text(proto, label, 2, "2");
}

SKETCH_TEST(names_stay_whole_and_reverse_swaps_the_ends)
{
    sketch_add(profile, "main;" SKETCH_HOSTILE_NAME, 1);
    pprof_span proto = encode(sketch, (prof_view){0});
    pprof_span function = function_of(proto, first_leaf(proto));
    pprof_assert_text(proto, function, 2, "</script>&\"'\\n\\xff");
    pprof_assert_text(proto, function, 3, "");

    proto = encode(sketch, (prof_view){.reverse = true});
    pprof_assert_text(proto, function_of(proto, first_leaf(proto)), 2, "main");
}

SKETCH_TEST(markers_have_distinct_addresses_in_any_profile)
{
    sketch_add(profile, "[jit]", 1);
    uint64_t address = pprof_integer(first_leaf(encode(sketch, (prof_view){0})), 3);

    prof_profile_free(profile);
    sketch_init(profile);
    sketch_add(profile, "[truncated];main;[jit]", 1);
    pprof_span proto = encode(sketch, (prof_view){0});
    assert_int_equal(pprof_integer(first_leaf(proto), 3), address);
    assert_int_not_equal(pprof_integer(pprof_part(proto, 4, 2), 3), address);
}

SKETCH_TEST(a_difference_is_after_minus_before)
{
    sketch_add_change(profile, "main;shrank", 9, 2);
    sketch_add_change(profile, "main;same", 5, 5);
    pprof_span proto = encode(sketch, (prof_view){0});
    assert_int_equal(pprof_count(proto, 2), 1);
    assert_int_equal(pprof_total(proto, 1), -7 * SKETCH_PERIOD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(an_idle_profile_has_types_times_and_a_comment),
        SKETCH_CASE(a_heap_snapshot_has_no_duration),
        SKETCH_CASE(the_program_is_the_first_mapping_and_all_have_functions),
        SKETCH_CASE(samples_merge_unless_a_label_tells_them_apart),
        SKETCH_CASE(names_stay_whole_and_reverse_swaps_the_ends),
        SKETCH_CASE(markers_have_distinct_addresses_in_any_profile),
        SKETCH_CASE(a_difference_is_after_minus_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
