#include "http/launch.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "capture/captures.h"
#include "host/host.h"
#include "http/report.h"
#include "worker/engines.h"

#define SETTLING_POLL (2 * PROF_MILLISECOND)

static bool refuse_engine(const prof_params *params, prof_error *error)
{
    const char *event = prof_events[params->event].name;
    prof_buffer names = {0};

    for (uint32_t i = 0; prof_engine_at(i) != NULL; i++) {
        if (prof_engine_serves(prof_engine_at(i), params->event)) {
            prof_buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "",
                               prof_engine_at(i)->name);
        }
    }
    if (names.length == 0) {
        prof_fail(error, PROF_NOT_POSSIBLE, "this version of the profiler cannot record %s", event);
        prof_hint(error, "/status lists the events that it can record.");
    } else {
        prof_fail(error, PROF_BAD_PARAMETER, "engine \"%s\" does not record %s", params->engine,
                  event);
        prof_hint(error, "For %s, engine accepts: %s.", event, prof_buffer_text(&names));
    }
    prof_buffer_free(&names);
    return false;
}

static bool choose_engine(const prof_params *params, prof_settings *settings, prof_error *error)
{
    const prof_engine *engine;

    for (settings->engine = 0; (engine = prof_engine_at(settings->engine)) != NULL;
         settings->engine++) {
        if (prof_engine_serves(engine, params->event) &&
            (params->engine == NULL ? engine->is_default
                                    : strcmp(params->engine, engine->name) == 0)) {
            return true;
        }
    }
    return refuse_engine(params, error);
}

static bool has_been_recording(uint32_t index, prof_capture_kind kind)
{
    prof_settings settings = {.event = PROF_EVENT_HEAP, .engine = index, .kind = kind};
    prof_error why_not;

    return prof_engine_serves(prof_engine_at(index), PROF_EVENT_HEAP) &&
           prof_engine_at(index)->check(&settings, &why_not);
}

static bool choose_recording_engine(prof_settings *settings, prof_error *error)
{
    settings->engine = prof_engine_default(PROF_EVENT_HEAP);
    if (has_been_recording(settings->engine, settings->kind)) {
        return true;
    }
    for (settings->engine = 0; prof_engine_at(settings->engine) != NULL; settings->engine++) {
        if (has_been_recording(settings->engine, settings->kind)) {
            return true;
        }
    }
    prof_fail(error, PROF_WRONG_STATE, "nothing has been recording the heap since start");
    return prof_hint(error,
                     "Ask for seconds=60 to see the next minute. Or record from start: add `%s` "
                     "and reload, or restart with jemalloc's or tcmalloc's profiler on; "
                     "/memory/state has the lines.",
                     prof_directive("profiler_continuous heap;", "ProfilerContinuous heap"));
}

bool prof_check_labels(const prof_view *view, uint32_t engine, prof_error *error)
{
    const char *label = view->server != NULL     ? "server"
                        : view->location != NULL ? "location"
                                                 : NULL;

    for (size_t i = 0; i < view->group_count && label == NULL; i++) {
        label = view->groups[i] != PROF_GROUP_PID ? prof_group_names[view->groups[i]] : NULL;
    }
    if (label == NULL || !prof_engine_at(engine)->lacks_labels) {
        return true;
    }
    prof_fail(error, PROF_BAD_PARAMETER, "engine %s does not know a sample's %s",
              prof_engine_at(engine)->name, label);
    return prof_hint(error, "Filter or group by pid, or capture with the event's default engine.");
}

static bool choose_period(const prof_params *params, prof_settings *settings, prof_error *error)
{
    const prof_event_info *event = &prof_events[params->event];
    bool is_timed = event->unit == PROF_UNIT_NANOSECONDS;

    if (prof_params_have(params, is_timed ? PROF_PARAM(INTERVAL) : PROF_PARAM(HZ))) {
        prof_fail(error, PROF_BAD_PARAMETER, "parameter \"%s\" does not apply to event %s",
                  is_timed ? "interval" : "hz", event->name);
        return prof_hint(error, "Set its rate with %s.", is_timed ? "hz" : "interval");
    }
    settings->period = params->hz > 0 ? PROF_SECOND / params->hz : params->interval;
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
    bool is_snapshot = params->duration_ns == 0 && params->event == PROF_EVENT_HEAP;
    if (is_snapshot && settings->kind == PROF_KIND_START_STOP) {
        prof_fail(error, PROF_BAD_PARAMETER, "with seconds=0 there is nothing to start or stop");
        return prof_hint(error, "For the heap since start, use /profile?event=heap&seconds=0.");
    }
    if ((params->duration_ns == 0 && !is_snapshot) || params->duration_ns > longest) {
        prof_fail(error, PROF_BAD_PARAMETER, "bad value \"%.80s\" for parameter \"seconds\"",
                  params->typed[PROF_PARAM_SECONDS]);
        return prof_hint(error, "seconds accepts a time from 1ms to %s, the limit that %s sets.",
                         prof_format_duration(longest).text,
                         prof_directive("profiler_max_duration", "ProfilerMaxDuration"));
    }
    return true;
}

bool prof_launch_settings(prof_exchange *exchange, prof_capture_kind kind, int64_t default_ns,
                          prof_settings *settings)
{
    const prof_params *params = &exchange->params;
    prof_error *error = &exchange->error;

    *settings = (prof_settings){.event = params->event, .kind = kind};
    return choose_period(params, settings, error) &&
           choose_duration(params, default_ns, settings, error) &&
           (settings->duration_ns == 0 && params->engine == NULL
                ? choose_recording_engine(settings, error)
                : choose_engine(params, settings, error)) &&
           prof_engine_at(settings->engine)->check(settings, error) &&
           prof_check_labels(&params->view, settings->engine, error);
}

static void add_retry_after(prof_exchange *exchange, int64_t when_ns)
{
    int64_t now = prof_now();
    int64_t wait = when_ns != PROF_NEVER && when_ns > now ? when_ns - now : 0;
    prof_respond_header(exchange, "Retry-After", "%" PRId64, wait / PROF_SECOND + 1);
}

static bool refuse(prof_exchange *exchange, const prof_settings *settings, prof_begin_result result)
{
    prof_error *error = &exchange->error;
    const char *base_url = prof_buffer_text(&exchange->base_url);

    switch (result) {
    case PROF_BEGIN_ENGINE_BUSY:
        prof_fail(error, PROF_WRONG_STATE,
                  "engine %s records one capture at a time, and capture %" PRIu64 " is running",
                  prof_engine_at(settings->engine)->name,
                  prof_handle_id(exchange->capture->handle));
        return prof_hint(error, "Wait for it, or use another engine: see %s/status", base_url);
    case PROF_BEGIN_TOO_MANY:
        add_retry_after(exchange, prof_captures_next_stop());
        prof_fail(error, PROF_TOO_MANY, "too many captures are running: there is room for %d%s",
                  PROF_MAX_ACTIVE,
                  settings->kind == PROF_KIND_SCRAPE ? ", and the last is kept for people" : "");
        return prof_hint(error, "Wait for one to end, or stop one: see %s/profiles", base_url);
    default:
        prof_fail(error, PROF_NO_MEMORY, "other captures have filled the profiler's memory");
        return prof_hint(error, "Delete one (see %s/profiles), or raise %s and restart the server.",
                         base_url, prof_directive("profiler_memory", "ProfilerMemory"));
    }
}

/* Scrapers and dashboards would flood the log. */
static prof_log_level log_level(const prof_settings *settings)
{
    bool is_scrape = settings->kind == PROF_KIND_SCRAPE;
    return is_scrape || settings->event == PROF_EVENT_MEMORY ? PROF_LOG_INFO : PROF_LOG_NOTICE;
}

bool prof_launch(prof_exchange *exchange, const prof_settings *settings, bool *was_running)
{
    prof_begin_result result = prof_capture_begin(settings, &exchange->capture);

    *was_running = result == PROF_BEGIN_ALREADY_RUNNING;
    if (result != PROF_BEGAN) {
        return *was_running || refuse(exchange, settings, result);
    }
    exchange->stops_capture = settings->kind != PROF_KIND_START_STOP;
    exchange->launched_ns = prof_now();
    exchange->stop_ns = exchange->launched_ns + settings->duration_ns;
    prof_exchange_log(
        exchange, log_level(settings),
        "profiler: capture %" PRIu64 " started: client=%s event=%s engine=%s duration=%s",
        prof_handle_id(exchange->capture->handle), prof_buffer_text(&exchange->client),
        prof_events[settings->event].name, prof_engine_at(settings->engine)->name,
        prof_format_duration(settings->duration_ns).text);
    return true;
}

bool prof_launch_is_settled(prof_exchange *exchange)
{
    if (prof_now() >= exchange->stop_ns) {
        prof_capture_stop(exchange->capture);
    }
    return prof_capture_is_settled(exchange->capture);
}

bool prof_launch_await(prof_exchange *exchange, prof_http_handler *again, prof_http_handler *then)
{
    return prof_launch_is_settled(exchange)
               ? then(exchange)
               : prof_exchange_continue(exchange, again, SETTLING_POLL);
}

bool prof_launch_and_report(prof_exchange *exchange, prof_capture_kind kind, int64_t default_ns)
{
    prof_settings settings;
    bool was_running;

    return prof_launch_settings(exchange, kind, default_ns, &settings) &&
           prof_report_prepare(exchange, settings.event) &&
           prof_launch(exchange, &settings, &was_running) && prof_report_when_finished(exchange);
}
