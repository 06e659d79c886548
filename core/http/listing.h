/* Listing the captures that exist, and describing them in JSON. */
#ifndef PROF_HTTP_LISTING_H
#define PROF_HTTP_LISTING_H

#include "http/exchange.h"

#define PROF_ANY_EVENT PROF_EVENT_END

typedef struct {
    prof_handle handle;
    prof_capture *capture;
} prof_listing;

/*
 * Moves `at`, zeroed at first, to the next running or kept capture, newest first. The capture stays
 * pinned until the next call. Returns false after the last.
 */
bool prof_listing_next(prof_listing *at);

/* Pins the newest kept capture of `event` in `exchange->capture`. False, with no error, if none. */
bool prof_pin_latest(prof_exchange *exchange, prof_event event);

/* Copies the settings of `exchange->capture` to `exchange->settings`. Fails if they are garbage. */
bool prof_read_settings(prof_exchange *exchange);

/* Adds the settings, state and URLs of the pinned `capture` to `object`. */
void prof_describe_capture(prof_json object, const prof_exchange *exchange, prof_capture *capture);

/* Adds such an object to `array` for each capture, or for each running one. */
void prof_describe_captures(prof_json array, const prof_exchange *exchange, bool only_running);

/* Adds all of them, and the saved ones. If it fails, only those are missing. Not for the loop. */
bool prof_describe_with_saved(prof_json array, const prof_exchange *exchange, prof_error *error);

#endif
