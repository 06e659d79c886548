/*
 * Counts requests by label, for prof_label_count_request. Signal-safe.
 *
 * A capture's own counter takes a pin and a search, which a worker that serves thousands of
 * requests a second would feel. Such a worker keeps tallies, and delivers them in batches.
 */
#ifndef PROF_CONTEXT_REQUESTS_H
#define PROF_CONTEXT_REQUESTS_H

#include <stdbool.h>

/* How many requests after a delivery are counted at once, and the most that a tally holds back. */
#define PROF_REQUEST_BATCH 256

void prof_requests_init(bool one_thread_serves);

/* Gives every tally to the running captures. Call it before any of them starts or stops. */
void prof_requests_deliver(void);

#endif
