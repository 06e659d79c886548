/*
 * Redirects calls between libraries, while other threads make them. Slots are recognised by the
 * address that they hold. So no relocation type matters, nothing needs remembering to undo a patch,
 * and a library that is bound to some other definition is left alone. One thread at a time.
 */
#ifndef PROF_SAMPLING_PATCH_H
#define PROF_SAMPLING_PATCH_H

#include "profiler.h"
#include "unwind/image.h"

typedef struct {
    uintptr_t from;
    uintptr_t to;
} prof_swap;

typedef struct {
    const prof_swap *swaps;
    size_t swap_count;
    const void *spared; /* variables that keep their values */
    size_t spared_size;
} prof_patch;

/*
 * Swaps addresses in a pinned library: in its GOT, in the other words that the loader has filled,
 * and in its variables. False if a slot could not be written.
 */
bool prof_patch_library(const prof_image *library, const prof_patch *patch);

/*
 * Makes the loader answer `address` for one of the library's symbols from now on: in lazy binding,
 * in libraries that are loaded later, and in dlsym. False if it could not be written.
 */
bool prof_patch_symbol(const prof_image *library, const Elf64_Sym *symbol, uintptr_t address);

/* As prof_hook_call, in every loaded library too, for good. The hook must not need `original`. */
void prof_hook_call_everywhere(prof_call_hook *call);

#endif
