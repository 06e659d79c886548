#include "http/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "directory/captures.h"
#include "host/host.h"
#include "http/launch.h"
#include "http/listing.h"
#include "http/permalink.h"
#include "render/quantity.h"
#include "worker/engines.h"

bool prof_prepare_profile(prof_exchange *exchange, const prof_settings *settings)
{
    const prof_params *params = &exchange->params;
    prof_report *report = &exchange->report;

    if (exchange->has_posted_base && prof_params_have(params, PROF_PARAM(BASE))) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "a difference has only one base");
        return prof_hint(&exchange->error, "Post a saved profile or give base, but not both.");
    }
    report->has_base = exchange->has_posted_base || prof_params_have(params, PROF_PARAM(BASE));
    report->posted_base = exchange->has_posted_base ? &exchange->body : NULL;
    report->has_max = prof_params_have(params, PROF_PARAM(MAX));
    report->max = params->max;
    report->base_is_time_before = params->base_is_time_before;
    report->base_id = params->base;
    report->view = params->view;
    report->format = exchange->format;
    return prof_report_prepare(report, settings != NULL ? settings->event : PROF_EVENT_CPU,
                               settings != NULL ? prof_engine_at(settings->engine) : NULL,
                               &exchange->error);
}

/* The body is the whole difference whatever the verdict, so that a failed job shows what grew. */
static bool respond_with_change(prof_exchange *exchange)
{
    static const int statuses[] = {[PROF_OUTCOME_NONE] = 200,
                                   [PROF_OUTCOME_PASS] = 200,
                                   [PROF_OUTCOME_FAIL] = 412,
                                   [PROF_OUTCOME_RECORD_LONGER] = 422};
    const prof_report *report = &exchange->report;
    prof_buffer change = {0};

    prof_change_write(&change, report->change, report->unit);
    prof_respond_header(exchange, "X-Profiler-Change", "%s", prof_buffer_text(&change));
    if (report->has_max) {
        prof_respond_header(exchange, "X-Profiler-Verdict", "%s",
                            prof_outcome_name(report->outcome));
    }
    exchange->out.failed |= change.failed;
    prof_buffer_free(&change);
    exchange->response.status = statuses[report->outcome];
    return true;
}

static bool write_profile(prof_exchange *exchange)
{
    prof_report *report = &exchange->report;
    const prof_format_info *format = &prof_formats[report->format];
    prof_buffer permalink = {0};

    if (format->has_script && exchange->is_from_browser && !exchange->has_posted_base) {
        prof_permalink_write(&permalink, exchange);
    }
    report->view.permalink = permalink.data;
    report->view.packed = &exchange->packed;

    /* On a scraper's route: each value would become a series. */
    report->view.hides_tags = exchange->route->default_format >= PROF_FORMAT_END;
    bool is_written = permalink.failed
                          ? prof_fail_no_memory(&exchange->error)
                          : prof_report_write(report, &exchange->out, &exchange->error);
    report->view.permalink = NULL;
    prof_buffer_free(&permalink);
    if (!is_written) {
        return false;
    }
    prof_pack_finish(&exchange->packed, &exchange->out);

    char name[24] = "recent";
    if (report->id != 0) {
        snprintf(name, sizeof(name), "%" PRIu64, report->id);
        prof_respond_header(exchange, "X-Profiler-Id", "%s", name);
    }
    prof_respond_header(exchange, "X-Profiler-Workers", "%zu/%zu", report->workers_delivered,
                        report->workers);
    prof_respond_header(exchange, "Content-Disposition", "%s; filename=\"%s-%s.%s\"",
                        format->is_download ? "attachment" : "inline",
                        prof_events[report->event].name, name, format->extension);
    if (format->has_script) {
        prof_respond_header(exchange, "Content-Security-Policy", PROF_SANDBOX);
    }
    return prof_respond(exchange, format->content_type) &&
           (!report->has_base || respond_with_change(exchange));
}

bool prof_answer_profile(prof_exchange *exchange)
{
    exchange->report.capture = exchange->capture;
    prof_host_name_functions();
    return prof_exchange_offload(exchange, write_profile);
}

bool prof_answer_capture(prof_exchange *exchange)
{
    if (exchange->settings.kind == PROF_KIND_STATS) {
        prof_fail(&exchange->error, PROF_WRONG_STATE,
                  "capture %" PRIu64 " measures %s, and has no stacks",
                  prof_handle_id(exchange->capture->handle),
                  prof_events[exchange->settings.event].name);
        return prof_hint(&exchange->error, "Its answer goes only to the client that began it.");
    }
    return prof_prepare_profile(exchange, &exchange->settings) &&
           (exchange->capture == NULL || prof_capture_is_running(exchange->capture)
                ? prof_answer_profile(exchange)
                : prof_launch_finish(exchange, prof_answer_profile));
}

static bool launch(prof_exchange *exchange)
{
    return prof_launch(exchange) && prof_launch_finish(exchange, prof_answer_profile);
}

static bool check_saved_base(prof_exchange *exchange)
{
    return prof_report_check_saved_base(&exchange->report, exchange->settings.event,
                                        &exchange->error);
}

bool prof_record_profile(prof_exchange *exchange)
{
    if (!prof_prepare_profile(exchange, &exchange->settings)) {
        return false;
    }
    if (!exchange->report.base_is_saved) {
        return launch(exchange);
    }
    /* A mistyped base is to be refused before the capture, not after it. */
    exchange->after_offload = launch;
    return prof_exchange_offload(exchange, check_saved_base);
}

static bool take_if_of_event(void *context, const prof_profile *heading)
{
    prof_exchange *exchange = context;

    if (exchange->settings.event != PROF_ANY_EVENT && exchange->settings.event != heading->event) {
        return true;
    }
    exchange->report.saved_id = heading->id;
    return false;
}

static bool find_saved(prof_exchange *exchange)
{
    prof_report *report = &exchange->report;
    prof_error none = exchange->error;
    prof_profile heading;

    if (report->saved_id == 0 &&
        !prof_saved_each((prof_saved_search){1U << PROF_FILE_CAPTURE, SIZE_MAX, PROF_NEVER,
                                             take_if_of_event, exchange},
                         &exchange->error)) {
        return false;
    }
    if (report->saved_id == 0) {
        exchange->error = none;
        return false;
    }
    prof_profile_init(&heading);
    bool is_found = prof_saved_capture_read(report->saved_id, false, &heading, &exchange->error);
    exchange->settings = (prof_settings){.event = heading.event};
    while (exchange->settings.engine < PROF_ENGINE_END &&
           strcmp(prof_engine_name(exchange->settings.engine), heading.engine) != 0) {
        exchange->settings.engine++;
    }
    prof_profile_free(&heading);
    return is_found;
}

bool prof_find_saved(prof_exchange *exchange, uint64_t id, prof_event event,
                     prof_http_handler *then)
{
    exchange->report.saved_id = id;
    exchange->settings.event = event;
    exchange->after_offload = then;
    return prof_has_directory() && prof_exchange_offload(exchange, find_saved);
}

bool prof_record_route(prof_exchange *exchange, prof_capture_kind kind)
{
    const prof_params *params = &exchange->params;

    return prof_launch_settings(exchange, params->event, kind, params->engine) &&
           prof_record_profile(exchange);
}
