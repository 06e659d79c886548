/*
 * CPU samples from a timer on each thread's own CPU clock. It needs no privilege, and charges time
 * in the kernel to the code that called it. Signal-safe, except for `check`.
 */
#ifndef PROF_ENGINES_TIMER_TIMER_H
#define PROF_ENGINES_TIMER_TIMER_H

#include "sampling/engine.h"

extern const prof_engine prof_timer_engine;

/* The calling thread has used `periods` more periods. `context` is NULL if it cannot be unwound. */
void prof_timer_on_signal(prof_handle handle, int64_t periods, const void *context);

#endif
