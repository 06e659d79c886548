/* /diagnose: several captures at once, and the findings in them. */
#include <time.h>

#include "base/memory.h"
#include "diagnose/diagnosis.h"
#include "host/host.h"
#include "http/launch.h"
#include "http/profile.h"
#include "worker/start.h"

/* A short diagnosis samples the CPU faster, to have about as many samples as one of 10 seconds. */
#define CPU_SAMPLES 1000
#define SHORTEST_CPU_PERIOD (4 * PROF_MILLISECOND)

/* Each look at waits or at requests wakes a thread in every worker, and the rules need few. */
#define LOOKS 100
#define LONGEST_LOOK_PERIOD (40 * PROF_MILLISECOND)

static prof_diagnosis_writer *const writers[PROF_FORMAT_END] = {
    [PROF_FORMAT_TEXT] = prof_diagnosis_write_text,
    [PROF_FORMAT_JSON] = prof_diagnosis_write_json,
    [PROF_FORMAT_HTML] = prof_diagnosis_write_html,
};

/* A browser is to save the page, not show it: reloading or saving this URL would record again. */
static void offer_as_file(prof_exchange *exchange, int64_t started_unix_ns)
{
    time_t seconds = (time_t)(started_unix_ns / PROF_SECOND);
    struct tm utc = {0};
    char name[48] = "diagnosis";

    (void)gmtime_r(&seconds, &utc);
    (void)strftime(name, sizeof(name), "diagnosis-%Y%m%dT%H%M%SZ", &utc);
    prof_respond_header(exchange, "Content-Disposition", "attachment; filename=\"%s.html\"", name);
    prof_respond_header(exchange, "Content-Security-Policy", PROF_SANDBOX);
}

static bool write_answer(prof_exchange *exchange)
{
    prof_diagnosis diagnosis;
    bool succeeded = prof_diagnose(&diagnosis, exchange->recordings,
                                   prof_buffer_text(&exchange->base_url), &exchange->error) &&
                     (writers[exchange->format](&diagnosis, &exchange->out) ||
                      prof_fail_no_memory(&exchange->error));

    if (succeeded && exchange->format == PROF_FORMAT_HTML) {
        offer_as_file(exchange, diagnosis.evidence.started_unix_ns);
    }
    prof_recordings_release(exchange->recordings, succeeded ? diagnosis.cited : 0);
    prof_diagnosis_free(&diagnosis);
    return succeeded && prof_respond(exchange, prof_formats[exchange->format].content_type);
}

/* With nothing recorded, the request fails for the reason that the first source gives. */
static bool check_any_recorded(prof_exchange *exchange)
{
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        if (exchange->recordings->captures[source] != NULL) {
            return true;
        }
    }
    exchange->error = exchange->recordings->refusals[0];
    return false;
}

/* A profile that someone has deleted could still be read, but not opened as evidence. */
static bool check_listed(const prof_capture *capture, prof_error *error)
{
    return capture->settings.kind == PROF_KIND_STATS || prof_handle_is_live(capture->handle) ||
           prof_fail(error, PROF_EVICTED, "its capture was evicted or deleted");
}

static bool await_captures(prof_exchange *exchange)
{
    prof_recordings *recordings = exchange->recordings;
    int64_t longest_wait_ns = 0;

    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        prof_capture *capture = recordings->captures[source];
        int64_t wait_ns = 0;
        prof_error *why = &recordings->refusals[source];

        if (capture != NULL &&
            !(check_listed(capture, why) &&
              prof_finish_capture(capture, exchange->deadline_ns, false, &wait_ns, why))) {
            prof_capture_unpin(capture);
            recordings->captures[source] = NULL;
        } else if (wait_ns > longest_wait_ns) {
            longest_wait_ns = wait_ns;
        }
    }
    if (!check_any_recorded(exchange)) {
        return false;
    }
    int64_t due_ns = prof_trend_read(&recordings->trend, longest_wait_ns == 0);
    if (longest_wait_ns > 0) {
        return prof_exchange_continue(exchange, await_captures,
                                      prof_earlier(longest_wait_ns, due_ns - prof_now()));
    }
    prof_host_name_functions();
    return (!prof_trend_failed(&recordings->trend) || prof_fail_no_memory(&exchange->error)) &&
           prof_exchange_offload(exchange, write_answer);
}

static int64_t within(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* `settings` has the engine's default period. */
static int64_t period_of(prof_source source, const prof_settings *settings)
{
    switch (source) {
    case PROF_SOURCE_CPU:
        return within(settings->duration_ns / CPU_SAMPLES, SHORTEST_CPU_PERIOD, settings->period);
    case PROF_SOURCE_LATENCY:
    case PROF_SOURCE_BLOCK:
        return within(settings->duration_ns / LOOKS, settings->period, LONGEST_LOOK_PERIOD);
    default:
        return settings->period;
    }
}

static bool launch_source(prof_exchange *exchange, prof_source source)
{
    prof_settings *settings = &exchange->settings;
    bool is_stats = source == PROF_SOURCE_SCHED;

    if (!prof_launch_settings(exchange, prof_sources[source].event,
                              is_stats ? PROF_KIND_STATS : PROF_KIND_DIAGNOSIS, NULL)) {
        return false;
    }
    if (is_stats) {
        settings->flags = PROF_STATS_TOTALS_ONLY;
        if (!prof_stats_check(settings, &exchange->error)) {
            return false;
        }
    }
    settings->period = period_of(source, settings);
    settings->spares_last_entry = true;
    if (!prof_launch(exchange)) {
        return false;
    }
    exchange->recordings->captures[source] = exchange->capture;
    exchange->recordings->trend.duration_ns = settings->duration_ns;
    exchange->capture = NULL;
    exchange->began_capture = false;
    return true;
}

static bool launch_when_warm(prof_exchange *exchange)
{
    bool is_warm = true;

    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        is_warm &= prof_warm_up_engines(prof_sources[source].event);
    }
    if (!is_warm) {
        return prof_exchange_continue(exchange, launch_when_warm, PROF_MILLISECOND);
    }
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        if (launch_source(exchange, source)) {
            continue;
        }
        if (exchange->error.cause == PROF_BAD_PARAMETER) {
            return false;
        }
        exchange->recordings->refusals[source] = exchange->error;
        exchange->error = (prof_error){0};
    }
    return await_captures(exchange);
}

static bool diagnose(prof_exchange *exchange)
{
    if (writers[exchange->format] == NULL) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "/diagnose has no format \"%s\"",
                  prof_formats[exchange->format].name);
        return prof_hint(&exchange->error, "Here, format accepts: text, json, html.");
    }
    exchange->recordings = prof_alloc(1, sizeof(*exchange->recordings));
    return exchange->recordings != NULL ? launch_when_warm(exchange)
                                        : prof_fail_no_memory(&exchange->error);
}

const prof_route prof_diagnose_routes[] = {
    {
        .path = "/diagnose",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FORMAT),
        .handle = diagnose,
        .default_seconds = 10,
        .content_type = PROF_TYPE_TEXT,
        .default_format = PROF_FORMAT_TEXT,
        .has_effects = true,
        .summary = "Records for 10 seconds, and says what is wrong and what to change. Start here.",
        .example_request = "/diagnose?seconds=2",
        .example_response = "1. gzip in /catalog/ (site.conf:41) takes 43% of the CPU, 9.6 ms a "
                            "request. Lower gzip_comp_level, ...",
    },
    {0},
};
