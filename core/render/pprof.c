/* profile.proto, gzipped and fully symbolized. Ids start from 1, in order of first use. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "profile/activity.h"
#include "profile/margin.h"
#include "profile/tags.h"
#include "render/address.h"
#include "render/gzip.h"
#include "render/merge.h"
#include "render/pprof_fields.h"
#include "render/render.h"

typedef struct {
    uint32_t id;
    bool has_files;
    bool has_lines;
} mapping;

/* pprof keeps the file in the function, so code inlined from a header makes a second one. */
typedef struct {
    const prof_function *function;
    const char *file;
} function_key;

typedef struct {
    size_t most_samples;
    size_t most_bytes;       /* before gzip */
    size_t most_labels;      /* distinct sets of them */
    bool opens_on_allocated; /* where a heap profile has both amounts */
    bool is_saved;           /* it has the profiler's own fields */
    bool by_duration;
} style;

typedef struct {
    prof_profile *profile;
    style style;
    prof_view labelled;    /* groups by the labels to write */
    bool shows_activities; /* of whole stacks too */
    size_t folded_labels;
    prof_buffer out;
    prof_map strings;
    prof_map functions;     /* a set of function_key */
    mapping *mappings;      /* by object, then the markers' */
    uint32_t *location_ids; /* by site; 0 if unused */
    prof_buffer used_sites; /* of uint32_t, by location id */
} writer;

static void write_string(writer *to, unsigned field, const char *text)
{
    prof_protobuf_integer(&to->out, field, prof_map_put(&to->strings, text, strlen(text), NULL));
}

/* Writes one of the profiler's own fields. */
static void write_own(writer *to, unsigned field, uint64_t value)
{
    prof_protobuf_integer(&to->out, field, to->style.is_saved ? value : 0);
}

static void write_type(writer *to, unsigned field, const char *name, prof_unit unit)
{
    size_t message = prof_protobuf_open(&to->out, field);
    write_string(to, TYPE_NAME, name);
    write_string(to, TYPE_UNIT, prof_unit_name(unit));
    prof_protobuf_close(&to->out, message);
}

/* Go's heap profiles have four values: what was allocated, then what is live. */
static bool has_four_values(const prof_profile *profile)
{
    return profile->event == PROF_EVENT_HEAP && profile->has_allocated && profile->base_id == 0;
}

static void write_sample_types(writer *to, const prof_event_info *event)
{
    write_type(to, SAMPLE_TYPE, event->count_type, PROF_UNIT_COUNT);
    write_type(to, SAMPLE_TYPE, event->value_type, event->unit);
}

static void write_heading(writer *to, const prof_view *view)
{
    prof_profile *profile = to->profile;
    const prof_event_info *event = &prof_events[profile->event];
    const prof_event_info *opening = event;

    if (has_four_values(profile)) {
        write_sample_types(to, &prof_events[PROF_EVENT_ALLOC]);
        opening = to->style.opens_on_allocated ? &prof_events[PROF_EVENT_ALLOC] : event;
    }
    write_sample_types(to, event);
    write_string(to, DEFAULT_SAMPLE_TYPE,
                 view->by_count ? opening->count_type : opening->value_type);
    write_type(to, PERIOD_TYPE, event->unit == PROF_UNIT_BYTES ? "space" : event->value_type,
               event->unit);
    prof_protobuf_integer(&to->out, PERIOD, (uint64_t)profile->period);
    prof_protobuf_integer(&to->out, TIME_NANOS, (uint64_t)profile->started_unix_ns);
    prof_protobuf_integer(&to->out, DURATION_NANOS, (uint64_t)profile->duration_ns);
    if (profile->base_id == PROF_BASE_POSTED) {
        write_string(to, COMMENT, "This profile minus the posted one.");
    } else if (profile->base_id != 0 && profile->id == 0) {
        write_string(to, COMMENT, "The continuous recording minus its base.");
    } else if (profile->base_id != 0) {
        write_string(to, COMMENT,
                     prof_profile_printf(profile, "Capture %" PRIu64 " minus capture %" PRIu64 ".",
                                         profile->id, profile->base_id));
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        write_string(to, COMMENT, PROF_ITEMS(&profile->notes, const char *)[i]);
    }
}

static uint32_t location_id(writer *to, uint32_t site)
{
    if (to->location_ids[site] == 0) {
        prof_buffer_append(&to->used_sites, &site, sizeof(site));
        to->location_ids[site] = (uint32_t)PROF_ITEM_COUNT(&to->used_sites, uint32_t);
    }
    return to->location_ids[site];
}

static void write_amount(writer *to, prof_amount amount)
{
    prof_protobuf_varint(&to->out, (uint64_t)amount.count);
    prof_protobuf_varint(&to->out, (uint64_t)amount.value);
}

static void write_label(writer *to, const char *key, const char *text)
{
    size_t message = prof_protobuf_open(&to->out, SAMPLE_LABEL);

    write_string(to, LABEL_KEY, key);
    write_string(to, LABEL_TEXT, text);
    prof_protobuf_close(&to->out, message);
}

static void write_stack(writer *to, const uint32_t *sites, size_t depth)
{
    size_t part = prof_protobuf_open(&to->out, SAMPLE_LOCATIONS);

    for (size_t i = 0; i < depth; i++) {
        uint32_t site = sites[to->labelled.reverse ? depth - 1 - i : i];
        prof_protobuf_varint(&to->out, location_id(to, site));
    }
    prof_protobuf_close(&to->out, part);
}

static void write_sample(writer *to, const prof_sample *sample)
{
    size_t message = prof_protobuf_open(&to->out, SAMPLE);

    write_stack(to, sample->sites, sample->depth);
    write_own(to, SAMPLE_DURATION_CLASS, sample->duration_class);

    size_t part = prof_protobuf_open(&to->out, SAMPLE_VALUES);
    if (has_four_values(to->profile)) {
        write_amount(to, sample->allocated);
    }
    /* A difference is after minus before, as `pprof -base` would leave it. */
    write_amount(to, (prof_amount){sample->amount.count - sample->base.count,
                                   sample->amount.value - sample->base.value});
    prof_protobuf_close(&to->out, part);

    for (size_t i = 0; i < to->labelled.group_count; i++) {
        prof_group group = to->labelled.groups[i];

        if (group != PROF_GROUP_ACTIVITY || to->shows_activities ||
            prof_sample_is_folded(to->profile, sample)) {
            write_label(to, prof_group_names[group],
                        prof_label_text(to->profile, &sample->labels, group));
        }
    }
    if (prof_compare(to->profile->noise, prof_view_weigh(&to->labelled, sample->amount),
                     prof_view_weigh(&to->labelled, sample->base))
            .is_chance) {
        write_label(to, "change", "within-chance");
    }
    const char *tags = sample->labels.tags;
    for (prof_tag_pair tag; prof_tags_next(to->profile, &tags, &tag);) {
        write_label(to, tag.name, tag.value);
    }
    prof_protobuf_close(&to->out, message);
}

static void write_samples(writer *to, const prof_map *merged)
{
    for (uint32_t i = 0; i < merged->count; i++) {
        const prof_sample *sample = prof_map_value(merged, i);
        if (!prof_sample_is_empty(sample)) {
            write_sample(to, sample);
        }
    }
}

static void write_slowest(writer *to)
{
    const prof_buffer *requests = &to->profile->latency.slowest;

    for (size_t i = 0; i < PROF_ITEM_COUNT(requests, prof_slow_request); i++) {
        const prof_slow_request *request = &PROF_ITEMS(requests, prof_slow_request)[i];

        prof_extension_write_slow(&to->out, request);
        for (size_t j = request->first_part; j < request->first_part + request->part_count; j++) {
            const prof_slow_part *part =
                &PROF_ITEMS(&to->profile->latency.parts, prof_slow_part)[j];
            size_t message = prof_protobuf_open(&to->out, SLOW_PART);

            write_stack(to, part->sites, part->depth);
            size_t values = prof_protobuf_open(&to->out, SAMPLE_VALUES);
            write_amount(to, (prof_amount){0, part->ns});
            prof_protobuf_close(&to->out, values);
            prof_protobuf_close(&to->out, message);
        }
    }
}

static mapping *mapping_of(const writer *to, uint32_t object)
{
    return &to->mappings[object != PROF_NO_INDEX ? object : to->profile->objects.count];
}

static void write_mapping(writer *to, const mapping *entry, const prof_object *object)
{
    size_t message = prof_protobuf_open(&to->out, MAPPING);

    prof_protobuf_integer(&to->out, MAPPING_ID, entry->id);
    prof_protobuf_integer(&to->out, MAPPING_START, object->base + object->identity.text_start);
    prof_protobuf_integer(&to->out, MAPPING_LIMIT, object->base + object->identity.text_end);
    prof_protobuf_integer(&to->out, MAPPING_OFFSET, object->identity.text_offset);
    write_string(to, MAPPING_FILE, object->path);
    write_string(to, MAPPING_BUILD_ID, object->build_id);
    /* Without this, pprof asks the server for names at /symbolz, outside the mount point. */
    prof_protobuf_integer(&to->out, MAPPING_HAS_FUNCTIONS, true);
    prof_protobuf_integer(&to->out, MAPPING_HAS_FILES, entry->has_files);
    prof_protobuf_integer(&to->out, MAPPING_HAS_LINES, entry->has_lines);
    write_own(to, MAPPING_IS_MAIN, object->identity.is_main);
    write_own(to, MAPPING_FINGERPRINT, object->identity.fingerprint);
    write_own(to, MAPPING_TEXT_START, object->identity.text_start);
    prof_protobuf_close(&to->out, message);
}

static void write_mappings(writer *to)
{
    static const prof_object markers = {.identity.text_end = PROF_MARKERS_SIZE,
                                        .path = MARKERS_FILE,
                                        .build_id = "",
                                        .base = PROF_MARKERS_START};
    uint32_t last_id = 0;

    for (uint32_t i = 0; i < to->profile->sites.count; i++) {
        const prof_site *site = prof_profile_site(to->profile, i);
        mapping_of(to, site->object)->has_files |= site->file[0] != '\0';
        mapping_of(to, site->object)->has_lines |= site->line != 0;
    }
    for (int main_pass = 1; main_pass >= 0; main_pass--) {
        for (uint32_t i = 0; i < to->profile->objects.count; i++) {
            const prof_object *object = prof_profile_object(to->profile, i);
            if ((object->identity.is_main != 0) == main_pass) {
                to->mappings[i].id = ++last_id;
                write_mapping(to, &to->mappings[i], object);
            }
        }
    }
    mapping_of(to, PROF_NO_INDEX)->id = last_id + 1;
    write_mapping(to, mapping_of(to, PROF_NO_INDEX), &markers);
}

static void write_locations(writer *to)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&to->used_sites, uint32_t); i++) {
        const prof_site *site =
            prof_profile_site(to->profile, PROF_ITEMS(&to->used_sites, uint32_t)[i]);
        function_key key = {prof_profile_function(to->profile, site->function), site->file};
        size_t message = prof_protobuf_open(&to->out, LOCATION);

        prof_protobuf_integer(&to->out, LOCATION_ID, i + 1);
        prof_protobuf_integer(&to->out, LOCATION_MAPPING, mapping_of(to, site->object)->id);
        prof_protobuf_integer(&to->out, LOCATION_ADDRESS, prof_site_address(to->profile, site));
        size_t line = prof_protobuf_open(&to->out, LOCATION_LINE);
        prof_protobuf_integer(&to->out, LINE_FUNCTION,
                              prof_map_put(&to->functions, &key, sizeof(key), NULL) + 1);
        prof_protobuf_integer(&to->out, LINE_NUMBER, site->line);
        prof_protobuf_close(&to->out, line);
        write_own(to, LOCATION_IS_ENTRY, site->is_entry);
        prof_protobuf_close(&to->out, message);
    }
}

static void write_functions(writer *to)
{
    for (uint32_t i = 0; i < to->functions.count; i++) {
        const function_key *key = prof_map_key(&to->functions, i);
        const prof_function *function = key->function;
        size_t message = prof_protobuf_open(&to->out, FUNCTION);

        prof_protobuf_integer(&to->out, FUNCTION_ID, i + 1);
        write_string(to, FUNCTION_NAME, function->name);
        /* Given two equal names, pprof takes brackets for C++ and cuts out what they hold. */
        if (function->naming != PROF_NAMED_BY_SCRIPT &&
            (function->linker_name != function->name || strpbrk(function->name, "<(") == NULL)) {
            write_string(to, FUNCTION_SYSTEM_NAME, function->linker_name);
        }
        write_string(to, FUNCTION_FILE, key->file);
        prof_protobuf_integer(&to->out, FUNCTION_START_LINE, function->first_line);
        if (to->style.is_saved) {
            write_string(to, FUNCTION_NAMING, prof_naming_name(function->naming));
            write_string(to, FUNCTION_OBJECT, function->object_name);
            write_string(to, FUNCTION_LINKER_NAME, function->linker_name);
        }
        prof_protobuf_close(&to->out, message);
    }
}

static void write_profile(writer *to, const prof_view *view, const prof_map *merged, size_t folded)
{
    prof_map_put(&to->strings, "", 0, NULL);
    if (to->style.is_saved) {
        prof_extension_write(&to->out, to->profile, view->reverse);
    }
    write_heading(to, view);
    if (folded > 0 && to->style.is_saved) {
        write_string(to, COMMENT,
                     "To keep the saved profile small, the lightest stacks are under " PROF_FOLDED
                     ".");
    } else if (folded > 0) {
        write_string(
            to, COMMENT,
            prof_profile_printf(to->profile,
                                "The %zu lightest stacks are under " PROF_FOLDED
                                ", to stay within scrapers' limits. /profile has them all.",
                                folded));
    }
    if (to->folded_labels > 0) {
        write_string(to, COMMENT,
                     prof_profile_printf(to->profile,
                                         "The %zu lightest locations are labelled " PROF_FOLDED
                                         ", to stay within scrapers' limits.",
                                         to->folded_labels));
    }
    write_samples(to, merged);
    if (to->style.is_saved) {
        write_slowest(to);
    }
    write_mappings(to);
    write_locations(to);
    write_functions(to);
    for (uint32_t i = 0; i < to->strings.count; i++) {
        prof_protobuf_bytes(&to->out, STRING_TABLE, prof_map_key(&to->strings, i),
                            prof_map_key_length(&to->strings, i));
    }
    to->out.failed |= to->strings.failed || to->functions.failed || to->used_sites.failed ||
                      prof_profile_failed(to->profile);
}

static prof_view labels_to_write(const prof_view *view, style with)
{
    prof_view labelled = {.by_count = view->by_count, .reverse = view->reverse, .keeps_tags = true};

    for (prof_group group = 0; group < PROF_GROUP_END; group++) {
        if (group == PROF_GROUP_SERVER || group == PROF_GROUP_LOCATION ||
            (group == PROF_GROUP_ACTIVITY && with.is_saved) || prof_view_groups_by(view, group)) {
            labelled.groups[labelled.group_count++] = group;
        }
    }
    return labelled;
}

/* Returns the message, and sets how many samples it has. */
static prof_buffer encode(prof_profile *profile, const prof_view *view, style with, size_t *samples)
{
    writer to = {.profile = profile,
                 .style = with,
                 .labelled = labels_to_write(view, with),
                 .shows_activities = prof_view_groups_by(view, PROF_GROUP_ACTIVITY)};
    prof_map merged = (with.by_duration ? prof_merge_samples_by_duration
                                        : prof_merge_samples)(profile, &to.labelled);

    /* Values go before stacks or locations do. */
    prof_fold_tags(profile, &merged, with.most_samples);
    to.folded_labels = prof_fold_labels(profile, &merged, with.most_labels);
    size_t folded = prof_fold_samples(profile, &merged, with.most_samples,
                                      with.is_saved ? with.most_samples : 0);

    to.mappings = prof_alloc((size_t)profile->objects.count + 1, sizeof(mapping));
    to.location_ids = prof_alloc(profile->sites.count, sizeof(uint32_t));
    to.out.failed = merged.failed || to.mappings == NULL || to.location_ids == NULL;
    if (!to.out.failed) {
        write_profile(&to, view, &merged, folded);
    }
    *samples = merged.count;
    prof_map_free(&merged);
    prof_map_free(&to.strings);
    prof_map_free(&to.functions);
    prof_free(to.mappings);
    prof_free(to.location_ids);
    prof_buffer_free(&to.used_sites);
    return to.out;
}

static bool render(prof_profile *profile, const prof_view *view, style with, prof_buffer *out)
{
    size_t samples;
    prof_buffer message = encode(profile, view, with, &samples);

    while (!message.failed && message.length > with.most_bytes && samples > 1 &&
           with.most_samples > 1) {
        samples = samples < with.most_samples ? samples : with.most_samples;
        /* A tenth less than would just fit, if all samples were the same size. */
        with.most_samples = (size_t)(0.9 * (double)(samples - 1) * (double)with.most_bytes /
                                     (double)message.length) +
                            1;
        prof_buffer_free(&message);
        message = encode(profile, view, with, &samples);
    }
    bool written = prof_gzip(out, &message);
    prof_buffer_free(&message);
    return written;
}

bool prof_render_pprof(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    return render(profile, view, (style){SIZE_MAX, SIZE_MAX, SIZE_MAX, .is_saved = true}, out);
}

bool prof_saved_write(prof_profile *profile, size_t most_samples, prof_buffer *out)
{
    prof_view view = {.groups = {PROF_GROUP_PID, PROF_GROUP_THREAD}, .group_count = 2};
    size_t most = most_samples < PROF_SAVED_MOST_ROWS / 4 ? most_samples : PROF_SAVED_MOST_ROWS / 4;

    /* An activity follows from its stack, so only a folded one has to be told. */
    return (prof_profile_sample_count(profile) <= most || prof_assign_activities(profile)) &&
           render(profile, &view,
                  (style){most, PROF_SAVED_MOST_BYTES, SIZE_MAX, .is_saved = true,
                          .by_duration = true},
                  out);
}

bool prof_render_scrape(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    return render(profile, view,
                  (style){PROF_SCRAPE_MOST_SAMPLES, PROF_SCRAPE_MOST_BYTES, PROF_SCRAPE_MOST_LABELS,
                          .opens_on_allocated = false},
                  out);
}

bool prof_render_allocs_scrape(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    return render(profile, view,
                  (style){PROF_SCRAPE_MOST_SAMPLES, PROF_SCRAPE_MOST_BYTES, PROF_SCRAPE_MOST_LABELS,
                          .opens_on_allocated = true},
                  out);
}
