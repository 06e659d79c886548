/* The continuous recording over many windows, on a clock that only the test moves. */
#include "support/loop.h"
#include "support/unit.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "capture/segments.h"
#include "profile/load_recent.h"
#include "profiler.h"
#include "store/names.h"
#include "store/workers.h"

#define SEGMENTS_A_WINDOW (PROF_RECENT_WINDOW / PROF_SEGMENT)
#define START (10 * PROF_RECENT_WINDOW)

static int64_t skipped_ns;
static int64_t set_back_ns;
static prof_memory memory;

int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME) {
        return (int)syscall(SYS_clock_gettime, clock, now);
    }
    *now = prof_timespec(START + skipped_ns - (clock == CLOCK_REALTIME ? set_back_ns : 0));
    return 0;
}

/* A host with many cores. */
long sysconf(int name)
{
    long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
    return name == _SC_NPROCESSORS_ONLN ? 96 : real(name);
}

static size_t resident_pages(void)
{
    size_t pages = memory.size / (size_t)getpagesize();
    unsigned char *resident = prof_alloc(pages, 1);
    size_t count = 0;

    assert_int_equal(mincore(memory.base, memory.size, resident), 0);
    for (size_t i = 0; i < pages; i++) {
        count += resident[i] & 1;
    }
    prof_free(resident);
    return count;
}

/* Fills the current segment with about its share of stacks never seen before, and lets it end. */
static void live_one_segment(void)
{
    static uint64_t unique;
    prof_capture *segment = prof_capture_pin(prof_region.header->active[PROF_ACTIVE_SEGMENT]);
    prof_frame frames[40] = {0};

    assert_non_null(segment);
    for (int i = 0; i < 400; i++) {
        frames[0] = frames[1] = ++unique;
        prof_record_sample(
            segment, &(prof_observation){frames, PROF_COUNT_OF(frames), .count = 1, .value = 1000});
    }
    skipped_ns += segment->stop_ns - prof_now();
    prof_capture_unpin(segment);
    prof_worker_sync();
}

static void live_one_window(void)
{
    for (int i = 0; i < SEGMENTS_A_WINDOW + 5; i++) {
        live_one_segment();
    }
}

static int start_worker(void **state)
{
    prof_config config;
    sigset_t signals;

    (void)state;
    prof_config_init(&config);
    assert_null(prof_config_set(&config, PROF_DIRECTIVE_CONTINUOUS, "cpu", 1));
    prof_host_install(&loop_host);
    prof_memory_map(&memory, &config);
    prof_worker_start(&memory, &config);
    prof_worker_sync();

    /* Real samples would move the segments to other chunks from run to run. */
    sigemptyset(&signals);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
        sigaddset(&signals, number);
    }
    return pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static int stop_worker(void **state)
{
    (void)state;
    prof_worker_stop();
    return 0;
}

TEST(few_nginx_workers_on_many_cores_get_the_full_rate)
{
    prof_capture *segment = prof_capture_pin(prof_region.header->active[PROF_ACTIVE_SEGMENT]);

    assert_non_null(segment);
    assert_int_equal(segment->settings.period, PROF_SECOND / 19);
    prof_capture_unpin(segment);
}

TEST(memory_stays_flat_and_the_window_stays_whole)
{
    live_one_window();
    size_t pages = resident_pages();
    uint32_t chunks = prof_chunks_in_use();
    assert_in_range(chunks, prof_region.chunk_count / 3, prof_region.chunk_count * 6 / 10);

    for (int window = 0; window < 10; window++) {
        prof_buffer segments = {0};

        live_one_window();
        assert_in_range(resident_pages(), pages, pages + pages / 100);
        assert_in_range(prof_chunks_in_use(), chunks - chunks / 100, chunks + chunks / 100);

        prof_find_segments(&segments, 0, PROF_NEVER);
        int64_t age = prof_clock_read(CLOCK_REALTIME) -
                      PROF_ITEMS(&segments, prof_recent_segment)->from_unix_ns;
        assert_in_range(age, PROF_RECENT_WINDOW, PROF_RECENT_WINDOW + 3 * PROF_SEGMENT);
        assert_true(PROF_ITEM_COUNT(&segments, prof_recent_segment) > SEGMENTS_A_WINDOW);
        prof_buffer_free(&segments);
    }
}

/* It holds a minute of segments, and the newest of them is the one that runs. */
static void check_last_minute(void)
{
    prof_buffer segments = {0};

    skipped_ns += PROF_SECOND / 20;
    int64_t now = prof_clock_read(CLOCK_REALTIME);
    prof_find_segments(&segments, now - 6 * PROF_SEGMENT, now);
    size_t count = PROF_ITEM_COUNT(&segments, prof_recent_segment);
    assert_in_range(count, 6, 8);
    assert_int_equal(PROF_ITEMS(&segments, prof_recent_segment)[count - 1].handle,
                     prof_region.header->active[PROF_ACTIVE_SEGMENT]);
    prof_buffer_free(&segments);
}

TEST(the_last_minute_is_the_last_minute_after_the_clock_is_set_back)
{
    live_one_window();
    set_back_ns = 60 * PROF_SEGMENT;
    check_last_minute();
    for (int i = 0; i < 10; i++) {
        live_one_segment();
        check_last_minute();
    }
}

#define WORKERS 64
#define LOCATIONS 10000

TEST(every_worker_of_64_visits_every_location_of_10000)
{
    static prof_label labels[LOCATIONS];
    prof_capture *segment = prof_capture_pin(prof_region.header->active[PROF_ACTIVE_SEGMENT]);
    prof_name server = {.text = "example.org"};
    prof_frame frames[10] = {PROF_FRAME_JIT};
    int64_t lost_before = prof_region.header->statistics.lost_samples;
    pid_t own = prof_self.pid;
    char text[32];

    for (int i = 0; i < LOCATIONS; i++) {
        snprintf(text, sizeof(text), "/location/%d", i);
        labels[i] = prof_label_of(&server, &(prof_name){.text = text});
    }
    for (int worker = 1; worker <= WORKERS; worker++) {
        prof_self.pid = worker;
        for (int i = 0; i < LOCATIONS; i++) {
            prof_record_requests(segment, labels[i], 1);
        }
        /* Each is busy all the time, at the full rate. */
        for (int i = 0; i < 190; i++) {
            frames[1]++;
            prof_record_sample(segment, &(prof_observation){frames, PROF_COUNT_OF(frames),
                                                            labels[i], .count = 1, .value = 1});
        }
    }
    prof_self.pid = own;
    prof_capture_unpin(segment);
    live_one_segment();
    live_one_segment();
    assert_int_equal(prof_region.header->statistics.lost_samples, lost_before);

    int64_t totals[PROF_TOTAL_END];
    prof_label label;
    int exact = 0;
    for (uint32_t at = 0; prof_totals_next(&at, &label, totals);) {
        exact += label >> 32 == server.id && totals[PROF_TOTAL_REQUESTS] == WORKERS;
    }
    assert_int_equal(exact, LOCATIONS);
}

static void fill(prof_capture *capture)
{
    prof_frame frames[PROF_MAX_DEPTH] = {PROF_FRAME_JIT};
    prof_observation seen = {frames, PROF_COUNT_OF(frames), .count = 1, .value = 1};
    int64_t lost_before = prof_region.header->statistics.lost_samples;

    assert_non_null(capture);
    while (prof_region.header->statistics.lost_samples == lost_before) {
        frames[1]++;
        prof_record_sample(capture, &seen);
    }
}

/* The first is large and has ended. The others run on, and take every chunk that they can. */
TEST(the_oldest_segments_give_way_and_nothing_stops_the_recording)
{
    prof_settings settings = {.kind = PROF_KIND_START_STOP, .period = 1};
    prof_capture *kept = prof_capture_create(&settings, prof_region.budget.one_capture);
    prof_buffer segments = {0};

    for (int i = 0; i < 2; i++) {
        fill(kept);
        live_one_segment();
    }
    assert_int_equal(kept->table.chunks, prof_region.budget.one_capture);
    settings.duration_ns = PROF_FOR_EVER;
    settings.kind = PROF_KIND_CONTINUOUS_HEAP;
    fill(prof_capture_create(&settings, prof_region.chunk_count));
    live_one_segment(); /* it was running already, and may have found no room */

    int64_t lost_before = prof_region.header->statistics.lost_samples;
    live_one_window();
    assert_int_equal(prof_region.header->statistics.lost_samples, lost_before);
    assert_true(prof_handle_is_live(kept->handle));
    check_last_minute();
    prof_find_segments(&segments, 0, PROF_NEVER);
    assert_in_range(PROF_ITEM_COUNT(&segments, prof_recent_segment), 10, SEGMENTS_A_WINDOW / 2);
    prof_buffer_free(&segments);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_nginx_workers_on_many_cores_get_the_full_rate),
        cmocka_unit_test(memory_stays_flat_and_the_window_stays_whole),
        cmocka_unit_test(the_last_minute_is_the_last_minute_after_the_clock_is_set_back),
        cmocka_unit_test(every_worker_of_64_visits_every_location_of_10000),
        cmocka_unit_test(the_oldest_segments_give_way_and_nothing_stops_the_recording),
    };
    return cmocka_run_group_tests(tests, start_worker, stop_worker);
}
