/* When a capture's memory may be reused, and which captures are kept. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "base/memory.h"
#include "profile/load.h"
#include "store/workers.h"
#include "support/region.h"

#define STACKS 300
#define READERS 3
#define GENERATIONS 300

static void fill(prof_capture *capture, uint32_t stacks)
{
    for (uint32_t number = 0; number < stacks; number++) {
        region_record(capture, number, (int64_t)prof_handle_id(capture->handle));
    }
}

/* Whether it has just what fill() wrote: memory of another capture would have another id in it. */
static bool is_whole(prof_capture *capture)
{
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    bool whole = prof_load_samples(&profile, capture, &error) &&
                 prof_profile_sample_count(&profile) == STACKS;
    for (size_t i = 0; whole && i < STACKS; i++) {
        const prof_sample *sample = prof_profile_sample(&profile, i);
        whole = region_stack_number(&profile, sample) >= 0 &&
                sample->amount.value == (int64_t)prof_handle_id(capture->handle);
    }
    prof_profile_free(&profile);
    return whole;
}

static void drop(prof_capture *capture)
{
    prof_capture_delete(capture);
    prof_capture_unpin(capture);
    prof_captures_tidy();
}

static bool freeze_with_a_pin(void *handle)
{
    prof_capture *capture = prof_capture_pin(*(prof_handle *)handle);

    raise(SIGSTOP);
    bool whole = is_whole(capture);
    for (uint32_t number = STACKS; number < 3 * STACKS; number++) {
        region_record(capture, number, 1);
    }
    prof_capture_unpin(capture);
    return whole;
}

/* Returns a frozen worker that has pinned a capture, which has been deleted since. */
static pid_t delete_under_a_frozen_worker(void)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    prof_handle handle = capture->handle;

    fill(capture, STACKS);
    pid_t worker = region_fork(freeze_with_a_pin, &handle);
    region_await_frozen(worker);
    uint32_t used = prof_chunks_in_use();
    drop(capture);
    assert_null(prof_capture_pin(handle));
    assert_int_equal(prof_chunks_in_use(), used);
    return worker;
}

TEST(a_frozen_writer_keeps_its_memory_and_cannot_spoil_the_next_capture)
{
    uint32_t empty = prof_chunks_in_use();
    pid_t worker = delete_under_a_frozen_worker();
    prof_capture *next = region_begin(PROF_KIND_START_STOP);

    fill(next, STACKS);
    kill(worker, SIGCONT);
    region_join(worker);
    assert_true(is_whole(next));
    drop(next);
    assert_int_equal(prof_chunks_in_use(), empty);
}

TEST(a_killed_writer_keeps_nothing)
{
    uint32_t empty = prof_chunks_in_use();

    region_kill(delete_under_a_frozen_worker());
    prof_captures_tidy();
    assert_int_equal(prof_chunks_in_use(), empty);
}

static bool freeze_while_creating(void *unused)
{
    (void)unused;
    return prof_slot_claim(0, 1) != NULL && raise(SIGSTOP) == 0;
}

TEST(a_half_made_capture_is_freed_only_when_its_maker_has_died)
{
    uint32_t empty = prof_chunks_in_use();
    pid_t worker = region_fork(freeze_while_creating, NULL);

    region_await_frozen(worker);
    prof_captures_tidy();
    assert_int_equal(prof_chunks_in_use(), empty + 1);
    region_kill(worker);
    prof_captures_tidy();
    assert_int_equal(prof_chunks_in_use(), empty);
}

TEST(a_stale_handle_does_not_reach_the_next_capture_in_its_slot)
{
    prof_capture *first = region_begin(PROF_KIND_START_STOP);
    prof_handle stale = first->handle;

    drop(first);
    prof_capture *second = region_begin(PROF_KIND_START_STOP);
    assert_ptr_equal(second, first);
    assert_null(prof_capture_pin(stale));
    prof_slot_drop(stale);
    assert_true(prof_handle_is_live(second->handle));
    assert_true(prof_capture_once_existed(prof_handle_id(stale)));
    assert_false(prof_capture_once_existed(prof_handle_id(second->handle) + 1));
}

typedef struct {
    _Atomic prof_handle newest;
    _Atomic unsigned begun;
    _Atomic unsigned spoiled;
    _Atomic bool is_over;
} race;

static bool keep_reading(void *argument)
{
    race *shared = argument;

    while (!shared->is_over) {
        prof_capture *capture = prof_capture_pin(shared->newest);
        if (capture != NULL) {
            shared->begun++;
            sched_yield(); /* the delete's chance, on one core */
            shared->spoiled += !is_whole(capture);
        }
        prof_capture_unpin(capture);
        usleep(100);
    }
    return true;
}

static void *keep_reading_in_thread(void *shared)
{
    keep_reading(shared);
    return NULL;
}

TEST(a_reader_sees_a_whole_capture_while_it_is_deleted_and_replaced)
{
    uint32_t empty = prof_chunks_in_use();
    race *shared = region_blackboard();
    pid_t worker = region_fork(keep_reading, shared);
    pthread_t threads[READERS];

    for (size_t i = 0; i < READERS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, keep_reading_in_thread, shared), 0);
    }
    for (int generation = 0; generation < GENERATIONS; generation++) {
        prof_capture *capture = region_begin(PROF_KIND_START_STOP);
        fill(capture, STACKS);
        unsigned begun = shared->begun;
        shared->newest = capture->handle;
        while (shared->begun == begun) {
            usleep(50);
        }
        drop(capture);
    }
    shared->is_over = true;
    for (size_t i = 0; i < READERS; i++) {
        pthread_join(threads[i], NULL);
    }
    region_join(worker);
    assert_int_equal(shared->spoiled, 0);
    prof_captures_tidy();
    assert_int_equal(prof_chunks_in_use(), empty);
}

TEST(history_keeps_the_last_to_finish_and_all_that_run)
{
    prof_capture *running = region_begin(PROF_KIND_START_STOP);
    prof_handle handles[REGION_HISTORY + 2];

    for (size_t i = 0; i < PROF_COUNT_OF(handles); i++) {
        handles[i] = region_finish(region_begin(PROF_KIND_PROFILE));
    }
    prof_captures_tidy();
    for (size_t i = 0; i < PROF_COUNT_OF(handles); i++) {
        assert_int_equal(prof_handle_is_live(handles[i]), i >= 2);
    }
    prof_handle first_to_start = region_finish(running);
    prof_captures_tidy();
    assert_true(prof_handle_is_live(first_to_start));
    assert_false(prof_handle_is_live(handles[2]));
}

TEST(scrapes_are_not_kept_and_flush_nothing)
{
    prof_handle kept = region_finish(region_begin(PROF_KIND_PROFILE));
    uint32_t used = prof_chunks_in_use();

    for (unsigned i = 0; i < PROF_CAPTURE_SLOTS + 1; i++) {
        region_finish(region_begin(PROF_KIND_SCRAPE));
    }
    prof_captures_tidy();
    assert_true(prof_handle_is_live(kept));
    assert_int_equal(prof_chunks_in_use(), used);
}

TEST(history_gives_way_when_memory_is_short_but_the_newest_stays)
{
    prof_capture *captures[3];
    prof_handle handles[3];

    for (size_t i = 0; i < 3; i++) {
        captures[i] = region_begin(PROF_KIND_PROFILE);
    }
    for (size_t i = 0; i < 2; i++) {
        fill(captures[i], 60000);
        handles[i] = region_finish(captures[i]);
    }
    prof_captures_tidy();
    assert_false(prof_handle_is_live(handles[0]));
    fill(captures[2], 60000);
    prof_captures_tidy();
    assert_true(prof_handle_is_live(handles[1]));
}

TEST(diagnoses_evict_only_each_other)
{
    prof_handle history[REGION_HISTORY];
    prof_handle diagnoses[20];

    for (size_t i = 0; i < PROF_COUNT_OF(history); i++) {
        history[i] = region_finish(region_begin(PROF_KIND_PROFILE));
    }
    for (size_t i = 0; i < PROF_COUNT_OF(diagnoses); i++) {
        diagnoses[i] = region_finish(region_begin(PROF_KIND_DIAGNOSIS));
    }
    prof_captures_tidy();
    for (size_t i = 0; i < PROF_COUNT_OF(diagnoses); i++) {
        assert_true(prof_handle_is_live(history[i % REGION_HISTORY]));
        assert_int_equal(prof_handle_is_live(diagnoses[i]), i >= 4);
    }
}

TEST(earlier_diagnoses_give_way_before_the_history_when_memory_is_short)
{
    prof_handle oldest = region_finish(region_begin(PROF_KIND_PROFILE));
    prof_capture *large = region_begin(PROF_KIND_DIAGNOSIS);

    fill(large, 60000);
    prof_handle earlier = region_finish(large);
    for (size_t i = 0; i < 4; i++) {
        region_finish(region_begin(PROF_KIND_DIAGNOSIS));
    }
    large = region_begin(PROF_KIND_PROFILE);
    fill(large, 60000);
    region_finish(large);
    prof_captures_tidy();
    assert_false(prof_handle_is_live(earlier));
    assert_true(prof_handle_is_live(oldest));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(a_frozen_writer_keeps_its_memory_and_cannot_spoil_the_next_capture),
        REGION_TEST(a_killed_writer_keeps_nothing),
        REGION_TEST(a_half_made_capture_is_freed_only_when_its_maker_has_died),
        REGION_TEST(a_stale_handle_does_not_reach_the_next_capture_in_its_slot),
        REGION_TEST(a_reader_sees_a_whole_capture_while_it_is_deleted_and_replaced),
        REGION_TEST(history_keeps_the_last_to_finish_and_all_that_run),
        REGION_TEST(scrapes_are_not_kept_and_flush_nothing),
        REGION_TEST(history_gives_way_when_memory_is_short_but_the_newest_stays),
        REGION_TEST(diagnoses_evict_only_each_other),
        REGION_TEST(earlier_diagnoses_give_way_before_the_history_when_memory_is_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
