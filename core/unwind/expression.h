/* The DWARF expressions of call frame information. Trusts no byte, always ends, is signal-safe. */
#ifndef PROF_UNWIND_EXPRESSION_H
#define PROF_UNWIND_EXPRESSION_H

#include "unwind/cfi.h"

/* Evaluates `code`, after pushing `first` unless that is NULL. It can dereference only `stack`. */
prof_step_result prof_evaluate(prof_cursor code, const prof_registers *registers,
                               const prof_stack *stack, const uint64_t *first, uint64_t *value);

#endif
