/*
 * Where the caller of arm64 code without tables may be. A call pushes nothing there, so the place
 * of a return address says nothing of the caller's stack pointer. Signal-safe.
 */
#ifndef PROF_UNWIND_GUESS_AARCH64_H
#define PROF_UNWIND_GUESS_AARCH64_H

#include "unwind/step.h"

#define PROF_MAX_GUESSES 2

typedef struct {
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;
    bool is_sure; /* if not, it may be the caller's caller: its call must enter the lost code */
} prof_guess;

/* Steps from a PLT stub, which GNU ld gives no tables, to its caller. False if not in a stub. */
bool prof_step_out_of_stub(prof_walker *walker);

/*
 * Returns the stack pointer of the function that `pc` returns to, whose frame record is at `fp`.
 * Its tables say where in its frame that lies. `lowest_sp` if the frame's size varies; 0 if
 * unknown.
 */
uintptr_t prof_sp_by_record(uintptr_t pc, uintptr_t fp, uintptr_t lowest_sp);

/*
 * Stores the guesses, likeliest first, and returns how many there are. `has_called` says that the
 * lost code has made a call, and so no longer has its return address in the link register.
 */
size_t prof_guess_callers(const prof_walker *lost, bool has_called,
                          prof_guess guesses[PROF_MAX_GUESSES]);

#endif
