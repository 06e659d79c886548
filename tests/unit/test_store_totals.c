/* What many writers put into one table is all there, to the last unit. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "profile/load.h"
#include "store/names.h"
#include "support/region.h"

#define PROCESSES 3
#define THREADS 4
#define STACKS 1500
#define ROUNDS 8
#define TOO_MANY_STACKS 60000

typedef struct {
    prof_handle handle;
    uint32_t stacks;
    int rounds;
} assignment;

typedef struct {
    prof_amount kept;
    prof_amount lost;
    size_t records;
} totals;

static int64_t value_of(uint32_t number)
{
    return 1000 + number;
}

/* All go through the stacks in the same order, so that they race for the same empty links. */
static void *write_stacks(void *argument)
{
    const assignment *task = argument;
    prof_capture *capture = prof_capture_pin(task->handle);

    for (int round = 0; round < task->rounds; round++) {
        for (uint32_t number = 0; number < task->stacks; number++) {
            region_record(capture, number, value_of(number));
        }
    }
    prof_capture_unpin(capture);
    return NULL;
}

static bool run_threads(void *(*run)(void *), void *argument)
{
    pthread_t threads[THREADS];
    size_t started = 0;

    while (started < THREADS && pthread_create(&threads[started], NULL, run, argument) == 0) {
        started++;
    }
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    return started == THREADS;
}

static bool write_in_threads(void *task)
{
    return run_threads(write_stacks, task);
}

static void write_in_processes(assignment *task)
{
    pid_t workers[PROCESSES];

    for (size_t i = 0; i < PROCESSES; i++) {
        workers[i] = region_fork(write_in_threads, task);
    }
    for (size_t i = 0; i < PROCESSES; i++) {
        region_join(workers[i]);
    }
}

/* If `each` is not 0, every stack must have that count. */
static totals add_up(prof_capture *capture, int64_t each)
{
    totals sum = {0};
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    assert_true(prof_load_samples(&profile, capture, &error));
    for (size_t i = 0; i < prof_profile_sample_count(&profile); i++) {
        const prof_sample *sample = prof_profile_sample(&profile, i);
        int64_t number = region_stack_number(&profile, sample);
        prof_amount *part = number >= 0 ? &sum.kept : &sum.lost;

        if (number < 0) {
            uint32_t leaf = prof_profile_site(&profile, sample->sites[0])->function;
            assert_string_equal(prof_profile_function(&profile, leaf)->name, "[lost]");
        } else if (each != 0) {
            assert_int_equal(sample->amount.count, each);
            assert_int_equal(sample->amount.value, each * value_of((uint32_t)number));
        }
        part->count += sample->amount.count;
        part->value += sample->amount.value;
        sum.records += number >= 0;
    }
    prof_profile_free(&profile);
    return sum;
}

static void assert_all_counted(totals sum, int64_t writers, const assignment *task)
{
    int64_t samples = writers * task->rounds * task->stacks;

    assert_int_equal(sum.kept.count + sum.lost.count, samples);
    assert_int_equal(sum.kept.value + sum.lost.value,
                     samples * (value_of(0) + value_of(task->stacks - 1)) / 2);
}

TEST(threads_share_one_record_for_each_stack)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    assignment task = {capture->handle, STACKS, ROUNDS};

    assert_true(write_in_threads(&task));
    totals sum = add_up(capture, THREADS * ROUNDS);
    assert_int_equal(sum.records, STACKS);
    assert_int_equal(sum.lost.count, 0);
}

TEST(processes_keep_a_record_each)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    assignment task = {capture->handle, STACKS, ROUNDS};

    write_in_processes(&task);
    totals sum = add_up(capture, THREADS * ROUNDS);
    assert_int_equal(sum.records, PROCESSES * STACKS);
    assert_int_equal(sum.lost.count, 0);
}

TEST(what_exceeds_the_quota_is_counted_as_lost)
{
    const uint32_t quota = 4;
    prof_settings settings = region_settings(PROF_KIND_START_STOP);
    uint32_t chunks_before = prof_chunks_in_use();
    prof_capture *capture = prof_capture_create(&settings, quota);
    assignment task = {capture->handle, STACKS, ROUNDS};

    write_in_processes(&task);
    totals sum = add_up(capture, 0);
    assert_all_counted(sum, PROCESSES * THREADS, &task);
    assert_true(sum.kept.count > 0 && sum.lost.count > 0);
    /* A writer that is held up between taking a chunk and counting it lets one more through. */
    assert_in_range(prof_chunks_in_use() - chunks_before, quota, quota + 1 + PROCESSES * THREADS);
    assert_int_equal(prof_chunks_in_use() - chunks_before, capture->table.chunks);
}

TEST(a_full_region_still_counts_every_sample_and_takes_names)
{
    prof_capture *captures[] = {region_begin(PROF_KIND_START_STOP), region_begin(PROF_KIND_PROFILE),
                                region_begin(PROF_KIND_PROFILE)};
    prof_settings settings = region_settings(PROF_KIND_PROFILE);
    prof_capture *refused;
    const prof_frame leaf = PROF_FRAME_LOST;
    char name[PROF_MAX_KEY];

    for (size_t i = 0; i < 3; i++) {
        assignment task = {captures[i]->handle, TOO_MANY_STACKS, 1};
        write_stacks(&task);
        assert_all_counted(add_up(captures[i], 1), 1, &task);
    }
    assert_int_equal(prof_capture_begin(&settings, &refused), PROF_BEGIN_NO_MEMORY);
    assert_null(refused);

    int64_t lost = add_up(captures[2], 1).lost.value;
    for (int i = 0; i < 50; i++) {
        snprintf(name, sizeof(name), "%1000d", i);
        prof_observation seen = {&leaf, 1, prof_names_add(name), .count = 1, .value = 3};
        assert_int_not_equal(seen.label, PROF_NAME_LOST);
        prof_record_sample(captures[2], &seen);
    }
    assert_true(captures[2]->lost_count > 0); /* not even their [lost] had room */
    assert_int_equal(add_up(captures[2], 1).lost.value, lost + 150);
}

static bool write_until_killed(void *argument)
{
    prof_capture *capture = prof_capture_pin(*(prof_handle *)argument);
    _Atomic uint32_t *done = region_blackboard();

    if (capture == NULL) {
        return false;
    }
    for (uint32_t i = 0;; i++) {
        region_record(capture, i % STACKS, value_of(i % STACKS));
        ++*done;
    }
}

TEST(a_writer_that_is_killed_has_already_delivered)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    _Atomic uint32_t *done = region_blackboard();
    const uint32_t victims = 8;

    for (uint32_t i = 0; i < victims; i++) {
        uint32_t enough = *done + 100;
        pid_t worker = region_fork(write_until_killed, &capture->handle);
        while (*done < enough) {
            sched_yield();
        }
        region_kill(worker);
    }
    totals sum = add_up(capture, 0);
    assert_in_range(sum.kept.count, *done, *done + victims);
    assert_int_equal(sum.lost.value, 0);
}

static void *add_names(void *argument)
{
    _Atomic uint32_t *ids = argument;
    char name[32];

    for (int i = 0; i < STACKS; i++) {
        snprintf(name, sizeof(name), "/location/%d", i);
        uint32_t id = prof_names_add(name);
        uint32_t earlier = atomic_exchange(&ids[i], id);
        if (earlier != 0 && earlier != id) {
            ids[STACKS]++;
        }
    }
    return NULL;
}

TEST(a_name_has_the_same_id_for_everyone)
{
    static _Atomic uint32_t ids[STACKS + 1]; /* and the number of disagreements */
    char text[PROF_MAX_NAME + 1];
    char name[32];

    assert_true(run_threads(add_names, ids));
    assert_int_equal(ids[STACKS], 0);
    for (int i = 0; i < STACKS; i++) {
        snprintf(name, sizeof(name), "/location/%d", i);
        assert_true(prof_names_read(ids[i], text));
        assert_string_equal(text, name);
    }
}

TEST(relabelling_moves_an_amount_and_keeps_the_total)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    uint64_t label = prof_names_add("/api/");

    region_record(capture, 5, value_of(5));
    prof_ref sample = region_record(capture, 5, value_of(5));
    prof_ref moved = prof_record_with_label(capture, sample, label);
    assert_int_not_equal(moved, sample);
    prof_record_move(sample, moved, 1, value_of(5));
    assert_int_equal(add_up(capture, 1).records, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(threads_share_one_record_for_each_stack),
        REGION_TEST(processes_keep_a_record_each),
        REGION_TEST(what_exceeds_the_quota_is_counted_as_lost),
        REGION_TEST(a_full_region_still_counts_every_sample_and_takes_names),
        REGION_TEST(a_writer_that_is_killed_has_already_delivered),
        REGION_TEST(a_name_has_the_same_id_for_everyone),
        REGION_TEST(relabelling_moves_an_amount_and_keeps_the_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
