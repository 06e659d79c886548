/* Names across reloads: which are kept, which are reclaimed, and what happens without room. */
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/names.h"
#include "store/workers.h"
#include "support/region.h"

#define LOCATIONS 500

static int64_t skipped_ns;

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (clock == CLOCK_MONOTONIC) {
        *now = prof_timespec(now->tv_sec * PROF_SECOND + now->tv_nsec + skipped_ns);
    }
    return result;
}

/* This process becomes the only worker of a new configuration. Returns whether the heap went. */
static bool reload(void)
{
    prof_configuration_stamp += 2;
    assert_true(prof_workers_join());
    bool dropped_heap = prof_captures_reclaim_names();
    skipped_ns += PROF_SECOND;
    return prof_captures_reclaim_names() || dropped_heap;
}

/* It takes two cells. */
static const char *name_of(int configuration, int location)
{
    static char name[80];

    snprintf(name, sizeof(name), "/release-%d/a/path/that/is/longer/than/one/cell/%d",
             configuration, location);
    return name;
}

static void assert_name(uint32_t id, const char *expected)
{
    char text[PROF_MAX_NAME + 1];

    assert_true(prof_names_read(id, text));
    assert_string_equal(text, expected);
}

/* Uses many times more names than fit at once. Each configuration must get all of its own. */
static void rename_often(void)
{
    for (int configuration = 100; configuration < 150; configuration++) {
        reload();
        for (int i = 0; i < LOCATIONS; i++) {
            uint32_t id = prof_names_add(name_of(configuration, i));
            assert_name(id, name_of(configuration, i));
            prof_totals_add(id, PROF_TOTAL_REQUESTS, 1);
        }
    }
    assert_int_equal(prof_region.header->statistics.lost_totals[PROF_TOTAL_REQUESTS], 0);
}

static int64_t total_of(uint64_t wanted)
{
    int64_t totals[PROF_TOTAL_END];
    uint64_t label;

    for (uint32_t at = 0; prof_totals_next(&at, &label, totals);) {
        if (label == wanted) {
            return totals[PROF_TOTAL_REQUESTS];
        }
    }
    return -1;
}

static uint32_t record_under(prof_capture *capture, const char *name)
{
    const prof_frame leaf = PROF_FRAME_JIT;
    uint32_t id = prof_names_add(name);

    prof_record_sample(capture, &(prof_observation){&leaf, 1, id, .count = 1, .value = 1});
    return id;
}

TEST(a_kept_capture_keeps_its_names)
{
    prof_capture *capture = region_begin(PROF_KIND_PROFILE);
    uint32_t id = record_under(capture, name_of(0, 0));
    prof_handle handle = region_finish(capture);

    prof_captures_tidy();
    rename_often();
    assert_true(prof_handle_is_live(handle));
    assert_name(id, name_of(0, 0));
}

static bool read_a_deleted_capture(void *handle)
{
    return prof_capture_pin(*(prof_handle *)handle) != NULL && raise(SIGSTOP) == 0;
}

TEST(so_does_a_deleted_one_while_it_is_read)
{
    prof_capture *capture = region_begin(PROF_KIND_PROFILE);
    uint32_t id = record_under(capture, name_of(0, 0));
    prof_handle handle = region_finish(capture);

    prof_captures_tidy();
    reload();
    region_await_frozen(region_fork(read_a_deleted_capture, &handle));
    prof_slot_drop(handle);
    prof_captures_tidy();
    rename_often();
    assert_name(id, name_of(0, 0));
}

static bool drain(void *id)
{
    *(uint32_t *)id = prof_names_add(name_of(0, 0));
    return raise(SIGSTOP) == 0;
}

TEST(a_draining_worker_keeps_its_own_names_and_no_others)
{
    uint32_t *id = region_blackboard();

    region_await_frozen(region_fork(drain, id));
    rename_often();
    assert_name(*id, name_of(0, 0));
}

static prof_capture *begin_heap(void)
{
    prof_capture *heap = prof_continuous_heap(&(prof_settings){.period = 1});

    assert_non_null(heap);
    return heap;
}

TEST(the_continuous_heap_keeps_the_names_that_it_has_and_no_others)
{
    prof_capture *heap = begin_heap();
    uint32_t id = record_under(heap, name_of(0, 0));

    rename_often();
    assert_true(prof_handle_is_live(heap->handle));
    assert_name(id, name_of(0, 0));
}

TEST(a_continuous_heap_full_of_old_names_gives_way)
{
    prof_capture *heap = begin_heap();
    prof_handle handle = heap->handle;

    for (uint32_t i = 0; i < prof_region.name_capacity / 3; i++) {
        record_under(heap, name_of(0, (int)i));
    }
    prof_capture_unpin(heap);
    assert_true(reload());
    assert_false(prof_handle_is_live(handle));
    rename_often();
}

TEST(a_series_ends_a_minute_after_its_name_unless_the_reload_kept_it)
{
    uint32_t kept = prof_names_add("/kept");
    uint32_t gone = prof_names_add("/gone");

    prof_totals_add(kept, PROF_TOTAL_REQUESTS, 5);
    prof_totals_add(gone, PROF_TOTAL_REQUESTS, 7);
    reload();
    prof_names_hold("/kept");
    assert_int_equal(total_of(gone), 7);
    skipped_ns += 60 * PROF_SECOND;
    reload();
    prof_names_hold("/kept");
    assert_int_equal(total_of(gone), -1);
    assert_int_equal(total_of(kept), 5);

    /* Its cells start from zero. */
    gone = prof_names_add("/gone");
    prof_totals_add(gone, PROF_TOTAL_REQUESTS, 1);
    assert_int_equal(total_of(gone), 1);
}

TEST(without_room_the_totals_still_add_up)
{
    int64_t totals[PROF_TOTAL_END];
    int64_t sum = 0;
    uint64_t label;

    for (uint32_t i = 0; i < prof_region.name_capacity; i++) {
        prof_totals_add(prof_names_add(name_of(0, (int)i)), PROF_TOTAL_REQUESTS, 1);
    }
    for (uint32_t at = 0; prof_totals_next(&at, &label, totals);) {
        sum += totals[PROF_TOTAL_REQUESTS];
    }
    assert_int_equal(sum, prof_region.name_capacity);
    assert_true(total_of(PROF_LABEL_LOST) > 0);
    assert_name(prof_names_add(name_of(1, 0)), "[lost]");
}

TEST(a_name_is_cut_only_beyond_the_limit_and_between_characters)
{
    char name[PROF_MAX_NAME + 3] = {0};
    char text[PROF_MAX_NAME + 1];

    for (size_t i = 0; i < PROF_MAX_NAME; i += 2) {
        name[i] = (char)0xc3;
        name[i + 1] = (char)0xa9;
    }
    assert_name(prof_names_add(name), name);
    name[PROF_MAX_NAME] = 'a';
    assert_true(prof_names_read(prof_names_add(name), text));
    assert_non_null(strstr(text, "\xc3\xa9...[cut "));
    assert_name(prof_names_add(""), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(a_kept_capture_keeps_its_names),
        REGION_TEST(so_does_a_deleted_one_while_it_is_read),
        REGION_TEST(a_draining_worker_keeps_its_own_names_and_no_others),
        REGION_TEST(the_continuous_heap_keeps_the_names_that_it_has_and_no_others),
        REGION_TEST(a_continuous_heap_full_of_old_names_gives_way),
        REGION_TEST(a_series_ends_a_minute_after_its_name_unless_the_reload_kept_it),
        REGION_TEST(without_room_the_totals_still_add_up),
        REGION_TEST(a_name_is_cut_only_beyond_the_limit_and_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
