/* The routes that record: /top, /profile, /start and /stop. */
#include "http/routes/capture.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/parse.h"
#include "capture/participants.h"
#include "http/launch.h"
#include "http/listing.h"
#include "http/profile.h"
#include "stats/processes.h"
#include "worker/start.h"

#define LONGEST_WAIT_FOR_WORKERS (150 * PROF_MILLISECOND)

static bool answer_start(prof_exchange *exchange)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_describe_capture(document, exchange, exchange->capture);
    prof_json_bool(document, "already_running", !exchange->began_capture);
    prof_respond_header(exchange, "X-Profiler-Id", "%" PRIu64,
                        prof_handle_id(exchange->capture->handle));
    return prof_respond_json(exchange, document);
}

/* So that whatever the client does next is recorded. */
static bool await_workers(prof_exchange *exchange)
{
    prof_capture *capture = exchange->capture;
    int64_t started_ns = exchange->deadline_ns - exchange->settings.duration_ns;

    if (prof_capture_is_running(capture) && prof_now() - started_ns < LONGEST_WAIT_FOR_WORKERS &&
        (prof_census_is_due(capture) ||
         !prof_participants_reached(capture, PROF_PARTICIPANT_RECORDING))) {
        return prof_exchange_continue(exchange, await_workers, PROF_MILLISECOND);
    }
    return answer_start(exchange);
}

static bool answer_repeated_start(prof_exchange *exchange)
{
    const prof_settings *wanted = &exchange->settings;
    uint64_t id = prof_handle_id(exchange->capture->handle);
    prof_settings running;

    if (!prof_capture_settings(exchange->capture, &running)) {
        return prof_fail_damaged(&exchange->error);
    }
    /* What the request leaves out is no other setting. */
    const prof_params *params = &exchange->params;
    if ((!prof_params_have(params, PROF_PARAM(ENGINE)) || running.engine == wanted->engine) &&
        (!prof_params_have(params, PROF_PARAM(HZ) | PROF_PARAM(INTERVAL)) ||
         running.period == wanted->period) &&
        (!prof_params_have(params, PROF_PARAM(SLOWER)) || running.slower_ns == wanted->slower_ns) &&
        (!prof_params_have(params, PROF_PARAM(SECONDS)) ||
         running.duration_ns == wanted->duration_ns)) {
        return answer_start(exchange);
    }
    bool is_timed = prof_events[running.event].unit == PROF_UNIT_NANOSECONDS;
    prof_fail(
        &exchange->error, PROF_WRONG_STATE,
        "%s capture %" PRIu64 " is running with other settings: engine=%s %s=%" PRId64
        " seconds=%s%s%s",
        prof_events[running.event].name, id, prof_engine_at(running.engine)->name,
        is_timed ? "hz" : "interval", is_timed ? PROF_SECOND / running.period : running.period,
        prof_format_duration(running.duration_ns).text, running.slower_ns > 0 ? " slower=" : "",
        running.slower_ns > 0 ? prof_format_duration(running.slower_ns).text : "");
    return prof_hint(&exchange->error,
                     "Stop it with " PROF_URL "/stop?id=%" PRIu64
                     ", or use /profile, which runs beside it.",
                     id);
}

bool prof_answer_start(prof_exchange *exchange, const char *engine)
{
    return prof_launch_settings(exchange, exchange->params.event, PROF_KIND_START_STOP, engine) &&
           prof_launch(exchange) &&
           (exchange->began_capture ? await_workers(exchange) : answer_repeated_start(exchange));
}

/* The one that runs; if none does, the last that began, so that a retry is safe. */
static bool choose_without_id(prof_event wanted, int64_t *id, prof_error *error)
{
    bool is_any = wanted == PROF_ANY_EVENT;
    prof_buffer choices = {0};
    size_t running = 0;
    prof_handle chosen = 0;

    for (prof_event event = 0; event < PROF_EVENT_END; event++) {
        prof_handle handle = prof_region.header->started[event];
        if (!is_any && event != wanted) {
            continue;
        }
        prof_capture *capture = prof_capture_pin(handle);
        if (capture != NULL && prof_capture_is_running(capture)) {
            prof_buffer_printf(&choices, "%sid=%" PRIu64 " (event=%s)", running++ > 0 ? ", " : "",
                               prof_handle_id(handle), prof_events[event].name);
            chosen = handle;
        } else if (running == 0 && handle > chosen) {
            chosen = handle;
        }
        prof_capture_unpin(capture);
    }
    if (running > 1) {
        prof_fail(error, PROF_WRONG_STATE, "several captures are running: %s",
                  prof_buffer_text(&choices));
        prof_hint(error, "Choose one with id or event.");
    } else if (chosen == 0) {
        prof_fail(error, PROF_WRONG_STATE,
                  "there is nothing to stop: /start has begun no capture%s%s", is_any ? "" : " of ",
                  is_any ? "" : prof_events[wanted].name);
        prof_hint(error, "Begin one with " PROF_URL "/start");
    }
    prof_buffer_free(&choices);
    *id = (int64_t)prof_handle_id(chosen);
    return running <= 1 && chosen != 0;
}

bool prof_pin_to_stop(prof_exchange *exchange, prof_event event)
{
    const prof_settings *settings = &exchange->settings;
    prof_error *error = &exchange->error;
    int64_t id = exchange->params.id;

    if (!(prof_params_have(&exchange->params, PROF_PARAM(ID)) ||
          choose_without_id(event, &id, error)) ||
        !prof_find_capture(id, &exchange->capture, error) || !prof_read_settings(exchange)) {
        return false;
    }
    if (event != PROF_ANY_EVENT && event != settings->event) {
        prof_fail(error, PROF_BAD_PARAMETER, "id %" PRId64 " is a capture of event %s, not %s", id,
                  prof_events[settings->event].name, prof_events[event].name);
        return prof_hint(error, "Give only one of id and event.");
    }
    if (settings->kind != PROF_KIND_START_STOP && prof_capture_is_running(exchange->capture)) {
        prof_fail(error, PROF_WRONG_STATE,
                  "/start did not begin capture %" PRId64 ": another client is waiting for it", id);
        return prof_hint(
            error, "Read it with GET, or end it with DELETE, at " PROF_URL "/profiles/%" PRId64,
            id);
    }
    return true;
}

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
        .summary = "Records CPU for 5 seconds and shows it on one screen. For slow requests: "
                   "event=latency.",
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
