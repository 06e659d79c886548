/*
 * Walks the calling thread's stack by .eh_frame. Everything in this folder except
 * prof_unwind_init and prof_unwind_refresh is signal-safe: it neither allocates, locks nor logs,
 * keeps errno, and reads nothing but code, loaded objects and the thread's own stack.
 */
#ifndef PROF_UNWIND_UNWIND_H
#define PROF_UNWIND_UNWIND_H

#include "profiler.h"
#include "unwind/frame.h"

typedef struct prof_walk_hook prof_walk_hook; /* see hook.h */

/*
 * Gives an object its nonzero id, or 0 if there is no room. Called about once per object and
 * process, perhaps in a signal handler and in several threads at once. `path` is absolute where
 * that can be known, and "[vdso]" for the vDSO. Frames in an object with id 0 are PROF_FRAME_LOST.
 */
typedef uint32_t (*prof_object_registrar)(const prof_object_identity *identity, const char *path);

/*
 * Prepares the unwinder: call it once, before anything else. Another call, while no walk runs,
 * forgets every id. Without _dl_find_object, this and prof_unwind_refresh call `registrar`.
 */
void prof_unwind_init(prof_object_registrar registrar);

/*
 * Makes `held` get no pointers from the frames outside `function`, which dispatches the server's
 * events: they hold no event's work. 0 undoes it. Call it while no walk runs.
 */
void prof_unwind_hold_up_to(uintptr_t function);

/* Notices loaded and unloaded objects where libc lacks _dl_find_object; otherwise does nothing. */
void prof_unwind_refresh(void);

/*
 * Writes the stack that a signal interrupted, leaf first, and returns its depth: at least 1.
 * `context` is the handler's third argument. A stack that does not reach the start of its thread
 * ends in PROF_FRAME_TRUNCATED or PROF_FRAME_UNWIND_STOPPED. Unless `held` is NULL, it gets the
 * pointers that the frames hold; a field that the walk cannot know is left as it is. `hook` may
 * be NULL.
 */
size_t prof_unwind_signal(const void *context, prof_frame frames[PROF_MAX_DEPTH], prof_held *held,
                          prof_walk_hook *hook);

/* Writes the caller's own stack likewise. The leaf is the caller, or `skip` calls above it. */
size_t prof_unwind_here(size_t skip, prof_frame frames[PROF_MAX_DEPTH], prof_held *held,
                        prof_walk_hook *hook);

/*
 * The same for another thread of this process, of which only `pc`, `sp` and, unless it is 0, the
 * frame pointer `fp` are known. `copy` holds `size` bytes of its stack, from `sp` upwards. Call it
 * inside dl_iterate_phdr, whose lock keeps libraries from being unmapped. It uses prof_copy_memory,
 * whatever filter there is.
 */
size_t prof_unwind_copy(uintptr_t pc, uintptr_t sp, uintptr_t fp, const void *copy, size_t size,
                        prof_frame frames[PROF_MAX_DEPTH], prof_held *held, prof_walk_hook *hook);

/* Lists the start of each function on the caller's stack, while certain. Returns how many. */
size_t prof_unwind_functions(uintptr_t *functions, size_t capacity);

/* Returns the frame for `address` in this process: PROF_FRAME_JIT if it lies in no object. */
prof_frame prof_unwind_locate(uintptr_t address);

/* Whether `frame` lies in the function at the address `function`. */
bool prof_unwind_function_holds(uintptr_t function, prof_frame frame);

/* Tells whether `address` is in a PROF_TRANSPARENT function, which stacks leave out. */
bool prof_unwind_is_transparent(uintptr_t address);

#endif
