/* What /start and /stop share with /memory/start and /memory/stop. */
#ifndef PROF_HTTP_ROUTES_CAPTURE_H
#define PROF_HTTP_ROUTES_CAPTURE_H

#include "http/exchange.h"

/* Starts a capture that outlives the request, and describes it. `engine` is a name, or NULL. */
bool prof_answer_start(prof_exchange *exchange, const char *engine);

/*
 * Pins the capture to stop in `exchange->capture`, and reads its settings: the one that `id` names,
 * or else the one that /start began. It must be of `event`, unless that is PROF_ANY_EVENT.
 */
bool prof_pin_to_stop(prof_exchange *exchange, prof_event event);

#endif
