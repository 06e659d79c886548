/* Garbage stacks, registers and tables must neither crash nor hang a walk. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/cfi.h"
#include "unwind/objects.h"

#define ROUNDS 20000
#define GUARD ((size_t)65536)
#define STACK_SIZE ((size_t)262144)
#define WORDS 512

static uint64_t seed;
static prof_loaded_object libc;
static uint8_t *region; /* a guard, STACK_SIZE bytes, and a guard */
static unsigned bad_results;
static unsigned long_walks;

static uint64_t random_word(void)
{
    seed++;
    return prof_hash_bytes(0, &seed, sizeof(seed));
}

static uint64_t random_return_address(void)
{
    for (;;) {
        uintptr_t code = libc.text + random_word() % (libc.text_size - PROF_LONGEST_CALL);

        if (prof_decode_call((const uint8_t *)code).kind != PROF_BRANCH_NONE) {
            return code + PROF_LONGEST_CALL;
        }
    }
}

static uint64_t plausible_word(const uint64_t *words)
{
    switch (random_word() % 8) {
    case 0:
        return random_word() >> random_word() % 64;
    case 1:
        return (uintptr_t)region + random_word() % (STACK_SIZE + 2 * GUARD);
    case 2:
        return (uintptr_t)&words[random_word() % WORDS];
    case 3:
        return libc.text + random_word() % libc.text_size;
    default:
        return random_return_address();
    }
}

static void *walk_garbage(void *unused)
{
    uint64_t words[WORDS] = {0};
    ucontext_t context;
    test_stack stack;

    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < 8; i++) {
            words[random_word() % WORDS] = plausible_word(words);
        }
        for (unsigned number = 0; number <= PROF_REGISTER_COUNT; number++) {
            uint64_t value = number == PROF_SP && round % 2 == 0 ? (uintptr_t)&words[round % WORDS]
                                                                 : plausible_word(words);

            memcpy((char *)&context + prof_context_offset(number), &value, sizeof(value));
        }
        errno = EDOM;
        stack.depth = prof_unwind_signal(&context, stack.frames, NULL, NULL);
        bad_results += errno != EDOM || stack.depth == 0 || stack.depth > PROF_MAX_DEPTH;
        long_walks += stack.depth > 4;
    }
    return unused;
}

TEST(survives_garbage_on_the_main_stack_and_between_guard_pages)
{
    pthread_attr_t attributes;
    pthread_t thread;

    walk_garbage(NULL);
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstack(&attributes, region + GUARD, STACK_SIZE), 0);
    assert_int_equal(pthread_create(&thread, &attributes, walk_garbage, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(bad_results, 0);
    assert_true(long_walks > ROUNDS / 100);
}

TEST(a_foreign_stack_gives_only_the_leaf)
{
    ucontext_t context = {0};
    uintptr_t sp = (uintptr_t)region + GUARD + STACK_SIZE / 2;
    test_stack stack;

    memcpy((char *)&context + prof_context_offset(PROF_SP), &sp, sizeof(sp));
    memcpy((char *)&context + prof_context_offset(PROF_REGISTER_COUNT), &libc.text, sizeof(sp));
    assert_int_equal(prof_unwind_signal(&context, stack.frames, NULL, NULL), 2);
    assert_int_equal(stack.frames[0], prof_unwind_locate(libc.text));
    assert_int_equal(stack.frames[1], PROF_FRAME_UNWIND_STOPPED);
}

static _Atomic unsigned long flips;
static _Atomic bool stops_flipping;

static void *flip_protection(void *page)
{
    while (!stops_flipping) {
        mprotect(page, GUARD, flips++ % 2 == 0 ? PROT_READ : PROT_NONE);
    }
    return NULL;
}

TEST(code_may_vanish_during_a_walk)
{
    uint8_t *code = mmap(NULL, GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t return_address = (uintptr_t)code + GUARD / 2;
    uintptr_t entry = (uintptr_t)pthread_self;
    pthread_t thread;
    test_stack stack;

    assert_ptr_not_equal(code, MAP_FAILED);
    assert_int_equal(pthread_create(&thread, NULL, flip_protection, code), 0);
    for (unsigned round = 0; round < ROUNDS || flips < ROUNDS; round++) {
        stack.depth = prof_unwind_copy(entry, GUARD, 0, &return_address, sizeof(return_address),
                                       stack.frames, NULL, NULL);
        assert_int_equal(stack.frames[stack.depth - 1], PROF_FRAME_UNWIND_STOPPED);
    }
    stops_flipping = true;
    pthread_join(thread, NULL);
    munmap(code, GUARD);
}

/* Spoils up to a tenth of the bytes of libc's tables. */
TEST(survives_mutated_tables)
{
    prof_frame_tables tables = libc.tables;
    uint8_t *bytes = malloc(tables.size);
    size_t index = tables.index_address - tables.address;
    prof_stack stack = {(uintptr_t)region + GUARD, region + GUARD, STACK_SIZE};
    unsigned steps = 0;

    assert_non_null(bytes);
    tables.bytes = bytes;
    for (unsigned pass = 0; pass < 100; pass++) {
        memcpy(bytes, libc.tables.bytes, tables.size);
        for (size_t i = 0; i < (tables.size - index) * pass / 1000; i++) {
            bytes[index + random_word() % (tables.size - index)] = (uint8_t)random_word();
        }
        for (unsigned i = 0; i < 2000; i++) {
            uint64_t address = libc.text - libc.image.bias + random_word() % libc.text_size;
            prof_registers registers = {.known = PROF_ALL_REGISTERS,
                                        .value[PROF_SP] = stack.address};
            prof_frame_entry entry;
            prof_cfi_row row;

            if (prof_find_frame_entry(&tables, address, &entry)) {
                assert_in_range(address, entry.start, entry.end - 1);
                steps += prof_cfi_find_row(&tables, &entry, address, &row) &&
                         prof_cfi_apply(&tables, &row, &stack, &registers) == PROF_STEP_DONE;
            }
        }
    }
    free(bytes);
    assert_true(steps > 1000);
}

static int setup(void **state)
{
    stacks_setup(state);
    region = mmap(NULL, STACK_SIZE + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return region == MAP_FAILED ||
           mprotect(region + GUARD, STACK_SIZE, PROT_READ | PROT_WRITE) != 0 ||
           !prof_objects_find((uintptr_t)pthread_self, &libc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survives_garbage_on_the_main_stack_and_between_guard_pages),
        cmocka_unit_test(a_foreign_stack_gives_only_the_leaf),
        cmocka_unit_test(code_may_vanish_during_a_walk),
        cmocka_unit_test(survives_mutated_tables),
    };
    return cmocka_run_group_tests(tests, setup, NULL);
}
