/* The summary, whole, for scripts. docs/formats.md lists the fields. */
#include "base/json.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "profile/margin.h"
#include "profile/places.h"
#include "profile/script_lines.h"
#include "profile/summary.h"
#include "render/latency.h"
#include "render/processes.h"
#include "render/render.h"

typedef struct {
    prof_profile *profile;
    const prof_view *view;
    prof_summary summary;
    prof_latency_summary latency;
    prof_buffer places;
} report;

static void add_null(prof_json object, const char *name)
{
    prof_json_text(object, name, NULL);
}

static void add_ratio(prof_json object, const char *name, double amount, int64_t divisor)
{
    if (divisor > 0) {
        prof_json_decimal(object, name, amount / (double)divisor, 6);
    } else {
        add_null(object, name);
    }
}

static void add_rate(prof_json object, const char *name, double hz)
{
    if (hz > 0) {
        prof_json_decimal(object, name, hz, 1);
    } else {
        add_null(object, name);
    }
}

static void add_base(prof_json object, const report *from, const char *name, int64_t value)
{
    if (from->profile->base_id != 0) {
        prof_json_integer(object, name, value);
    }
}

static void add_margin(prof_json object, const char *prefix, prof_change change, int decimals)
{
    char name[32];

    snprintf(name, sizeof(name), "%smargin", prefix);
    prof_json_decimal(object, name, change.margin, decimals);
    snprintf(name, sizeof(name), "%swithin_chance", prefix);
    prof_json_bool(object, name, change.is_chance);
}

/* In a difference, adds the base and the margin of `total`, or with the prefix "self_" of self. */
static void add_change(prof_json object, const report *from, const char *prefix, int64_t amount,
                       int64_t base)
{
    if (from->profile->base_id != 0) {
        prof_json_integer(object, prefix[0] != '\0' ? "base_self" : "base_total", base);
        add_margin(object, prefix, prof_compare(from->profile->noise, amount, base), 0);
    }
}

static void add_verdict(prof_json object, const prof_verdict *verdict)
{
    bool is_known = verdict->before > 0;
    const struct {
        const char *name;
        double value;
    } figures[] = {
        {"change", is_known ? verdict->after / verdict->before - 1 : 0},
        {"passes_up_to", verdict->passes_up_to},
        {"fails_from", verdict->fails_from},
        {"per_request", verdict->after},
        {"base_per_request", verdict->before},
    };

    prof_json_text(object, "result", prof_outcome_name(verdict->outcome));
    prof_json_decimal(object, "max", verdict->max, 6);
    for (size_t i = 0; i < PROF_COUNT_OF(figures); i++) {
        add_ratio(object, figures[i].name, figures[i].value, is_known);
    }
}

static void add_heading(prof_json root, const report *from)
{
    const prof_profile *profile = from->profile;
    const prof_summary *summary = &from->summary;

    if (profile->span_ns > 0) {
        add_null(root, "id");
        prof_json_decimal(root, "span_seconds", (double)profile->span_ns / PROF_SECOND, 3);
    } else {
        prof_json_integer(root, "id", (int64_t)profile->id);
    }
    if (profile->base_id == PROF_BASE_TIME_BEFORE || profile->base_id == PROF_BASE_POSTED) {
        add_null(root, "base_id");
    } else {
        add_base(root, from, "base_id", (int64_t)profile->base_id);
    }
    prof_json_text(root, "event", prof_events[profile->event].name);
    prof_json_text(root, "engine", profile->engine);
    prof_json_text(root, "software", profile->software);
    prof_json_text(root, "unit", prof_unit_name(prof_view_unit(from->view, profile)));
    prof_json_bool(root, "running", profile->running);
    prof_json_decimal(root, "started", (double)profile->started_unix_ns / PROF_SECOND, 3);
    prof_json_decimal(root, "duration_seconds", (double)profile->duration_ns / PROF_SECOND, 3);
    prof_json_integer(root, "period", profile->period);
    add_rate(root, "hz", summary->hz_asked);
    add_rate(root, "hz_reached", summary->hz_reached);
    prof_json_integer(root, "total", summary->total);
    add_change(root, from, "", summary->total, summary->base_total);
    prof_json_integer(root, "samples", summary->samples);
    add_base(root, from, "base_samples", summary->base_samples);
    prof_json_integer(root, "lost", summary->lost);
    prof_json_integer(root, "lost_total", summary->lost_total);
    prof_json_integer(root, "unsampled_total", summary->unsampled_total);
    prof_json_bool(root, "filtered", prof_view_is_partial(from->view) || from->view->pid != 0);

    if (profile->verdict.outcome != PROF_OUTCOME_NONE) {
        add_verdict(prof_json_object(root, "verdict"), &profile->verdict);
    }
    if (profile->growth.is_known) {
        prof_json memory = prof_json_object(root, "memory");
        prof_json_integer(memory, profile->duration_ns > 0 ? "rss_growth_bytes" : "rss_bytes",
                          profile->growth.rss);
        prof_json_integer(memory, "explained_bytes", profile->growth.explained);
        prof_json_integer(memory, "unexplained_bytes",
                          profile->growth.rss - profile->growth.explained);
    }

    if (profile->label_names.count > 0) {
        prof_json names = prof_json_array(root, "labels");
        for (uint32_t i = 0; i < profile->label_names.count; i++) {
            prof_json_text(names, NULL, prof_map_key(&profile->label_names, i));
        }
    }

    prof_json notes = prof_json_array(root, "notes");
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        prof_json_text(notes, NULL, PROF_ITEMS(&profile->notes, const char *)[i]);
    }
}

static void add_labels(prof_json object, prof_profile *profile, const prof_labels *labels,
                       const prof_view *by)
{
    for (size_t i = 0; i < by->group_count; i++) {
        prof_group group = by->groups[i];
        if (group == PROF_GROUP_SERVER || group == PROF_GROUP_LOCATION) {
            prof_json_text(object, prof_group_names[group],
                           group == PROF_GROUP_SERVER ? labels->server : labels->location);
        } else if (group == PROF_GROUP_ACTIVITY) {
            prof_json_text(object, prof_group_names[group], prof_activity_names[labels->activity]);
        } else if (group >= PROF_GROUP_TAG) {
            prof_json_text(object, prof_group_name(by, group),
                           prof_label_text(profile, labels, group));
        } else {
            prof_json_integer(object, prof_group_names[group],
                              group == PROF_GROUP_PID ? labels->pid : labels->thread);
        }
    }
}

static void add_activity(prof_json array, const report *from, const prof_label_total *row)
{
    prof_json object = prof_json_object(array, NULL);

    prof_json_text(object, "name", prof_activity_names[row->labels.activity]);
    prof_json_integer(object, "total", row->total);
    add_change(object, from, "", row->total, row->base_total);
    prof_json_integer(object, "samples", row->samples);
    add_ratio(object, "per_request", (double)row->total, row->requests);
}

/* Adds the `activities` of all, and of each location. `lists` has the locations' arrays. */
static void add_activities(prof_json root, const report *from, const prof_map *lists)
{
    const prof_buffer *all = &from->summary.activities;
    const prof_buffer *located = &from->summary.location_activities;
    prof_json array = prof_json_array(root, "activities");

    for (size_t i = 0; i < PROF_ITEM_COUNT(all, prof_label_total); i++) {
        add_activity(array, from, &PROF_ITEMS(all, prof_label_total)[i]);
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(located, prof_label_total); i++) {
        const prof_label_total *row = &PROF_ITEMS(located, prof_label_total)[i];
        const char *key[] = {row->labels.server, row->labels.location};
        uint32_t index = prof_map_find(lists, key, sizeof(key));

        if (index != PROF_NO_INDEX) {
            add_activity(*(prof_json *)prof_map_value(lists, index), from, row);
        }
    }
}

static prof_json add_label_total(prof_json array, const report *from, const prof_label_total *row,
                                 const prof_view *by)
{
    prof_json object = prof_json_object(array, NULL);

    add_labels(object, from->profile, &row->labels, by);
    prof_json_integer(object, "total", row->total);
    add_change(object, from, "", row->total, row->base_total);
    prof_json_integer(object, "samples", row->samples);
    if (!prof_view_has_requests(by)) {
        return object;
    }
    prof_json_integer(object, "requests", row->requests);
    add_ratio(object, "per_request", (double)row->total, row->requests);
    if (from->profile->base_id != 0) {
        prof_json_integer(object, "base_requests", row->base_requests);
        add_ratio(object, "base_per_request", (double)row->base_total, row->base_requests);
    }
    if (row->requests > 0 && row->base_requests > 0) {
        add_margin(object, "per_request_",
                   prof_compare_per_request(from->profile->noise, row->total, row->requests,
                                            row->base_total, row->base_requests),
                   6);
    }
    return object;
}

static void add_places(prof_json array, const prof_buffer *places, const prof_labels *labels)
{
    for (const prof_place *at = NULL; (at = prof_places_next(places, labels, at)) != NULL;) {
        prof_json object = prof_json_object(array, NULL);

        prof_json_text(object, "file", at->file);
        prof_json_integer(object, "line", at->line);
    }
}

static void add_locations(prof_json root, const report *from)
{
    static const prof_view by = {.groups = {PROF_GROUP_SERVER, PROF_GROUP_LOCATION},
                                 .group_count = 2};
    const prof_buffer *rows = &from->summary.locations;
    bool has_activities = from->profile->event == PROF_EVENT_CPU;
    prof_json array = prof_json_array(root, "locations");
    prof_map lists = PROF_MAP_OF(prof_json);

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_label_total); i++) {
        const prof_label_total *row = &PROF_ITEMS(rows, prof_label_total)[i];
        const char *key[] = {row->labels.server, row->labels.location};
        prof_json object = add_label_total(array, from, row, &by);
        prof_json *list = has_activities ? prof_map_slot(&lists, key, sizeof(key), NULL) : NULL;

        add_places(prof_json_array(object, "config"), &from->places, &row->labels);
        if (list != NULL) {
            *list = prof_json_array(object, "activities");
        }
        if (from->profile->event == PROF_EVENT_LATENCY && rows == &from->summary.locations) {
            prof_latency_json_location(object, from->profile, &from->latency, &row->labels);
        }
    }
    if (has_activities) {
        add_activities(root, from, &lists);
    }
    root.out->failed |= lists.failed;
    prof_map_free(&lists);
}

static void add_groups(prof_json array, const report *from)
{
    const prof_buffer *rows = &from->summary.groups;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_label_total); i++) {
        add_label_total(array, from, &PROF_ITEMS(rows, prof_label_total)[i], from->view);
    }
}

static void add_workers(prof_json array, const report *from)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&from->summary.workers, prof_worker_total); i++) {
        const prof_worker_total *row = &PROF_ITEMS(&from->summary.workers, prof_worker_total)[i];
        prof_json object = prof_json_object(array, NULL);

        prof_json_integer(object, "pid", row->worker.pid);
        prof_json_text(object, "state", prof_worker_state_name(row->worker.state));
        prof_json_bool(object, "delivered", row->worker.delivered);
        prof_draining_json(object, from->profile, row->worker.pid);
        prof_json_integer(object, "total", row->total);
        add_change(object, from, "", row->total, row->base_total);
        prof_json_integer(object, "samples", row->samples);
        if (row->worker.rss_after > 0) {
            prof_json_integer(object, "rss_before_bytes", row->worker.rss_before);
            prof_json_integer(object, "rss_after_bytes", row->worker.rss_after);
        }
        if (row->worker.kernel_cpu_ns >= 0) {
            prof_json_integer(object, "kernel_cpu_ns", row->worker.kernel_cpu_ns);
        } else {
            add_null(object, "kernel_cpu_ns");
        }
    }
}

static void add_place(prof_json object, const prof_function *function, uint32_t line)
{
    prof_json_text(object, "language", function->object_name);
    prof_json_text(object, "file", function->file[0] != '\0' ? function->file : NULL);
    if (line != 0) {
        prof_json_integer(object, "line", line);
    } else {
        add_null(object, "line");
    }
}

static void add_script_lines(prof_json array, const report *from)
{
    const prof_buffer *rows = &from->summary.script_lines;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_script_line_total); i++) {
        const prof_script_line_total *row = &PROF_ITEMS(rows, prof_script_line_total)[i];
        const prof_function *function = prof_profile_function(from->profile, row->at.function);
        prof_json object = prof_json_object(array, NULL);

        prof_json_text(object, "function", function->name);
        add_place(object, function, row->at.line);
        prof_json_text(object, "inside", row->at.callee);
        prof_json_integer(object, "total", row->total);
        add_change(object, from, "", row->total, row->base_total);
    }
}

static void add_code_totals(prof_json array, const report *from, const prof_buffer *rows)
{
    static const char *const namings[] = {
        [PROF_NAMED_BY_SYMBOL] = "symbol", [PROF_NAMED_BY_ROLE] = "role",
        [PROF_NAMED_BY_OFFSET] = "offset", [PROF_NAMED_BY_MARKER] = "marker",
        [PROF_NAMED_BY_SCRIPT] = "script",
    };

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_code_total); i++) {
        const prof_code_total *row = &PROF_ITEMS(rows, prof_code_total)[i];
        prof_json object = prof_json_object(array, NULL);

        prof_json_text(object, "name", row->name);
        if (rows == &from->summary.functions) {
            prof_json_text(object, "object", row->object_name);
            prof_json_text(object, "naming", namings[row->naming]);
        }
        if (row->naming == PROF_NAMED_BY_OFFSET) {
            prof_json_text(object, "caller", row->caller);
        }
        if (row->naming == PROF_NAMED_BY_SCRIPT) {
            const prof_function *function = prof_profile_function(from->profile, row->function);
            add_place(object, function, function->first_line);
        }
        prof_json_integer(object, "self", row->self);
        prof_json_integer(object, "total", row->total);
        add_change(object, from, "self_", row->self, row->base_self);
        add_change(object, from, "", row->total, row->base_total);
    }
}

bool prof_render_json(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    report from = {.profile = profile, .view = view};
    const prof_summary *summary = &from.summary;
    bool is_latency = profile->event == PROF_EVENT_LATENCY;
    bool written = prof_summary_build(&from.summary, profile, view) &&
                   prof_places_load(&from.places, profile) &&
                   (!is_latency || prof_latency_build(&from.latency, profile));

    if (written) {
        prof_json root = prof_json_begin(out);
        add_heading(root, &from);
        add_locations(root, &from);
        if (view->group_count > 0) {
            add_groups(prof_json_array(root, "groups"), &from);
        }
        if (is_latency) {
            prof_latency_json(root, profile, &from.latency);
        }
        add_workers(prof_json_array(root, "workers"), &from);
        prof_processes_json(root, profile);
        add_code_totals(prof_json_array(root, "libraries"), &from, &summary->libraries);
        add_code_totals(prof_json_array(root, "functions"), &from, &summary->functions);
        if (profile->has_scripts) {
            add_script_lines(prof_json_array(root, "script_lines"), &from);
        }
        written = prof_json_finish(root);
    }
    prof_summary_free(&from.summary);
    prof_latency_free(&from.latency);
    prof_buffer_free(&from.places);
    return written;
}
