/* A search tells the call that a thread is blocked in from those that it has finished. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "engines/wait/task.h"
#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/search.h"

#define COPY_SIZE ((size_t)65536)

/* A sanitizer would move the arrays off the stack. */
#define FRAME NOT_INLINED __attribute__((no_sanitize("address", "thread")))

static int gate[2];
static _Atomic pid_t thread_id;
static uintptr_t top;
static uint64_t copy[COPY_SIZE / sizeof(uint64_t)];
static test_stack stack;
static int (*libc_poll)(struct pollfd *, nfds_t, int);

/* Its frame is so large that no later call overwrites the return address below it. */
FRAME static void finished(void)
{
    char room[16384];

    __asm__ volatile("" : : "r"(room) : "memory");
    libc_poll(NULL, 0, 0);
    KEEP_FRAME();
}

FRAME static void blocked(void)
{
    libc_poll(&(struct pollfd){.fd = gate[0], .events = POLLIN}, 1, -1);
    KEEP_FRAME();
}

FRAME static void blocked_elsewhere(void)
{
    char byte;

    assert_int_equal(read(gate[0], &byte, 1), 0);
    KEEP_FRAME();
}

FRAME static void tail_call(void)
{
    blocked();
}

FRAME static void after_a_finished_call(void)
{
    finished();
    blocked();
    KEEP_FRAME();
}

FRAME static void through_a_tail_call(void)
{
    finished();
    tail_call();
    KEEP_FRAME();
}

FRAME static void in_another_function(void)
{
    finished();
    blocked_elsewhere();
    KEEP_FRAME();
}

FRAME static void both_through_pointers(void)
{
    static void (*volatile calls[])(void) = {finished, blocked};

    calls[0]();
    calls[1]();
    KEEP_FRAME();
}

FRAME static void *run(void *scenario)
{
    prof_stack own = prof_stack_above((uintptr_t)&scenario);

    top = own.address + own.size;
    thread_id = gettid();
    (*(void (**)(void))scenario)();
    return NULL;
}

static bool search_copy(uintptr_t address, prof_found_call *found)
{
    prof_stack whole = {address, (const uint8_t *)copy, COPY_SIZE};

    return prof_search_call(&whole, &(uintptr_t){(uintptr_t)libc_poll}, 1, found);
}

/* Searches a thread that blocks in `scenario` for a poll. If one is found, walks from there. */
static bool search(void (*scenario)(void))
{
    pthread_t thread;
    prof_channel channel;
    prof_found_call found;

    libc_poll = (int (*)(struct pollfd *, nfds_t, int))dlsym(
        dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "poll");
    thread_id = 0;
    assert_int_equal(pipe(gate), 0);
    assert_int_equal(pthread_create(&thread, NULL, run, &scenario), 0);
    while (thread_id == 0 || !prof_task_channel(0, thread_id, &channel)) {
        usleep(1000);
    }
    assert_int_equal(prof_copy_memory(top - COPY_SIZE, copy, COPY_SIZE), COPY_SIZE);
    close(gate[1]);
    pthread_join(thread, NULL);
    close(gate[0]);

    if (!search_copy(top - COPY_SIZE, &found)) {
        return false;
    }
    size_t size = top - found.sp;
    stack.depth = prof_unwind_copy(found.pc, found.sp, found.fp, (uint8_t *)copy + COPY_SIZE - size,
                                   size, stack.frames, NULL, NULL);
    assert_true(stacks_is_complete(&stack));
    return true;
}

TEST(passes_over_a_finished_call)
{
    assert_true(search(after_a_finished_call));
    assert_true(stacks_frame_is_in(stack.frames[1], blocked));
    assert_true(stacks_frame_is_in(stack.frames[2], after_a_finished_call));
}

TEST(follows_a_tail_call)
{
    assert_true(search(through_a_tail_call));
    assert_true(stacks_frame_is_in(stack.frames[1], blocked));
}

TEST(takes_no_finished_call_for_want_of_another)
{
    assert_false(search(in_another_function));
}

TEST(takes_neither_of_two_that_could_be_it)
{
    assert_false(search(both_through_pointers));
}

TEST(ends_on_a_stack_of_shuffled_words)
{
    const size_t words = COPY_SIZE / sizeof(copy[0]);
    prof_found_call found;

    assert_true(search(after_a_finished_call));
    for (uint64_t i = 0; i < 50 * words; i++) {
        copy[i % words] = copy[prof_hash_bytes(0, &i, sizeof(i)) % words];
        if (i % words == 0 && search_copy(top - COPY_SIZE, &found)) {
            assert_in_range(found.sp, top - COPY_SIZE, top);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_over_a_finished_call),
        cmocka_unit_test(follows_a_tail_call),
        cmocka_unit_test(takes_no_finished_call_for_want_of_another),
        cmocka_unit_test(takes_neither_of_two_that_could_be_it),
        cmocka_unit_test(ends_on_a_stack_of_shuffled_words),
    };
    return cmocka_run_group_tests(tests, stacks_setup, NULL);
}
