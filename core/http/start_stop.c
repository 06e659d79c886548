#include "http/start_stop.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/parse.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "http/launch.h"
#include "http/listing.h"
#include "http/report.h"
#include "profile/load.h"
#include "worker/engines.h"

#define DEFAULT_DURATION (300 * PROF_SECOND)
#define LONGEST_WAIT_FOR_WORKERS (150 * PROF_MILLISECOND)

static bool answer_start(prof_exchange *exchange, bool was_running)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_describe_capture(document, exchange, exchange->capture);
    prof_json_bool(document, "already_running", was_running);
    prof_respond_header(exchange, "X-Profiler-Id", "%" PRIu64,
                        prof_handle_id(exchange->capture->handle));
    return prof_respond_json(exchange, document);
}

/* So that whatever the client does next is recorded. */
static bool await_workers(prof_exchange *exchange)
{
    prof_capture *capture = exchange->capture;

    if (prof_capture_is_running(capture) &&
        prof_now() - exchange->launched_ns < LONGEST_WAIT_FOR_WORKERS &&
        !prof_participants_reached(capture, PROF_PARTICIPANT_RECORDING)) {
        return prof_exchange_continue(exchange, await_workers, PROF_MILLISECOND);
    }
    return answer_start(exchange, false);
}

static bool answer_repeated_start(prof_exchange *exchange, const prof_settings *wanted)
{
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
        (!prof_params_have(params, PROF_PARAM(SECONDS)) ||
         running.duration_ns == wanted->duration_ns)) {
        return answer_start(exchange, true);
    }
    bool is_timed = prof_events[running.event].unit == PROF_UNIT_NANOSECONDS;
    prof_fail(&exchange->error, PROF_WRONG_STATE,
              "%s capture %" PRIu64 " is running with other settings: engine=%s %s=%" PRId64
              " seconds=%s",
              prof_events[running.event].name, id, prof_engine_at(running.engine)->name,
              is_timed ? "hz" : "interval",
              is_timed ? PROF_SECOND / running.period : running.period,
              prof_format_duration(running.duration_ns).text);
    return prof_hint(&exchange->error,
                     "Stop it with %s/stop?id=%" PRIu64 ", or use /profile, which runs beside it.",
                     prof_buffer_text(&exchange->base_url), id);
}

bool prof_start_route(prof_exchange *exchange)
{
    prof_settings settings;
    bool was_running;

    if (!prof_launch_settings(exchange, PROF_KIND_START_STOP, DEFAULT_DURATION, &settings) ||
        !prof_launch(exchange, &settings, &was_running)) {
        return false;
    }
    return was_running ? answer_repeated_start(exchange, &settings) : await_workers(exchange);
}

/* The one that runs; if none does, the last that began, so that a retry is safe. */
static bool choose_without_id(prof_exchange *exchange, int64_t *id)
{
    const prof_params *params = &exchange->params;
    prof_buffer choices = {0};
    size_t running = 0;
    prof_handle chosen = 0;

    for (prof_event event = 0; event < PROF_EVENT_END; event++) {
        prof_handle handle = prof_region.header->started[event];
        if (prof_params_have(params, PROF_PARAM(EVENT)) && params->event != event) {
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
        prof_fail(&exchange->error, PROF_WRONG_STATE, "several captures are running: %s",
                  prof_buffer_text(&choices));
        prof_hint(&exchange->error, "Choose one with id or event.");
    } else if (chosen == 0) {
        prof_fail(&exchange->error, PROF_WRONG_STATE,
                  "there is nothing to stop: /start has begun no capture%s%s",
                  prof_params_have(params, PROF_PARAM(EVENT)) ? " of " : "",
                  prof_params_have(params, PROF_PARAM(EVENT)) ? prof_events[params->event].name
                                                              : "");
        prof_hint(&exchange->error, "Begin one with %s/start",
                  prof_buffer_text(&exchange->base_url));
    }
    prof_buffer_free(&choices);
    *id = (int64_t)prof_handle_id(chosen);
    return running <= 1 && chosen != 0;
}

bool prof_stop_choose(prof_exchange *exchange, prof_event *event)
{
    const prof_params *params = &exchange->params;
    int64_t id = params->id;
    prof_settings settings;

    if ((!prof_params_have(params, PROF_PARAM(ID)) && !choose_without_id(exchange, &id)) ||
        !prof_find_capture(exchange, id, &exchange->capture)) {
        return false;
    }
    if (!prof_capture_settings(exchange->capture, &settings)) {
        return prof_fail_damaged(&exchange->error);
    }
    if (prof_params_have(params, PROF_PARAM(EVENT)) && params->event != settings.event) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "id %" PRId64 " is a capture of event %s, not %s", id,
                  prof_events[settings.event].name, prof_events[params->event].name);
        return prof_hint(&exchange->error, "Give only one of id and event.");
    }
    if (settings.kind != PROF_KIND_START_STOP && prof_capture_is_running(exchange->capture)) {
        prof_fail(&exchange->error, PROF_WRONG_STATE,
                  "/start did not begin capture %" PRId64 ": another client is waiting for it", id);
        return prof_hint(&exchange->error,
                         "Read it with GET, or end it with DELETE, at %s/profiles/%" PRId64,
                         prof_buffer_text(&exchange->base_url), id);
    }
    *event = settings.event;
    return true;
}
