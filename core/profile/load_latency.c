/*
 * Every request is counted, but only some are seen in flight. Those that were seen stand for all of
 * their location that took about as long: a stratum. One in which none was seen is [unsampled].
 */
#include "profile/load_latency.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/parse.h"
#include "capture/durations.h"
#include "host/host.h"

#define WHOLE_LOCATION UINT64_MAX

typedef struct {
    struct prof_load *load;
    prof_profile *profile;
    bool is_base;
    double scale;
    int64_t total; /* of all amounts, which garbage could make overflow */
    prof_map strata;
    bool lacks_pids;
} reader;

typedef struct {
    double covered_ns;
    double sampled_ns; /* in a whole location: what was lost, and so has no class */
} stratum;

static stratum *stratum_of(reader *read, const prof_labels *labels, uint64_t doubling)
{
    static stratum nowhere;
    uint64_t key[] = {(uintptr_t)labels->server, (uintptr_t)labels->location, doubling};
    stratum *found = prof_map_slot(&read->strata, key, sizeof(key), NULL);

    return found != NULL ? found : &nowhere;
}

static uint64_t doubling_of(uint32_t duration_class)
{
    return duration_class / PROF_CLASSES_IN_DOUBLING;
}

static bool is_amount(reader *read, int64_t amount)
{
    return amount >= 0 && (double)amount * read->scale <= (double)PROF_MAX_AMOUNT &&
           amount <= PROF_MAX_AMOUNT &&
           (read->total += amount + (int64_t)((double)amount * read->scale)) < PROF_MAX_TOTAL;
}

static bool visit_durations(void *context, const prof_record *record)
{
    reader *read = context;
    prof_durations_key key;

    memcpy(&key, record->key, sizeof(key));
    prof_durations row = {
        .bucket = key.bucket,
        .is_upgraded = key.is_upgraded != 0,
        .is_base = read->is_base,
        .count = record->values[PROF_DURATIONS_COUNT],
        .in_flight = record->values[PROF_DURATIONS_IN_FLIGHT],
        .total_ns = record->values[PROF_DURATIONS_TOTAL],
        .max_ns = record->values[PROF_DURATIONS_MAX],
        .covered_ns = record->values[PROF_DURATIONS_COVERED],
    };
    for (size_t i = 0; i < PROF_DURATIONS_VALUES; i++) {
        if (!is_amount(read, record->values[i])) {
            return false;
        }
    }
    if (record->key_size != sizeof(key) || key.bucket >= PROF_DURATION_BUCKETS ||
        !prof_load_labels(read->load, key.label, key.pid, 0, &row.labels)) {
        return false;
    }
    read->lacks_pids |= key.pid == 0;
    prof_buffer_append(&read->profile->latency.durations, &row, sizeof(row));
    return true;
}

static bool add_part(reader *read, const uint32_t *sites, size_t depth, int64_t ns)
{
    prof_map *stacks = &read->profile->stacks;
    uint32_t stack = depth > 0 && sites[0] != PROF_NO_INDEX
                         ? prof_map_put(stacks, sites, depth * sizeof(*sites), NULL)
                         : PROF_NO_INDEX;

    if (stack == PROF_NO_INDEX || !is_amount(read, ns)) {
        return false;
    }
    prof_slow_part part = {prof_map_key(stacks, stack), (uint32_t)depth, ns};
    prof_buffer_append(&read->profile->latency.parts, &part, sizeof(part));
    return true;
}

static bool visit_slow_request(void *context, const prof_record *record)
{
    const size_t head = offsetof(prof_slow_request_key, parts);
    reader *read = context;
    prof_slow_request_key key;
    uint32_t sites[PROF_MAX_DEPTH];

    if (record->key_size < head || record->key_size > sizeof(key)) {
        return false;
    }
    memcpy(&key, record->key, record->key_size);
    size_t count = (record->key_size - head) / sizeof(*key.parts);
    prof_slow_request row = {
        .status = key.status,
        .started_unix_ns = key.started_unix_ns,
        .duration_ns = key.duration_ns,
        .covered_ns = key.covered_ns,
        .first_part = PROF_ITEM_COUNT(&read->profile->latency.parts, prof_slow_part),
        .part_count = count > 0 ? count : 1,
    };
    bool is_sound =
        is_amount(read, key.duration_ns) && is_amount(read, key.covered_ns) &&
        prof_load_labels(read->load, key.label, key.pid, (prof_ref)key.tags, &row.labels);

    for (size_t i = 0; i < count && is_sound; i++) {
        prof_ref stack = (prof_ref)key.parts[i].stack;
        size_t depth = prof_load_stack(read->load, stack != 0 ? 0 : PROF_FRAME_LOST, stack, sites);

        is_sound = add_part(read, sites, depth, key.parts[i].ns);
    }
    if (is_sound && count == 0) {
        is_sound =
            add_part(read, sites, prof_load_stack(read->load, PROF_FRAME_UNSAMPLED, 0, sites),
                     key.covered_ns);
    }
    prof_buffer_append(&read->profile->latency.slowest, &row, sizeof(row));
    return is_sound;
}

static int64_t *value_of(const reader *read, prof_sample *sample)
{
    return read->is_base ? &sample->base.value : &sample->amount.value;
}

/* Returns the part of a location's time that is not [lost]. */
static double kept_part(reader *read, const prof_labels *labels)
{
    const stratum *whole = stratum_of(read, labels, WHOLE_LOCATION);

    return whole->covered_ns > whole->sampled_ns ? 1 - whole->sampled_ns / whole->covered_ns : 0;
}

static void scale_samples(reader *read, size_t first)
{
    size_t count = prof_profile_sample_count(read->profile);

    for (size_t i = first; i < count; i++) {
        prof_sample *sample = prof_profile_sample(read->profile, i);

        stratum_of(read, &sample->labels,
                   sample->duration_class != 0 ? doubling_of(sample->duration_class)
                                               : WHOLE_LOCATION)
            ->sampled_ns += (double)*value_of(read, sample);
    }
    for (size_t i = first; i < count; i++) {
        prof_sample *sample = prof_profile_sample(read->profile, i);
        stratum own = *stratum_of(read, &sample->labels, doubling_of(sample->duration_class));

        /* In a running capture, samples can be a moment ahead of the counts. */
        if (sample->duration_class != 0 && own.covered_ns > 0 && own.sampled_ns > 0) {
            *value_of(read, sample) = llround((double)*value_of(read, sample) / own.sampled_ns *
                                              own.covered_ns * kept_part(read, &sample->labels));
        }
    }
}

static void add_unsampled(reader *read, const prof_durations *row)
{
    uint32_t duration_class = row->bucket / PROF_BUCKETS_IN_CLASS;
    int64_t ns = llround((double)row->covered_ns * read->scale * kept_part(read, &row->labels));

    if (ns == 0 || stratum_of(read, &row->labels, doubling_of(duration_class))->sampled_ns > 0) {
        return;
    }
    uint32_t site =
        prof_profile_add_marker_site(read->profile, prof_marker_name(PROF_FRAME_UNSAMPLED));
    prof_sample *sample = prof_profile_add_sample(read->profile, &site, 1, &row->labels);
    if (sample != NULL) {
        sample->duration_class = duration_class;
        *value_of(read, sample) = ns;
    }
}

static void count_requests(reader *read, const prof_durations *row, double *remainder)
{
    prof_requests *requests = prof_profile_add_requests(read->profile, &row->labels);
    double scaled = (double)row->count * read->scale + *remainder;
    double covered_ns = (double)row->covered_ns * read->scale;

    if (requests != NULL) {
        *(read->is_base ? &requests->base_count : &requests->count) += llround(scaled);
        *remainder = scaled - round(scaled);
    }
    stratum_of(read, &row->labels, WHOLE_LOCATION)->covered_ns += covered_ns;
    stratum_of(read, &row->labels, doubling_of(row->bucket / PROF_BUCKETS_IN_CLASS))->covered_ns +=
        covered_ns;
}

static void describe(reader *read, const prof_capture *capture)
{
    prof_profile *profile = read->profile;
    int64_t slower_ns = capture->settings.slower_ns;
    int64_t lost = capture->lost_requests;

    slower_ns = slower_ns > 0 && slower_ns <= PROF_MAX_AMOUNT ? slower_ns : 0;
    if (read->is_base) {
        if (slower_ns != profile->latency.slower_ns) {
            prof_profile_note(profile, "The base was recorded with another value of slower, so "
                                       "only the percentiles compare.");
        }
        return;
    }
    profile->latency.slower_ns = slower_ns;
    profile->latency.is_snapshot = capture->settings.duration_ns == 0;
    if (slower_ns > 0) {
        prof_profile_note(profile,
                          "Stacks are only of requests that took %s or more. Counts and "
                          "percentiles are of all.",
                          prof_format_duration(slower_ns).text);
    }
    if (read->lacks_pids) {
        prof_profile_note(profile, "To save memory, some requests were counted without their "
                                   "worker: counts and percentiles by pid leave them out.");
    }
    if (lost > 0) {
        prof_profile_note(profile,
                          "%" PRId64 " requests are missing: they ended faster than a worker could "
                          "count them, or the capture was full. Raise hz, or %s.",
                          lost, prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

bool prof_load_latency(struct prof_load *load, prof_profile *profile, const prof_capture *capture,
                       size_t first, double base_scale)
{
    reader read = {
        .load = load,
        .profile = profile,
        .is_base = base_scale != 0,
        .scale = base_scale != 0 ? base_scale : 1,
        .strata = PROF_MAP_OF(stratum),
    };
    const prof_buffer *rows = &profile->latency.durations;
    size_t first_row = PROF_ITEM_COUNT(rows, prof_durations);
    double remainder = 0;

    if (!prof_table_each(&capture->table, PROF_RECORD_DURATIONS, visit_durations, &read) ||
        (!read.is_base &&
         !prof_table_each(&capture->table, PROF_RECORD_SLOW_REQUEST, visit_slow_request, &read))) {
        return false;
    }
    for (size_t i = first_row; i < PROF_ITEM_COUNT(rows, prof_durations); i++) {
        if (!PROF_ITEMS(rows, prof_durations)[i].is_upgraded) {
            count_requests(&read, &PROF_ITEMS(rows, prof_durations)[i], &remainder);
        }
    }
    scale_samples(&read, first);
    for (size_t i = first_row; i < PROF_ITEM_COUNT(rows, prof_durations); i++) {
        add_unsampled(&read, &PROF_ITEMS(rows, prof_durations)[i]);
    }
    describe(&read, capture);
    profile->scratch.failed |= read.strata.failed;
    prof_map_free(&read.strata);
    return true;
}
