/* Walks of sound stacks, with libgcc as the judge. Also run as a non-PIE program. */
#include <alloca.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/machine.h"
#include "unwind/stack.h"

#define SAMPLES 3000
#define THREADS 4

static void (*volatile at_bottom)(void);
static test_stack last;
static _Atomic unsigned agreed;
static _Atomic unsigned in_vdso;
static volatile size_t alloca_size = 200;

/* libgcc stops at one of arm64's PLT stubs, which have no tables. */
static bool is_beyond_libgcc(const test_stack *stack)
{
    bool reaches_sampler = false;

    for (size_t i = 1; i < stack->depth; i++) {
        reaches_sampler |= stacks_frame_is_in(stack->frames[i], (void (*)(void))stacks_sample);
    }
    return PROF_CALL_PUSHES == 0 && reaches_sampler && stacks_libgcc_stops_at(stack->frames[0]);
}

/* qemu keeps the code that returns from a handler in no object. */
static bool is_in_emulator(const test_stack *stack)
{
    return getauxval(AT_SYSINFO_EHDR) == 0 && stack->depth == 2 &&
           stack->frames[0] == PROF_FRAME_JIT;
}

static void check_sample(const test_stack *stack)
{
    if (stacks_is_complete(stack) ? stacks_agree_with_libgcc(stack, 0) || is_beyond_libgcc(stack)
                                  : is_in_emulator(stack)) {
        agreed++;
    } else {
        stacks_print(stack);
    }
    in_vdso += strcmp(stacks_object_of(stack->frames[0])->path, "[vdso]") == 0;
}

NOT_INLINED static void check_here(void)
{
    last.depth = prof_unwind_here(0, last.frames, NULL, NULL);
    agreed += stacks_is_complete(&last) && stacks_frame_is_in(last.frames[0], check_here) &&
              stacks_agree_with_libgcc(&last, 1);
}

static void read_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
}

static _Thread_local unsigned comparisons; /* a sanitizer's qsort adds its own */

static int compare(const void *a, const void *b)
{
    if (comparisons++ == 0) {
        at_bottom();
    }
    return *(const int *)a - *(const int *)b;
}

NOT_INLINED static void through_libc(void)
{
    int numbers[] = {2, 1};

    comparisons = 0;
    qsort(numbers, 2, sizeof(int), compare);
}

NOT_INLINED static void with_realigned_frame(void)
{
    _Alignas(128) char aligned[128];
    char *variable = alloca(alloca_size);

    __asm__ volatile("" ::"r"(aligned), "r"(variable) : "memory");
    through_libc();
    KEEP_FRAME();
}

NOT_INLINED static void with_large_frame(void)
{
    char large[20000];

    __asm__ volatile("" ::"r"(large) : "memory");
    with_realigned_frame();
    KEEP_FRAME();
}

NOT_INLINED static void with_alloca(void)
{
    __asm__ volatile("" ::"r"(alloca(alloca_size)) : "memory");
    with_large_frame();
    KEEP_FRAME();
}

NOT_INLINED static void recurse(unsigned depth)
{
    if (depth > 0) {
        recurse(depth - 1);
    } else {
        at_bottom();
    }
    KEEP_FRAME();
}

static void on_outer_signal(int number)
{
    (void)number;
    raise(SIGUSR2);
    KEEP_FRAME();
}

static void on_inner_signal(int number)
{
    (void)number;
    with_alloca();
    KEEP_FRAME();
}

static void inside_two_handlers(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_outer_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_inner_signal}, NULL);
    raise(SIGUSR1);
}

static int reset(void **state)
{
    agreed = 0;
    in_vdso = 0;
    return stacks_setup(state);
}

TEST(agrees_with_libgcc_cold_and_cached)
{
    at_bottom = check_here;
    with_alloca();
    with_alloca();
    assert_int_equal(agreed, 2);
}

TEST(crosses_nested_signal_frames)
{
    at_bottom = check_here;
    inside_two_handlers();
    inside_two_handlers();
    assert_int_equal(agreed, 2);
}

TEST(agrees_at_any_instruction)
{
    at_bottom = read_clock;
    stacks_sample(with_alloca, check_sample, SAMPLES);
    assert_int_equal(agreed, SAMPLES);
    assert_true(in_vdso > 0 || getauxval(AT_SYSINFO_EHDR) == 0);
}

TEST(agrees_at_any_instruction_of_a_handler)
{
    at_bottom = read_clock;
    stacks_sample(inside_two_handlers, check_sample, SAMPLES);
    assert_int_equal(agreed, SAMPLES);
}

static void walk_and_discard(void)
{
    prof_frame frames[PROF_MAX_DEPTH];

    prof_unwind_here(0, frames, NULL, NULL);
}

static void *sample_thread(void *unused)
{
    stacks_sample(with_alloca, check_sample, SAMPLES / THREADS);
    return unused;
}

TEST(threads_can_interrupt_their_own_walks)
{
    pthread_t threads[THREADS];

    at_bottom = walk_and_discard;
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, sample_thread, NULL), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(agreed, SAMPLES);
}

static void *fork_and_walk(void *status)
{
    pid_t child = fork();

    if (child == 0) {
        with_alloca();
        prof_unwind_init(stacks_register);
        with_alloca();
        _exit((int)agreed);
    }
    waitpid(child, status, 0);
    return NULL;
}

TEST(walks_in_a_process_forked_from_a_thread)
{
    pthread_t thread;
    int status = 0;

    at_bottom = check_here;
    assert_int_equal(pthread_create(&thread, NULL, fork_and_walk, &status), 0);
    pthread_join(thread, NULL);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 2);
}

TEST(truncates_only_beyond_the_maximum_depth)
{
    at_bottom = check_here;
    recurse(0);
    unsigned room = PROF_MAX_DEPTH - last.depth;

    recurse(room);
    assert_int_equal(last.depth, PROF_MAX_DEPTH);
    assert_true(stacks_is_complete(&last));
    recurse(room + 1);
    assert_int_equal(last.depth, PROF_MAX_DEPTH);
    assert_int_equal(last.frames[PROF_MAX_DEPTH - 1], PROF_FRAME_TRUNCATED);
}

TEST(skips_frames_and_keeps_errno)
{
    test_stack skipped;

    errno = EDOM;
    last.depth = prof_unwind_here(0, last.frames, NULL, NULL);
    assert_int_equal(errno, EDOM);
    skipped.depth = prof_unwind_here(2, skipped.frames, NULL, NULL);
    assert_int_equal(skipped.depth, last.depth - 2);
    assert_memory_equal(skipped.frames, last.frames + 2, skipped.depth * sizeof(prof_frame));

    assert_int_equal(prof_unwind_here(1000, skipped.frames, NULL, NULL), 1);
    assert_int_equal(skipped.frames[0], PROF_FRAME_UNWIND_STOPPED);
}

NOT_INLINED static void walk_copies(void)
{
    static uint64_t copy[16384];
    uintptr_t pc = (uintptr_t)__builtin_return_address(0);
    uintptr_t sp = (uintptr_t)__builtin_dwarf_cfa();
    prof_stack stack = prof_stack_above(sp);
    size_t size = 0;
    test_stack copied;

    while (size < sizeof(copy) && prof_stack_read(&stack, sp + size, &copy[size / 8])) {
        size += 8;
    }
    copied.depth = prof_unwind_copy(pc, sp, 0, copy, size, copied.frames, NULL, NULL);
    agreed += stacks_is_complete(&copied) && stacks_agree_with_libgcc(&copied, 1);
    last.depth = prof_unwind_copy(pc, sp, 0, copy, 64, last.frames, NULL, NULL);
}

TEST(walks_a_copy_of_a_stack)
{
    at_bottom = walk_copies;
    with_alloca();
    assert_int_equal(agreed, 1);
    assert_int_equal(last.frames[last.depth - 1], PROF_FRAME_UNWIND_STOPPED);
}

static prof_held held;
static uint64_t kept[3];
static uint64_t *volatile kept_at = kept;

/* Each keeps a pointer of its own across a call, and so in a callee-saved register. */
#define KEEPER(name, index, call)                                                                  \
    static __attribute__((noinline, no_sanitize("address", "undefined", "thread"))) void name(     \
        void)                                                                                      \
    {                                                                                              \
        uint64_t *pointer = kept_at + (index);                                                     \
        __asm__ volatile("" : "+r"(pointer));                                                      \
        (call);                                                                                    \
        ++*pointer;                                                                                \
    }
KEEPER(keep_inner, 0, prof_unwind_here(0, last.frames, &held, NULL))
KEEPER(keep_middle, 1, keep_inner())
KEEPER(keep_outer, 2, keep_middle())

TEST(held_pointers_come_innermost_first)
{
    /* By the tables, and then by the cache. */
    for (int walk = 0; walk < 2; walk++) {
        size_t found = 0;

        keep_outer();
        for (size_t i = 0; i < held.count && found < 3; i++) {
            found += held.pointers[i] == (uintptr_t)&kept[found];
        }
        assert_int_equal(found, 3);
    }
}

TEST(frames_outside_the_event_function_hold_nothing)
{
    prof_unwind_hold_up_to((uintptr_t)keep_middle);
    for (int walk = 0; walk < 2; walk++) {
        bool is_held[3] = {false};

        keep_outer();
        for (size_t i = 0; i < 3 * held.count; i++) {
            is_held[i % 3] |= held.pointers[i / 3] == (uintptr_t)&kept[i % 3];
        }
        assert_true(is_held[0] && is_held[1] && !is_held[2]);
    }
    prof_unwind_hold_up_to(0);
}

TEST(stray_addresses_are_read_without_a_fault)
{
    const uint32_t word = 7;
    uint32_t copy = 0;

    assert_true(prof_memory_holds((uintptr_t)&word, 7));
    assert_false(prof_memory_holds((uintptr_t)&word, 8));
    assert_true(prof_copy_if_readable((uintptr_t)&word, &copy, sizeof(copy)) && copy == 7);
    for (uintptr_t stray = 0; stray <= 2 * PROF_PAGE_SIZE; stray += PROF_PAGE_SIZE) {
        assert_false(prof_memory_holds(stray, 0) || prof_memory_holds(-stray - 8, 0));
        assert_false(prof_copy_if_readable(stray, &copy, sizeof(copy)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(agrees_with_libgcc_cold_and_cached, reset),
        cmocka_unit_test_setup(crosses_nested_signal_frames, reset),
        cmocka_unit_test_setup(agrees_at_any_instruction, reset),
        cmocka_unit_test_setup(agrees_at_any_instruction_of_a_handler, reset),
        cmocka_unit_test_setup(threads_can_interrupt_their_own_walks, reset),
        cmocka_unit_test_setup(walks_in_a_process_forked_from_a_thread, reset),
        cmocka_unit_test_setup(truncates_only_beyond_the_maximum_depth, reset),
        cmocka_unit_test_setup(skips_frames_and_keeps_errno, reset),
        cmocka_unit_test_setup(walks_a_copy_of_a_stack, reset),
        cmocka_unit_test_setup(held_pointers_come_innermost_first, reset),
        cmocka_unit_test_setup(frames_outside_the_event_function_hold_nothing, reset),
        cmocka_unit_test_setup(stray_addresses_are_read_without_a_fault, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
