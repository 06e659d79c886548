/* The steps of the /memory routes that have a file of their own. */
#ifndef PROF_HTTP_ROUTES_MEMORY_H
#define PROF_HTTP_ROUTES_MEMORY_H

#include "http/exchange.h"

prof_http_handler prof_memory_state;
prof_http_handler prof_memory_statistics;

/* The name of the engine that /memory/start takes for this `interval`, 0 if any; NULL if none. */
const char *prof_memory_preferred_engine(int64_t interval);

#endif
