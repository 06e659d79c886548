/* The routes that read the continuous CPU recording. */
#include "base/parse.h"
#include "capture/participants.h"
#include "capture/segments.h"
#include "host/host.h"
#include "http/listing.h"
#include "http/report.h"
#include "profile/load_recent.h"
#include "worker/continuous.h"

#define DEFAULT_SPAN (60 * PROF_SECOND)

static bool check_recording(prof_exchange *exchange)
{
    if (prof_continuous_is_wanted(PROF_EVENT_CPU)) {
        return true;
    }
    prof_fail(&exchange->error, PROF_WRONG_STATE, "the recent past is not being recorded");
    return prof_hint(&exchange->error, "Add this line to the %s and reload:\n    %s",
                     prof_directive("http block", "main configuration"),
                     prof_directive("profiler_continuous cpu;", "ProfilerContinuous cpu"));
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

static bool fail_not_recorded(prof_exchange *exchange, const char *what, int64_t until)
{
    int64_t now = prof_clock_read(CLOCK_REALTIME);
    prof_buffer segments = {0};

    prof_find_segments(&segments, 0, PROF_NEVER);
    const prof_recent_segment *oldest =
        segments.length > 0 ? PROF_ITEMS(&segments, prof_recent_segment) : NULL;
    bool is_too_old = oldest != NULL && until <= oldest->from_unix_ns + PROF_SEGMENT;

    prof_fail(&exchange->error, is_too_old ? PROF_EVICTED : PROF_NOT_FOUND,
              "there is no recording of %s", what);
    prof_hint(&exchange->error, "What is kept begins at %s, and it is now %s: see %s/recent/steps",
              prof_format_time(oldest != NULL ? oldest->from_unix_ns : now).text,
              prof_format_time(now).text, prof_buffer_text(&exchange->base_url));
    prof_buffer_free(&segments);
    return false;
}

static bool load_time_before(prof_exchange *exchange, prof_profile *profile)
{
    int64_t until = profile->started_unix_ns;
    prof_buffer segments = {0};

    prof_find_segments(&segments, until - profile->duration_ns, until);
    bool succeeded = segments.failed ? prof_fail_no_memory(&exchange->error)
                     : segments.length == 0
                         ? fail_not_recorded(exchange, "the time before that", until)
                         : prof_load_segments_as_base(profile, &segments, &exchange->error);
    prof_buffer_free(&segments);
    return succeeded;
}

/* The exchange's state is the list of segments. */
static bool render_segments(prof_exchange *exchange)
{
    prof_profile profile;

    prof_profile_init(&profile);
    bool succeeded = prof_load_segments(&profile, &exchange->state, &exchange->error);
    if (succeeded && profile.duration_ns == 0) {
        succeeded = fail_not_recorded(exchange, "that time", 0);
    }
    if (succeeded) {
        prof_profile_note(
            &profile, "From the continuous recording, %s to %s.",
            prof_format_time(profile.started_unix_ns).text,
            prof_format_time(profile.started_unix_ns + profile.duration_ns + PROF_SECOND / 2).text);
        succeeded =
            (!exchange->params.base_is_time_before || load_time_before(exchange, &profile)) &&
            prof_report_profile(exchange, &profile);
    }
    prof_profile_free(&profile);
    return succeeded;
}

static bool recent(prof_exchange *exchange)
{
    int64_t from = 0;
    int64_t until = 0;

    if (!choose_span(exchange, &from, &until) || !check_recording(exchange) ||
        (!exchange->params.base_is_time_before && !prof_report_prepare(exchange, PROF_EVENT_CPU))) {
        return false;
    }
    prof_find_segments(&exchange->state, from, until);
    if (exchange->state.failed) {
        return prof_fail_no_memory(&exchange->error);
    }
    if (exchange->state.length == 0) {
        return fail_not_recorded(exchange, "that time", until);
    }
    prof_host_name_functions();
    return prof_exchange_offload(exchange, render_segments);
}

static bool add_cpu(void *context, const prof_record *sample)
{
    *(double *)context += (double)sample->values[PROF_SAMPLE_VALUE] / PROF_SECOND;
    return true;
}

static bool write_segments(prof_exchange *exchange)
{
    prof_json list = prof_json_begin_array(&exchange->out);

    prof_find_segments(&exchange->state, 0, PROF_NEVER);
    exchange->out.failed |= exchange->state.failed;
    for (size_t i = 0; i < PROF_ITEM_COUNT(&exchange->state, prof_recent_segment); i++) {
        const prof_recent_segment *segment = &PROF_ITEMS(&exchange->state, prof_recent_segment)[i];
        prof_capture *capture = prof_capture_pin(segment->handle);
        double cpu_seconds = 0;

        if (capture != NULL &&
            prof_table_each(&capture->table, PROF_RECORD_SAMPLE, add_cpu, &cpu_seconds)) {
            prof_json object = prof_json_object(list, NULL);
            prof_json_decimal(object, "from", (double)segment->from_unix_ns / PROF_SECOND, 3);
            prof_json_decimal(object, "until",
                              (double)(segment->from_unix_ns + segment->duration_ns) / PROF_SECOND,
                              3);
            prof_json_decimal(object, "cpu_seconds",
                              cpu_seconds * prof_participants_tick_correction(capture), 3);
        }
        prof_capture_unpin(capture);
    }
    return prof_respond_json(exchange, list);
}

static bool segments(prof_exchange *exchange)
{
    return check_recording(exchange) && prof_exchange_offload(exchange, write_segments);
}

const prof_route prof_recent_routes[] = {
    {
        .path = "/recent",
        .methods = PROF_GET,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FROM) | PROF_PARAM(UNTIL) | PROF_VIEW_PARAMS,
        .handle = recent,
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
        .example_request = "/recent/steps",
        .example_response = "[{\"from\": 1767225600, \"until\": 1767225610, \"cpu_seconds\": 2.4}]",
    },
    {0},
};
