/*
 * Runs this worker's sessions: one for each active capture, with the engine that records it.
 *
 * Sessions change only in prof_sessions_sync and its siblings, under a flag that is tried and never
 * waited for. Engines are therefore started, ticked and stopped by one thread at a time.
 */
#ifndef PROF_WORKER_SESSIONS_H
#define PROF_WORKER_SESSIONS_H

#include "sampling/engine.h"

/*
 * Starts, ticks and stops engines to match the active captures. Returns when to call it again;
 * PROF_NEVER means when the region's version changes. If `in_signal_handler`, it touches only
 * signal-safe engines, and leaves the rest to the next call from outside a handler.
 */
int64_t prof_sessions_sync(bool in_signal_handler);

/* Syncs outside a signal handler, with the upkeep that goes with that. Returns the same. */
int64_t prof_sessions_maintain(void);

/* Tells whether prof_sessions_sync would have anything to do in a signal handler. */
bool prof_sessions_are_stale(void);

/* Offers the calling thread to every engine. False if it has to be tried again. */
bool prof_sessions_add_thread(void);

/* Stops every session for good, because the worker exits. False if it has to be tried again. */
bool prof_sessions_close(void);

bool prof_sessions_are_idle(void);

/* Drops the sessions without stopping them, in the child of a fork, which is no worker. */
void prof_sessions_forget(void);

#endif
