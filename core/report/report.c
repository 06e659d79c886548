#include "report/report.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse.h"
#include "capture/segments.h"
#include "directory/captures.h"
#include "directory/recent.h"
#include "host/host.h"
#include "profile/audit.h"
#include "profile/combine.h"
#include "profile/load.h"
#include "render/saved.h"
#include "report/verdict.h"
#include "symbols/advice.h"
#include "symbols/symbolize.h"
#include "worker/continuous.h"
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

    if (!prof_format_shows(report->format, event)) {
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

static bool check_base_event(const prof_report *report, prof_event base, prof_event event,
                             prof_error *error)
{
    if (base == event) {
        return true;
    }
    if (report->posted_base != NULL) {
        prof_fail(error, PROF_BAD_PARAMETER, "the posted base is a capture of %s, not of %s",
                  prof_events[base].name, prof_events[event].name);
    } else {
        prof_fail(error, PROF_BAD_PARAMETER, "base %" PRId64 " is a capture of %s, not of %s",
                  report->base_id, prof_events[base].name, prof_events[event].name);
    }
    return prof_hint(error, "Compare captures of the same event.");
}

static bool pin_base(prof_report *report, prof_event event, prof_error *error)
{
    prof_settings base;

    if (report->posted_base != NULL) {
        report->base_is_saved = true;
        return true;
    }
    if (!prof_find_capture(report->base_id, &report->base, error)) {
        report->base_is_saved = prof_has_directory();
        return report->base_is_saved;
    }
    if (!prof_capture_settings(report->base, &base)) {
        return prof_fail_damaged(error);
    }
    return check_base_event(report, base.event, event, error);
}

static bool read_saved_base(const prof_report *report, prof_event event, bool is_whole,
                            prof_profile *base, prof_error *error)
{
    const prof_buffer *posted = report->posted_base;

    return (posted != NULL
                ? prof_saved_read(base, posted->data, posted->length, error)
                : prof_saved_capture_read((uint64_t)report->base_id, is_whole, base, error)) &&
           check_base_event(report, base->event, event, error);
}

bool prof_report_check_saved_base(const prof_report *report, prof_event event, prof_error *error)
{
    prof_profile base;

    prof_profile_init(&base);
    bool succeeded = read_saved_base(report, event, false, &base, error);
    prof_profile_free(&base);
    return succeeded;
}

static bool check_max(const prof_report *report, prof_event event, prof_error *error)
{
    if (report->has_max && !report->has_base) {
        prof_fail(error, PROF_BAD_PARAMETER, "max needs a base to compare with");
        return prof_hint(error, "Add base=ID, or post a saved profile: --data-binary @base.pb.gz");
    }
    if (report->has_max && (event != PROF_EVENT_CPU || report->view.by_count)) {
        prof_fail(error, PROF_BAD_PARAMETER, "max judges only CPU time per request");
        return prof_hint(error, "Leave out %s, or max.",
                         event != PROF_EVENT_CPU ? "event" : "value=count");
    }
    return true;
}

bool prof_report_prepare(prof_report *report, prof_event event, const prof_engine *engine,
                         prof_error *error)
{
    return check_format(report, event, error) && check_labels(&report->view, engine, error) &&
           check_max(report, event, error) &&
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

static void forget_note_on_lines(prof_profile *profile)
{
    const char **notes = PROF_ITEMS(&profile->notes, const char *);
    size_t kept = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        if (strncmp(notes[i], PROF_LINES_NOTE, strlen(PROF_LINES_NOTE)) != 0) {
            notes[kept++] = notes[i];
        }
    }
    prof_buffer_truncate(&profile->notes, kept * sizeof(*notes));
}

static void forget_allocated(prof_profile *profile)
{
    size_t kept = 0;

    profile->has_allocated = false;
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        prof_sample *sample = prof_profile_sample(profile, i);

        sample->allocated = (prof_amount){0};
        if ((sample->amount.count | sample->amount.value) != 0) {
            *prof_profile_sample(profile, kept++) = *sample;
        }
    }
    prof_buffer_truncate(&profile->samples, kept * sizeof(prof_sample));
}

/* A file has all that any format needs, and each is to see what it would in the capture. */
static bool load_saved(prof_profile *profile, const prof_report *report, prof_error *error)
{
    if (!prof_saved_capture_read(report->saved_id, true, profile, error)) {
        return false;
    }
    if (!prof_formats[report->format].has_lines) {
        forget_note_on_lines(profile);
    }
    if (!prof_formats[report->format].has_allocated || report->has_base) {
        forget_allocated(profile);
    }
    return true;
}

bool prof_check_recording(prof_error *error)
{
    if (prof_continuous_is_wanted(PROF_EVENT_CPU)) {
        return true;
    }
    prof_fail(error, PROF_WRONG_STATE, "the recent past is not being recorded");
    return prof_hint(error, "Add this line to the %s and reload:\n    %s",
                     prof_process.host.words.global_context,
                     prof_directive_line(PROF_DIRECTIVE_CONTINUOUS, "cpu").text);
}

static bool fail_not_recorded(const char *what, int64_t until, prof_error *error)
{
    int64_t now = prof_clock_read(CLOCK_REALTIME);
    prof_buffer steps = {0};
    bool is_listed = prof_steps_find(&steps, 0, PROF_NEVER, error);
    bool has_any = steps.length > 0;
    int64_t oldest = has_any ? PROF_ITEMS(&steps, prof_recent_step)->segment.from_unix_ns : now;

    prof_buffer_free(&steps);
    if (!is_listed || (!has_any && !prof_check_recording(error))) {
        return false;
    }
    prof_fail(error, has_any && until <= oldest + PROF_SEGMENT ? PROF_EVICTED : PROF_NOT_FOUND,
              "there is no recording of %s", what);
    return prof_hint(error,
                     "What is kept begins at %s, and it is now %s: see " PROF_URL "/recent/steps",
                     prof_format_time(oldest).text, prof_format_time(now).text);
}

/* Fails unless some step overlaps [from, until), which a message calls `what`. */
static bool find_steps(prof_buffer *steps, prof_profile *profile, int64_t from, int64_t until,
                       const char *what, prof_error *error)
{
    if (!prof_steps_find(steps, from, until, error)) {
        prof_profile_note(profile, "Saved steps are left out: %s.", error->message);
    }
    return steps->failed ? prof_fail_no_memory(error)
                         : steps->length > 0 || fail_not_recorded(what, until, error);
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

static bool load_time_before(prof_profile *profile, prof_error *error)
{
    int64_t until = profile->started_unix_ns;
    prof_buffer steps = {0};
    bool succeeded = find_steps(&steps, profile, until - profile->span_ns, until,
                                "the time before that", error) &&
                     prof_steps_load_as_base(profile, &steps, error);

    profile->base_id = PROF_BASE_TIME_BEFORE;
    note_if_stretched(profile, prof_steps_recorded(&steps, 0, PROF_NEVER));
    prof_buffer_free(&steps);
    return succeeded;
}

static bool load_span(prof_profile *profile, const prof_report *report, const prof_buffer *steps,
                      prof_error *error)
{
    int64_t first = PROF_ITEMS(steps, prof_recent_step)->segment.from_unix_ns;
    int64_t from = report->from_unix_ns;

    if (report->needs_start && from < first - PROF_SEGMENT) {
        return fail_not_recorded(prof_format_time(from).text, from, error);
    }
    return prof_steps_load(profile, steps, error) &&
           ((profile->duration_ns > 0 && profile->span_ns > 0) ||
            fail_not_recorded("that time", 0, error));
}

static bool load_recent(prof_profile *profile, const prof_report *report, prof_error *error)
{
    int64_t now = prof_clock_read(CLOCK_REALTIME);
    int64_t from = report->from_unix_ns;
    int64_t until = report->until_unix_ns < now ? report->until_unix_ns : now;
    prof_buffer steps = {0};
    bool succeeded = find_steps(&steps, profile, from, report->until_unix_ns, "that time", error) &&
                     load_span(profile, report, &steps, error);

    from = from > 0 ? from : profile->started_unix_ns; /* 0 asks for all that is kept */
    int64_t missing = until - from - prof_steps_recorded(&steps, from, until);
    prof_buffer_free(&steps);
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

/* Returns what a base of `duration` is multiplied by, and notes if that is much. */
static double scale_for(prof_profile *profile, int64_t duration)
{
    if (profile->event == PROF_EVENT_HEAP || duration <= 0) {
        return 1;
    }
    note_if_stretched(profile, duration);
    return (double)profile->duration_ns / (double)duration;
}

static bool load_base(prof_profile *profile, prof_capture *base, prof_error *error)
{
    profile->base_id = prof_handle_id(base->handle);
    return prof_load_base(profile, base, scale_for(profile, prof_capture_elapsed(base)), error);
}

static bool load_saved_base(prof_profile *profile, const prof_report *report, prof_error *error)
{
    prof_profile base;

    prof_profile_init(&base);
    profile->base_id = report->posted_base != NULL ? PROF_BASE_POSTED : (uint64_t)report->base_id;
    bool succeeded = read_saved_base(report, profile->event, true, &base, error) &&
                     prof_combine_base(profile, &base, scale_for(profile, base.duration_ns), error);
    prof_profile_free(&base);
    return succeeded;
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

/* Works out what the answer says besides its body, from the filtered `profile`. */
static bool conclude(prof_profile *profile, prof_report *report)
{
    int64_t total = 0;
    int64_t base = 0;

    for (size_t i = 0; report->has_base && i < prof_profile_sample_count(profile); i++) {
        total += prof_view_weigh(&report->view, prof_profile_sample(profile, i)->amount);
        base += prof_view_weigh(&report->view, prof_profile_sample(profile, i)->base);
    }
    report->change = prof_compare(profile->noise, total, base);
    report->unit = prof_view_unit(&report->view, profile);
    bool succeeded = !report->has_max || prof_judge(profile, &report->view, report->max);
    report->outcome = profile->verdict.outcome;
    return succeeded;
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
        (report->base_is_saved && !load_saved_base(profile, report, error)) ||
        !prof_name_profile(profile, format->has_lines, error)) {
        return false;
    }
    if (report->format == PROF_FORMAT_RAW && profile->has_scripts) {
        /* Its clients ask for names by address afterwards, and a script frame has none. */
        report->view.frames = PROF_FRAMES_NATIVE;
        prof_profile_note(profile, "Script frames are left out: format=pprof has them.");
    }
    return (prof_view_filter(profile, &report->view) && conclude(profile, report) &&
            format->render(profile, &report->view, out) && !prof_profile_failed(profile)) ||
           prof_fail_no_memory(error);
}

bool prof_report_write(prof_report *report, prof_buffer *out, prof_error *error)
{
    prof_profile profile;

    prof_profile_init(&profile);
    bool succeeded = (report->capture != NULL ? load_capture
                      : report->saved_id != 0 ? load_saved
                                              : load_recent)(&profile, report, error) &&
                     render(&profile, report, out, error);
    prof_profile_free(&profile);
    return succeeded;
}
