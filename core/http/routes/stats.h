/* The one route for stats that is listed in another file, among the other /memory routes. */
#ifndef PROF_HTTP_ROUTES_STATS_H
#define PROF_HTTP_ROUTES_STATS_H

#include "http/exchange.h"

prof_http_handler prof_answer_memory_stats;

#endif
