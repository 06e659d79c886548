/* The routes that record. */
#include "base/clock.h"
#include "capture/captures.h"
#include "http/launch.h"
#include "http/report.h"
#include "http/start_stop.h"

static bool top(prof_exchange *exchange)
{
    return prof_launch_and_report(exchange, PROF_KIND_PROFILE, 5 * PROF_SECOND);
}

static bool profile(prof_exchange *exchange)
{
    return prof_launch_and_report(exchange, PROF_KIND_PROFILE, 10 * PROF_SECOND);
}

static bool stop(prof_exchange *exchange)
{
    prof_event event;

    if (!prof_stop_choose(exchange, &event) || !prof_report_prepare(exchange, event)) {
        return false;
    }
    prof_capture_stop(exchange->capture);
    return prof_report_when_finished(exchange);
}

const prof_route prof_capture_routes[] = {
    {
        .path = "/top",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_CAPTURE_PARAMS | PROF_VIEW_PARAMS,
        .handle = top,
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
        .handle = profile,
        .has_effects = true,
        .summary = "Records for 10 seconds, or until the client leaves, and returns the profile.",
        .example_request = "/profile?seconds=2&format=collapsed",
        .example_response = "_start;__libc_start_main;main;...;deflate 1250000000",
    },
    {
        .path = "/start",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_CAPTURE_PARAMS,
        .handle = prof_start_route,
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
