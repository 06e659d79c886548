/* Interprets DWARF call frame information. Trusts no byte, always ends, and is signal-safe. */
#ifndef PROF_UNWIND_CFI_H
#define PROF_UNWIND_CFI_H

#include "unwind/frame_index.h"
#include "unwind/machine.h"
#include "unwind/stack.h"

/* How to find a register of the caller. An expression is given by its offset in the tables. */
typedef enum {
    PROF_RULE_SAME,
    PROF_RULE_UNDEFINED,
    PROF_RULE_AT_OFFSET, /* from the CFA, which is the caller's stack pointer */
    PROF_RULE_IS_OFFSET,
    PROF_RULE_IN_REGISTER,
    PROF_RULE_AT_EXPRESSION,
    PROF_RULE_IS_EXPRESSION,
} prof_rule_kind;

/* The rules at one address. Compact, since several sit on a signal handler's stack. */
typedef struct {
    int32_t operand[PROF_REGISTER_COUNT];
    int32_t cfa_offset;
    int32_t cfa_expression; /* 0 if the CFA is cfa_register plus cfa_offset */
    uint8_t cfa_register;
    uint8_t kind[PROF_REGISTER_COUNT];
} prof_cfi_row;

typedef enum {
    PROF_STEP_DONE,
    PROF_STEP_OUTERMOST,      /* the start of the thread */
    PROF_STEP_NEEDS_REGISTER, /* the rule uses one whose value is unknown */
    PROF_STEP_FAILED,         /* there is no rule, or it leads off the stack */
    PROF_STEP_NOT_A_CALLER,   /* no call returns to this address, so the last step was wrong */
} prof_step_result;

/* Runs the instructions of `entry` to find the rules at an address. False if they are malformed. */
bool prof_cfi_find_row(const prof_frame_tables *tables, const prof_frame_entry *entry,
                       uint64_t address, prof_cfi_row *row);

/* Turns a frame's registers into its caller's. Changes them only with PROF_STEP_DONE. */
prof_step_result prof_cfi_apply(const prof_frame_tables *tables, const prof_cfi_row *row,
                                const prof_stack *stack, prof_registers *registers);

#endif
