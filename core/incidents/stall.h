/*
 * Watches for stalls from a thread of its own, which exists only with profiler_stall.
 *
 * An event loop promises when it will next sync, and is stalled if it is late by the limit. Any
 * other thread is stalled when it has served one request for that long. The watcher then looks at
 * the thread as the wait engine does, and arms a timer on its CPU clock as the timer engine does.
 */
#ifndef PROF_INCIDENTS_STALL_H
#define PROF_INCIDENTS_STALL_H

#include <stdint.h>

/* Starts the watcher if it is wanted, and says that the loop runs. Returns when to call again. */
int64_t prof_stall_sync(void);

/* Keeps the watcher away from the server's memory and log for good. Signal-safe and bounded. */
void prof_stall_stop(void);

#endif
