/* Answering with a profile: the request's side of report/report.h. */
#ifndef PROF_HTTP_PROFILE_H
#define PROF_HTTP_PROFILE_H

#include "http/exchange.h"

/* Profiles are served from a production origin, so their script gets an origin of its own. */
#define PROF_SANDBOX                                                                               \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "   \
    "sandbox allow-scripts"

/*
 * Fills `exchange->report` from the parameters, and checks it against the `settings` of a capture,
 * or with NULL against the continuous recording. Call it before anything starts or stops.
 */
bool prof_prepare_profile(prof_exchange *exchange, const prof_settings *settings);

/* Renders the prepared report of `exchange->capture`, if any, as it is now, and answers with it. */
prof_http_handler prof_answer_profile;

/* Prepares and answers with `exchange->capture`: as it is so far, or if stopped, once settled. */
prof_http_handler prof_answer_capture;

/* Records with `exchange->settings`, and answers with the profile. */
prof_http_handler prof_record_profile;

/* Records the route's event as the parameters say, and answers with the profile. */
bool prof_record_route(prof_exchange *exchange, prof_capture_kind kind);

/*
 * Turns to profiler_directory for a capture that the region lacks: the one with `id`, or if that is
 * 0 the newest of `event`. Sets `exchange->settings` and runs `then`. With nowhere to look, or no
 * newest, it fails with the error that the exchange has already.
 */
bool prof_find_saved(prof_exchange *exchange, uint64_t id, prof_event event,
                     prof_http_handler *then);

#endif
