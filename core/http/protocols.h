/* What the routes of the two pprof protocols share. Their captures are never kept. */
#ifndef PROF_HTTP_PROTOCOLS_H
#define PROF_HTTP_PROTOCOLS_H

#include "http/exchange.h"

#define PROF_FILTER_PARAMS                                                                         \
    (PROF_PARAM(SERVER) | PROF_PARAM(LOCATION) | PROF_PARAM(PID) | PROF_PARAM(FOCUS) |             \
     PROF_PARAM(IGNORE))

/* A whole route: records the event for `seconds`, or else for `default_seconds`. */
bool prof_protocol_record(prof_exchange *exchange, prof_event event, int default_seconds);

/* A whole route for heap or alloc: over `seconds`, or else since the workers started. */
bool prof_protocol_memory(prof_exchange *exchange, prof_event event);

/* Replaces the hint of a 404 if the path is a profile that only other programs have. */
void prof_protocol_explain_missing(prof_exchange *exchange);

#endif
