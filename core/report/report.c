#include "report/report.h"

#include <inttypes.h>

#include "base/parse.h"
#include "capture/segments.h"
#include "host/host.h"
#include "profile/audit.h"
#include "profile/load.h"
#include "profile/load_recent.h"
#include "symbols/symbolize.h"
#include "worker/start.h"

/* A base that is scaled up by more than this gets a note. */
#define MOST_STRETCH 1.5

/* The first part of the report that a legacy format has no place for, or NULL. */
static const char *beyond_legacy(const prof_report *report)
{
    return report->view.group_count > 0 ? "group"
           : report->has_base           ? "base"
           : report->view.reverse       ? "reverse"
           : report->view.by_count      ? "value=count"
                                        : NULL;
}

static bool check_format(const prof_report *report, prof_event event, prof_error *error)
{
    const prof_format_info *format = &prof_formats[report->format];
    const char *unfit = format->is_legacy ? beyond_legacy(report) : NULL;

    if (report->format == PROF_FORMAT_RAW && event != PROF_EVENT_CPU &&
        prof_events[event].unit != PROF_UNIT_BYTES) {
        prof_fail(error, PROF_BAD_PARAMETER, "format raw cannot show event %s",
                  prof_events[event].name);
        return prof_hint(error, "It shows cpu, heap and alloc. Use format=pprof.");
    }
    if (report->format == PROF_FORMAT_RAW && report->view.frames == PROF_FRAMES_SCRIPT) {
        unfit = "frames=script";
    }
    if (unfit != NULL) {
        prof_fail(error, PROF_BAD_PARAMETER,
                  "format %s cannot show %s: it holds only addresses and amounts", format->name,
                  unfit);
        return prof_hint(error, "Use format=pprof, or leave it out. The filters server, location, "
                                "pid, label, focus and ignore work in every format.");
    }
    return true;
}

static bool check_labels(const prof_view *view, const prof_engine *engine, prof_error *error)
{
    const char *label = view->server != NULL         ? "server"
                        : view->location != NULL     ? "location"
                        : view->tag_filter_count > 0 ? "labels"
                                                     : NULL;

    for (size_t i = 0; i < view->group_count && label == NULL; i++) {
        bool is_known = view->groups[i] == PROF_GROUP_PID || view->groups[i] == PROF_GROUP_ACTIVITY;
        label = is_known ? NULL : prof_group_name(view, view->groups[i]);
    }
    if (label == NULL || engine == NULL || !engine->lacks_labels) {
        return true;
    }
    prof_fail(error, PROF_BAD_PARAMETER, "engine %s does not know a sample's %s", engine->name,
              label);
    return prof_hint(error, "Filter or group by pid, or capture with the event's default engine.");
}

static bool pin_base(prof_report *report, prof_event event, prof_error *error)
{
    prof_settings base;

    if (!prof_find_capture(report->base_id, &report->base, error)) {
        return false;
    }
    if (!prof_capture_settings(report->base, &base)) {
        return prof_fail_damaged(error);
    }
    if (base.event != event) {
        prof_fail(error, PROF_BAD_PARAMETER, "base %" PRId64 " is a capture of %s, not of %s",
                  report->base_id, prof_events[base.event].name, prof_events[event].name);
        return prof_hint(error, "Compare captures of the same event.");
    }
    return true;
}

bool prof_report_prepare(prof_report *report, prof_event event, const prof_engine *engine,
                         prof_error *error)
{
    return check_format(report, event, error) && check_labels(&report->view, engine, error) &&
           (!report->has_base || report->base_is_time_before || pin_base(report, event, error));
}

/* Loads what a heap capture allocated as if it were a capture of the event alloc. */
static bool load_as_alloc(prof_profile *profile, prof_capture *capture, prof_error *error)
{
    if (!prof_load_allocated(profile, capture, error)) {
        return false;
    }
    profile->event = PROF_EVENT_ALLOC;
    profile->has_allocated = false;
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        prof_sample *sample = prof_profile_sample(profile, i);
        sample->amount = sample->allocated;
        sample->allocated = (prof_amount){0};
    }
    return true;
}

static bool load_capture(prof_profile *profile, const prof_report *report, prof_error *error)
{
    if (!prof_load_description(profile, report->capture, error)) {
        return false;
    }
    /* Go's own formats show both what is live and what was allocated. */
    if (report->shows_allocated && report->format < PROF_FORMAT_END) {
        return load_as_alloc(profile, report->capture, error);
    }
    /* A scraper expects the same sample types before the first allocation as after it. */
    profile->has_allocated = report->shows_allocated;
    return prof_load_samples(profile, report->capture, error) &&
           (!prof_formats[report->format].has_allocated || report->has_base ||
            prof_load_allocated(profile, report->capture, error));
}

static bool fail_not_recorded(const char *what, int64_t until, prof_error *error)
{
    int64_t now = prof_clock_read(CLOCK_REALTIME);
    prof_buffer segments = {0};

    prof_find_segments(&segments, 0, PROF_NEVER);
    const prof_recent_segment *oldest =
        segments.length > 0 ? PROF_ITEMS(&segments, prof_recent_segment) : NULL;
    bool is_too_old = oldest != NULL && until <= oldest->from_unix_ns + PROF_SEGMENT;

    prof_fail(error, is_too_old ? PROF_EVICTED : PROF_NOT_FOUND, "there is no recording of %s",
              what);
    prof_hint(error, "What is kept begins at %s, and it is now %s: see " PROF_URL "/recent/steps",
              prof_format_time(oldest != NULL ? oldest->from_unix_ns : now).text,
              prof_format_time(now).text);
    prof_buffer_free(&segments);
    return false;
}

static double seconds_of(int64_t nanoseconds)
{
    return (double)nanoseconds / PROF_SECOND;
}

static void note_if_stretched(prof_profile *profile, int64_t base_ns)
{
    if (base_ns > 0 && (double)profile->duration_ns > MOST_STRETCH * (double)base_ns) {
        prof_profile_note(profile,
                          "The base holds only %.2f s, and is multiplied by %.1f to stand for "
                          "%.2f s: treat the difference with care.",
                          seconds_of(base_ns), (double)profile->duration_ns / (double)base_ns,
                          seconds_of(profile->duration_ns));
    }
}

/* Returns how much `segments` have recorded of [from, until). */
static int64_t recorded_of(const prof_buffer *segments, int64_t from, int64_t until)
{
    int64_t recorded = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(segments, prof_recent_segment); i++) {
        const prof_recent_segment *segment = &PROF_ITEMS(segments, prof_recent_segment)[i];
        int64_t start = segment->from_unix_ns > from ? segment->from_unix_ns : from;
        int64_t end = segment->from_unix_ns + segment->duration_ns;

        end = end < until ? end : until;
        recorded += end > start ? end - start : 0;
    }
    return recorded;
}

static bool load_time_before(prof_profile *profile, prof_error *error)
{
    int64_t until = profile->started_unix_ns;
    prof_buffer segments = {0};

    prof_find_segments(&segments, until - profile->span_ns, until);
    bool succeeded = segments.failed ? prof_fail_no_memory(error)
                     : segments.length == 0
                         ? fail_not_recorded("the time before that", until, error)
                         : prof_load_segments_as_base(profile, &segments, error);
    profile->base_id = PROF_BASE_TIME_BEFORE;
    note_if_stretched(profile, recorded_of(&segments, 0, PROF_NEVER));
    prof_buffer_free(&segments);
    return succeeded;
}

static bool load_span(prof_profile *profile, const prof_report *report, const prof_buffer *segments,
                      prof_error *error)
{
    const prof_recent_segment *all = PROF_ITEMS(segments, prof_recent_segment);
    size_t count = PROF_ITEM_COUNT(segments, prof_recent_segment);
    int64_t from = report->from_unix_ns;

    if (count == 0) {
        return fail_not_recorded("that time", report->until_unix_ns, error);
    }
    if (report->needs_start && from < all[0].from_unix_ns - PROF_SEGMENT) {
        return fail_not_recorded(prof_format_time(from).text, from, error);
    }
    if (!prof_load_segments(profile, segments, error)) {
        return false;
    }
    profile->id = 0;
    profile->span_ns =
        all[count - 1].from_unix_ns + all[count - 1].duration_ns - profile->started_unix_ns;
    return (profile->duration_ns > 0 && profile->span_ns > 0) ||
           fail_not_recorded("that time", 0, error);
}

static bool load_recent(prof_profile *profile, const prof_report *report, prof_error *error)
{
    int64_t now = prof_clock_read(CLOCK_REALTIME);
    int64_t from = report->from_unix_ns;
    int64_t until = report->until_unix_ns < now ? report->until_unix_ns : now;
    prof_buffer segments = {0};

    prof_find_segments(&segments, from, report->until_unix_ns);
    bool succeeded =
        segments.failed ? prof_fail_no_memory(error) : load_span(profile, report, &segments, error);
    from = from > 0 ? from : profile->started_unix_ns; /* 0 asks for all that is kept */
    int64_t missing = until - from - recorded_of(&segments, from, until);
    prof_buffer_free(&segments);
    if (!succeeded) {
        return false;
    }
    prof_profile_note(profile, "From the continuous recording, %s to %s.",
                      prof_format_time(profile->started_unix_ns).text,
                      prof_format_time(prof_profile_end(profile)).text);
    if (missing >= PROF_SECOND) {
        prof_profile_note(profile,
                          "Of the %.0f s asked for, %.0f s were not recorded or are no longer "
                          "kept: see /recent/steps.",
                          seconds_of(until - from), seconds_of(missing));
    }
    return !report->base_is_time_before || load_time_before(profile, error);
}

static bool load_base(prof_profile *profile, prof_capture *base, prof_error *error)
{
    int64_t duration = prof_capture_elapsed(base);
    bool is_rate = profile->event != PROF_EVENT_HEAP && duration > 0;

    profile->base_id = prof_handle_id(base->handle);
    if (is_rate) {
        note_if_stretched(profile, duration);
    }
    return prof_load_base(profile, base,
                          is_rate ? (double)profile->duration_ns / (double)duration : 1, error);
}

bool prof_name_profile(prof_profile *profile, bool with_lines, prof_error *error)
{
    prof_symbol_options options = {
        .symbol_path = prof_process.config.symbol_path,
        .with_lines = with_lines,
        .server_started_unix_ns = prof_process.server_started_unix_ns,
        .config_read_unix_ns = prof_process.config.read_unix_ns,
    };
    return prof_load_roles(profile, error) &&
           (prof_symbolize(profile, &options) || prof_fail_no_memory(error));
}

static bool render(prof_profile *profile, prof_report *report, prof_buffer *out, prof_error *error)
{
    const prof_format_info *format = &prof_formats[report->format];

    report->id = profile->id;
    report->event = profile->event;
    report->workers = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    report->workers_delivered = 0;
    for (size_t i = 0; i < report->workers; i++) {
        report->workers_delivered += PROF_ITEMS(&profile->workers, prof_worker)[i].delivered;
    }
    prof_audit(profile);
    if ((report->base != NULL && !load_base(profile, report->base, error)) ||
        !prof_name_profile(profile, format->has_lines, error)) {
        return false;
    }
    if (report->format == PROF_FORMAT_RAW && profile->has_scripts) {
        /* Its clients ask for names by address afterwards, and a script frame has none. */
        report->view.frames = PROF_FRAMES_NATIVE;
        prof_profile_note(profile, "Script frames are left out: format=pprof has them.");
    }
    return (prof_view_filter(profile, &report->view) &&
            format->render(profile, &report->view, out) && !prof_profile_failed(profile)) ||
           prof_fail_no_memory(error);
}

bool prof_report_write(prof_report *report, prof_buffer *out, prof_error *error)
{
    prof_profile profile;

    prof_profile_init(&profile);
    bool succeeded =
        (report->capture != NULL ? load_capture : load_recent)(&profile, report, error) &&
        render(&profile, report, out, error);
    prof_profile_free(&profile);
    return succeeded;
}
