/* Walks through musl, which has no unwind tables. `scripts/portability musl` runs it. */
#include <poll.h>
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/infer_x86_64.h"
#include "unwind/instruction_x86_64.h"
#include "unwind/step.h"

#define SAMPLES 3000

static void (*volatile at_bottom)(void);
static test_stack expected; /* what lies above `work`, ending at the start of the thread */
static test_stack last;
static prof_held held;
static unsigned right, wrong, in_musl;
static uint64_t kept;

static bool is_in_musl(prof_frame frame)
{
    return prof_frame_object(frame) == prof_frame_object(prof_unwind_locate((uintptr_t)poll));
}

NOT_INLINED static void walk_here(void)
{
    last.depth = prof_unwind_here(0, last.frames, &held, NULL);
    KEEP_FRAME();
}

static int compare(const void *a, const void *b)
{
    at_bottom();
    return *(const int *)a - *(const int *)b;
}

static void nothing(void)
{
}

/* System calls, the allocator, assembly, the vDSO, a callback, and frames of variable size. */
NOT_INLINED static void use_libc(void)
{
    static volatile size_t size = 3000;
    int numbers[] = {5, 3, 4, 1, 2};
    struct timespec now;
    regex_t pattern;
    char *volatile text = calloc(1, size);

    poll(NULL, 0, 0);
    clock_gettime(CLOCK_MONOTONIC, &now);
    memset(text, 'a', size);
    snprintf(text, size, "%ld %f %s", now.tv_nsec, 1.0 / (double)size, "text");
    qsort(numbers, 5, sizeof(int), compare);
    assert_int_equal(regcomp(&pattern, "^[0-9]+ ", REG_EXTENDED), 0);
    assert_int_equal(regexec(&pattern, text, 0, NULL, 0), 0);
    regfree(&pattern);
    free(text);
}

NOT_INLINED static void work(void)
{
    if (expected.depth == 0) {
        expected.depth = prof_unwind_here(1, expected.frames, NULL, NULL);
    }
    use_libc();
    KEEP_FRAME();
}

/* Right is a stack that has `use_libc`, `work` and all their callers, with nothing between them. */
static void check_sample(const test_stack *stack)
{
    if (expected.depth == 0 || stack->depth < expected.depth + 3 || !is_in_musl(stack->frames[0])) {
        wrong += !stacks_is_complete(stack);
        return;
    }
    const prof_frame *callers = stack->frames + stack->depth - expected.depth;

    in_musl++;
    if (memcmp(callers, expected.frames, expected.depth * sizeof(prof_frame)) == 0 &&
        stacks_frame_is_in(callers[-1], work) && stacks_frame_is_in(callers[-2], use_libc)) {
        right++;
    } else {
        stacks_print(stack);
    }
}

static void *sample_libc(void *unused)
{
    right = wrong = in_musl = expected.depth = 0;
    at_bottom = nothing;
    stacks_sample(work, check_sample, SAMPLES);
    assert_true(stacks_is_complete(&expected));
    assert_true(in_musl > SAMPLES / 10);
    assert_int_equal(right, in_musl);
    assert_int_equal(wrong, 0);
    return unused;
}

TEST(finds_the_callers_at_any_instruction)
{
    sample_libc(NULL);
}

/* musl gives a thread 128 KB, on which the signal handler runs too. */
TEST(does_so_in_a_thread_with_the_default_stack)
{
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, sample_libc, NULL), 0);
    pthread_join(thread, NULL);
}

static int walk_in_c11_thread(void *unused)
{
    walk_here();
    return unused != NULL;
}

TEST(a_thread_starts_in_one_frame_of_musl)
{
    thrd_t thread;

    assert_int_equal(thrd_create(&thread, walk_in_c11_thread, NULL), thrd_success);
    thrd_join(thread, NULL);
    assert_int_equal(last.depth, 3);
    assert_true(is_in_musl(last.frames[2]));
}

/* Labels are found among these. qsort needs every callee-saved register for itself. */
TEST(restores_the_registers_that_musl_has_saved)
{
    for (int walk = 0; walk < 2; walk++) { /* by inference, and then by the cache */
        int numbers[] = {2, 1};
        uint64_t *pointer = &kept;
        bool is_held = false;

        at_bottom = walk_here;
        __asm__ volatile("" : "+r"(pointer));
        qsort(numbers, 2, sizeof(int), compare);
        ++*pointer;
        for (size_t i = 0; i < held.count; i++) {
            is_held |= held.pointers[i] == (uintptr_t)&kept;
        }
        assert_true(is_held && stacks_is_complete(&last));
    }
}

static bool is_same_rule(const prof_cfi_row *inferred, const prof_cfi_row *row)
{
    bool is_same = inferred->cfa_offset == row->cfa_offset;

    /* In an epilogue the tables still give the slot of a register that has been popped. */
    PROF_FOR_EACH_REGISTER(number, PROF_CALLEE_SAVED)
    {
        is_same &= inferred->kind[number] == PROF_RULE_SAME ||
                   inferred->operand[number] == row->operand[number];
    }
    return is_same;
}

/* The compiler is the judge: this program has tables, with the whole unwinder in it. */
TEST(inferred_rules_are_the_compilers)
{
    prof_loaded_object self;
    unsigned total = 0;
    unsigned same = 0;
    unsigned different = 0;

    assert_true(prof_objects_find((uintptr_t)work, &self));
    prof_cursor text = prof_image_bytes(&self.image, self.text);
    for (prof_cursor code = text; code.left > 0;) {
        uintptr_t pc = (uintptr_t)code.next;
        uint64_t address = pc - self.image.bias;
        prof_frame_entry entry;
        prof_instruction instruction;
        prof_cfi_row row;
        prof_cfi_row inferred;

        if (!prof_find_frame_entry(&self.tables, address, &entry)) {
            prof_cursor_take(&code, 1);
            continue;
        }
        assert_true(prof_read_instruction(&code, &instruction));
        assert_true((uintptr_t)code.next - self.image.bias <= entry.end);
        assert_true(prof_cfi_find_row(&self.tables, &entry, address, &row));
        bool is_padding =
            instruction.opcode == 0x90 || instruction.opcode == PROF_TWO_BYTE_OPCODE + 0x1f;
        if (is_padding || row.cfa_register != PROF_SP || row.cfa_expression != 0) {
            continue;
        }
        total++;
        if (prof_infer_row(text, pc, (prof_branch){PROF_BRANCH_NONE, 0}, &inferred)) {
            ++*(is_same_rule(&inferred, &row) ? &same : &different);
        }
    }
    fprintf(stderr, "Of %u instructions, %u have the same rule and %u another.\n", total, same,
            different);
    assert_true(total > 5000 && same > total / 100 * 90);
    assert_true(different < total / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_callers_at_any_instruction),
        cmocka_unit_test(does_so_in_a_thread_with_the_default_stack),
        cmocka_unit_test(a_thread_starts_in_one_frame_of_musl),
        cmocka_unit_test(restores_the_registers_that_musl_has_saved),
        cmocka_unit_test(inferred_rules_are_the_compilers),
    };
    return cmocka_run_group_tests(tests, stacks_setup, NULL);
}
