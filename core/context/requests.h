/*
 * Counts requests by label, for prof_request_enter and prof_request_end. Signal-safe.
 *
 * A capture's own counter takes a pin and a search, which a worker that serves thousands of
 * requests a second would feel. Such a worker keeps tallies, and delivers them in batches.
 */
#ifndef PROF_CONTEXT_REQUESTS_H
#define PROF_CONTEXT_REQUESTS_H

#include "profiler.h"
#include "store/layout.h"

/* The most requests that a tally holds back, and that are counted at once between deliveries. */
#define PROF_REQUEST_BATCH 256

/* Counts requests in the capture `handle` for the session at `index`, or in none if it is 0. */
void prof_requests_count_in(unsigned index, prof_handle handle);

/* Gives every tally to the running captures. Call it before any of them starts or stops. */
void prof_requests_deliver(void);

/* Set while an event loop records only latency, which needs neither counts nor pending samples. */
extern PROF_INTERNAL volatile bool prof_requests_skip_entering;

#endif
