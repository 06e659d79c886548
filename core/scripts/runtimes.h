/* The script runtimes that this worker has loaded. */
#ifndef PROF_SCRIPTS_RUNTIMES_H
#define PROF_SCRIPTS_RUNTIMES_H

#include <sys/types.h>

#include "scripts/runtime.h"
#include "store/region.h"

/* In one process. */
#define PROF_MAX_RUNTIMES 2

typedef struct {
    const prof_runtime *runtime;
    prof_runtime_report report;
    char note[384]; /* for profiles, if it has a refusal */
} prof_found_runtime;

typedef struct {
    size_t count;
    size_t readable_count; /* the first ones; the others have a refusal */
    prof_found_runtime found[PROF_MAX_RUNTIMES];
} prof_runtime_list;

extern PROF_INTERNAL prof_runtime_list prof_runtimes;

/* Fills prof_runtimes from the known runtimes. Call it after prof_unwind_init, before any walk. */
void prof_runtimes_detect(void);

/* Adds `runtime` to prof_runtimes, if it is in this process. */
void prof_runtimes_try(const prof_runtime *runtime);

/* Says in `capture` which runtimes it will have no frames of, and why. Signal-safe. */
void prof_runtimes_note(prof_capture *capture, bool engine_walks_itself);

/* Tells whether a runtime, readable or not, runs code on native stacks of its own. */
bool prof_runtimes_have_own_stacks(void);

/* Returns the bytes below `sp` in a runtime's own stack that the caller runs on; 0 if unknown. */
size_t prof_runtimes_stack_room(uintptr_t sp);

/* Asks each runtime for the calling thread's state, unless that is known. */
void prof_runtimes_enter_thread(void);

/* Returns what runtime number `index` found in `thread`, or 0. Signal-safe. */
uintptr_t prof_runtimes_thread_state(size_t index, pid_t thread);

#endif
