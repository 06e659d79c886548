/* Included by machine.h only. machine_x86_64.h explains each name. */
#ifndef PROF_UNWIND_MACHINE_AARCH64_H
#define PROF_UNWIND_MACHINE_AARCH64_H

#include <signal.h>

enum {
    PROF_FP = 29,
    PROF_RA = 30,
    PROF_SP = 31,
    PROF_REGISTER_COUNT = 32,
    PROF_RESULT = 0,
    PROF_SECOND_ARGUMENT = 1,
    PROF_RED_ZONE = 0,
    PROF_CALL_PUSHES = 0,
    PROF_LONGEST_CALL = 4,
    PROF_CODE_ALIGNMENT = 4,
    PROF_SIGNAL_CONTEXT_OFFSET = sizeof(siginfo_t),
};

#define PROF_CAPTURED_REGISTERS UINT64_C(0xfff80000) /* x19 to x30, and sp */

/* mov x8, #SYS_rt_sigreturn; svc #0 */
#define PROF_SIGRETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"

/* The kernel stores x0 to x30, sp and pc in a row. */
static inline size_t prof_context_offset(unsigned number)
{
    return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

__attribute__((always_inline)) static inline uintptr_t
prof_capture_registers(uint64_t (*value)[PROF_REGISTER_COUNT])
{
    register uintptr_t pc __asm__("x9");

    __asm__ volatile("stp x19, x20, [%2, #152]\n\t"
                     "stp x21, x22, [%2, #168]\n\t"
                     "stp x23, x24, [%2, #184]\n\t"
                     "stp x25, x26, [%2, #200]\n\t"
                     "stp x27, x28, [%2, #216]\n\t"
                     "stp x29, x30, [%2, #232]\n\t"
                     "mov %0, sp\n\t"
                     "str %0, [%2, #248]\n\t"
                     "adr %0, ."
                     : "=&r"(pc), "+m"(*value)
                     : "r"(value));
    return pc;
}

/* xpaclri leaves an unsigned address alone, and is a no-op on processors that cannot sign. */
static inline uintptr_t prof_strip_signature(uintptr_t return_address)
{
    register uintptr_t link __asm__("x30") = return_address;

    __asm__("hint #7" : "+r"(link));
    return link;
}

static inline uintptr_t prof_sign_extend(uint64_t value, unsigned bits)
{
    return (uintptr_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

static inline prof_branch prof_decode_call(const uint8_t *code)
{
    prof_cursor cursor = prof_cursor_over(code, PROF_LONGEST_CALL);
    uint32_t word = prof_cursor_u32(&cursor);

    if ((word & 0xfc000000) == 0x94000000) { /* bl */
        return (prof_branch){PROF_BRANCH_DIRECT, (uintptr_t)code + prof_sign_extend(word, 26) * 4};
    }
    bool is_blr = (word & 0xfefff000) == 0xd63f0000; /* with or without authentication */
    return (prof_branch){is_blr ? PROF_BRANCH_COMPUTED : PROF_BRANCH_NONE, 0};
}

static inline prof_branch prof_decode_jump(prof_cursor code)
{
    uintptr_t address = (uintptr_t)code.next;
    uint32_t word = prof_cursor_u32(&code);

    if ((word & 0xfc000000) == 0x14000000) { /* b */
        return (prof_branch){PROF_BRANCH_DIRECT, address + prof_sign_extend(word, 26) * 4};
    }
    return (prof_branch){PROF_BRANCH_NONE, 0};
}

static inline prof_branch prof_decode_any_jump(prof_cursor code)
{
    prof_cursor ahead = code;
    bool is_br = (prof_cursor_u32(&ahead) & 0xfefff000) == 0xd61f0000;

    return is_br ? (prof_branch){PROF_BRANCH_COMPUTED, 0} : prof_decode_jump(code);
}

/* [bti c;] adrp x16, page; ldr x17, [x16, offset] */
static inline prof_branch prof_decode_stub(prof_cursor code)
{
    const uint32_t bti_c = 0xd503245f;
    uint32_t adrp = prof_cursor_u32(&code);

    if (adrp == bti_c) {
        adrp = prof_cursor_u32(&code);
    }
    uintptr_t page = ((uintptr_t)code.next - 4) & ~(uintptr_t)0xfff;
    uint32_t ldr = prof_cursor_u32(&code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) {
        return (prof_branch){PROF_BRANCH_NONE, 0};
    }
    page += prof_sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21) << 12;
    return (prof_branch){PROF_BRANCH_BY_SLOT, page + (uintptr_t)(ldr >> 10 & 0xfff) * 8};
}

#endif
