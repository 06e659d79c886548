/* The routes that read the continuous CPU recording. */
#include "directory/recent.h"
#include "base/clock.h"
#include "capture/participants.h"
#include "http/profile.h"

#define DEFAULT_SPAN (60 * PROF_SECOND)

/* What was saved can be read while nothing is being recorded. */
static bool check_recording(prof_exchange *exchange)
{
    return prof_has_directory() || prof_check_recording(&exchange->error);
}

static bool choose_span(prof_exchange *exchange, int64_t *from, int64_t *until)
{
    const prof_params *params = &exchange->params;
    bool has_from = prof_params_have(params, PROF_PARAM(FROM));
    bool has_until = prof_params_have(params, PROF_PARAM(UNTIL));
    bool has_seconds = prof_params_have(params, PROF_PARAM(SECONDS));
    int64_t span = has_seconds ? params->duration_ns : DEFAULT_SPAN;

    if (has_from && has_until && has_seconds) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "from, until and seconds are all given");
        return prof_hint(&exchange->error, "Give at most two of them.");
    }
    *until = has_until ? params->until_unix_ns : prof_clock_read(CLOCK_REALTIME);
    *from = has_from ? params->from_unix_ns : span < *until ? *until - span : 0;
    exchange->report.needs_start = has_from && !has_until && !has_seconds && *from > 0;
    if (has_from && has_seconds && __builtin_add_overflow(*from, span, until)) {
        *until = PROF_NEVER;
    }
    if (*from >= *until) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "%s",
                  span == 0   ? "seconds is 0"
                  : !has_from ? "until is 0"
                  : has_until ? "from is not before until"
                              : "from is in the future");
        return prof_hint(&exchange->error,
                         "Ask for some time in the past; Unix time is in seconds.");
    }
    return true;
}

static bool recent(prof_exchange *exchange)
{
    return choose_span(exchange, &exchange->report.from_unix_ns, &exchange->report.until_unix_ns) &&
           check_recording(exchange) && prof_prepare_profile(exchange, NULL) &&
           prof_answer_profile(exchange);
}

static bool add_cpu(void *context, const prof_record *sample)
{
    *(double *)context += (double)sample->values[PROF_SAMPLE_VALUE] / PROF_SECOND;
    return true;
}

/* Returns false if `step` has been evicted. */
static bool measure(const prof_recent_step *step, double *cpu_seconds)
{
    prof_capture *capture = prof_capture_pin(step->segment.handle);
    bool is_kept = capture != NULL &&
                   prof_table_each(&capture->table, PROF_RECORD_SAMPLE, add_cpu, cpu_seconds);

    *cpu_seconds = is_kept ? *cpu_seconds * prof_participants_tick_correction(capture)
                           : (double)step->file.cpu_ns / PROF_SECOND;
    prof_capture_unpin(capture);
    return is_kept || step->segment.handle == 0;
}

static bool write_steps(prof_exchange *exchange)
{
    prof_error why;

    if (!prof_steps_find(&exchange->state, 0, PROF_NEVER, &why)) {
        prof_respond_header(exchange, "X-Profiler-Note", "saved steps are missing: see /status");
    }
    if (exchange->state.length == 0 && !prof_check_recording(&exchange->error)) {
        return false;
    }
    prof_json list = prof_json_begin_array(&exchange->out);

    exchange->out.failed |= exchange->state.failed;
    for (size_t i = 0; i < PROF_ITEM_COUNT(&exchange->state, prof_recent_step); i++) {
        const prof_recent_step *step = &PROF_ITEMS(&exchange->state, prof_recent_step)[i];
        const prof_recent_segment *segment = &step->segment;
        double cpu_seconds = 0;

        if (measure(step, &cpu_seconds)) {
            prof_json object = prof_json_object(list, NULL);
            prof_json_seconds(object, "from", segment->from_unix_ns);
            prof_json_seconds(object, "until", segment->from_unix_ns + segment->duration_ns);
            prof_json_decimal(object, "cpu_seconds", cpu_seconds, 3);
        }
    }
    return prof_respond_json(exchange, list);
}

static bool segments(prof_exchange *exchange)
{
    return check_recording(exchange) && prof_exchange_offload(exchange, write_steps);
}

const prof_route prof_recent_routes[] = {
    {
        .path = "/recent",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FROM) | PROF_PARAM(UNTIL) | PROF_VIEW_PARAMS,
        .handle = recent,
        .opens_from_link = true,
        .summary =
            "With continuous recording on: the CPU of the last 60 seconds, or of from to until.",
        .example_request = "/recent?seconds=5m&format=collapsed",
        .example_response = "_start;__libc_start_main;main;...;deflate 1250000000",
    },
    {
        .path = "/recent/steps",
        .methods = PROF_GET,
        .handle = segments,
        .content_type = PROF_TYPE_JSON,
        .summary = "The CPU used in each step of the continuous recording, oldest first.",
        .example_response = "[{\"from\": 1767225600, \"until\": 1767225610, \"cpu_seconds\": 2.4}]",
    },
    {0},
};
