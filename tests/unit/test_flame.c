/* The SVG, the viewer and the console as text. tests/integration/web/ runs them. */
#include <stdio.h>
#include <string.h>

#include "support/sketch.h"
#include "support/unit.h"
#include "web/console.h"
#include "web/page.h"

static prof_profile profile;
static prof_buffer page;

static int begin(void **state __attribute__((unused)))
{
    sketch_init(&profile);
    return 0;
}

static int end(void **state __attribute__((unused)))
{
    prof_buffer_free(&page);
    prof_profile_free(&profile);
    return 0;
}

static void render(prof_renderer *renderer, prof_view view)
{
    prof_buffer_free(&page);
    page = sketch_render(renderer, &profile, &view);
}

static size_t occurrences(const char *text)
{
    size_t count = 0;

    for (const char *at = page.data; (at = strstr(at, text)) != NULL; at++) {
        count++;
    }
    return count;
}

#define EXPECT(text) assert_int_equal(occurrences(text), 1)

static void add_three_stacks(void)
{
    sketch_add(&profile, "main;a", 25);
    sketch_add(&profile, "main;a;libz.so.1!deflate", 50);
    sketch_add(&profile, "main;[jit]", 25);
}

TEST(svg_places_frames_by_weight)
{
    add_three_stacks();
    render(prof_render_svg, (prof_view){0});
    assert_int_equal(occurrences("<g data-frame"), 5);
    EXPECT("1.00 s total over 10.0 s · 1 worker · 2023-11-14 22:13:20 UTC · capture 7");
    EXPECT("deflate\n500 ms (50.00%) in libz.so.1</title><rect x=\"308.00\" y=\"149\" "
           "width=\"583.50\"");
    EXPECT("[jit]\n250 ms (25.00%)</title><rect x=\"16.00\" y=\"131\" width=\"291.50\" "
           "height=\"17\" fill=\"#b9bec7\"");
    EXPECT("libz.so.1 50.0%");
    EXPECT("data-complete=\"1\"");
}

TEST(svg_follows_the_view)
{
    add_three_stacks();
    render(prof_render_svg, (prof_view){.by_count = true, .reverse = true, .focus = "deflate"});
    EXPECT("data-frame=\"1 0 50 0\"><title>deflate\n50 (100.00%)");
    EXPECT("· focus=deflate");
}

TEST(svg_difference_keeps_what_has_gone)
{
    sketch_add_change(&profile, "main;gone", 50, 0);
    sketch_add_change(&profile, "main;new", 0, 50);
    render(prof_render_svg, (prof_view){0});
    EXPECT("gone\n500 ms → 0 (-500 ms +/- 212 ms)");
    EXPECT("x=\"16.00\" y=\"131\" width=\"583.50\" height=\"17\" fill=\"#4f9cf0\"");
    EXPECT("x=\"600.00\" y=\"131\" width=\"583.50\" height=\"17\" fill=\"#f2645a\"");
}

TEST(idle_profiles_say_so)
{
    render(prof_render_svg, (prof_view){0});
    assert_int_equal(occurrences("<g data-frame"), 0);
    EXPECT(">No samples<");
    assert_non_null(strstr(strstr(page.data, "class=\"note\""), "No samples: no worker"));
}

TEST(svg_of_a_huge_profile_is_bounded)
{
    for (int i = 0; i < 15000; i++) {
        char stack[64];
        snprintf(stack, sizeof(stack), "main;f%d;g%d;leaf", i % 100, i / 100);
        sketch_add(&profile, stack, 1);
    }
    render(prof_render_svg, (prof_view){0});
    assert_int_equal(occurrences("<g data-frame"), 8000);
    EXPECT("frames are left out");
    EXPECT("data-complete=\"0\"");
    /* Among frames of one width, callers come first. */
    assert_int_equal(occurrences("<title>f"), 100);
    assert_int_equal(occurrences("<title>leaf"), 0);
    EXPECT("\nleaf\n");
}

TEST(names_stay_text)
{
    sketch_add_labelled(&profile, "lib</script>]]>!{{script}};" SKETCH_HOSTILE_NAME, 1,
                        sketch_labels(&profile, "<!--", SKETCH_HOSTILE_NAME, 1));
    prof_profile_note(&profile, "%s", "</script><!--]]>");
    prof_view view = {.groups = {PROF_GROUP_SERVER, PROF_GROUP_LOCATION}, .group_count = 2};

    render(prof_render_svg, view);
    EXPECT("</script>");
    EXPECT("<title>{{script}}\n");
    EXPECT("<title>&#60;/script&#62;&#38;&#34;&#39;\\n\\xff\n");
    assert_int_equal(occurrences("]]>"), 2);
    assert_int_equal(occurrences("<!--"), 0);

    render(prof_render_html, view);
    EXPECT("\"{{script}}\"");
    assert_int_equal(occurrences("</script"), occurrences("<script"));
    assert_int_equal(occurrences("<!--"), 0);
}

TEST(html_stores_shared_callers_once)
{
    sketch_add(&profile, "main;a", 1);
    sketch_add(&profile, "main;b", -20);
    render(prof_render_html, (prof_view){.by_count = true});
    EXPECT(">a_aacc</script>");    /* (1, main) (1, a) (2, b) */
    EXPECT(">c_a_e_H`_</script>"); /* (2, 0, 1, 0) (3, 0, -20, 0) */
}

TEST(console_carries_the_nonce)
{
    assert_true(prof_console_page(&page, "N0nce"));
    EXPECT("<script nonce=\"N0nce\">");
    EXPECT("<style nonce=\"N0nce\">");
    EXPECT("</script");
}

TEST(unknown_slots_are_left_alone)
{
    const prof_page_slot slots[] = {{"a", "{{a}}!"}, {0}};

    prof_page_fill(&page, "{{ab}} {{a}} {{", slots);
    assert_string_equal(page.data, "{{ab}} {{a}}! {{");
}

#define FLAME_TEST(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLAME_TEST(svg_places_frames_by_weight),        FLAME_TEST(svg_follows_the_view),
        FLAME_TEST(svg_difference_keeps_what_has_gone), FLAME_TEST(idle_profiles_say_so),
        FLAME_TEST(svg_of_a_huge_profile_is_bounded),   FLAME_TEST(names_stay_text),
        FLAME_TEST(html_stores_shared_callers_once),    FLAME_TEST(console_carries_the_nonce),
        FLAME_TEST(unknown_slots_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
