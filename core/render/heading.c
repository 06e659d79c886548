#include "render/heading.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/parse.h"
#include "render/columns.h"
#include "render/quantity.h"

#define MAX_LINES_A_SENTENCE 2

void prof_heading_name_base(prof_buffer *out, const prof_profile *profile)
{
    if (profile->base_id == PROF_BASE_TIME_BEFORE) {
        prof_buffer_puts(out, " against the time before");
    } else if (profile->base_id == PROF_BASE_POSTED) {
        prof_buffer_puts(out, " against the posted one");
    } else if (profile->base_id != 0) {
        prof_buffer_printf(out, " against %" PRIu64, profile->base_id);
    }
}

static void describe_capture(prof_buffer *line, const prof_profile *profile,
                             const prof_summary *summary)
{
    prof_buffer_printf(line, "%s profile ", prof_events[profile->event].title);
    if (profile->span_ns > 0) {
        prof_buffer_printf(line, "%s to %s", prof_format_time(profile->started_unix_ns).text,
                           prof_format_time(prof_profile_end(profile)).text);
    } else {
        prof_buffer_printf(line, "%" PRIu64, profile->id);
    }
    prof_heading_name_base(line, profile);
    prof_buffer_printf(line, ": %s%s", profile->software, profile->software[0] != '\0' ? ", " : "");
    prof_buffer_puts(line, profile->duration_ns > 0 ? prof_time_of(profile->duration_ns).text
                                                    : "snapshot");
    if (profile->span_ns - profile->duration_ns >= PROF_SECOND) {
        prof_buffer_printf(line, " recorded in %s", prof_time_of(profile->span_ns).text);
    }
    prof_buffer_printf(
        line, "%s, %zu/%zu workers", profile->running ? " so far (still running)" : "",
        summary->workers_delivered, PROF_ITEM_COUNT(&summary->workers, prof_worker_total));
}

static void describe_total(prof_buffer *line, const prof_profile *profile, const prof_view *view,
                           const prof_summary *summary)
{
    prof_unit unit = prof_view_unit(view, profile);
    bool is_filtered = prof_view_is_partial(view) || view->pid != 0;

    prof_buffer_puts(line, is_filtered ? "After filters: " : "Total: ");
    if (profile->base_id != 0) {
        prof_buffer_printf(
            line, "%s before, %s after (%s)%s: ", prof_quantity_of(summary->base_total, unit).text,
            prof_quantity_of(summary->total, unit).text,
            prof_growth_of((double)summary->base_total, (double)summary->total).text,
            profile->event != PROF_EVENT_HEAP ? " in equal time" : "");
        prof_change_write(line, prof_compare(profile->noise, summary->total, summary->base_total),
                          unit);
        if (summary->lost != 0) {
            prof_buffer_printf(line, ", %" PRId64 " lost", summary->lost);
        }
        return;
    }
    if (!view->by_count && summary->total != 0) {
        prof_buffer_puts(line, prof_quantity_of(summary->total, unit).text);
        if (profile->event == PROF_EVENT_CPU && profile->duration_ns > 0) {
            prof_buffer_printf(line, " (%.2f cores)",
                               (double)summary->total / (double)profile->duration_ns);
        }
        prof_buffer_puts(line, " in ");
    }
    prof_buffer_printf(line, "%" PRId64 " %s%s, %" PRId64 " lost", summary->samples,
                       prof_event_counts(profile->event), summary->samples == 1 ? "" : "s",
                       summary->lost);
    if (summary->hz_reached > 0) {
        prof_buffer_printf(line, "; %.*f Hz per busy thread (%.0f asked)", summary->hz_reached < 10,
                           summary->hz_reached, summary->hz_asked);
    } else if (summary->hz_asked > 0) {
        prof_buffer_printf(line, "; %.0f Hz asked", summary->hz_asked);
    } else if (profile->period > 0 && !profile->latency.is_snapshot) {
        prof_buffer_printf(
            line, "; estimated from one sample every %s",
            prof_quantity_of(profile->period, prof_events[profile->event].unit).text);
    }
}

static void describe_growth(prof_buffer *line, const prof_profile *profile)
{
    int64_t rss = profile->growth.rss;
    int64_t left = rss - profile->growth.explained;

    prof_buffer_printf(
        line, "RSS of the workers: %s; the whole profile explains %s, which leaves %s",
        (profile->duration_ns > 0 ? prof_change_of : prof_quantity_of)(rss, PROF_UNIT_BYTES).text,
        prof_quantity_of(profile->growth.explained, PROF_UNIT_BYTES).text,
        left > 0 ? prof_quantity_of(left, PROF_UNIT_BYTES).text : "nothing");
}

size_t prof_heading_write(prof_buffer *out, const prof_profile *profile, const prof_view *view,
                          const prof_summary *summary, size_t width)
{
    prof_buffer line = {0};

    describe_capture(&line, profile, summary);
    size_t lines = prof_columns_wrap(out, "", prof_buffer_text(&line), width, MAX_LINES_A_SENTENCE);
    prof_buffer_truncate(&line, 0);
    describe_total(&line, profile, view, summary);
    lines += prof_columns_wrap(out, "", prof_buffer_text(&line), width, MAX_LINES_A_SENTENCE);
    if (profile->growth.is_known) {
        prof_buffer_truncate(&line, 0);
        describe_growth(&line, profile);
        lines += prof_columns_wrap(out, "", prof_buffer_text(&line), width, MAX_LINES_A_SENTENCE);
    }
    out->failed |= line.failed;
    prof_buffer_free(&line);
    return lines;
}

size_t prof_heading_write_notes(prof_buffer *out, const prof_profile *profile, size_t width,
                                size_t max_lines)
{
    size_t count = PROF_ITEM_COUNT(&profile->notes, const char *);
    size_t shown = count <= max_lines ? count : max_lines - 1;
    size_t lines = shown < count;

    if (shown < count) {
        prof_buffer_printf(out, "Note: format=json has %zu more notes.\n", count - shown);
    }
    /* The last notes are the view's, which say what the figures mean. Each is left a line. */
    for (size_t left = shown; left > 0; left--) {
        const char *note = PROF_ITEMS(&profile->notes, const char *)[count - left];
        lines += prof_columns_wrap(out, "Note: ", note, width, max_lines - lines - (left - 1));
    }
    return lines;
}
