#include "profile/latency.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "capture/durations.h"

/* A location's number and one of its rows, so that sorting brings each location's together. */
typedef struct {
    uint32_t location;
    uint32_t order;
    const void *row;
} entry;

/* Which samples are of the slowest 1%: all above one class, and a part of that. */
typedef struct {
    uint32_t least_class;
    double part;
} tail;

typedef struct {
    prof_profile *profile;
    prof_latency_summary *summary;
    prof_map names;  /* a stack's address -> its cause */
    prof_map causes; /* of prof_latency_cause: those of the list in the making */
} builder;

enum {
    TIMES,
    BASE,
    UPGRADED,
    SERIES,
};

static int larger_first(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;

    return a->location != b->location ? larger_first(b->location, a->location)
                                      : larger_first(b->order, a->order);
}

static int compare_causes(const void *left, const void *right)
{
    const prof_latency_cause *a = left;
    const prof_latency_cause *b = right;
    int order = larger_first(llabs(a->ns - a->base_ns), llabs(b->ns - b->base_ns));

    return order ? order : strcmp(a->name, b->name);
}

static int compare_locations(const void *left, const void *right)
{
    const prof_location_latency *a = left;
    const prof_location_latency *b = right;
    int order = larger_first(a->causes.total_ns, b->causes.total_ns);

    order = order ? order : larger_first(a->times.p99_ns, b->times.p99_ns);
    order = order ? order : strcmp(a->server, b->server);
    return order ? order : strcmp(a->location, b->location);
}

static int compare_slow(const void *left, const void *right)
{
    const prof_slow_request *a = ((const prof_slow_breakdown *)left)->request;
    const prof_slow_request *b = ((const prof_slow_breakdown *)right)->request;
    int order = larger_first(a->duration_ns, b->duration_ns);

    return order ? order : larger_first(b->started_unix_ns, a->started_unix_ns);
}

static void add_cause(builder *build, const uint32_t *sites, uint32_t depth,
                      prof_latency_cause amount)
{
    bool is_new;
    const char **name = prof_map_slot(&build->names, &sites, sizeof(sites), &is_new);

    if (is_new) {
        *name = prof_cause_name(build->profile, sites, depth);
    }
    prof_latency_cause *sum = name != NULL && (amount.ns | amount.base_ns) != 0
                                  ? prof_map_slot(&build->causes, name, sizeof(*name), NULL)
                                  : NULL;
    if (sum != NULL) {
        *sum = (prof_latency_cause){*name, sum->ns + amount.ns, sum->base_ns + amount.base_ns,
                                    sum->samples + amount.samples};
    }
}

/* Moves the causes added since the last call into the summary. */
static prof_causes finish_causes(builder *build)
{
    prof_buffer *all = &build->summary->all_causes;
    prof_causes run = {.first = PROF_ITEM_COUNT(all, prof_latency_cause)};

    for (uint32_t i = 0; i < build->causes.count; i++) {
        const prof_latency_cause *cause = prof_map_value(&build->causes, i);

        prof_buffer_append(all, cause, sizeof(*cause));
        run.total_ns += cause->ns;
    }
    run.count = PROF_ITEM_COUNT(all, prof_latency_cause) - run.first;
    if (run.count > 0) {
        qsort(PROF_ITEMS(all, prof_latency_cause) + run.first, run.count,
              sizeof(prof_latency_cause), compare_causes);
    }
    all->failed |= build->causes.failed;
    prof_map_free(&build->causes);
    return run;
}

static void add_sample(builder *build, const prof_sample *sample)
{
    add_cause(
        build, sample->sites, sample->depth,
        (prof_latency_cause){NULL, sample->amount.value, sample->base.value, sample->amount.count});
}

static const prof_durations *durations_of(const entry *each)
{
    return each->row;
}

/* Returns the mean of the bucket that holds the request at `rank`, counted from 1. */
static int64_t at_rank(const entry *each, const entry *end, int64_t rank)
{
    while (each < end) {
        int64_t count = 0;
        double total = 0;

        for (uint32_t order = each->order; each < end && each->order == order; each++) {
            count += durations_of(each)->count;
            total += (double)durations_of(each)->total_ns;
        }
        if (count >= rank && count > 0) {
            return llround(total / (double)count);
        }
        rank -= count;
    }
    return 0;
}

static int64_t rank_of(int64_t count, int percent)
{
    return count / 100 * percent + (count % 100 * percent + 99) / 100;
}

/* The durations from `first` to `end` are of one series, and in order. */
static prof_percentiles percentiles_of(const entry *first, const entry *end)
{
    prof_percentiles found = {0};

    for (const entry *each = first; each < end; each++) {
        const prof_durations *row = durations_of(each);

        found.requests += row->count;
        found.in_flight += row->in_flight;
        found.max_ns = row->max_ns > found.max_ns ? row->max_ns : found.max_ns;
    }
    found.p50_ns = at_rank(first, end, rank_of(found.requests, 50));
    found.p90_ns = at_rank(first, end, rank_of(found.requests, 90));
    found.p99_ns = at_rank(first, end, rank_of(found.requests, 99));
    return found;
}

/* The tail begins with the request that is the 99th percentile. */
static tail tail_of(const entry *first, const entry *end, int64_t requests)
{
    int64_t wanted = requests - rank_of(requests, 99) + 1;

    while (end > first) {
        uint32_t last = durations_of(end - 1)->bucket / PROF_BUCKETS_IN_CLASS;
        int64_t count = 0;

        while (end > first && durations_of(end - 1)->bucket / PROF_BUCKETS_IN_CLASS == last) {
            count += durations_of(--end)->count;
        }
        if (count >= wanted) {
            return (tail){last, (double)wanted / (double)count};
        }
        wanted -= count;
    }
    return (tail){0, 1};
}

static uint32_t number_of(builder *build, const prof_labels *labels)
{
    const char *key[] = {labels->server, labels->location};

    return prof_map_put(&build->summary->by_name, key, sizeof(key), NULL);
}

static void list_durations(builder *build, prof_buffer *entries, bool by_location)
{
    const prof_buffer *rows = &build->profile->latency.durations;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_durations); i++) {
        const prof_durations *row = &PROF_ITEMS(rows, prof_durations)[i];
        uint32_t series = row->is_base ? BASE : row->is_upgraded ? UPGRADED : TIMES;
        entry listed = {by_location ? number_of(build, &row->labels) : 0,
                        series * PROF_DURATION_BUCKETS + row->bucket, row};

        if (!(row->is_base && row->is_upgraded)) {
            prof_buffer_append(entries, &listed, sizeof(listed));
        }
    }
}

/* Reads the durations from `first` on that are one location's, and returns the next entry. */
static const entry *sum_durations(const entry *first, const entry *end, prof_location_latency *row,
                                  tail *slowest)
{
    prof_percentiles *sums[] = {&row->times, &row->base, &row->upgraded};
    uint32_t location = first < end ? first->location : 0;

    for (uint32_t series = 0; series < SERIES; series++) {
        const entry *next = first;

        while (next < end && next->location == location &&
               next->order / PROF_DURATION_BUCKETS == series) {
            next++;
        }
        *sums[series] = percentiles_of(first, next);
        *slowest = series == TIMES ? tail_of(first, next, row->times.requests) : *slowest;
        first = next;
    }
    return first;
}

static const entry *sum_location(builder *build, const entry *first, const entry *end)
{
    const char *const *key = prof_map_key(&build->summary->by_name, first->location);
    prof_location_latency row = {.server = key[0], .location = key[1]};
    tail slowest = {0, 1};
    const entry *samples = sum_durations(first, end, &row, &slowest);
    const entry *next = samples;

    slowest = build->profile->latency.is_snapshot ? (tail){0, 1} : slowest;
    for (; next < end && next->location == first->location; next++) {
        add_sample(build, next->row);
    }
    row.causes = finish_causes(build);
    for (const entry *each = samples; each < next; each++) {
        const prof_sample *sample = each->row;
        double part = sample->duration_class == slowest.least_class ? slowest.part : 1;

        if (sample->duration_class >= slowest.least_class) {
            add_cause(build, sample->sites, sample->depth,
                      (prof_latency_cause){.ns = llround((double)sample->amount.value * part),
                                           .samples = sample->amount.count});
        }
    }
    row.tail = finish_causes(build);
    prof_buffer_append(&build->summary->locations, &row, sizeof(row));
    return next;
}

static bool sum_whole(builder *build)
{
    prof_buffer entries = {0};
    prof_location_latency whole = {0};
    tail slowest;

    list_durations(build, &entries, false);
    prof_buffer_sort(&entries, sizeof(entry), compare_entries);
    if (entries.length > 0) {
        const entry *first = PROF_ITEMS(&entries, entry);

        sum_durations(first, first + PROF_ITEM_COUNT(&entries, entry), &whole, &slowest);
    }
    build->summary->times = whole.times;
    build->summary->upgraded = whole.upgraded;
    for (size_t i = 0; i < prof_profile_sample_count(build->profile); i++) {
        add_sample(build, prof_profile_sample(build->profile, i));
    }
    build->summary->causes = finish_causes(build);
    bool failed = entries.failed;
    prof_buffer_free(&entries);
    return !failed;
}

static bool sum_locations(builder *build)
{
    prof_latency_summary *summary = build->summary;
    prof_buffer entries = {0};

    list_durations(build, &entries, true);
    for (size_t i = 0; i < prof_profile_sample_count(build->profile); i++) {
        const prof_sample *sample = prof_profile_sample(build->profile, i);
        entry listed = {number_of(build, &sample->labels), UINT32_MAX, sample};

        prof_buffer_append(&entries, &listed, sizeof(listed));
    }
    bool failed = entries.failed || summary->by_name.failed;
    if (!failed && entries.length > 0) {
        const entry *each = PROF_ITEMS(&entries, entry);
        const entry *end = each + PROF_ITEM_COUNT(&entries, entry);

        prof_buffer_sort(&entries, sizeof(entry), compare_entries);
        while (each < end) {
            each = sum_location(build, each, end);
        }
    }
    prof_buffer_free(&entries);
    prof_buffer_sort(&summary->locations, sizeof(prof_location_latency), compare_locations);
    for (uint32_t i = 0; i < PROF_ITEM_COUNT(&summary->locations, prof_location_latency); i++) {
        const prof_location_latency *row =
            &PROF_ITEMS(&summary->locations, prof_location_latency)[i];
        prof_labels labels = {.server = row->server, .location = row->location};

        *(uint32_t *)prof_map_value(&summary->by_name, number_of(build, &labels)) = i;
    }
    return !failed && !summary->locations.failed;
}

static bool sum_slowest(builder *build)
{
    const prof_buffer *requests = &build->profile->latency.slowest;
    const prof_slow_part *parts = PROF_ITEMS(&build->profile->latency.parts, prof_slow_part);
    prof_buffer *rows = &build->summary->slowest;

    for (size_t i = 0; i < PROF_ITEM_COUNT(requests, prof_slow_request); i++) {
        prof_slow_breakdown row = {.request = &PROF_ITEMS(requests, prof_slow_request)[i]};

        prof_buffer_append(rows, &row, sizeof(row));
    }
    prof_buffer_sort(rows, sizeof(prof_slow_breakdown), compare_slow);
    if (PROF_ITEM_COUNT(rows, prof_slow_breakdown) > PROF_SLOWEST) {
        prof_buffer_truncate(rows, PROF_SLOWEST * sizeof(prof_slow_breakdown));
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_slow_breakdown); i++) {
        prof_slow_breakdown *row = &PROF_ITEMS(rows, prof_slow_breakdown)[i];

        for (size_t j = 0; j < row->request->part_count; j++) {
            const prof_slow_part *part = &parts[row->request->first_part + j];

            add_cause(build, part->sites, part->depth, (prof_latency_cause){.ns = part->ns});
        }
        row->causes = finish_causes(build);
    }
    return !rows->failed;
}

bool prof_latency_build(prof_latency_summary *summary, prof_profile *profile)
{
    builder build = {profile, summary, PROF_MAP_OF(const char *), PROF_MAP_OF(prof_latency_cause)};

    *summary = (prof_latency_summary){.by_name = PROF_MAP_OF(uint32_t)};
    bool summed = sum_whole(&build) && sum_locations(&build) && sum_slowest(&build) &&
                  !build.names.failed && !summary->all_causes.failed;
    prof_map_free(&build.names);
    return summed && !prof_profile_failed(profile);
}

void prof_latency_free(prof_latency_summary *summary)
{
    prof_buffer_free(&summary->locations);
    prof_buffer_free(&summary->slowest);
    prof_buffer_free(&summary->all_causes);
    prof_map_free(&summary->by_name);
}

const prof_location_latency *prof_latency_of(const prof_latency_summary *summary,
                                             const prof_labels *labels)
{
    const char *key[] = {labels->server, labels->location};
    uint32_t index = prof_map_find(&summary->by_name, key, sizeof(key));

    return index != PROF_NO_INDEX
               ? &PROF_ITEMS(
                     &summary->locations,
                     prof_location_latency)[*(uint32_t *)prof_map_value(&summary->by_name, index)]
               : NULL;
}
