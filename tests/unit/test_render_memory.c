/* Fails each allocation in turn. */
#include "support/unit.h"

#include <limits.h>

#include "base/memory.h"
#include "support/failing.h"
#include "support/sketch.h"

/* Returns false once `allowed` allocations are enough. */
static bool fails_or_is_whole(prof_renderer *render, long allowed, prof_buffer *whole)
{
    prof_view view = {
        .groups = {PROF_GROUP_THREAD}, .group_count = 1, .server = "example.org", .ignore = "f2"};
    prof_profile profile;
    prof_buffer out = {0};

    sketch_init(&profile);
    sketch_add_random(&profile, 1, 5);
    sketch_add(&profile, "main;a<a long list of template arguments>(and of parameters too)", 1);
    sketch_add(&profile, "main;lua|/app/a.lua|f|1|2;[script frames unreadable];md5", 9);
    sketch_add_requests(&profile, "/", 1);

    failing_begin(allowed >= 0 ? allowed : LONG_MAX, FAILING_ONCE);
    bool rendered = prof_view_filter(&profile, &view) && render(&profile, &view, &out);
    bool has_failed = failing_end();

    assert_true(rendered || has_failed);
    if (allowed < 0) {
        prof_buffer_append(whole, out.data, out.length);
    } else if (rendered) {
        assert_int_equal(out.length, whole->length);
        assert_memory_equal(out.data, whole->data, out.length);
    }
    prof_buffer_free(&out);
    prof_profile_free(&profile);
    return has_failed;
}

TEST(no_format_passes_off_part_of_a_profile_as_the_whole)
{
    prof_renderer *const formats[] = {prof_render_pprof,     prof_render_text, prof_render_json,
                                      prof_render_collapsed, prof_render_dot,  prof_render_raw,
                                      prof_render_go_text};

    for (size_t i = 0; i < PROF_COUNT_OF(formats); i++) {
        prof_buffer whole = {0};
        long allowed = 0;

        fails_or_is_whole(formats[i], -1, &whole);
        while (fails_or_is_whole(formats[i], allowed, &whole)) {
            allowed++;
        }
        assert_true(allowed > 10);
        prof_buffer_free(&whole);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_format_passes_off_part_of_a_profile_as_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
