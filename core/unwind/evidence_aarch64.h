/*
 * What a saved return address says about a call on arm64. Each function saves its own where it
 * likes, so the next call need not overwrite it, and a finished call's chain can stay whole.
 *
 * A wrapper of glibc before 2.41 calls one helper just before its system call and another just
 * after it, and both save their return address in the same word. While that word holds the first
 * one, the thread is between the two. It is called a witness here.
 */
#ifndef PROF_UNWIND_EVIDENCE_AARCH64_H
#define PROF_UNWIND_EVIDENCE_AARCH64_H

#include "unwind/step.h"

/* Whether the call that returns to `pc`, in `object`, leaves a witness. */
bool prof_leaves_witness(const prof_loaded_object *object, uintptr_t pc);

/* Whether the function that holds `address` has such a call. */
bool prof_function_leaves_witness(uintptr_t address);

/* Whether the function that holds `address` makes a system call itself. */
bool prof_function_enters_kernel(uintptr_t address);

/* Returns the function that the one at `entry` jumps to, if that is all it does; or an empty one.
 */
prof_code_range prof_function_behind(uintptr_t entry);

/*
 * Whether `slot` is where the function at `entry` saves its return address if it is called at `sp`.
 * A signal leaves copies elsewhere.
 */
bool prof_saves_return_at(uintptr_t entry, uintptr_t sp, uintptr_t slot);

#endif
