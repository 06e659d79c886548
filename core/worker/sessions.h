/*
 * This worker's part in the running captures: one session for each of the region's places.
 *
 * Sessions change only in prof_sessions_sync and its siblings, under a flag that is tried and never
 * waited for. Engines are therefore started, ticked and stopped by one thread at a time.
 */
#ifndef PROF_WORKER_SESSIONS_H
#define PROF_WORKER_SESSIONS_H

#include "sampling/engine.h"

/*
 * Starts and stops engines to match the region, and returns when to call it again (PROF_NEVER:
 * when the region's version changes). In a signal handler it touches only engines that allow that.
 */
int64_t prof_sessions_sync(bool in_signal_handler);

/* Whether prof_sessions_sync would have anything to do in a signal handler. */
bool prof_sessions_are_stale(void);

/* Offers the calling thread to each running engine. False if it has to be tried again. */
bool prof_sessions_add_thread(void);

/* Stops every session for good, because the worker exits. False if it has to be tried again. */
bool prof_sessions_close(void);

bool prof_sessions_are_idle(void);

/* Adds to every running capture. Any thread may call it at any time. */
void prof_sessions_count_requests(uint64_t label, int64_t count);

/* For the child of a fork: it has no timers, and it is no worker. */
void prof_sessions_forget(void);

#endif
