#include "http/launch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/parse.h"
#include "host/host.h"
#include "worker/start.h"

static bool choose_period(const prof_params *params, prof_settings *settings, prof_error *error)
{
    const prof_event_info *event = &prof_events[settings->event];
    bool is_timed = event->unit == PROF_UNIT_NANOSECONDS;

    if (prof_params_have(params, is_timed ? PROF_PARAM(INTERVAL) : PROF_PARAM(HZ))) {
        prof_fail(error, PROF_BAD_PARAMETER, "parameter \"%s\" does not apply to event %s",
                  is_timed ? "interval" : "hz", event->name);
        return prof_hint(error, "Set its rate with %s.", is_timed ? "hz" : "interval");
    }
    settings->period = params->hz > 0 ? PROF_SECOND / params->hz : params->interval;
    return true;
}

static bool choose_slower(const prof_params *params, prof_settings *settings, prof_error *error)
{
    if (prof_params_have(params, PROF_PARAM(SLOWER)) && settings->event != PROF_EVENT_LATENCY) {
        prof_fail(error, PROF_BAD_PARAMETER, "parameter \"slower\" does not apply to event %s",
                  prof_events[settings->event].name);
        return prof_hint(error, "Add event=latency.");
    }
    settings->slower_ns = params->slower_ns;
    return true;
}

static bool choose_duration(const prof_params *params, int64_t default_ns, prof_settings *settings,
                            prof_error *error)
{
    int64_t longest = prof_process.config.max_duration_ns;

    if (!prof_params_have(params, PROF_PARAM(SECONDS))) {
        settings->duration_ns = default_ns < longest ? default_ns : longest;
        return true;
    }
    settings->duration_ns = params->duration_ns;
    bool is_snapshot = params->duration_ns == 0 && (settings->event == PROF_EVENT_HEAP ||
                                                    settings->event == PROF_EVENT_LATENCY);
    if (is_snapshot && settings->kind == PROF_KIND_START_STOP) {
        prof_fail(error, PROF_BAD_PARAMETER, "with seconds=0 there is nothing to start or stop");
        return prof_hint(error, "For %s, use /profile?event=%s&seconds=0.",
                         settings->event == PROF_EVENT_HEAP ? "the heap since start"
                                                            : "the requests in flight",
                         prof_events[settings->event].name);
    }
    if ((params->duration_ns == 0 && !is_snapshot) || params->duration_ns > longest) {
        prof_fail(error, PROF_BAD_PARAMETER, "bad value \"%.80s\" for parameter \"seconds\"",
                  params->typed[PROF_PARAM_SECONDS]);
        return prof_hint(error, "seconds accepts a time from 1ms to %s, the limit that %s sets.",
                         prof_format_duration(longest).text,
                         prof_directive_name(PROF_DIRECTIVE_MAX_DURATION));
    }
    return true;
}

bool prof_launch_settings(prof_exchange *exchange, prof_event event, prof_capture_kind kind,
                          const char *engine)
{
    prof_settings *settings = &exchange->settings;
    int64_t default_ns = exchange->route->default_seconds * PROF_SECOND;

    *settings = (prof_settings){.event = event, .engine = PROF_ENGINE_END, .kind = kind};
    return choose_period(&exchange->params, settings, &exchange->error) &&
           choose_slower(&exchange->params, settings, &exchange->error) &&
           choose_duration(&exchange->params, default_ns, settings, &exchange->error) &&
           (kind == PROF_KIND_STATS || prof_choose_engine(settings, engine, &exchange->error));
}

static void log_start(const prof_exchange *exchange)
{
    const prof_settings *settings = &exchange->settings;
    /* Scrapers and dashboards would flood the log. */
    bool is_routine = settings->kind == PROF_KIND_SCRAPE || settings->event == PROF_EVENT_MEMORY;
    char line[512];

    snprintf(line, sizeof(line),
             "profiler: capture %" PRIu64 " started: client=%.300s event=%s engine=%s duration=%s",
             prof_handle_id(exchange->capture->handle), prof_buffer_text(&exchange->client),
             prof_events[settings->event].name, prof_engine_name(settings->engine),
             prof_format_duration(settings->duration_ns).text);
    exchange->log(exchange->log_context, is_routine ? PROF_LOG_INFO : PROF_LOG_NOTICE, line);
}

bool prof_launch(prof_exchange *exchange)
{
    const prof_settings *settings = &exchange->settings;

    if (!prof_start_capture(settings, &exchange->capture, &exchange->began_capture,
                            &exchange->error)) {
        return false;
    }
    if (exchange->began_capture) {
        exchange->deadline_ns = prof_now() + settings->duration_ns;
        log_start(exchange);
    }
    return true;
}

static bool await_capture(prof_exchange *exchange)
{
    int64_t wait_ns;

    return prof_finish_capture(exchange->capture, exchange->deadline_ns, exchange->polls_seldom,
                               &wait_ns, &exchange->error) &&
           (wait_ns > 0 ? prof_exchange_continue(exchange, await_capture, wait_ns)
                        : exchange->when_settled(exchange));
}

bool prof_launch_finish(prof_exchange *exchange, prof_http_handler *then)
{
    exchange->when_settled = then;
    return await_capture(exchange);
}
