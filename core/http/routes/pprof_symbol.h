/* What the two pprof protocols ask about the program: its path, and the names of addresses. */
#ifndef PROF_HTTP_ROUTES_PPROF_SYMBOL_H
#define PROF_HTTP_ROUTES_PPROF_SYMBOL_H

#include "http/exchange.h"

/* These name the addresses in the request's body, whichever worker's profile they are from. */
prof_http_handler prof_answer_go_symbol;
prof_http_handler prof_answer_gperftools_symbol;

/* Answers with the program's path. */
prof_http_handler prof_answer_cmdline;

#endif
