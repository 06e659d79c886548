/* format=raw and Go's text. */
#include "support/unit.h"

#include "render/address.h"
#include "support/sketch.h"

static const uint64_t *first_record(sketch_fixture *sketch)
{
    sketch_show(sketch, prof_render_raw, (prof_view){0});
    return PROF_ITEMS(&sketch->out, uint64_t) + 5;
}

SKETCH_TEST(workers_merge_and_callers_become_return_addresses)
{
    sketch_add_labelled(profile, "main;a", 2, sketch_labels(profile, "s", "/x", 1));
    const uint32_t *sites = sketch_add(profile, "main;a", 3)->sites;
    prof_site *leaf = prof_profile_site(profile, sites[0]);
    const uint64_t *record = first_record(sketch);

    assert_int_equal(record[-2], SKETCH_PERIOD / 1000);
    assert_int_equal(record[0], 5);
    assert_int_equal(record[1], 2);
    assert_int_equal(record[2], prof_site_address(profile, leaf));
    assert_int_equal(record[3],
                     prof_site_address(profile, prof_profile_site(profile, sites[1])) + 1);

    leaf->is_entry = true;
    assert_int_equal(first_record(sketch)[2], prof_site_address(profile, leaf) + 1);
}

SKETCH_TEST(parts_of_a_period_add_up)
{
    uint64_t total = 0;

    for (int i = 0; i < 100; i++) {
        sketch_add(profile, prof_profile_printf(profile, "main;f%d", i), 1)->amount.value =
            SKETCH_PERIOD * 14 / 10;
    }
    for (const uint64_t *record = first_record(sketch); record[2] != 0; record += 2 + record[1]) {
        total += record[0];
    }
    assert_int_equal(total, 140);
}

SKETCH_TEST(a_heap_profile_tells_clients_not_to_scale_it)
{
    profile->event = PROF_EVENT_HEAP;
    profile->has_allocated = true;
    sketch_add(profile, "libc.so.6!start;main", 1)->amount = (prof_amount){2, 200};
    sketch_add(profile, "libc.so.6!start;main", 0)->allocated = (prof_amount){7, 700};

    const char *text = sketch_show(sketch, prof_render_raw, (prof_view){0});
    sketch_assert_contains(text,
                           "heap profile: 2: 200 [7: 700] @ heapprofile\n2: 200 [7: 700] @ 0x");
    sketch_assert_contains(text, "\nMAPPED_LIBRARIES:\n");
    sketch_assert_contains(text, " r-xp 00001000 00:00 0 /sketch/nginx\n");

    profile->has_allocated = false;
    sketch_assert_contains(sketch_show(sketch, prof_render_raw, (prof_view){0}), "200 [0: 0] @ 0x");
    profile->event = PROF_EVENT_ALLOC;
    sketch_assert_contains(sketch_show(sketch, prof_render_raw, (prof_view){0}),
                           "200 [2: 200] @ 0x");
}

SKETCH_TEST(waiting_is_in_nanoseconds_and_heaviest_first)
{
    profile->event = PROF_EVENT_LOCK;
    sketch_add(profile, "main;brief", 1);
    sketch_add(profile, "main;libc.so.6!long", 3);

    const char *text = sketch_show(sketch, prof_render_go_text, (prof_view){0});
    sketch_assert_contains(text, "--- mutex:\ncycles/second=1000000000\n30000000 3 @ 0x");
    sketch_assert_contains(text, "\tlong\tlibc.so.6\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(workers_merge_and_callers_become_return_addresses),
        SKETCH_CASE(parts_of_a_period_add_up),
        SKETCH_CASE(a_heap_profile_tells_clients_not_to_scale_it),
        SKETCH_CASE(waiting_is_in_nanoseconds_and_heaviest_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
