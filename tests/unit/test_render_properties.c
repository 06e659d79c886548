/* What must hold for any profile and view, tried on seeded random ones. */
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>

#include "profile/summary.h"
#include "profile/tree.h"
#include "support/pprof_reader.h"
#include "support/sketch.h"

#define SEEDS 40
#define STACKS 200

static prof_view random_view(unsigned seed)
{
    prof_view view = {.reverse = seed % 2 != 0, .by_count = seed / 2 % 2 != 0};

    for (int i = 0; i < PROF_GROUP_END; i++) {
        prof_group group = (prof_group)(rand_r(&seed) % (2 * PROF_GROUP_END));
        if (group < PROF_GROUP_END && !prof_view_groups_by(&view, group)) {
            view.groups[view.group_count++] = group;
        }
    }
    return view;
}

static void assert_tree_total(prof_profile *profile, const prof_view *view, int64_t expected)
{
    prof_tree tree;

    assert_true(prof_tree_build(&tree, profile, view, 0));
    assert_int_equal(tree.nodes[0].total, expected);
    for (uint32_t i = 0; i < tree.count; i++) {
        int64_t sum = tree.nodes[i].self;
        const char *previous = "";
        uint32_t depth = tree.nodes[i].depth;
        for (uint32_t child = i + 1; child < tree.count && tree.nodes[child].depth > depth;
             child++) {
            if (tree.nodes[child].depth > depth + 1) {
                continue;
            }
            const char *name = prof_profile_function(profile, tree.nodes[child].function)->name;
            assert_true(strcmp(previous, name) < 0);
            previous = name;
            sum += tree.nodes[child].total;
        }
        assert_int_equal(sum, tree.nodes[i].total);
    }
    prof_tree_free(&tree);
}

#define ASSERT_SUM(rows, type, field, expected)                                                    \
    do {                                                                                           \
        int64_t sum = 0;                                                                           \
        for (size_t i = 0; i < PROF_ITEM_COUNT(rows, type); i++) {                                 \
            sum += PROF_ITEMS(rows, type)[i].field;                                                \
        }                                                                                          \
        assert_int_equal(sum, expected);                                                           \
    } while (0)

static void assert_summary_total(prof_profile *profile, const prof_view *view, int64_t expected)
{
    prof_summary summary;

    assert_true(prof_summary_build(&summary, profile, view));
    assert_int_equal(summary.total, expected);
    ASSERT_SUM(&summary.functions, prof_code_total, self, expected);
    ASSERT_SUM(&summary.libraries, prof_code_total, self, expected);
    ASSERT_SUM(&summary.locations, prof_label_total, total, expected);
    ASSERT_SUM(&summary.groups, prof_label_total, total, view->group_count > 0 ? expected : 0);
    ASSERT_SUM(&summary.workers, prof_worker_total, total, expected);
    prof_summary_free(&summary);
}

static int64_t collapsed_total(sketch_fixture *sketch, prof_view view)
{
    const char *at = sketch_show(sketch, prof_render_collapsed, view);
    int64_t total = 0;

    while ((at = strchr(at, ' ')) != NULL) {
        total += strtoll(++at, NULL, 10);
    }
    return total;
}

static void start_again(prof_profile *profile, unsigned seed)
{
    prof_profile_free(profile);
    sketch_init(profile);
    sketch_add_random(profile, seed, STACKS);
}

SKETCH_TEST(totals_survive_merging_groups_and_reverse)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        prof_view view = random_view(seed);
        int64_t total = 0;

        start_again(profile, seed);
        sketch_add_random(profile, seed, STACKS / 2);
        sketch_add_random(profile, seed + SEEDS, STACKS);
        for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
            total += prof_view_weigh(&view, prof_profile_sample(profile, i)->amount);
        }
        assert_tree_total(profile, &view, total);
        assert_summary_total(profile, &view, total);
        assert_int_equal(collapsed_total(sketch, view), total);
        sketch_show(sketch, prof_render_pprof, view);
        assert_int_equal(pprof_total(pprof_unpack(&sketch->out), !view.by_count), total);
    }
}

SKETCH_TEST(focus_and_ignore_split_a_profile)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        start_again(profile, seed);
        int64_t total = collapsed_total(sketch, (prof_view){0});
        int64_t focused = collapsed_total(sketch, (prof_view){.focus = "f1"});
        assert_in_range(focused, 1, total - 1);
        start_again(profile, seed);
        assert_int_equal(collapsed_total(sketch, (prof_view){.ignore = "f1"}), total - focused);
    }
}

SKETCH_TEST(a_profile_minus_itself_is_empty)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        prof_view view = random_view(seed);

        start_again(profile, seed);
        profile->base_id = profile->id;
        for (size_t i = 0; i < STACKS; i++) {
            prof_sample *sample = prof_profile_sample(profile, i);
            sample->base = sample->amount;
            sample->amount = (prof_amount){0};
        }
        sketch_add_random(profile, seed, STACKS);

        const char *text = sketch_show(sketch, prof_render_text, view);
        sketch_assert_contains(text, "No function changed.");
        assert_null(strstr(text, "FUNCTION"));
        assert_null(strstr(sketch_show(sketch, prof_render_dot, view), "n0 ["));
        sketch_show(sketch, prof_render_pprof, view);
        assert_int_equal(pprof_count(pprof_unpack(&sketch->out), 2), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(totals_survive_merging_groups_and_reverse),
        SKETCH_CASE(focus_and_ignore_split_a_profile),
        SKETCH_CASE(a_profile_minus_itself_is_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
