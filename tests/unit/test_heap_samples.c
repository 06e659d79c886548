/* The estimator is unbiased, and the live table loses and invents nothing. */
#include "support/unit.h"

#include <math.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"
#include "engines/heap/builtin/live.h"
#include "engines/heap/builtin/mappings.h"
#include "engines/heap/builtin/poisson.h"

#define PAGE ((size_t)4096)
#define THREADS 4

typedef struct {
    int64_t samples;
    int64_t count;
    int64_t value;
} estimate;

static void allocate(size_t size, const int64_t *intervals, estimate *estimates, size_t captures)
{
    int64_t count;
    int64_t value;

    if (prof_poisson_spend(size) && prof_poisson_confirm()) {
        for (size_t i = 0; i < captures; i++) {
            if (prof_poisson_weigh(size, intervals[i], &count, &value)) {
                estimates[i].samples++;
                estimates[i].count += count;
                estimates[i].value += value;
            }
        }
    }
}

/* Within six standard errors. */
static void assert_estimates(const estimate *got, int64_t objects, size_t size)
{
    double tolerance = 6 / sqrt((double)got->samples);

    assert_true(got->samples > 1000);
    assert_true(fabs((double)got->count / (double)objects - 1) < tolerance);
    assert_true(fabs((double)got->value / (double)objects / (double)size - 1) < tolerance);
}

TEST(every_size_is_unbiased_at_every_interval_in_a_repeating_pattern)
{
    const size_t sizes[] = {24, 1000, 3072, 100000}; /* 3072 weighs 1.9 objects */
    const int64_t intervals[] = {4096, 16384};
    const int64_t rounds = 1000000;
    estimate estimates[PROF_COUNT_OF(sizes)][2] = {0};

    prof_poisson_rate = 1 / (double)intervals[0];
    for (int64_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < PROF_COUNT_OF(sizes); i++) {
            allocate(sizes[i], intervals, estimates[i], 2);
        }
    }
    for (size_t i = 0; i < PROF_COUNT_OF(sizes); i++) {
        assert_estimates(&estimates[i][0], rounds, sizes[i]);
        assert_estimates(&estimates[i][1], rounds, sizes[i]);
    }
}

static const int64_t short_interval = 1000;

static void *allocate_once(void *sum)
{
    allocate(500, &short_interval, sum, 1);
    return NULL;
}

TEST(a_new_thread_and_a_new_rate_are_unbiased_from_the_first_byte)
{
    const int64_t rounds = 4000;
    estimate in_threads = {0};
    estimate after_changes = {0};

    for (int64_t round = 0; round < rounds; round++) {
        pthread_t thread;
        prof_poisson_rate = 1e-9;
        allocate(1000000000, NULL, NULL, 0);
        prof_poisson_rate = 1 / (double)short_interval;
        allocate_once(&after_changes);
        assert_int_equal(pthread_create(&thread, NULL, allocate_once, &in_threads), 0);
        pthread_join(thread, NULL);
    }
    assert_estimates(&in_threads, rounds, 500);
    assert_estimates(&after_changes, rounds, 500);
}

static void take(void *sum, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_live_item last;
    *(int64_t *)sum += prof_live_remove(ticket, &last) ? item->value : 0;
}

static int64_t take_all(void)
{
    int64_t sum = 0;
    prof_live_each(take, &sum);
    return sum;
}

static prof_live_ticket add_block(uintptr_t address)
{
    return prof_live_add(address, &(prof_live_item){.address = address, .value = 1, .sample = 7});
}

TEST(tickets_go_stale_and_a_full_table_refuses)
{
    prof_live_ticket first = add_block(16);
    prof_live_item last;
    int64_t added = 0;

    assert_true(prof_live_move(first, 9));
    assert_true(prof_live_remove(first, &last));
    assert_int_equal(last.sample, 9);
    for (uintptr_t i = 1; i <= 2 * PROF_LIVE_CAPACITY; i++) {
        added += add_block(i * 48) != 0;
    }
    assert_false(prof_live_remove(first, &last) || prof_live_move(first, 9));
    assert_int_equal(added, PROF_LIVE_CAPACITY);
    assert_int_equal(take_all(), added);
    assert_false(prof_live_may_hold(48));
}

TEST(an_item_that_waits_moves_as_a_freed_one_does)
{
    prof_live_item last = {.address = 16, .sample = 7, .wait = 2};
    prof_live_ticket ticket = prof_live_add(16, &last);

    assert_false(prof_live_move(ticket, 9));
    assert_true(prof_live_set_wait(ticket, 0, &last));
    assert_true(last.sample == 9 && last.wait == 2);
    assert_true(prof_live_move(ticket, 11));
    assert_true(prof_live_remove(ticket, &last));
    assert_true(last.sample == 11 && last.wait == 0);
    assert_false(prof_live_set_wait(ticket, 1, &last));
}

TEST(the_child_of_a_fork_does_not_own_the_table)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        _exit(prof_live_is_ours());
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 && prof_live_is_ours());
}

static void run_threads(void *(*run)(void *), int64_t *arguments)
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, run, &arguments[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
}

/* Every thread uses the same few keys, and takes the others' items too. */
static void *add_and_take(void *balance)
{
    for (uintptr_t i = 0; i < 200000; i++) {
        *(int64_t *)balance -= add_block(i % 3) != 0;
        prof_live_each_near((i + 1) % 3, take, balance);
    }
    return NULL;
}

TEST(each_item_is_removed_once_among_threads)
{
    int64_t balances[THREADS] = {0};

    run_threads(add_and_take, balances);
    assert_int_equal(balances[0] + balances[1] + balances[2] + balances[3] + take_all(), 0);
}

static void add_mapping(uintptr_t address, size_t length)
{
    prof_live_item item = {.address = address, .length = length, .value = (int64_t)length};
    assert_true(prof_live_add(prof_mappings_key(address, length), &item) != 0);
}

TEST(random_maps_and_unmaps_leave_the_right_pages)
{
    enum {
        PAGES = 2048
    };
    const uintptr_t base = 12345 * PAGE;
    uint64_t random = 1;

    for (int round = 0; round < 100; round++) {
        bool is_mapped[PAGES] = {false};
        int64_t expected = 0;

        for (int step = 0; step < 200; step++) {
            random = prof_hash_word(random, 1);
            size_t count = 1 + (random >> 8) % (1U << random % 9);
            size_t first = (random >> 24) % (PAGES - count);
            bool maps = random >> 63;

            prof_mappings_release(base + first * PAGE, count * PAGE);
            if (maps) {
                add_mapping(base + first * PAGE, count * PAGE);
            }
            for (size_t page = first; page < first + count; page++) {
                expected += maps - is_mapped[page];
                is_mapped[page] = maps;
            }
        }
        assert_int_equal(take_all(), expected * PAGE);
    }
    add_mapping(base, (size_t)1 << 40);
    assert_true(prof_mappings_release(base + PAGE, ((size_t)1 << 40) - PAGE));
    assert_int_equal(take_all(), PAGE);
}

#define SHARED_PAGES 100000

static void *unmap_own_pages(void *first)
{
    for (size_t page = (size_t) * (int64_t *)first; page <= SHARED_PAGES; page += THREADS) {
        prof_mappings_release(page * PAGE, PAGE);
    }
    return NULL;
}

TEST(threads_that_unmap_parts_of_one_mapping_leave_none)
{
    add_mapping(PAGE, SHARED_PAGES * PAGE);
    run_threads(unmap_own_pages, (int64_t[]){1, 2, 3, 4});
    assert_int_equal(take_all(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_is_unbiased_at_every_interval_in_a_repeating_pattern),
        cmocka_unit_test(a_new_thread_and_a_new_rate_are_unbiased_from_the_first_byte),
        cmocka_unit_test(tickets_go_stale_and_a_full_table_refuses),
        cmocka_unit_test(an_item_that_waits_moves_as_a_freed_one_does),
        cmocka_unit_test(the_child_of_a_fork_does_not_own_the_table),
        cmocka_unit_test(each_item_is_removed_once_among_threads),
        cmocka_unit_test(random_maps_and_unmaps_leave_the_right_pages),
        cmocka_unit_test(threads_that_unmap_parts_of_one_mapping_leave_none),
    };
    return prof_live_open() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
