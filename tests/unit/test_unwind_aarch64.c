/* What only arm64 has: signed return addresses, and the shapes of its code without tables. */
#include <signal.h>
#include <sys/auxv.h>

#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/objects.h"

#ifdef __aarch64__

#define ADDRESS_BITS 48
#define DEPTH 16 /* one signature in 128 is zero */

static test_stack last;
static unsigned signed_addresses;
static bool agreed;

NOT_INLINED static void walk_below_signed_frames(unsigned depth)
{
    const uintptr_t *record = __builtin_frame_address(0);

    signed_addresses += record[1] >> ADDRESS_BITS != 0;
    if (depth > 1) {
        walk_below_signed_frames(depth - 1);
    } else {
        last.depth = prof_unwind_here(0, last.frames, NULL, NULL);
        agreed = stacks_is_complete(&last) && stacks_agree_with_libgcc(&last, 1);
    }
    KEEP_FRAME();
}

/* The first walk reads the tables, and the second the cache. */
TEST(signed_return_addresses_are_stripped)
{
#ifndef __ARM_FEATURE_PAC_DEFAULT
    skip();
#endif
    if ((getauxval(AT_HWCAP) & HWCAP_PACA) == 0) {
        skip();
    }
    for (unsigned round = 0; round < 2; round++) {
        signed_addresses = 0;
        walk_below_signed_frames(DEPTH);
        assert_in_range(signed_addresses, 1, DEPTH);
        assert_true(agreed);
        assert_true(last.depth > DEPTH);
    }
}

/* Each brk takes a sample. None of this has tables, like most of OpenSSL's assembly. */
#define BARE(name, code)                                                                           \
    __attribute__((visibility("hidden"))) void name(void);                                         \
    __asm__(".pushsection .text\n.balign 4\n" #name ": hint #34\n" code "\n.popsection")
#define SIGN "hint #25\n"
#define AUTHENTICATE "hint #29\n"

BARE(bare_leaf, "brk #0; stp xzr, xzr, [sp, #-16]!; brk #0; add sp, sp, #16; ret");
BARE(bare_with_record, SIGN "brk #0; stp x29, x30, [sp, #-32]!; brk #0; mov x29, sp; brk #0\n"
                            "sub sp, sp, #64; brk #0; mov sp, x29\n"
                            "ldp x29, x30, [sp], #32; brk #0\n" AUTHENTICATE "ret");
BARE(bare_calling, SIGN "stp x29, x30, [sp, #-16]!; mov x29, sp; bl bare_leaf; brk #0\n"
                        "ldp x29, x30, [sp], #16\n" AUTHENTICATE "ret");
BARE(bare_without_record, "str x30, [sp, #-16]!; bl 1f; brk #0; mov x30, #1; brk #0\n"
                          "ldr x30, [sp], #16; 1: ret");

/* The stub that calls the loader, and a common one. They are not run. */
BARE(stubs, "stp x16, x30, [sp, #-16]!; adrp x16, .; ldr x17, [x16, #8]; add x16, x16, #8\n"
            "br x17; nop; nop\n"
            "hint #34; adrp x16, .; ldr x17, [x16, #16]; add x16, x16, #16; hint #12; br x17");
enum {
    STUB_PUSHED = 2, /* instructions from the start */
    STUB_JUMPED = 6,
    STUB_SECOND = 8,
    STUB_END = 14,
};

static void (*caller)(void);
static struct {
    unsigned right;
    unsigned stopped;
    unsigned wrong;
} seen;

NOT_INLINED static void run_caller(void)
{
    caller();
    KEEP_FRAME();
}

static void judge(const ucontext_t *context)
{
    last.depth = prof_unwind_signal(context, last.frames, NULL, NULL);
    if (last.depth == 2 && last.frames[1] == PROF_FRAME_UNWIND_STOPPED) {
        seen.stopped++;
    } else if (stacks_is_complete(&last) && stacks_frame_is_in(last.frames[1], caller) &&
               stacks_frame_is_in(last.frames[2], run_caller)) {
        seen.right++;
    } else {
        seen.wrong++;
        stacks_print(&last);
    }
}

static void judge_in_stubs(const ucontext_t *entry)
{
    for (uintptr_t i = 0; i < STUB_END; i = i + 1 == STUB_JUMPED ? STUB_SECOND : i + 1) {
        ucontext_t context = *entry;

        context.uc_mcontext.pc = (uintptr_t)stubs + 4 * i;
        context.uc_mcontext.sp -= i >= STUB_PUSHED && i < STUB_JUMPED ? 16 : 0;
        judge(&context);
    }
}

static void (*on_sample)(const ucontext_t *);

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    on_sample(context);
    ((ucontext_t *)context)->uc_mcontext.pc += 4;
}

static void expect(void (*function)(void), void (*check)(const ucontext_t *), unsigned right,
                   unsigned stopped)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    memset(&seen, 0, sizeof(seen));
    caller = function;
    on_sample = check;
    run_caller();
    assert_int_equal(seen.wrong, 0);
    assert_int_equal(seen.right, right);
    assert_int_equal(seen.stopped, stopped);
}

NOT_INLINED static void call_directly(void)
{
    char locals[200];

    __asm__ volatile("" ::"r"(locals) : "memory");
    bare_leaf();
    bare_with_record();
    bare_calling();
    KEEP_FRAME();
}

TEST(assembly_keeps_its_callers)
{
    expect(call_directly, judge, 2 + 5 + 3, 0);
}

static void (*volatile target)(void);

NOT_INLINED static void call_by_pointer(void)
{
    target();
    KEEP_FRAME();
}

TEST(also_when_called_through_a_pointer)
{
    target = bare_leaf;
    expect(call_by_pointer, judge, 2, 0);
    target = bare_with_record;
    expect(call_by_pointer, judge, 5, 0);
    target = bare_calling;
    expect(call_by_pointer, judge, 3, 0);
}

TEST(the_callers_record_is_not_taken_for_its_own)
{
    target = bare_without_record;
    expect(call_by_pointer, judge, 0, 2);
}

BARE(bare_entry, "brk #0; ret");

TEST(every_instruction_of_a_stub_keeps_its_callers)
{
    target = bare_entry;
    expect(call_by_pointer, judge_in_stubs, STUB_END - (STUB_SECOND - STUB_JUMPED), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signed_return_addresses_are_stripped),
        cmocka_unit_test(assembly_keeps_its_callers),
        cmocka_unit_test(also_when_called_through_a_pointer),
        cmocka_unit_test(the_callers_record_is_not_taken_for_its_own),
        cmocka_unit_test(every_instruction_of_a_stub_keeps_its_callers),
    };
    return cmocka_run_group_tests(tests, stacks_setup, NULL);
}

#else

int main(void)
{
    print_message("Skipped: this is not arm64. scripts/portability runs these tests.\n");
    return 0;
}

#endif
