/*
 * Keeps the continuous captures running. Whichever worker first sees that one is due creates
 * it, and they all join it as they join any other.
 *
 * The recent past is a chain of short CPU captures, its segments. The heap since start is one
 * capture with no deadline.
 */
#ifndef PROF_WORKER_CONTINUOUS_H
#define PROF_WORKER_CONTINUOUS_H

#include "capture/slots.h"

/* Sets, for all workers, the `events` (as bits) to record from now on. */
void prof_continuous_configure(unsigned events);

bool prof_continuous_is_wanted(prof_event event);

/* Begins and stops continuous captures as configured. Returns when to call it again. */
int64_t prof_continuous_renew(bool in_signal_handler);

/* Reclaims names, and logs what continuous recording has had to give up. Not signal-safe. */
void prof_continuous_maintain(void);

#endif
