/* From a request's parameters to a running capture, and the wait for its end. */
#ifndef PROF_HTTP_LAUNCH_H
#define PROF_HTTP_LAUNCH_H

#include "http/exchange.h"

/*
 * Fills `exchange->settings` from the arguments, the parameters seconds, hz and interval, and the
 * route's default_seconds. `engine` is a name, or NULL for the default; stats have none.
 */
bool prof_launch_settings(prof_exchange *exchange, prof_event event, prof_capture_kind kind,
                          const char *engine);

/* Starts `exchange->capture` with `exchange->settings`, and logs it. See prof_start_capture. */
bool prof_launch(prof_exchange *exchange);

/*
 * Runs `then` once `exchange->capture` has settled. Stops the capture when the time that this
 * request asked for is up, or at once if another request began it.
 */
bool prof_launch_finish(prof_exchange *exchange, prof_http_handler *then);

#endif
