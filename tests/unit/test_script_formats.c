/* Script frames in views and formats, and the names of Lua functions. */
#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "render/columns.h"
#include "render/flame.h"
#include "support/pprof_reader.h"
#include "support/sketch.h"
#include "symbols/lua_names.h"

#define VM "main;libphp.so!execute_ex;"
#define PAGE VM "php|/srv/www/index.php||0|9;"
#define RENDER PAGE "php|/srv/www/inc/view.php|View::render|20|"

static void add_site_traffic(prof_profile *profile)
{
    sketch_add(profile, RENDER "25;php||md5|0|0;libphp.so!PHP_MD5Update", 50);
    sketch_add(profile, RENDER "22;libphp.so!concat_function", 20);
    sketch_add(profile, RENDER "27;libphp.so!helper;libz.so!deflate;libz.so!fill", 10);
    sketch_add(profile, PAGE "[jit: PHP]", 5);
    sketch_add(profile, "main;send", 15);
}

static void assert_in_order(const char *text, const char *const *parts)
{
    for (; *parts != NULL; parts++) {
        sketch_assert_contains(text, *parts);
        text = strstr(text, *parts) + strlen(*parts);
    }
}

#define ASSERT_IN_ORDER(text, ...) assert_in_order(text, (const char *const[]){__VA_ARGS__, NULL})

SKETCH_TEST(text_leads_with_scripts_and_charges_native_leaves_to_lines)
{
    add_site_traffic(profile);
    const char *text = sketch_show(sketch, prof_render_text, (prof_view){0});

    ASSERT_IN_ORDER(text, "SCRIPT FUNCTION\n    80.0%", "80.0%", "View::render (inc/view.php:20)\n",
                    "5.0%", "85.0%", "www/index.php\n", "SCRIPT LINE", "50.0%", "inc/view.php:25",
                    "md5\n", "20.0%", "inc/view.php:22\n", "10.0%", "inc/view.php:27", "deflate\n",
                    "5.0%", "www/index.php:9\n", "LOCATION", "NATIVE FUNCTION", "PHP_MD5Update");
    assert_null(strstr(strstr(text, "NATIVE FUNCTION"), "View::render"));
}

SKETCH_TEST(a_little_script_does_not_take_the_screen)
{
    sketch_add(profile, RENDER "22", 4);
    sketch_add(profile, "main;send", 96);
    const char *text = sketch_show(sketch, prof_render_text, (prof_view){0});

    assert_null(strstr(text, "SCRIPT"));
    sketch_assert_contains(text, "View::render (inc/view.php:20)");
}

TEST(a_long_name_keeps_its_method_and_its_line)
{
    const char *const names[] = {"app\\web\\View::render (inc/view.php:20)",
                                 "View::render (inc/view.php:20)", "View::render (view.php:20)",
                                 "render (view.php:20)"};

    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        prof_buffer out = {0};

        prof_columns_fit_script(&out, names[0], strlen(names[i]));
        assert_string_equal(prof_buffer_text(&out), names[i]);
        prof_buffer_free(&out);
    }
}

SKETCH_TEST(lua_resty_core_counts_as_the_runtime)
{
    sketch_add(profile,
               "libluajit.so!vm;lua|/app/auth.lua|check|3|5;"
               "lua|/usr/share/lua/5.1/resty/core/hash.lua|ngx.md5|30|44;ngx_md5_update",
               1);
    ASSERT_IN_ORDER(sketch_show(sketch, prof_render_text, (prof_view){0}), "SCRIPT LINE",
                    "app/auth.lua:5", "ngx.md5\n");
}

SKETCH_TEST(a_helper_of_a_trace_is_the_interpreters_own_work)
{
    sketch_add(profile, "run_thread;lua|/app/a.lua|f|3|5;[jit: LuaJIT];libluajit.so!lj_tab_new", 1);
    ASSERT_IN_ORDER(sketch_show(sketch, prof_render_text, (prof_view){0}), "SCRIPT LINE",
                    "app/a.lua:5\n");
}

SKETCH_TEST(a_difference_shows_the_line_that_grew)
{
    sketch_add_change(profile, RENDER "22", 10, 10);
    sketch_add_change(profile, RENDER "25", 10, 40);
    const char *text = sketch_show(sketch, prof_render_text, (prof_view){0});

    ASSERT_IN_ORDER(text, "SCRIPT FUNCTION", "+300 ms", "SCRIPT LINE", "+300 ms", "view.php:25");
    assert_null(strstr(text, "view.php:22"));
    assert_null(strstr(text, "No function changed"));
}

SKETCH_TEST(the_fullest_screen_still_fits)
{
    size_t lines = 0;

    profile->event = PROF_EVENT_ALLOC;
    sketch_add_random(profile, 1, 100);
    for (int i = 0; i < 50; i++) {
        sketch_add(profile, prof_profile_printf(profile, VM "php|/a/%0150d.php|f%0150d|1|2", i, i),
                   9);
        prof_profile_note(profile, "Note %d.", i);
    }
    prof_view view = {.groups = {PROF_GROUP_PID}, .group_count = 1};
    const char *text = sketch_show(sketch, prof_render_text, view);
    for (const char *line = text; *line != '\0'; line = strchr(line, '\n') + 1, lines++) {
        assert_true(strcspn(line, "\n") <= 100);
    }
    assert_in_range(lines, 30, 40);
    ASSERT_IN_ORDER(text, "SCRIPT FUNCTION", "SCRIPT LINE", "LOCATION", "Note 49.");
}

SKETCH_TEST(frames_script_keeps_every_sample)
{
    add_site_traffic(profile);
    sketch_add(profile, "[unwind stopped];read;[wait: disk]", 2);
    sketch_add(profile, PAGE "read;[wait: disk]", 3);
    sketch_add(profile, "[lost]", 1);
    assert_string_equal(sketch_show(sketch, prof_render_collapsed,
                                    (prof_view){.by_count = true, .frames = PROF_FRAMES_SCRIPT}),
                        "[lost] 1\n"
                        "[native code] 15\n"
                        "[native code];[wait: disk] 2\n"
                        "www/index.php 5\n"
                        "www/index.php;View::render (inc/view.php:20) 30\n"
                        "www/index.php;View::render (inc/view.php:20);md5 50\n"
                        "www/index.php;[wait: disk] 3\n");
}

SKETCH_TEST(focus_sees_the_frames_that_the_view_then_hides)
{
    prof_view view = {.by_count = true, .frames = PROF_FRAMES_NATIVE, .focus = "md5"};

    add_site_traffic(profile);
    assert_string_equal(sketch_show(sketch, prof_render_collapsed, view),
                        "main;execute_ex;PHP_MD5Update 50\n");
}

SKETCH_TEST(unreadable_frames_get_a_note)
{
    sketch_add(profile, RENDER "22", 9);
    sketch_add(profile, VM "[script frames unreadable]", 1);
    sketch_assert_contains(sketch_show(sketch, prof_render_json, (prof_view){0}),
                           "In 10.0% of this, some script frames failed a check");
}

SKETCH_TEST(pprof_has_file_and_line)
{
    sketch_add(profile, RENDER "25", 1);
    sketch_add(profile, RENDER "22", 1);
    sketch_show(sketch, prof_render_pprof, (prof_view){0});
    pprof_span message = pprof_unpack(&sketch->out);
    pprof_span leaf = pprof_part(message, 4, 0);
    pprof_span function = pprof_part(message, 5, 0);

    assert_int_equal(pprof_integer(pprof_part(leaf, 4, 0), 2), 25);
    pprof_assert_text(message, function, 2, "View::render (inc/view.php:20)");
    pprof_assert_text(message, function, 4, "/srv/www/inc/view.php");
    assert_int_equal(pprof_integer(function, 5), 20);
    assert_int_not_equal(pprof_integer(leaf, 3), pprof_integer(pprof_part(message, 4, 4), 3));
}

SKETCH_TEST(a_language_has_a_colour_that_no_library_has)
{
    prof_flame flame;
    size_t languages = 0;

    add_site_traffic(profile);
    sketch_add_random(profile, 1, 100);
    assert_true(prof_flame_init(&flame, profile, &(prof_view){0}));
    for (size_t i = 0; i < flame.libraries.count; i++) {
        const prof_flame_library *each = prof_flame_ranked(&flame, i);

        languages += strcmp(each->name, "php") == 0;
        assert_int_equal(each->colour == 0x4fd675, strcmp(each->name, "php") == 0);
    }
    assert_int_equal(languages, 1);
    prof_flame_free(&flame);
}

SKETCH_TEST(paths_and_names_stay_text)
{
    prof_renderer *const formats[] = {prof_render_text,   prof_render_json, prof_render_collapsed,
                                      prof_render_dot,    prof_render_svg,  prof_render_html,
                                      prof_render_go_text};

    sketch_add(profile, VM "php|/\x1b\n<b>\xff.php|\x1b<b>\xff|1|2;php||\x1b<b>\xff|0|0", 1);
    for (size_t i = 0; i < PROF_COUNT_OF(formats); i++) {
        const char *out = sketch_show(sketch, formats[i], (prof_view){0});
        bool is_markup = formats[i] == prof_render_svg || formats[i] == prof_render_html;

        sketch_assert_contains(out, "xff.php");
        assert_null(strpbrk(out, "\x1b\xff"));
        assert_null(strstr(out, is_markup ? "<b>" : "\n<b>"));
    }
}

static const struct {
    const char *line;
    const char *name;
} definitions[] = {
    {"local function copy(t)\n", "copy"},
    {"function _M.access (conf) -- a function\r\n", "_M.access"},
    {"\tfunction Cache:get(key)\r", "Cache:get"},
    {"local localize = function(s)\n\r", "localize"},
    {"    on_function = function (functions)\n", "on_function"},
    {"ngx.timer.at(0, function() end)\n", ""},
    {"t['secret'] = function()\n", ""},
    {"local key = 'secret = function(' f(function() end)\n", ""},
    {"local function outer() return function() end end\n", ""},
    {"-- function secret()\n", ""},
    {"local total = functional(1)\n", ""},
    {"function last()", "last"},
    {"", ""},
};

/* Adds the function on each line of a new file, which it names as of `delay` from now. */
static void name_definitions(prof_profile *profile, int64_t delay)
{
    char path[] = "/tmp/profiler-names-XXXXXX.lua";
    int descriptor = mkstemps(path, 4);

    for (uint32_t i = 0; i < PROF_COUNT_OF(definitions); i++) {
        assert_true(dprintf(descriptor, "%s", definitions[i].line) >= 0);
        prof_profile_add_script_site(profile, &(prof_script){"lua", path, "", i + 1}, 0);
    }
    close(descriptor);
    bool named = prof_name_lua_functions(profile, prof_clock_read(CLOCK_REALTIME) + delay);
    unlink(path);
    assert_true(named);
}

SKETCH_TEST(a_lua_function_is_named_only_by_a_plain_definition)
{
    name_definitions(profile, 0);
    for (uint32_t i = 0; i < PROF_COUNT_OF(definitions); i++) {
        assert_string_equal(prof_profile_function(profile, i)->linker_name, definitions[i].name);
    }
    ASSERT_IN_ORDER(prof_profile_function(profile, 0)->name, "copy (tmp/profiler-", ".lua:1)");
    ASSERT_IN_ORDER(prof_profile_function(profile, 5)->name, "function (tmp/", ".lua:6)");
    assert_int_equal(profile->notes.length, 0);
}

SKETCH_TEST(a_file_that_has_changed_names_nothing)
{
    name_definitions(profile, -60 * PROF_SECOND);
    assert_string_equal(prof_profile_function(profile, 0)->linker_name, "");
    sketch_assert_contains(PROF_ITEMS(&profile->notes, const char *)[0], "older than the file");
}

SKETCH_TEST(an_inline_block_is_named_by_its_directive)
{
    sketch_add(profile, "lua|content_by_lua(conf.d/shop/api.conf:7)||0|2", 1);
    assert_string_equal(sketch_show(sketch, prof_render_collapsed, (prof_view){.by_count = true}),
                        "content_by_lua(conf.d/shop/api.conf:7) 1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(text_leads_with_scripts_and_charges_native_leaves_to_lines),
        SKETCH_CASE(a_little_script_does_not_take_the_screen),
        cmocka_unit_test(a_long_name_keeps_its_method_and_its_line),
        SKETCH_CASE(lua_resty_core_counts_as_the_runtime),
        SKETCH_CASE(a_helper_of_a_trace_is_the_interpreters_own_work),
        SKETCH_CASE(a_difference_shows_the_line_that_grew),
        SKETCH_CASE(the_fullest_screen_still_fits),
        SKETCH_CASE(frames_script_keeps_every_sample),
        SKETCH_CASE(focus_sees_the_frames_that_the_view_then_hides),
        SKETCH_CASE(unreadable_frames_get_a_note),
        SKETCH_CASE(pprof_has_file_and_line),
        SKETCH_CASE(a_language_has_a_colour_that_no_library_has),
        SKETCH_CASE(paths_and_names_stay_text),
        SKETCH_CASE(a_lua_function_is_named_only_by_a_plain_definition),
        SKETCH_CASE(a_file_that_has_changed_names_nothing),
        SKETCH_CASE(an_inline_block_is_named_by_its_directive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
