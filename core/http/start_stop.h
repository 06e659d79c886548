/* Captures that one request starts and another stops. */
#ifndef PROF_HTTP_START_STOP_H
#define PROF_HTTP_START_STOP_H

#include "http/exchange.h"

/* All of /start. */
prof_http_handler prof_start_route;

/* Makes the capture that /stop means the exchange's, without stopping it, and gives its event. */
bool prof_stop_choose(prof_exchange *exchange, prof_event *event);

#endif
