/* The heap as it has been recorded since the workers started. */
#ifndef PROF_HTTP_CONTINUOUS_HEAP_H
#define PROF_HTTP_CONTINUOUS_HEAP_H

#include "http/exchange.h"

/*
 * A whole route for scrapers, in the exchange's format. For heap it answers with what is live and,
 * if engine and format have it, all that was ever allocated, which never falls. For alloc, a
 * format that cannot hold both gets the latter. Fails with 409 if nothing has been recording it.
 */
bool prof_report_continuous_heap(prof_exchange *exchange, prof_event event);

#endif
