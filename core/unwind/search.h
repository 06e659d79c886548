/* Finds where a blocked thread stands from its stack alone, when the kernel does not say. */
#ifndef PROF_UNWIND_SEARCH_H
#define PROF_UNWIND_SEARCH_H

#include "unwind/stack.h"
#include "unwind/unwind.h"

#define PROF_MAX_SOUGHT 80

/* What prof_unwind_copy needs. `sp` lies within the copy. */
typedef struct {
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;
    size_t index;           /* of the function */
    uintptr_t caller_sp;    /* of the frame that called the outermost sought function */
    bool is_by_elimination; /* on arm64: it may have finished, if the live call has left no frame */
} prof_found_call;

/*
 * Searches `copy`, which ends at the top of a thread's stack, for the call of one of `functions`
 * that the thread is in. False if there is none, or more than one could be it. `count` is at most
 * PROF_MAX_SOUGHT. Call it as you would prof_unwind_copy.
 */
bool prof_search_call(const prof_stack *copy, const uintptr_t *functions, size_t count,
                      prof_found_call *found);

#endif
