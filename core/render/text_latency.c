#include "profile/tags.h"
#include "render/latency.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "render/columns.h"
#include "render/table.h"

#define WIDEST_NAME 28
#define FIGURE_WIDTH 9
#define LINES_ABOVE_ROWS 2
#define MOST_CAUSES 8
#define MOST_SLOWEST 4

/* A smaller cause is not listed beside a larger one. */
#define LEAST_PERCENT 5

typedef struct {
    prof_buffer *out;
    prof_profile *profile;
    prof_latency_summary summary;
    bool is_difference;
    bool names_servers;
    size_t name_width;
    size_t lines;
} page;

static const prof_location_latency *location_at(const page *to, size_t index)
{
    return &PROF_ITEMS(&to->summary.locations, prof_location_latency)[index];
}

static bool has_requests(const prof_location_latency *row)
{
    return row->times.requests > 0 || row->base.requests > 0;
}

static const char *name_of(const page *to, const char *server, const char *location)
{
    return to->names_servers ? prof_profile_printf(to->profile, "%s %s", server, location)
                             : location;
}

static prof_quantity time_of(const prof_percentiles *times, int64_t ns)
{
    return times->requests > 0 ? prof_time_of(ns) : PROF_NO_QUANTITY;
}

/* Writes a line: `name` unless it is NULL, `count` `figures`, and `text` as far as it fits. */
static void write_row(page *to, const char *name, const prof_quantity *figures, size_t count,
                      const char *text)
{
    size_t start = to->out->length;

    if (name != NULL) {
        prof_columns_fit(to->out, name, to->name_width);
        size_t used = prof_columns_width(prof_buffer_text(to->out) + (to->out->failed ? 0 : start));
        prof_buffer_printf(to->out, "%*s", (int)(used < to->name_width ? to->name_width - used : 0),
                           "");
    }
    for (size_t i = 0; i < count; i++) {
        prof_buffer_printf(to->out, " %*s", FIGURE_WIDTH - 1, figures[i].text);
    }
    if (text[0] != '\0') {
        prof_buffer_puts(to->out, "  ");
        prof_columns_fit(to->out, text,
                         PROF_SCREEN_WIDTH - 2 - count * FIGURE_WIDTH -
                             (name != NULL ? to->name_width : 0));
    }
    prof_buffer_puts(to->out, "\n");
    to->lines++;
}

static void begin_table(page *to, const char *name, const prof_quantity *titles, size_t count,
                        const char *text)
{
    prof_buffer_puts(to->out, "\n");
    to->lines++;
    write_row(to, name, titles, count, text);
}

/* Returns the cause `name` without its last step, if that makes it fit in `room`. */
static const char *fit_cause(page *to, const char *name, size_t room)
{
    const char *last = strrchr(name, ',');

    /* Its first two steps say the most, and a script's line says where. */
    if (prof_columns_width(name) <= room || last == strchr(name, ',') || strchr(last, '(')) {
        return name;
    }
    const char *shorter = prof_profile_printf(to->profile, "%.*s", (int)(last - name), name);
    return prof_columns_width(shorter) <= room ? shorter : name;
}

/* Returns "60% this, 39% that", with as many as fit beside `figures`. */
static const char *list_causes(page *to, prof_causes causes, size_t figures)
{
    size_t room = PROF_SCREEN_WIDTH - 2 - figures * FIGURE_WIDTH - to->name_width;
    const char *list = "";

    for (size_t i = 0; i < causes.count && causes.total_ns > 0; i++) {
        const prof_latency_cause *cause = prof_cause_at(&to->summary, causes, i);
        double percent = round(100 * (double)cause->ns / (double)causes.total_ns);
        const char *name = i > 0 ? cause->name : fit_cause(to, cause->name, room - strlen("100% "));
        const char *longer = prof_profile_printf(to->profile, "%s%s%.0f%% %s", list,
                                                 i > 0 ? ", " : "", percent, name);

        if (i > 0 && (percent < LEAST_PERCENT || prof_columns_width(longer) > room)) {
            return percent < LEAST_PERCENT || prof_columns_width(list) + 5 > room
                       ? list
                       : prof_profile_printf(to->profile, "%s, ...", list);
        }
        list = longer;
    }
    return list;
}

static void write_location(page *to, const prof_location_latency *row)
{
    const prof_percentiles *times = &row->times;
    const char *name = name_of(to, row->server, row->location);
    prof_quantity requests = prof_quantity_of(times->requests, PROF_UNIT_COUNT);

    if (to->is_difference) {
        prof_quantity figures[] = {
            requests, time_of(&row->base, row->base.p50_ns), time_of(times, times->p50_ns),
            time_of(&row->base, row->base.p99_ns), time_of(times, times->p99_ns)};
        write_row(to, name, figures, 5, "");
        return;
    }
    prof_quantity figures[] = {
        requests, time_of(times, times->p50_ns),
        time_of(times, to->profile->latency.is_snapshot ? times->max_ns : times->p99_ns)};
    write_row(to, name, figures, 3, list_causes(to, row->tail, 3));
}

static void write_locations(page *to, size_t count, size_t lines)
{
    static const prof_quantity usual[] = {{"REQUESTS"}, {"P50"}, {"P99"}};
    static const prof_quantity now[] = {{"REQUESTS"}, {"P50 AGE"}, {"OLDEST"}};
    static const prof_quantity changed[] = {
        {"REQUESTS"}, {"P50 WAS"}, {"P50"}, {"P99 WAS"}, {"P99"}};
    size_t shown = count <= lines ? count : lines - 1;

    if (to->is_difference) {
        begin_table(to, "LOCATION", changed, 5, "");
    } else if (to->profile->latency.is_snapshot) {
        begin_table(to, "LOCATION", now, 3, "NOW");
    } else {
        begin_table(to, "LOCATION", usual, 3, "THE SLOWEST 1% SPENT");
    }
    for (size_t i = 0, left = shown; left > 0; i++) {
        if (has_requests(location_at(to, i))) {
            write_location(to, location_at(to, i));
            left--;
        }
    }
    if (shown < count) {
        prof_buffer_printf(to->out, "... %zu more locations\n", count - shown);
        to->lines++;
    }
}

static void write_causes(page *to, size_t lines)
{
    static const prof_quantity usual[] = {{"SHARE"}, {"TIME"}, {"SAMPLES"}};
    static const prof_quantity now[] = {{"SHARE"}, {"AGES"}, {"REQUESTS"}};
    static const prof_quantity changed[] = {{"CHANGE"}, {"MARGIN"}, {"BEFORE"}, {"AFTER"}};
    prof_causes all = to->summary.causes;
    size_t shown = all.count <= lines ? all.count : lines - 1;
    size_t figures = to->is_difference ? 4 : 3;

    begin_table(to, NULL,
                to->is_difference                  ? changed
                : to->profile->latency.is_snapshot ? now
                                                   : usual,
                figures, "CAUSE");
    for (size_t i = 0; i < shown; i++) {
        const prof_latency_cause *cause = prof_cause_at(&to->summary, all, i);
        prof_quantity time = prof_time_of(cause->ns);
        prof_quantity alone[] = {prof_share_of(cause->ns, all.total_ns), time,
                                 prof_quantity_of(cause->samples, PROF_UNIT_COUNT)};
        prof_change change = prof_compare(to->profile->noise, cause->ns, cause->base_ns);
        prof_quantity compared[] = {
            prof_change_of(cause->ns - cause->base_ns, PROF_UNIT_NANOSECONDS),
            prof_time_of(llround(change.margin)), prof_time_of(cause->base_ns), time};

        snprintf(strchr(compared[0].text, '\0'), 2, "%s", change.is_chance ? PROF_CHANCE_MARK : "");
        write_row(to, NULL, to->is_difference ? compared : alone, figures, cause->name);
    }
    if (shown < all.count) {
        prof_buffer_printf(to->out, "%*s  ... %zu more causes\n", (int)figures * FIGURE_WIDTH, "",
                           all.count - shown);
        to->lines++;
    }
}

static void write_tags(page *to, const char *tags)
{
    const char *line = "";

    for (prof_tag_pair tag; prof_tags_next(to->profile, &tags, &tag);) {
        line = prof_profile_printf(to->profile, "%s  %s=%s", line, tag.name, tag.value);
    }
    if (line[0] != '\0') {
        write_row(to, NULL, NULL, 0, line);
    }
}

static void write_slowest(page *to, size_t count)
{
    static const prof_quantity titles[] = {{"STATUS"}, {"TIME"}};

    begin_table(to, "SLOWEST", titles, 2, "SPENT");
    for (size_t i = 0; i < count; i++) {
        const prof_slow_breakdown *row = &PROF_ITEMS(&to->summary.slowest, prof_slow_breakdown)[i];
        const prof_slow_request *request = row->request;
        prof_quantity figures[] = {request->status > 0
                                       ? prof_quantity_of(request->status, PROF_UNIT_COUNT)
                                   : request->status == 0 ? (prof_quantity){"not yet"}
                                                          : PROF_NO_QUANTITY,
                                   prof_time_of(request->duration_ns)};

        write_row(to, name_of(to, request->labels.server, request->labels.location), figures, 2,
                  list_causes(to, row->causes, 2));
        write_tags(to, request->labels.tags);
    }
}

static void write_apart(page *to)
{
    int64_t in_flight = to->profile->latency.is_snapshot ? 0 : to->summary.times.in_flight;
    int64_t upgraded = to->summary.upgraded.requests;

    if (in_flight > 0) {
        prof_buffer_printf(to->out,
                           "Still in flight at the end, and counted with their time so far: "
                           "%" PRId64 ".\n",
                           in_flight);
    }
    if (upgraded > 0) {
        prof_buffer_printf(to->out,
                           "Upgraded connections, such as WebSockets, left out of these figures: "
                           "%" PRId64 ".\n",
                           upgraded);
    }
    to->lines += (size_t)(in_flight > 0) + (upgraded > 0);
}

/* Chooses how locations are named, and returns how many have requests. */
static size_t measure_names(page *to)
{
    size_t all = PROF_ITEM_COUNT(&to->summary.locations, prof_location_latency);
    size_t count = 0;

    for (size_t i = 0; i < all; i++) {
        to->names_servers |= location_at(to, i)->server != location_at(to, 0)->server;
    }
    to->name_width = strlen("LOCATION");
    for (size_t i = 0; i < all; i++) {
        const prof_location_latency *row = location_at(to, i);
        size_t width = prof_columns_width(name_of(to, row->server, row->location));

        width = width < WIDEST_NAME ? width : WIDEST_NAME;
        to->name_width = width > to->name_width ? width : to->name_width;
        count += has_requests(row);
    }
    return count;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Returns how many of `wanted` rows fit in a table within `lines`, or 0 for no table. */
static size_t rows_within(size_t wanted, size_t lines)
{
    return lines >= LINES_ABOVE_ROWS + least(wanted, 2) ? least(wanted, lines - LINES_ABOVE_ROWS)
                                                        : 0;
}

size_t prof_latency_write(prof_buffer *out, prof_profile *profile, size_t max_lines)
{
    page to = {.out = out, .profile = profile, .is_difference = profile->base_id != 0};

    out->failed |= !prof_latency_build(&to.summary, profile);
    if (!out->failed) {
        size_t locations = measure_names(&to);
        size_t slowest = PROF_ITEM_COUNT(&to.summary.slowest, prof_slow_breakdown);
        size_t rows;

        write_apart(&to);
        if ((rows = rows_within(locations, (max_lines - to.lines) / 2)) > 0) {
            write_locations(&to, locations, rows);
        }
        if ((rows = rows_within(least(to.summary.causes.count, MOST_CAUSES),
                                max_lines - to.lines)) > 0) {
            write_causes(&to, rows);
        }
        size_t each = profile->label_names.count > 0 ? 2 : 1;
        if ((rows = rows_within(each * least(slowest, MOST_SLOWEST), max_lines - to.lines) / each) >
                0 &&
            !to.is_difference) {
            write_slowest(&to, rows);
        }
    }
    prof_latency_free(&to.summary);
    return to.lines;
}
