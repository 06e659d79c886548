/* Works out the rules of compiled code that has no unwind tables, as musl has none. Signal-safe. */
#ifndef PROF_UNWIND_INFER_X86_64_H
#define PROF_UNWIND_INFER_X86_64_H

#include "unwind/cfi.h"

/*
 * Fills `row` for a frame that goes on at `pc`, somewhere in `text`. `call` is the call that
 * returns to `pc`, or PROF_BRANCH_NONE in an interrupted frame. False if no return is found, and
 * always on other processors.
 */
bool prof_infer_row(prof_cursor text, uintptr_t pc, prof_branch call, prof_cfi_row *row);

#endif
