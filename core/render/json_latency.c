#include "profile/tags.h"
#include "render/latency.h"

#include "profile/margin.h"

static void add_time(prof_json object, const char *name, const prof_percentiles *of, int64_t ns)
{
    if (of->requests > 0) {
        prof_json_integer(object, name, ns);
    } else {
        prof_json_text(object, name, NULL);
    }
}

static void add_percentiles(prof_json object, const prof_percentiles *times)
{
    prof_json_integer(object, "in_flight", times->in_flight);
    add_time(object, "p50_ns", times, times->p50_ns);
    add_time(object, "p90_ns", times, times->p90_ns);
    add_time(object, "p99_ns", times, times->p99_ns);
    add_time(object, "max_ns", times, times->max_ns);
}

static void add_causes(prof_json array, const prof_latency_summary *summary, prof_causes causes,
                       bool has_samples, const prof_noise *noise)
{
    for (size_t i = 0; i < causes.count; i++) {
        const prof_latency_cause *cause = prof_cause_at(summary, causes, i);
        prof_json object = prof_json_object(array, NULL);

        prof_json_text(object, "name", cause->name);
        prof_json_integer(object, "total_ns", cause->ns);
        if (noise != NULL) {
            prof_change change = prof_compare(*noise, cause->ns, cause->base_ns);

            prof_json_integer(object, "base_total_ns", cause->base_ns);
            prof_json_decimal(object, "margin_ns", change.margin, 0);
            prof_json_bool(object, "within_chance", change.is_chance);
        }
        if (has_samples) {
            prof_json_integer(object, "samples", cause->samples);
        }
    }
}

void prof_latency_json_location(prof_json object, const prof_profile *profile,
                                const prof_latency_summary *summary, const prof_labels *labels)
{
    static const prof_location_latency nothing;
    const prof_location_latency *row = prof_latency_of(summary, labels);

    row = row != NULL ? row : &nothing;
    add_percentiles(object, &row->times);
    if (profile->base_id != 0) {
        add_time(object, "base_p50_ns", &row->base, row->base.p50_ns);
        add_time(object, "base_p90_ns", &row->base, row->base.p90_ns);
        add_time(object, "base_p99_ns", &row->base, row->base.p99_ns);
        add_time(object, "base_max_ns", &row->base, row->base.max_ns);
    }
    add_causes(prof_json_array(object, "causes"), summary, row->causes, true,
               profile->base_id != 0 ? &profile->noise : NULL);
    add_causes(prof_json_array(object, "tail_causes"), summary, row->tail, true, NULL);
}

static void add_tags(prof_json object, prof_profile *profile, const char *tags)
{
    for (prof_tag_pair tag; prof_tags_next(profile, &tags, &tag);) {
        prof_json_text(object, tag.name, tag.value);
    }
}

static void add_slowest(prof_json array, prof_profile *profile, const prof_latency_summary *summary)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&summary->slowest, prof_slow_breakdown); i++) {
        const prof_slow_breakdown *row = &PROF_ITEMS(&summary->slowest, prof_slow_breakdown)[i];
        const prof_slow_request *request = row->request;
        prof_json object = prof_json_object(array, NULL);

        prof_json_text(object, "server", request->labels.server);
        prof_json_text(object, "location", request->labels.location);
        prof_json_integer(object, "pid", request->labels.pid);
        if (request->labels.tags != NULL) {
            add_tags(prof_json_object(object, "labels"), profile, request->labels.tags);
        }
        prof_json_seconds(object, "started", request->started_unix_ns);
        prof_json_integer(object, "duration_ns", request->duration_ns);
        prof_json_integer(object, "outside_capture_ns", request->duration_ns - request->covered_ns);
        prof_json_bool(object, "in_flight", request->status == 0);
        if (request->status > 0) {
            prof_json_integer(object, "status", request->status);
        } else {
            prof_json_text(object, "status", NULL);
        }
        add_causes(prof_json_array(object, "causes"), summary, row->causes, false, NULL);
    }
}

static void add_upgraded(prof_json array, const prof_latency_summary *summary)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&summary->locations, prof_location_latency); i++) {
        const prof_location_latency *row =
            &PROF_ITEMS(&summary->locations, prof_location_latency)[i];

        if (row->upgraded.requests > 0) {
            prof_json object = prof_json_object(array, NULL);

            prof_json_text(object, "server", row->server);
            prof_json_text(object, "location", row->location);
            prof_json_integer(object, "connections", row->upgraded.requests);
            add_percentiles(object, &row->upgraded);
        }
    }
}

void prof_latency_json(prof_json root, prof_profile *profile, const prof_latency_summary *summary)
{
    prof_json_integer(root, "slower_ns", profile->latency.slower_ns);
    prof_json_integer(root, "requests", summary->times.requests);
    add_percentiles(root, &summary->times);
    add_causes(prof_json_array(root, "causes"), summary, summary->causes, true,
               profile->base_id != 0 ? &profile->noise : NULL);
    add_slowest(prof_json_array(root, "slowest"), profile, summary);
    add_upgraded(prof_json_array(root, "upgraded"), summary);
}
