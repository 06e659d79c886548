/* What the two pprof protocols ask about the program: its path, and the names of addresses. */
#ifndef PROF_HTTP_SYMBOL_H
#define PROF_HTTP_SYMBOL_H

#include "http/exchange.h"

/* Whole routes. Any worker can name an address from any other's profile. */
prof_http_handler prof_answer_go_symbol;
prof_http_handler prof_answer_gperftools_symbol;
prof_http_handler prof_answer_cmdline;

#endif
