/* The core's own threads, and its thread-local variables. */
#ifndef PROF_BASE_THREAD_H
#define PROF_BASE_THREAD_H

#include <sys/types.h>

#include "profiler.h"

/* Above zero while the thread works for the profiler: heap captures skip what it allocates. */
extern PROF_THREAD_LOCAL volatile unsigned prof_own_work;

static inline void prof_own_work_begin(void)
{
    prof_own_work++;
}

static inline void prof_own_work_end(void)
{
    prof_own_work--;
}

/*
 * Marks a function below which all is the profiler's own work. An allocator's own profile has
 * only stacks to tell that by, and the module's other frames also stand above the server's work.
 */
#define PROF_OWN_WORK __attribute__((section("prof_own_code"), noinline))

/* Tells whether the code at `address` is in such a function. */
bool prof_is_own_work(uintptr_t address);

/*
 * Starts a detached thread with every signal blocked, so that it takes none of the server's. All
 * that it does is the profiler's own work.
 */
bool prof_thread_spawn(void *(*run)(void *), void *argument, size_t stack_size);

/* If set, each thread from prof_thread_spawn calls it before anything else. */
extern void (*_Atomic prof_thread_prepare)(void);

/* Returns the kernel's id of the calling thread. Signal-safe. */
pid_t prof_thread_id(void);

/* Drops the cached id. Call it in the child of a fork, where the thread has a new one. */
void prof_thread_forget_id(void);

#endif
