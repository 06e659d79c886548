/* Saved profiles: from the model to bytes and back. */
#include "support/unit.h"

#include <stdio.h>
#include <string.h>

#include "profile/activity.h"
#include "profile/combine.h"
#include "profile/load.h"
#include "profile/processes.h"
#include "profile/tags.h"
#include "render/gzip.h"
#include "render/pprof_fields.h"
#include "support/pprof_reader.h"
#include "support/sketch.h"
#include "symbols/symbolize.h"

#define LUA_STACK "main;lua|/srv/app/work.lua|spin|3|5"

static void fill_latency(prof_profile *profile)
{
    const prof_sample *first = prof_profile_sample(profile, 0);
    prof_labels labels = {
        .server = first->labels.server, .location = first->labels.location, .pid = 101};
    prof_durations rows[] = {
        {labels, 500, false, false, 199, 1, 199000000, 1010000, 199000000},
        {labels, 800, false, false, 3, 0, 3 * PROF_SECOND, PROF_SECOND, PROF_SECOND},
        {labels, 900, true, false, 1, 1, 9 * PROF_SECOND, 9 * PROF_SECOND, 0},
    };
    prof_slow_request slow = {labels, -1, profile->started_unix_ns, PROF_SECOND, 900, 0, 2};
    const prof_sample *unsampled = sketch_add(profile, "[upstream];[only in a part]", 0);
    prof_slow_part parts[] = {{unsampled->sites, unsampled->depth, 600},
                              {prof_profile_sample(profile, 0)->sites, 2, 300}};

    prof_buffer_truncate(&profile->samples, profile->samples.length - sizeof(prof_sample));
    profile->latency.slower_ns = 1000;
    slow.labels.tags = prof_profile_sample(profile, 0)->labels.tags;
    prof_buffer_append(&profile->latency.durations, rows, sizeof(rows));
    prof_buffer_append(&profile->latency.slowest, &slow, sizeof(slow));
    prof_buffer_append(&profile->latency.parts, parts, sizeof(parts));
    sketch_add(profile, "main;libz.so.1!deflate", 9)->duration_class = 100;
}

/* A profile with something in every part of the model. */
static void fill(prof_profile *profile, prof_event event)
{
    prof_process_usage process = {9, 1, PROF_ROLE_MASTER, "ng\xffinx", 5 * PROF_SECOND, 4096, -1};
    prof_draining_worker draining = {{1600000000 * PROF_SECOND, 0, 3, 2, -1, 101}, NULL, "/ws"};

    sketch_init(profile);
    profile->event = event;
    profile->has_allocated = event == PROF_EVENT_HEAP;
    profile->growth.is_known = event == PROF_EVENT_HEAP;
    profile->growth.rss = -4096;
    profile->processes.span_ns = profile->duration_ns;
    profile->processes.scope = PROF_SCOPE_VISIBLE;
    prof_buffer_append(&profile->processes.rows, &process, sizeof(process));
    prof_buffer_append(&profile->draining, &draining, sizeof(draining));
    prof_profile_note(profile, "A note with %s.", SKETCH_HOSTILE_NAME);

    prof_sample *sample = sketch_add(profile, "main;libz.so.1!deflate", 40);
    prof_site *leaf = prof_profile_site(profile, sample->sites[0]);
    sample->allocated = profile->has_allocated ? (prof_amount){50, 1 << 30} : (prof_amount){0};
    leaf->file = prof_profile_text(profile, "deflate.c");
    leaf->line = 42;
    sample->labels.tags =
        prof_tags_add(profile, prof_tags_add(profile, NULL, "uri", "/a=b"), "client", "::1");
    leaf->is_entry = true;
    sketch_add(profile, "main;" SKETCH_HOSTILE_NAME ";[jit]", 30);
    sketch_add(profile, LUA_STACK ";lua||ngx.md5|0|0", 20);
    sketch_add(profile, "main;php|/srv/index.php||0|7;lua|/srv/app/work.lua||9|11", 10);
    sketch_add_labelled(profile, "main;libz.so.1!deflate", 7,
                        sketch_labels(profile, NULL, SKETCH_HOSTILE_NAME, 102));
    PROF_ITEMS(&profile->workers, prof_worker)[1].state = PROF_WORKER_EXITED;
    PROF_ITEMS(&profile->workers, prof_worker)[0].kernel_cpu_ns = PROF_SECOND;
    sketch_add_requests(profile, "/", 25);
    if (event == PROF_EVENT_LATENCY) {
        fill_latency(profile);
    }
}

static prof_buffer save(prof_event event)
{
    prof_profile profile;
    prof_buffer bytes = {0};

    fill(&profile, event);
    assert_true(prof_saved_write(&profile, SIZE_MAX, &bytes));
    prof_profile_free(&profile);
    return bytes;
}

static void load(prof_profile *profile, const prof_buffer *bytes)
{
    prof_error error;

    prof_profile_init(profile);
    if (!prof_saved_read(profile, bytes->data, bytes->length, &error)) {
        fail_msg("%s", error.message);
    }
}

static void assert_refused(const void *bytes, size_t size, const char *why)
{
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    assert_false(prof_saved_read(&profile, bytes, size, &error));
    assert_int_equal(error.cause, PROF_BAD_PARAMETER);
    sketch_assert_contains(error.message, why);
    prof_profile_free(&profile);
}

static void assert_same(const prof_buffer *bytes, prof_event event, prof_format format,
                        prof_view view)
{
    prof_profile original;
    prof_profile loaded;

    fill(&original, event);
    load(&loaded, bytes);
    prof_buffer expected = sketch_render(prof_formats[format].render, &original, &view);
    prof_buffer actual = sketch_render(prof_formats[format].render, &loaded, &view);
    assert_string_equal(prof_buffer_text(&actual), prof_buffer_text(&expected));
    assert_int_equal(actual.length, expected.length);
    assert_memory_equal(actual.data, expected.data, expected.length);
    prof_buffer_free(&expected);
    prof_buffer_free(&actual);
    prof_profile_free(&original);
    prof_profile_free(&loaded);
}

static void every_format_of_every_event_survives(void **state)
{
    const prof_view *views[] = {
        &(prof_view){.by_count = false},
        &(prof_view){
            .groups = {PROF_GROUP_THREAD, PROF_GROUP_LOCATION}, .group_count = 2, .reverse = true},
        &(prof_view){.groups = {PROF_GROUP_ACTIVITY},
                     .group_count = 1,
                     .tag_filters = {"uri:/a=b"},
                     .tag_filter_count = 1},
        &(prof_view){.pid = 101, .frames = PROF_FRAMES_SCRIPT, .by_count = true},
    };

    (void)state;
    for (prof_event event = 0; event < PROF_EVENT_END; event++) {
        prof_buffer bytes = save(event);
        for (prof_format format = 0; format < PROF_FORMAT_ALL_END; format++) {
            for (size_t i = 0; i < sizeof(views) / sizeof(views[0]); i++) {
                assert_same(&bytes, event, format, *views[i]);
            }
        }
        prof_buffer_free(&bytes);
    }
}

SKETCH_TEST(a_download_is_a_saved_profile_even_reversed)
{
    prof_profile loaded;

    sketch_add(profile, "main;a;b", 3);
    sketch_show(sketch, prof_render_pprof, (prof_view){.reverse = true});
    load(&loaded, &sketch->out);
    prof_buffer text = sketch_render(prof_render_collapsed, &loaded, &(prof_view){0});
    assert_string_equal(text.data, "main;a;b 30000000\n");
    prof_buffer_free(&text);
    prof_profile_free(&loaded);
}

SKETCH_TEST(a_saved_base_meets_the_same_functions)
{
    prof_buffer bytes = save(PROF_EVENT_CPU);
    prof_profile base;
    prof_error error;

    load(&base, &bytes);
    sketch_add(profile, "main;libz.so.1!deflate", 1);
    uint32_t recorded = sketch_add(profile, LUA_STACK, 1)->sites[0];
    assert_true(prof_combine_base(profile, &base, 0.5, &error));
    prof_profile_free(&base);
    prof_buffer_free(&bytes);
    assert_true(prof_symbolize(profile, &(prof_symbol_options){0}));

    const prof_sample *saved = prof_profile_sample(profile, 4);
    assert_int_equal(saved->base.count, 10);
    assert_int_equal(prof_profile_site(profile, saved->sites[1])->function,
                     prof_profile_site(profile, recorded)->function);
    assert_ptr_equal(prof_profile_sample(profile, 2)->sites,
                     prof_profile_sample(profile, 0)->sites);
    assert_int_equal(((prof_requests *)prof_map_value(&profile->requests, 0))->base_count, 13);
}

SKETCH_TEST(folding_keeps_the_figures_of_every_location_and_worker)
{
    prof_view view = {.location = "/7/", .pid = 103};
    prof_profile loaded;
    int64_t totals[2] = {0};

    sketch_add_random(profile, 1, 20000);
    prof_sort_workers(profile);
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        prof_profile_sample(profile, i)->labels.thread = 0;
    }
    assert_true(prof_saved_write(profile, 2000, &sketch->out));
    load(&loaded, &sketch->out);
    assert_in_range(prof_profile_sample_count(&loaded), 2000, 4000);
    for (int side = 0; side < 2; side++) {
        prof_profile *each = side == 0 ? profile : &loaded;

        assert_true(prof_view_filter(each, &view));
        for (size_t i = 0; i < prof_profile_sample_count(each); i++) {
            totals[side] += prof_profile_sample(each, i)->amount.value;
        }
    }
    assert_true(totals[0] > 0);
    assert_int_equal(totals[1], totals[0]);
    prof_profile_free(&loaded);
}

/* Steps are folded twice as they age. */
SKETCH_TEST(folding_keeps_each_activity)
{
    prof_view view = {.groups = {PROF_GROUP_ACTIVITY}, .group_count = 1};
    int64_t totals[PROF_ACTIVITY_END] = {0};

    for (int i = 0; i < 200; i++) {
        const char *caller = i % 4 == 0 ? "SSL_do_handshake" : "ngx_http_log_handler";
        sketch_add(profile, prof_profile_printf(profile, "main;%s;step_%d;memcpy", caller, i), 1);
    }
    for (size_t most = 40; most >= 20; most /= 2) {
        prof_buffer_truncate(&sketch->out, 0);
        assert_true(prof_saved_write(profile, most, &sketch->out));
        prof_profile_free(profile);
        load(profile, &sketch->out);
        assert_in_range(prof_profile_sample_count(profile), 1, most);
    }
    assert_true(prof_view_filter(profile, &view));
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        totals[sample->labels.activity] += sample->amount.count;
    }
    assert_int_equal(totals[PROF_ACTIVITY_TLS_HANDSHAKE], 50);
    assert_int_equal(totals[PROF_ACTIVITY_LOGGING], 150);
}

SKETCH_TEST(an_unknown_role_is_other)
{
    prof_buffer bytes = save(PROF_EVENT_CPU);

    pprof_unpack(&bytes);
    *(char *)memmem(bytes.data, bytes.length, "master", 6) = 'c';
    prof_profile_free(profile);
    load(profile, &bytes);
    assert_int_equal(PROF_ITEMS(&profile->processes.rows, prof_process_usage)->role,
                     PROF_ROLE_OTHER);
    prof_buffer_free(&bytes);
}

static void unknown_fields_are_skipped(void **state)
{
    prof_buffer bytes = save(PROF_EVENT_CPU);

    (void)state;
    pprof_unpack(&bytes);
    prof_protobuf_bytes(&bytes, 900, "later", 5);
    prof_protobuf_integer(&bytes, 901, 7);
    prof_protobuf_varint(&bytes, 902 << 3 | 5);
    prof_buffer_puts(&bytes, "four");
    assert_same(&bytes, PROF_EVENT_CPU, PROF_FORMAT_JSON, (prof_view){0});
    prof_buffer_free(&bytes);
}

static void a_file_that_was_cut_short_is_refused(void **state)
{
    prof_buffer bytes = save(PROF_EVENT_HEAP);

    (void)state;
    for (int inflated = 0; inflated < 2; inflated++) {
        for (size_t size = 0; size < bytes.length; size++) {
            assert_refused(bytes.data, size, "damaged");
        }
        if (!inflated) {
            pprof_unpack(&bytes);
        }
    }
    prof_buffer_free(&bytes);
}

SKETCH_TEST(what_cannot_be_read_says_why)
{
    prof_buffer bytes = save(PROF_EVENT_CPU);

    pprof_unpack(&bytes);
    *(char *)memmem(bytes.data, bytes.length, "cpu", 3) = 'g';
    assert_refused(bytes.data, bytes.length, "an event that this profiler does not know");
    assert_refused("\xa2\x06\x02\x08\x02", 5, "its version is 2");

    prof_buffer_truncate(&bytes, 0);
    prof_buffer_extend(&bytes, PROF_SAVED_MOST_BYTES + 1);
    assert_true(prof_gzip(&sketch->out, &bytes));
    assert_refused(sketch->out.data, sketch->out.length, "over 64 MiB");
    prof_buffer_free(&bytes);

    sketch_show(sketch, prof_render_scrape, (prof_view){0});
    assert_refused(sketch->out.data, sketch->out.length, "lacks this profiler's own fields");
    sketch_add_change(profile, "main", 1, 2);
    sketch_show(sketch, prof_render_pprof, (prof_view){0});
    assert_refused(sketch->out.data, sketch->out.length, "is a difference");
}

static void load_sample(prof_profile *profile, const char *name)
{
    char bytes[8192];

    snprintf(bytes, sizeof(bytes), "tests/unit/samples/version-1-%s.pb.gz", name);
    FILE *file = fopen(bytes, "rb");
    assert_non_null(file);
    prof_profile_free(profile);
    load(profile, &(prof_buffer){.data = bytes, .length = fread(bytes, 1, sizeof(bytes), file)});
    assert_int_equal(fclose(file), 0);
}

/* These files must never be written anew: they stand for those that users have. */
SKETCH_TEST(version_1_still_opens)
{
    load_sample(profile, "heap");
    assert_int_equal(profile->id, 7);
    assert_int_equal(profile->event, PROF_EVENT_HEAP);
    assert_int_equal(profile->started_unix_ns, 1700000000 * PROF_SECOND);
    assert_int_equal(profile->duration_ns, 10 * PROF_SECOND);
    assert_int_equal(profile->growth.rss, -4096);
    assert_int_equal(prof_profile_sample(profile, 0)->allocated.value, 1 << 30);
    assert_int_equal(prof_profile_site(profile, prof_profile_sample(profile, 0)->sites[0])->line,
                     42);
    assert_string_equal(prof_profile_sample(profile, 0)->labels.tags, "uri=/a=b\nclient=::1\n");
    assert_int_equal(((prof_requests *)prof_map_value(&profile->requests, 0))->count, 25);
    assert_int_equal(PROF_ITEMS(&profile->workers, prof_worker)[1].state, PROF_WORKER_EXITED);
    assert_int_equal(PROF_ITEMS(&profile->processes.rows, prof_process_usage)->rss_before, 4096);
    assert_string_equal(prof_find_draining(profile, 101)->location, "/ws");
    const char *text = sketch_show(sketch, prof_render_collapsed,
                                   (prof_view){.groups = {PROF_GROUP_PID}, .group_count = 1});
    sketch_assert_contains(text, "pid=101;main;deflate 400000000\n");
    sketch_assert_contains(text, "pid=102;main;deflate 70000000\n");
    sketch_assert_contains(text, "pid=101;main;spin (app/work.lua:3);ngx.md5 200000000\n");

    load_sample(profile, "latency");
    assert_int_equal(PROF_ITEMS(&profile->latency.slowest, prof_slow_request)->part_count, 2);
    assert_int_equal(PROF_ITEMS(&profile->latency.parts, prof_slow_part)->ns, 600);
    text = sketch_show(sketch, prof_render_json, (prof_view){0});
    sketch_assert_contains(text, "\"p50_ns\":\t1000000,");
    sketch_assert_contains(text, "\"p99_ns\":\t1000000000,");

    load_sample(profile, "incident");
    assert_int_equal(profile->incident.kind, PROF_INCIDENT_STALL);
    assert_int_equal(profile->incident.duration_ns, 3 * PROF_SECOND);
    assert_int_equal(profile->incident.profiles[PROF_INCIDENT_PROFILE], 812);
    assert_string_equal(profile->incident.location, "/report");
    assert_string_equal(profile->incident.summary, "pipe in fread");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_of_every_event_survives),
        SKETCH_CASE(a_download_is_a_saved_profile_even_reversed),
        SKETCH_CASE(a_saved_base_meets_the_same_functions),
        SKETCH_CASE(folding_keeps_the_figures_of_every_location_and_worker),
        SKETCH_CASE(folding_keeps_each_activity),
        SKETCH_CASE(an_unknown_role_is_other),
        cmocka_unit_test(unknown_fields_are_skipped),
        cmocka_unit_test(a_file_that_was_cut_short_is_refused),
        SKETCH_CASE(version_1_still_opens),
        SKETCH_CASE(what_cannot_be_read_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
