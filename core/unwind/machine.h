/* What differs between processors. Registers go by their DWARF numbers. */
#ifndef PROF_UNWIND_MACHINE_H
#define PROF_UNWIND_MACHINE_H

#include <ucontext.h>

#include "unwind/cursor.h"

/* Where a call or a jump goes. */
typedef struct {
    enum {
        PROF_BRANCH_NONE,
        PROF_BRANCH_DIRECT,  /* to `address` */
        PROF_BRANCH_BY_SLOT, /* to the pointer stored at `address` */
        PROF_BRANCH_COMPUTED,
    } kind;
    uintptr_t address;
} prof_branch;

#if defined(__x86_64__)
#include "unwind/machine_x86_64.h"
#elif defined(__aarch64__)
#include "unwind/machine_aarch64.h"
#else
#error "The profiler can walk stacks only on x86-64 and arm64."
#endif

#define PROF_REGISTER_BIT(number) (UINT64_C(1) << (number))
#define PROF_ALL_REGISTERS (PROF_REGISTER_BIT(PROF_REGISTER_COUNT) - 1)
#define PROF_CALLEE_SAVED                                                                          \
    (PROF_CAPTURED_REGISTERS & ~(PROF_REGISTER_BIT(PROF_SP) | PROF_REGISTER_BIT(PROF_RA)))

#if __GNUC__ >= 8 || (defined(__clang__) && __clang_major__ >= 13)
#define PROF_UNROLLED _Pragma("GCC unroll 32")
#else
#define PROF_UNROLLED
#endif

/* Declares `number`, and runs the next statement for each register in the constant `set`. */
#define PROF_FOR_EACH_REGISTER(number, set)                                                        \
    PROF_UNROLLED                                                                                  \
    for (uint64_t number = 0; (number) < PROF_REGISTER_COUNT; (number)++)                          \
        if (((set)&PROF_REGISTER_BIT(number)) != 0)

typedef struct {
    uintptr_t pc;
    uint64_t known; /* a bit per register; the stack pointer is always known */
    uint64_t value[PROF_REGISTER_COUNT];
} prof_registers;

static inline bool prof_register_is_known(const prof_registers *registers, uint64_t number)
{
    return number < PROF_REGISTER_COUNT && (registers->known & PROF_REGISTER_BIT(number)) != 0;
}

#endif
