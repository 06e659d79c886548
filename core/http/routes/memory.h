/* The handler of /memory/statistics. */
#ifndef PROF_HTTP_ROUTES_MEMORY_H
#define PROF_HTTP_ROUTES_MEMORY_H

#include "http/exchange.h"

prof_http_handler prof_memory_statistics;

#endif
