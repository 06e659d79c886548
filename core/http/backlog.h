/*
 * What a worker holds for clients that are slow: bodies that are still arriving, and answers that
 * are still being sent. Any thread may call these.
 */
#ifndef PROF_HTTP_BACKLOG_H
#define PROF_HTTP_BACKLOG_H

#include "http/exchange.h"

/* Counts the exchange's body and answer as they are now. Call it last when they have been freed. */
void prof_backlog_update(prof_exchange *exchange);

/* False, with the error set, if there is too much to take on anything large. */
bool prof_backlog_has_room(prof_exchange *exchange);

#endif
