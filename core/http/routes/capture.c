/* The routes that record: /top, /profile, /start and /stop. */
#include "http/launch.h"
#include "http/listing.h"
#include "http/profile.h"
#include "http/start_stop.h"

static bool record(prof_exchange *exchange)
{
    return prof_record_route(exchange, PROF_KIND_PROFILE);
}

static bool start(prof_exchange *exchange)
{
    return prof_answer_start(exchange, exchange->params.engine);
}

static bool stop(prof_exchange *exchange)
{
    bool has_event = prof_params_have(&exchange->params, PROF_PARAM(EVENT));

    return prof_pin_to_stop(exchange, has_event ? exchange->params.event : PROF_ANY_EVENT) &&
           prof_prepare_profile(exchange, &exchange->settings) &&
           prof_launch_finish(exchange, prof_answer_profile);
}

const prof_route prof_capture_routes[] = {
    {
        .path = "/top",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_CAPTURE_PARAMS | PROF_VIEW_PARAMS,
        .handle = record,
        .default_seconds = 5,
        .default_format = PROF_FORMAT_TEXT,
        .has_effects = true,
        .summary = "Records CPU for 5 seconds and shows it on one screen.",
        .example_request = "/top",
        .example_response = "tables by location, worker, library and function",
    },
    {
        .path = "/profile",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_CAPTURE_PARAMS | PROF_VIEW_PARAMS,
        .handle = record,
        .default_seconds = 10,
        .has_effects = true,
        .summary = "Records for 10 seconds, or until the client leaves, and returns the profile.",
        .example_request = "/profile?seconds=2&format=collapsed",
        .example_response = "_start;__libc_start_main;main;...;deflate 1250000000",
    },
    {
        .path = "/start",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_CAPTURE_PARAMS,
        .handle = start,
        .default_seconds = 300,
        .content_type = PROF_TYPE_JSON,
        .has_effects = true,
        .summary = "Starts a capture and returns at once. It runs until /stop, or for 300 seconds.",
        .example_request = "/start",
        .example_response =
            "{\"id\": 7, \"event\": \"cpu\", \"remaining_seconds\": 300, \"workers\": 4}",
    },
    {
        .path = "/stop",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(ID) | PROF_PARAM(EVENT) | PROF_VIEW_PARAMS,
        .handle = stop,
        .has_effects = true,
        .summary = "Stops what /start began and returns the profile. Safe to repeat.",
        .example_request = "/stop?format=json",
        .example_response =
            "{\"id\": 7, \"unit\": \"nanoseconds\", \"total\": 19800000000, \"samples\": 1980}",
    },
    {0},
};
