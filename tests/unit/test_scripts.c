/* A toy runtime in the walk: its frames from the stack to a profile, and its guarded reads. */
#include "support/unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"
#include "profile/load.h"
#include "sampling/trace.h"
#include "scripts/walk.h"
#include "store/dictionary.h"
#include "support/region.h"

static char function_name[16];
static bool (*on_visit)(prof_script_walk *walk, prof_native_frame *native);
static void (*on_finish)(prof_script_walk *walk);
static prof_trace trace;

static bool detect(prof_runtime_report *report)
{
    snprintf(report->version, sizeof(report->version), "1.0");
    return true;
}

static bool refuse(prof_runtime_report *report)
{
    snprintf(report->refusal, sizeof(report->refusal), "its layout is unknown");
    return detect(report);
}

static uintptr_t find_thread_state(void)
{
    static uintptr_t calls;
    return 42 * calls++;
}

static bool visit(prof_script_walk *walk, prof_native_frame *native)
{
    return on_visit != NULL && on_visit(walk, native);
}

static void finish(prof_script_walk *walk)
{
    if (on_finish != NULL) {
        on_finish(walk);
    }
}

static const prof_runtime toy = {
    .name = "Toy",
    .language = "toy",
    .detect = detect,
    .find_thread_state = find_thread_state,
    .visit = visit,
    .finish = finish,
};

static prof_capture *begin_with_toy(void)
{
    prof_unwind_init(prof_dictionary_add_object);
    prof_runtimes = (prof_runtime_list){0};
    prof_runtimes_try(&toy);
    on_visit = NULL;
    on_finish = NULL;
    strcpy(function_name, "first");
    return region_begin(PROF_KIND_PROFILE);
}

__attribute__((noinline)) static void allocate(prof_capture *capture)
{
    prof_trace_take(&trace, capture,
                    &(prof_trace_source){.return_address = (uintptr_t)__builtin_return_address(0)});
    __asm__ volatile("");
}

__attribute__((noinline)) static void interpret(prof_capture *capture)
{
    allocate(capture);
    __asm__ volatile("");
}

static prof_frame toy_frame(prof_script_walk *walk, uint32_t line)
{
    prof_script_function function = {
        .file = PROF_SCRIPT_LITERAL("/app/lib/a.toy"),
        .scope = PROF_SCRIPT_LITERAL("Class\0hidden"),
        .name = {(uintptr_t)function_name, strlen(function_name)},
        .first_line = 3,
    };
    return prof_script_frame(walk, &function, line);
}

static bool emit_at_interpreter(prof_script_walk *walk, prof_native_frame *native)
{
    if (prof_unwind_function_holds((uintptr_t)interpret, native->frame)) {
        prof_frames_append(walk->out, toy_frame(walk, 7));
    }
    return false;
}

static void assert_only_leaf(prof_capture *capture, const char *name, int64_t count)
{
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    assert_true(prof_load_samples(&profile, capture, &error));
    assert_int_equal(prof_profile_sample_count(&profile), 1);
    const prof_sample *sample = prof_profile_sample(&profile, 0);
    const prof_site *leaf = prof_profile_site(&profile, sample->sites[0]);
    assert_int_equal(sample->amount.count, count);
    assert_int_equal(leaf->line, 7);
    assert_string_equal(leaf->file, "/app/lib/a.toy");
    assert_string_equal(prof_profile_function(&profile, leaf->function)->name, name);
    assert_string_equal(prof_profile_function(&profile, leaf->function)->object_name, "toy");
    prof_profile_free(&profile);
}

TEST(a_script_frame_is_copied_and_sits_below_its_interpreter)
{
    prof_capture *capture = begin_with_toy();

    on_visit = emit_at_interpreter;
    interpret(capture);
    strcpy(function_name, "reused");
    assert_true(prof_unwind_function_holds((uintptr_t)interpret, trace.frames[1]));
    assert_int_equal(prof_frame_kind_of(trace.frames[trace.depth - 1]), PROF_NATIVE_FRAME);
    prof_trace_record(capture, &trace, 2, 2);
    assert_only_leaf(capture, "Class::first (lib/a.toy:3)", 2);

    prof_frame first = trace.frames[0];
    interpret(capture);
    assert_int_not_equal(trace.frames[0], first);
    strcpy(function_name, "first");
    interpret(capture);
    assert_int_equal(trace.frames[0], first);
}

TEST(a_recalled_stack_outlives_the_capture_that_named_it)
{
    prof_capture *source = begin_with_toy();
    prof_capture *snapshot = region_begin(PROF_KIND_SCRAPE);
    prof_frame frames[PROF_MAX_DEPTH];
    prof_observation seen;
    prof_tags tags;

    on_visit = emit_at_interpreter;
    interpret(source);
    assert_true(prof_record_recall(prof_trace_record(source, &trace, 1, 1), frames, &tags, &seen));
    prof_record_adopt(snapshot, frames, seen.depth);
    seen.count = 5;
    prof_record_sample(snapshot, &seen);
    memset(prof_record_counters(prof_frame_function(trace.frames[0])), 0xff, 16);
    assert_only_leaf(snapshot, "Class::first (lib/a.toy:3)", 5);
}

TEST(a_script_record_that_is_cut_short_is_damage)
{
    static const char key[] = "\3\0\0\0toy\0a.toy\0f";

    for (size_t size = 0; size < sizeof(key); size++) {
        prof_capture *capture = region_begin(PROF_KIND_SCRAPE);
        prof_record_spec spec = {PROF_RECORD_SCRIPT, key, size, 0, false};
        prof_frame frame = prof_frame_make_script(prof_table_put(&capture->table, &spec), 1);
        prof_profile profile;
        prof_error error;

        prof_record_sample(capture, &(prof_observation){.frames = &frame, .depth = 1, .count = 1});
        prof_profile_init(&profile);
        assert_int_equal(prof_load_samples(&profile, capture, &error), size >= sizeof(key) - 2);
        prof_profile_free(&profile);
        region_finish(capture);
    }
}

static void flood(prof_script_walk *walk)
{
    for (uint32_t line = 1; line <= 2 * PROF_MAX_DEPTH; line++) {
        prof_frames_insert(walk->out, 0, toy_frame(walk, line));
    }
}

TEST(too_many_script_frames_truncate_the_stack)
{
    prof_capture *capture = begin_with_toy();

    on_finish = flood;
    interpret(capture);
    assert_int_equal(trace.depth, PROF_MAX_DEPTH);
    assert_int_equal(prof_frame_line(trace.frames[0]), 2 * PROF_MAX_DEPTH);
    assert_int_equal(trace.frames[PROF_MAX_DEPTH - 1], PROF_FRAME_TRUNCATED);
}

static bool stand_still(prof_script_walk *walk, prof_native_frame *native)
{
    (void)walk;
    native->frame = PROF_FRAME_JIT_LUA;
    return true;
}

TEST(a_runtime_cannot_make_a_walk_endless)
{
    prof_capture *capture = begin_with_toy();

    on_visit = stand_still;
    interpret(capture);
    assert_int_equal(trace.depth, 2);
    assert_int_equal(trace.frames[1], PROF_FRAME_UNWIND_STOPPED);
}

TEST(reads_stop_at_what_is_not_mapped)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t edge = (uintptr_t)pages + page;
    const uintptr_t bad[] = {0, 8, edge - 4, edge, UINTPTR_MAX - 3, (uintptr_t)1 << 62};
    prof_capture *capture = begin_with_toy();
    prof_scripts_hook scripts;
    prof_script_walk *walk = &scripts.runtimes[0].walk;

    memset(pages, 'x', page);
    assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
    for (int is_other_thread = 0; is_other_thread <= prof_copy_is_harmless(); is_other_thread++) {
        char word[9] = "";

        prof_scripts_hook_init(&scripts, &capture->table, 1, is_other_thread);
        assert_true(prof_script_read(walk, edge - 8, word, 8));
        assert_string_equal(word, "xxxxxxxx");
        for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++) {
            assert_false(prof_script_read(walk, bad[i], word, 8));
            assert_false(prof_script_read_guess(walk, bad[i], word, 8));
            assert_int_equal(
                prof_script_frame(walk, &(prof_script_function){.name = {bad[i], 8}}, 0),
                PROF_FRAME_SCRIPT_UNREADABLE);
        }
        prof_script_text endless = {(uintptr_t)pages, SIZE_MAX};
        prof_script_function longest = {endless, endless, endless, 1};
        assert_int_equal(prof_frame_kind_of(prof_script_frame(walk, &longest, 0)),
                         PROF_SCRIPT_FRAME);
    }
    munmap(pages, 2 * page);
}

TEST(a_thread_is_asked_for_its_state_until_it_has_one)
{
    begin_with_toy();
    for (int request = 0; request < 3; request++) {
        prof_runtimes_enter_thread();
        assert_int_equal(prof_runtimes_thread_state(0, prof_thread_id()), request > 0 ? 42 : 0);
    }
    assert_int_equal(prof_runtimes_thread_state(0, prof_thread_id() + 1), 0);
}

TEST(an_unknown_version_gives_native_frames_and_a_note)
{
    static const prof_runtime unknown = {
        .name = "Toy", .detect = refuse, .visit = emit_at_interpreter};
    prof_capture *capture = begin_with_toy();
    const char *note = "Toy 1.0 shows only as native frames: its layout is unknown.";

    prof_runtimes = (prof_runtime_list){0};
    prof_runtimes_try(&unknown);
    interpret(capture);
    assert_true(prof_unwind_function_holds((uintptr_t)interpret, trace.frames[0]));
    prof_runtimes_note(capture, false);
    prof_record_spec spec = {PROF_RECORD_NOTE, note, strlen(note), 0, false};
    assert_int_not_equal(prof_table_find(&capture->table, &spec), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(a_script_frame_is_copied_and_sits_below_its_interpreter),
        REGION_TEST(a_recalled_stack_outlives_the_capture_that_named_it),
        REGION_TEST(a_script_record_that_is_cut_short_is_damage),
        REGION_TEST(too_many_script_frames_truncate_the_stack),
        REGION_TEST(a_runtime_cannot_make_a_walk_endless),
        REGION_TEST(reads_stop_at_what_is_not_mapped),
        REGION_TEST(a_thread_is_asked_for_its_state_until_it_has_one),
        REGION_TEST(an_unknown_version_gives_native_frames_and_a_note),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
