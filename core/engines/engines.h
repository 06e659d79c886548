/* The engines, which worker/engines.c lists, and their parts in the signal handlers. */
#ifndef PROF_ENGINES_ENGINES_H
#define PROF_ENGINES_ENGINES_H

#include "sampling/engine.h"

extern const prof_engine prof_timer_engine;
extern const prof_engine prof_gperftools_engine;
extern const prof_engine prof_wait_engine;
extern const prof_engine prof_builtin_engine;
extern const prof_engine prof_jemalloc_engine;
extern const prof_engine prof_tcmalloc_engine;
extern const prof_engine prof_perf_engine;
extern const prof_engine prof_latency_engine;

/* Records `periods` of the calling thread's CPU time. `context` is NULL if it cannot be unwound. */
void prof_timer_on_signal(prof_handle handle, int64_t periods, const void *context);

/* Records the events that the calling thread's perf counters have counted. `context` is as above.
 */
void prof_perf_on_signal(const void *context);

/* Samples the calling thread's request, if `handle` is a capture of event=latency. False if not. */
bool prof_latency_on_signal(prof_handle handle, const void *context);

/* Makes the child of a fork count no requests. */
void prof_latency_forget(void);

#endif
