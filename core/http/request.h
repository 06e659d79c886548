/* From the adapter's request to a routed and checked exchange. */
#ifndef PROF_HTTP_REQUEST_H
#define PROF_HTTP_REQUEST_H

#include "http/exchange.h"

#define PROF_MAX_BODY ((size_t)4 * 1024 * 1024)

/* Everything but the body. */
bool prof_request_accept(prof_exchange *exchange, const prof_request *request);

/* The first step, once the body is in: reads it, and runs the route. */
prof_http_handler prof_request_dispatch;

bool prof_fail_body_too_large(prof_error *error);

#endif
