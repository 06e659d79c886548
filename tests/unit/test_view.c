/* Filters, groups and the call tree, mostly read through the collapsed format. */
#include "support/unit.h"

#include "profile/summary.h"
#include "profile/tree.h"
#include "support/sketch.h"

static void add_traffic(prof_profile *profile)
{
    sketch_add_labelled(profile, "main;gzip;deflate", 5, sketch_labels(profile, "a", "/api/", 1));
    sketch_add_labelled(profile, "main;gzip", 3, sketch_labels(profile, "a", "/api", 2));
    sketch_add_labelled(profile, "main;send", 2, sketch_labels(profile, "b", "/\xff", 2));
}

static const char *collapse(sketch_fixture *sketch, prof_view view)
{
    view.by_count = true;
    return sketch_show(sketch, prof_render_collapsed, view);
}

static void assert_noted(const prof_profile *profile, size_t index, const char *part)
{
    assert_true(index < PROF_ITEM_COUNT(&profile->notes, const char *));
    sketch_assert_contains(PROF_ITEMS(&profile->notes, const char *)[index], part);
}

SKETCH_TEST(labels_match_exactly)
{
    add_traffic(profile);
    sketch_add_requests(profile, "/api/", 9);
    assert_string_equal(collapse(sketch, (prof_view){.location = "/api"}), "main;gzip 3\n");
    assert_noted(profile, 0, "location=/api: 30.0%");
    assert_int_equal(profile->requests.count, 0);
}

SKETCH_TEST(labels_match_as_they_were_typed)
{
    add_traffic(profile);
    assert_string_equal(collapse(sketch, (prof_view){.server = "b", .location = "/\xff"}),
                        "main;send 2\n");
}

SKETCH_TEST(a_pid_leaves_one_worker)
{
    add_traffic(profile);
    assert_string_equal(collapse(sketch, (prof_view){.pid = 2}), "main;gzip 3\nmain;send 2\n");
    assert_int_equal(PROF_ITEM_COUNT(&profile->workers, prof_worker), 1);
    assert_int_equal(PROF_ITEMS(&profile->workers, prof_worker)->pid, 2);
}

SKETCH_TEST(focus_and_ignore_match_part_of_any_frame)
{
    add_traffic(profile);
    sketch_add(profile, "[lost]", 4);
    assert_string_equal(collapse(sketch, (prof_view){.focus = "zi", .ignore = "flat"}),
                        "main;gzip 3\n");
    assert_noted(profile, 0, "per request count only these stacks");
    assert_noted(profile, 1, "4 lost samples");
}

SKETCH_TEST(an_unknown_label_lists_those_that_exist)
{
    add_traffic(profile);
    assert_string_equal(collapse(sketch, (prof_view){.server = "a", .location = "/ap"}), "");
    assert_noted(profile, 0, "location=/ap matched nothing");
    assert_noted(profile, 0, "for \"/api/\", \"/api\".");
    assert_noted(profile, 1, "server=a");
}

SKETCH_TEST(a_known_label_without_samples_has_its_requests)
{
    add_traffic(profile);
    sketch_add_requests(profile, "/cheap/", 9);
    assert_string_equal(collapse(sketch, (prof_view){.location = "/cheap/"}), "");
    assert_noted(profile, 0,
                 "for location=/cheap/: no worker was caught on a CPU; 9 requests were");
}

SKETCH_TEST(an_unmatched_focus_is_named)
{
    add_traffic(profile);
    assert_string_equal(collapse(sketch, (prof_view){.focus = "GZIP"}), "");
    assert_noted(profile, 0, "focus=GZIP matched nothing");
}

SKETCH_TEST(an_idle_server_is_not_blamed_on_the_filter)
{
    assert_string_equal(collapse(sketch, (prof_view){.focus = "gzip"}), "");
    assert_noted(profile, 0, "No samples: no worker");
    assert_int_equal(PROF_ITEM_COUNT(&profile->notes, const char *), 1);
}

SKETCH_TEST(groups_stay_at_the_root_when_reversed)
{
    prof_view view = {
        .groups = {PROF_GROUP_PID, PROF_GROUP_SERVER}, .group_count = 2, .reverse = true};

    add_traffic(profile);
    assert_string_equal(collapse(sketch, view), "pid=1;server=a;deflate;gzip;main 5\n"
                                                "pid=2;server=a;gzip;main 3\n"
                                                "pid=2;server=b;send;main 2\n");
}

SKETCH_TEST(collapsed_merges_drops_zeros_and_escapes_semicolons)
{
    prof_view view = {.groups = {PROF_GROUP_LOCATION}, .group_count = 1};

    sketch_add_labelled(profile, "a", 1, sketch_labels(profile, NULL, "/x;y\n", 1));
    sketch_add_labelled(profile, "a", 2, sketch_labels(profile, NULL, "/x;y\n", 2));
    sketch_add(profile, "[unsampled]", 0)->amount.value = 5;
    assert_string_equal(collapse(sketch, view), "location=/x\\x3by\\x0a;a 3\n");
    assert_string_equal(sketch_show(sketch, prof_render_collapsed, (prof_view){0}),
                        "[unsampled] 5\na 30000000\n");
}

SKETCH_TEST(collapsed_has_before_and_after)
{
    sketch_add_change(profile, "main;gone", 4, 0);
    sketch_add_change(profile, "main;new", 0, 7);
    assert_string_equal(collapse(sketch, (prof_view){0}), "main;gone 4 0\nmain;new 0 7\n");
}

SKETCH_TEST(of_equal_callers_the_nearest_to_the_leaf_is_first)
{
    static const char *const expected[] = {"leaf", "z_inner", "m_middle", "a_outer"};
    prof_summary summary;

    sketch_add_change(profile, "a_outer;m_middle;z_inner;leaf", 0, 5);
    assert_true(prof_summary_build(&summary, profile, &(prof_view){.by_count = true}));
    for (size_t i = 0; i < sizeof(expected) / sizeof(*expected); i++) {
        assert_string_equal(PROF_ITEMS(&summary.functions, prof_code_total)[i].name, expected[i]);
    }
    prof_summary_free(&summary);
}

SKETCH_TEST(pruning_keeps_weight_in_the_parent)
{
    prof_tree tree;

    sketch_add_change(profile, "main;thin", 1, 1);
    sketch_add_change(profile, "main;was_wide", 99, 0);
    sketch_add_change(profile, "main;is_wide", 0, 99);
    assert_true(prof_tree_build(&tree, profile, &(prof_view){.by_count = true}, 0.1));
    assert_int_equal(tree.count, 4);
    assert_int_equal(tree.nodes[3].depth, 2);
    assert_int_equal(tree.nodes[1].total, 100);
    assert_int_equal(tree.nodes[1].self, 0);
    assert_string_equal(prof_profile_function(profile, tree.nodes[2].function)->name, "is_wide");
    assert_int_equal(tree.nodes[3].base_self, 99);
    prof_tree_free(&tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(labels_match_exactly),
        SKETCH_CASE(labels_match_as_they_were_typed),
        SKETCH_CASE(a_pid_leaves_one_worker),
        SKETCH_CASE(focus_and_ignore_match_part_of_any_frame),
        SKETCH_CASE(an_unknown_label_lists_those_that_exist),
        SKETCH_CASE(a_known_label_without_samples_has_its_requests),
        SKETCH_CASE(an_unmatched_focus_is_named),
        SKETCH_CASE(an_idle_server_is_not_blamed_on_the_filter),
        SKETCH_CASE(groups_stay_at_the_root_when_reversed),
        SKETCH_CASE(collapsed_merges_drops_zeros_and_escapes_semicolons),
        SKETCH_CASE(collapsed_has_before_and_after),
        SKETCH_CASE(of_equal_callers_the_nearest_to_the_leaf_is_first),
        SKETCH_CASE(pruning_keeps_weight_in_the_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
