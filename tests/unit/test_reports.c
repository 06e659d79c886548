/* The formats that summarize: text, json and dot. */
#include "support/unit.h"

#include <cjson/cJSON.h>
#include <string.h>

#include "render/columns.h"
#include "support/sketch.h"

#define HOSTILE_AS_TEXT "</script>&\"'\\n\\xff"

static void add_traffic(prof_profile *profile)
{
    sketch_add(profile, "main;parse;parse;libz.so.1!deflate", 60);
    sketch_add(profile, "main;parse", 10)->amount.value *= 3;
    sketch_add_labelled(profile, "[lost]", 10, sketch_labels(profile, NULL, NULL, 102));
    sketch_add_labelled(profile, "[unsampled]", 0, sketch_labels(profile, NULL, NULL, 102))
        ->amount.value = 25 * SKETCH_PERIOD;
    sketch_add_requests(profile, "/", 9000);
    sketch_add_requests(profile, "/cheap/", 7);
    PROF_ITEMS(&profile->workers, prof_worker)[0].kernel_cpu_ns = 91 * SKETCH_PERIOD;
    PROF_ITEMS(&profile->workers, prof_worker)[1].state = PROF_WORKER_EXITED;
}

/* Parses the JSON and returns it without white space, with ' for ". */
static const char *show_json(sketch_fixture *sketch, prof_view view)
{
    cJSON *document = cJSON_Parse(sketch_show(sketch, prof_render_json, view));

    assert_non_null(document);
    assert_true(cJSON_PrintPreallocated(document, sketch->out.data, (int)sketch->out.length, 0));
    cJSON_Delete(document);
    for (char *quote = sketch->out.data; (quote = strchr(quote, '"')) != NULL;) {
        *quote = '\'';
    }
    return sketch->out.data;
}

SKETCH_TEST(text_is_this_screen)
{
    add_traffic(profile);
    assert_string_equal(
        sketch_show(sketch, prof_render_text, (prof_view){0}),
        "CPU profile 7: nginx/1.22.1, 10.0 s, 2/2 workers\n"
        "Total: 1.25 s (0.12 cores) in 80 samples, 10 lost; 80 Hz per busy thread (100 asked)\n"
        "Activities: other 52%, compression 48%\n"
        "\n"
        "    SHARE       CPU  REQUESTS   PER REQ  LOCATION  SERVER       ACTIVITY\n"
        "    72.0%    900 ms    9.00 k    100 us  /         example.org  compression 67%\n"
        "    28.0%    350 ms         -         -  [none]    [none]       other 100%\n"
        "     0.0%         0         7         -  /cheap/   example.org\n"
        "\n"
        "    SHARE       CPU    % CORE    KERNEL  WORKER\n"
        "    72.0%    900 ms      9.0%    910 ms  101\n"
        "    28.0%    350 ms      3.5%         -  102  exited\n"
        "\n"
        "   SELF %      SELF   TOTAL %     TOTAL  LIBRARY\n"
        "    48.0%    600 ms     48.0%    600 ms  libz.so.1\n"
        "    24.0%    300 ms     72.0%    900 ms  nginx\n"
        "    20.0%    250 ms     20.0%    250 ms  [unsampled]\n"
        "     8.0%    100 ms      8.0%    100 ms  [lost]\n"
        "\n"
        "   SELF %      SELF   TOTAL %     TOTAL  FUNCTION  LIBRARY\n"
        "    48.0%    600 ms     48.0%    600 ms  deflate   libz.so.1\n"
        "    24.0%    300 ms     72.0%    900 ms  parse     nginx\n"
        "    20.0%    250 ms     20.0%    250 ms  [unsampled]\n"
        "     8.0%    100 ms      8.0%    100 ms  [lost]\n");
}

SKETCH_TEST(text_fits_one_screen_whatever_it_holds)
{
    prof_view view = {.groups = {PROF_GROUP_LOCATION, PROF_GROUP_THREAD}, .group_count = 2};
    prof_buffer name = {0};
    size_t lines = 0;

    for (int i = 0; i < 99; i++) {
        prof_buffer_puts(&name, "\xe6\x97\xa5x");
        prof_profile_note(profile, "%s", name.data);
    }
    sketch_add_random(profile, 1, 500);
    sketch_add_labelled(profile, name.data, 999, sketch_labels(profile, name.data, name.data, 9));
    prof_buffer_free(&name);
    PROF_ITEMS(&profile->workers, prof_worker)[20].state = PROF_WORKER_UNRESPONSIVE;

    const char *text = sketch_show(sketch, prof_render_text, view);
    sketch_assert_contains(text, "unresponsive");
    sketch_assert_contains(text, " 30 more workers");
    sketch_assert_contains(text, " 90 more notes");
    sketch_assert_contains(text, "LOCATION, THREAD");
    for (char *rest = sketch->out.data; *rest != '\0'; lines++) {
        const char *line = strsep(&rest, "\n");
        assert_in_range(prof_columns_width(line), 0, 100);
        assert_string_equal(prof_profile_text(profile, line), line);
    }
    assert_in_range(lines, 39, 40); /* a location has two */
}

SKETCH_TEST(long_names_lose_their_least_telling_parts_first)
{
    const char *name = "ns::map<int, pair<int, int>>::find(key const&) const";

    prof_columns_fit_function(&sketch->out, name, 46);
    prof_columns_fit_function(&sketch->out, name, 30);
    prof_columns_fit_function(&sketch->out, prof_profile_text(profile, "operator<<_and_more"), 9);
    assert_string_equal(sketch->out.data, "ns::map<int, pair<int, int>>::find(...) const"
                                          "ns::map<...>::find(...) const"
                                          "ope...ore");
}

SKETCH_TEST(a_remainder_is_not_set_beside_the_kernels_count)
{
    prof_view view = {.focus = "deflate"};

    add_traffic(profile);
    const char *text = sketch_show(sketch, prof_render_text, view);
    assert_null(strstr(text, "KERNEL"));
    assert_null(strstr(text, "910 ms"));
    sketch_assert_contains(text, "After filters: 600 ms");
    sketch_assert_contains(show_json(sketch, view), "'samples':60,'kernel_cpu_ns':null");
}

SKETCH_TEST(json_has_the_totals)
{
    add_traffic(profile);
    const char *json = show_json(sketch, (prof_view){0});
    sketch_assert_contains(json, "'hz':100,'hz_reached':80,'total':1250000000,'samples':80,"
                                 "'lost':10,'lost_total':100000000,'unsampled_total':250000000");
    sketch_assert_contains(json, "'samples':70,'requests':9000,'per_request':100000,'config':[],"
                                 "'activities':[{'name':'compression','total':600000000,");
    sketch_assert_contains(json, "'location':'/cheap/','total':0,'samples':0,'requests':7");
    sketch_assert_contains(json, "'kernel_cpu_ns':910000000},{'pid':102,'state':'exited'");
    sketch_assert_contains(json, "{'name':'parse','object':'nginx','naming':'symbol',"
                                 "'self':300000000,'total':900000000}");

    json = show_json(sketch,
                     (prof_view){.groups = {PROF_GROUP_PID}, .group_count = 1, .by_count = true});
    sketch_assert_contains(json, "'unit':'count'");
    sketch_assert_contains(json, "'groups':[{'pid':101,'total':70,'samples':70,'requests':9007");
}

SKETCH_TEST(a_difference_leads_with_the_largest_change)
{
    prof_view view = {.by_count = true};

    sketch_add_change(profile, "big", 500, 510);
    sketch_add_change(profile, "fixed", 90, 0);
    sketch_add_change(profile, "same", 7, 7);
    const char *text = sketch_show(sketch, prof_render_text, view);
    sketch_assert_contains(
        text, "597 before, 517 after (-13.4%) in equal time: -80 +/- 100, within chance");
    sketch_assert_contains(
        text, "LIBRARY\n      -90        28       90        0       -90        28  fixed");
    assert_null(strstr(text, "  same"));
    sketch_assert_contains(show_json(sketch, view), "'self':0,'total':0,'base_self':90");

    const char *dot = sketch_show(sketch, prof_render_dot, view);
    sketch_assert_contains(dot, "self -90 +/- 28\" fontsize=28 color=\"0.60 ");
    sketch_assert_contains(dot, "self +10 +/- 95, within chance\" fontsize=16 color=\"0.00 0.00 ");
}

SKETCH_TEST(dot_bridges_what_it_drops)
{
    sketch_add(profile, "main;leaf", 1000);
    sketch_add(profile, "main", 100);
    sketch_add(profile, "main;rare;leaf", 1);
    const char *dot = sketch_show(sketch, prof_render_dot, (prof_view){0});
    assert_null(strstr(dot, "rare"));
    sketch_assert_contains(dot, "Dropped 1 of 3 functions");
    sketch_assert_contains(dot, "n0 [label=\"main");
    sketch_assert_contains(dot, "n0 -> n1 [label=\" 10.0 s\"");
    sketch_assert_contains(dot, "style=dashed");
    sketch_assert_contains(sketch_show(sketch, prof_render_dot, (prof_view){.reverse = true}),
                           "n1 -> n0");
}

SKETCH_TEST(hostile_names_stay_text)
{
    prof_view view = {.groups = {PROF_GROUP_LOCATION}, .group_count = 1};

    sketch_add_labelled(profile, SKETCH_HOSTILE_NAME, 1,
                        sketch_labels(profile, NULL, "\x1b" SKETCH_HOSTILE_NAME, 1));
    sketch_assert_contains(sketch_show(sketch, prof_render_text, view), "\\x1b" HOSTILE_AS_TEXT);
    sketch_assert_contains(show_json(sketch, view), "'name':'</script>&\\''\\\\n\\\\xff'");
    sketch_assert_contains(sketch_show(sketch, prof_render_dot, view),
                           "\"location=\\\\x1b</script>&amp;\\\"'\\\\n\\\\xff\\n");
}

SKETCH_TEST(each_says_what_was_empty)
{
    profile->event = PROF_EVENT_ALLOC;
    sketch_assert_contains(sketch_show(sketch, prof_render_text, (prof_view){0}),
                           "no allocation was sampled");
    sketch_assert_contains(sketch_show(sketch, prof_render_dot, (prof_view){0}),
                           "no allocation was sampled");
    sketch_assert_contains(show_json(sketch, (prof_view){0}), "no allocation was sampled");
}

SKETCH_TEST(a_silent_worker_is_not_taken_for_an_idle_one)
{
    *PROF_PUSH(&profile->workers, prof_worker) = (prof_worker){.pid = 1, .delivered = true};
    *PROF_PUSH(&profile->workers, prof_worker) =
        (prof_worker){.pid = 2, .state = PROF_WORKER_UNRESPONSIVE};
    const char *text = sketch_show(sketch, prof_render_text, (prof_view){0});
    sketch_assert_contains(text, "2  unresponsive (its samples are missing)");
    sketch_assert_contains(text, "the samples of 1 worker are missing");
}

SKETCH_TEST(samples_that_are_shown_are_not_called_missing)
{
    sketch_add(profile, "main", 1);
    PROF_ITEMS(&profile->workers, prof_worker)->state = PROF_WORKER_UNRESPONSIVE;
    PROF_ITEMS(&profile->workers, prof_worker)->delivered = false;
    sketch_assert_contains(sketch_show(sketch, prof_render_text, (prof_view){0}),
                           "101  unresponsive (may be incomplete)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(text_is_this_screen),
        SKETCH_CASE(text_fits_one_screen_whatever_it_holds),
        SKETCH_CASE(long_names_lose_their_least_telling_parts_first),
        SKETCH_CASE(a_remainder_is_not_set_beside_the_kernels_count),
        SKETCH_CASE(json_has_the_totals),
        SKETCH_CASE(a_difference_leads_with_the_largest_change),
        SKETCH_CASE(dot_bridges_what_it_drops),
        SKETCH_CASE(hostile_names_stay_text),
        SKETCH_CASE(each_says_what_was_empty),
        SKETCH_CASE(a_silent_worker_is_not_taken_for_an_idle_one),
        SKETCH_CASE(samples_that_are_shown_are_not_called_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
