#include "http/report.h"

#include <inttypes.h>

#include "base/clock.h"
#include "capture/captures.h"
#include "host/host.h"
#include "http/launch.h"
#include "profile/audit.h"
#include "profile/load.h"
#include "symbols/symbolize.h"

/* Someone else may stop the capture early. */
#define RUNNING_POLL (100 * PROF_MILLISECOND)
#define SETTLING_POLL (2 * PROF_MILLISECOND)

/* Profiles are served from a production origin, so their script gets an origin of its own. */
#define SANDBOX                                                                                    \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "   \
    "sandbox allow-scripts"

static bool fail_gone(prof_exchange *exchange, uint64_t id)
{
    prof_fail(&exchange->error, PROF_EVICTED, "capture %" PRIu64 " was evicted or deleted", id);
    return prof_hint(&exchange->error, "%s keeps the last %u, memory permitting: see %s/profiles",
                     prof_directive("profiler_history", "ProfilerHistory"),
                     prof_process.config.history, prof_buffer_text(&exchange->base_url));
}

bool prof_find_capture(prof_exchange *exchange, int64_t id, prof_capture **capture)
{
    if ((*capture = prof_capture_find((uint64_t)id)) != NULL) {
        return true;
    }
    if (prof_capture_once_existed((uint64_t)id)) {
        return fail_gone(exchange, (uint64_t)id);
    }
    prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture %" PRId64, id);
    return prof_hint(&exchange->error, "Captures last until the server restarts: see %s/profiles",
                     prof_buffer_text(&exchange->base_url));
}

/* The first part of the view that a legacy format has no place for, or NULL. */
static const char *beyond_legacy(const prof_params *params)
{
    return params->view.group_count > 0                 ? "group"
           : prof_params_have(params, PROF_PARAM(BASE)) ? "base"
           : params->view.reverse                       ? "reverse"
           : params->view.by_count                      ? "value=count"
                                                        : NULL;
}

static bool check_format(prof_exchange *exchange, prof_event event)
{
    const prof_format_info *format = &prof_formats[exchange->format];
    const char *unfit = format->is_legacy ? beyond_legacy(&exchange->params) : NULL;

    if (exchange->format == PROF_FORMAT_RAW && event != PROF_EVENT_CPU &&
        prof_events[event].unit != PROF_UNIT_BYTES) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "format raw cannot show event %s",
                  prof_events[event].name);
        return prof_hint(&exchange->error, "It shows cpu, heap and alloc. Use format=pprof.");
    }
    if (unfit != NULL) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "format %s cannot show %s: it holds only addresses and amounts", format->name,
                  unfit);
        return prof_hint(&exchange->error, "Use format=pprof, or leave it out. The filters server, "
                                           "location, pid, focus and ignore work in every format.");
    }
    return true;
}

/* A capture that has yet to start is checked when it is launched. */
static bool check_labels(prof_exchange *exchange)
{
    prof_settings settings;

    if (exchange->capture == NULL) {
        return true;
    }
    return prof_capture_settings(exchange->capture, &settings)
               ? prof_check_labels(&exchange->params.view, settings.engine, &exchange->error)
               : prof_fail_damaged(&exchange->error);
}

bool prof_report_prepare(prof_exchange *exchange, prof_event event)
{
    prof_settings base;

    if (!check_format(exchange, event) || !check_labels(exchange)) {
        return false;
    }
    if (!prof_params_have(&exchange->params, PROF_PARAM(BASE))) {
        return true;
    }
    if (!prof_find_capture(exchange, exchange->params.base, &exchange->base)) {
        return false;
    }
    if (!prof_capture_settings(exchange->base, &base)) {
        return prof_fail_damaged(&exchange->error);
    }
    if (base.event != event) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "base %" PRId64 " is a capture of %s, not of %s", exchange->params.base,
                  prof_events[base.event].name, prof_events[event].name);
        return prof_hint(&exchange->error, "Compare captures of the same event.");
    }
    return true;
}

static void add_headers(prof_exchange *exchange, const prof_profile *profile, size_t delivered,
                        size_t workers)
{
    const prof_format_info *format = &prof_formats[exchange->format];

    prof_respond_header(exchange, "X-Profiler-Id", "%" PRIu64, profile->id);
    prof_respond_header(exchange, "X-Profiler-Workers", "%zu/%zu", delivered, workers);
    prof_respond_header(exchange, "Content-Disposition", "%s; filename=\"%s-%" PRIu64 ".%s\"",
                        format->is_download ? "attachment" : "inline",
                        prof_events[profile->event].name, profile->id, format->extension);
    if (format->has_script) {
        prof_respond_header(exchange, "Content-Security-Policy", SANDBOX);
    }
}

static bool load_base(prof_exchange *exchange, prof_profile *profile)
{
    int64_t duration = prof_capture_elapsed(exchange->base);
    bool is_rate = profile->event != PROF_EVENT_HEAP && duration > 0;

    profile->base_id = prof_handle_id(exchange->base->handle);
    return prof_load_base(profile, exchange->base,
                          is_rate ? (double)profile->duration_ns / (double)duration : 1,
                          &exchange->error);
}

bool prof_report_profile(prof_exchange *exchange, prof_profile *profile)
{
    const prof_format_info *format = &prof_formats[exchange->format];
    const prof_view *view = &exchange->params.view;
    prof_symbol_options symbols = {
        .symbol_path = prof_process.config.symbol_path,
        .with_lines = format->has_lines,
        .server_started_unix_ns = prof_process.server_started_unix_ns,
    };
    size_t workers = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    size_t delivered = 0;

    for (size_t i = 0; i < workers; i++) {
        delivered += PROF_ITEMS(&profile->workers, prof_worker)[i].delivered;
    }
    prof_audit(profile);
    if ((exchange->base != NULL && !load_base(exchange, profile)) ||
        !prof_load_roles(profile, &exchange->error)) {
        return false;
    }
    if (!prof_symbolize(profile, &symbols) || !prof_view_filter(profile, view) ||
        !format->render(profile, view, &exchange->out) || prof_profile_failed(profile)) {
        return prof_fail_no_memory(&exchange->error);
    }
    add_headers(exchange, profile, delivered, workers);
    return prof_respond(exchange, format->content_type);
}

static void keep_only_allocated(prof_profile *profile)
{
    size_t kept = 0;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        prof_sample sample = *prof_profile_sample(profile, i);
        sample.amount = sample.allocated;
        sample.allocated = (prof_amount){0};
        if (sample.amount.count != 0 || sample.amount.value != 0) {
            *prof_profile_sample(profile, kept++) = sample;
        }
    }
    prof_buffer_truncate(&profile->samples, kept * sizeof(prof_sample));
    profile->event = PROF_EVENT_ALLOC;
    profile->has_allocated = false;
}

/* Adds all that a heap capture allocated, if the format shows it or the route asks for it. */
static bool load_allocated(prof_exchange *exchange, prof_profile *profile)
{
    bool is_asked_for = exchange->route->default_format == PROF_FORMAT_ALLOCS_SCRAPE;
    bool is_shown = prof_formats[exchange->format].has_allocated && exchange->base == NULL;

    if (profile->event != PROF_EVENT_HEAP || !(is_asked_for || is_shown)) {
        return true;
    }
    if (!prof_load_allocated(profile, exchange->capture, &exchange->error)) {
        return false;
    }
    /* A scraper expects the same sample types before the first allocation as after it. */
    profile->has_allocated |= is_asked_for;
    if (is_asked_for && prof_params_have(&exchange->params, PROF_PARAM(FORMAT))) {
        keep_only_allocated(profile);
    }
    return true;
}

static bool render_capture(prof_exchange *exchange)
{
    prof_profile profile;

    prof_profile_init(&profile);
    bool succeeded = prof_load_description(&profile, exchange->capture, &exchange->error) &&
                     prof_load_samples(&profile, exchange->capture, &exchange->error) &&
                     load_allocated(exchange, &profile) && prof_report_profile(exchange, &profile);
    prof_profile_free(&profile);
    return succeeded;
}

bool prof_report_when_finished(prof_exchange *exchange)
{
    prof_capture *capture = exchange->capture;

    if (!prof_region_is_intact()) {
        return prof_fail_damaged(&exchange->error);
    }
    if (prof_launch_is_settled(exchange)) {
        prof_host_name_functions();
        return prof_exchange_offload(exchange, render_capture);
    }
    if (!prof_handle_is_live(capture->handle) && !capture->settled) {
        return fail_gone(exchange, prof_handle_id(capture->handle));
    }
    int64_t now = prof_now();
    int64_t stop = capture->stop_ns;
    int64_t wait = stop <= now                 ? SETTLING_POLL
                   : stop - now < RUNNING_POLL ? stop - now
                                               : RUNNING_POLL;
    return prof_exchange_continue(exchange, prof_report_when_finished, wait);
}

bool prof_report_now(prof_exchange *exchange)
{
    if (!prof_capture_is_running(exchange->capture)) {
        return prof_report_when_finished(exchange);
    }
    prof_host_name_functions();
    return prof_exchange_offload(exchange, render_capture);
}
