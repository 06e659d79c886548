/* The engine that samples perf events. It may start and stop in a signal handler. */
#ifndef PROF_ENGINES_PERF_PERF_H
#define PROF_ENGINES_PERF_PERF_H

#include "sampling/engine.h"

/* Stacks for page faults and the hardware events. */
extern const prof_engine prof_perf_engine;

/* For the overflow signal's handler. `context` is NULL if there is no room to walk the stack. */
void prof_perf_on_signal(const void *context);

#endif
