/* The heap as it has been recorded since the workers started. */
#ifndef PROF_API_SINCE_START_H
#define PROF_API_SINCE_START_H

#include "api/exchange.h"

/*
 * A whole route for scrapers: answers in the exchange's format with what is live and, where the
 * engine counts it, all that was ever allocated, which never falls. The profile is one of the heap
 * either way. Fails with 409 if nothing has been recording what `event`, heap or alloc, asks for.
 */
bool prof_report_since_start(prof_exchange *exchange, prof_event event);

#endif
