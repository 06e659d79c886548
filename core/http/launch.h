/* From a request's parameters to a running capture. */
#ifndef PROF_HTTP_LAUNCH_H
#define PROF_HTTP_LAUNCH_H

#include "http/exchange.h"

/* Chooses the engine and checks the settings. `default_ns` applies unless `seconds` is given. */
bool prof_launch_settings(prof_exchange *exchange, prof_capture_kind kind, int64_t default_ns,
                          prof_settings *settings);

/* Refuses a view that needs labels which this engine does not record. */
bool prof_check_labels(const prof_view *view, uint32_t engine, prof_error *error);

/*
 * Makes it the exchange's capture, and logs it. With PROF_KIND_START_STOP that may be one that was
 * running already, which sets `*was_running`. Any other stops when the exchange ends.
 */
bool prof_launch(prof_exchange *exchange, const prof_settings *settings, bool *was_running);

/*
 * Whether the workers' parts are in. It stops the capture when the time that this request asked for
 * is up, and at once if another request began it, so no wait depends on the shared memory alone.
 */
bool prof_launch_is_settled(prof_exchange *exchange);

/* For a step that waits for the workers' parts: runs `then` once they are in, or else `again`. */
bool prof_launch_await(prof_exchange *exchange, prof_http_handler *again, prof_http_handler *then);

/* A whole route: captures as the parameters say, waits, and answers with the profile. */
bool prof_launch_and_report(prof_exchange *exchange, prof_capture_kind kind, int64_t default_ns);

#endif
