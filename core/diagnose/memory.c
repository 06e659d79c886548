#include "diagnose/memory.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "profile/activity.h"
#include "profile/script_lines.h"
#include "profile/waiters.h"
#include "render/quantity.h"

#define LAST (PROF_TREND_READINGS - 1)

#define LEAST_LEAK (INT64_C(2) << 20)
#define BLOCKS_A_THREAD 8
#define POOL_DEPTH 3
#define ENDED_PER_OPEN 20 /* requests that ended, for each that is in flight */

#define FULL_SOON (10 * PROF_MINUTE) /* for a zone that is half full */
#define FULL_AT_ONCE PROF_MINUTE     /* for any */
#define LEAST_ZONE_GROWTH (32 * 1024)
#define LEAST_FAILURES 10

static prof_quantity bytes_of(int64_t bytes)
{
    return prof_quantity_of(bytes, PROF_UNIT_BYTES);
}

/* A leak */

typedef struct {
    prof_amount amount;
    int64_t threads;
    const prof_sample *largest;
} kept;

/* Open connections hold pools and TLS state until they close, so those grow as clients arrive. */
static bool is_of_a_connection(const prof_profile *profile, const prof_sample *sample)
{
    for (uint32_t i = 0; i + 1 < sample->depth && i < POOL_DEPTH; i++) {
        const prof_function *function = prof_sample_function(profile, sample, i);

        /* nginx's pools reach these by tail calls, and a stripped binary has no name for the rest.
         */
        if (((strcmp(function->name, "ngx_alloc") == 0 ||
              strcmp(function->name, "ngx_memalign") == 0) &&
             prof_sample_function(profile, sample, i + 1)->object_name == function->object_name) ||
            strncmp(function->object_name, "libapr", strlen("libapr")) == 0 ||
            strncmp(function->object_name, "libnghttp", strlen("libnghttp")) == 0) {
            return true;
        }
    }
    return sample->labels.activity == PROF_ACTIVITY_TLS_HANDSHAKE ||
           sample->labels.activity == PROF_ACTIVITY_TLS;
}

/* Returns the innermost own script function, or else the innermost that is no allocator. */
static const char *allocator_of(const prof_profile *profile, const prof_sample *sample)
{
    const prof_function *script = prof_sample_script(profile, sample);

    if (script != NULL) {
        return script->name;
    }
    for (uint32_t i = 0; i < sample->depth; i++) {
        const prof_function *function = prof_sample_function(profile, sample, i);

        if (!prof_function_is_wrapper(function) && strcmp(function->name, "ngx_alloc") != 0 &&
            strcmp(function->name, "ngx_calloc") != 0) {
            return function->name;
        }
    }
    return prof_sample_leaf(profile, sample)->name;
}

/* Returns the steady growth of the workers that lived throughout, or 0. */
static int64_t steady_growth(const prof_trend *trend)
{
    int64_t sums[PROF_TREND_READINGS] = {0};

    for (uint32_t i = 0; i < trend->workers.count; i++) {
        const int64_t *series = prof_map_value(&trend->workers, i);
        bool is_whole = true;

        for (size_t n = 0; n <= LAST; n++) {
            is_whole &= series[n] > 0;
        }
        for (size_t n = 0; n <= LAST && is_whole; n++) {
            sums[n] += series[n];
        }
    }
    return prof_trend_is_steady(trend, sums) ? sums[LAST] - sums[0] : 0;
}

static bool has_requests_piling_up(const prof_evidence *evidence, const prof_labels *labels)
{
    const prof_buffer *rows = &evidence->latency.locations;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_location_latency); i++) {
        const prof_location_latency *row = &PROF_ITEMS(rows, prof_location_latency)[i];

        if (strcmp(row->server, labels->server) == 0 &&
            strcmp(row->location, labels->location) == 0) {
            return (row->times.in_flight + row->upgraded.in_flight) * (ENDED_PER_OPEN + 1) >
                   row->times.requests + row->upgraded.requests;
        }
    }
    return false;
}

static void add_leak(prof_diagnosis *diagnosis, const prof_rule *rule, const kept *sum,
                     const char *function, int64_t growth)
{
    int64_t bytes = sum->amount.value;
    double minutes = (double)diagnosis->evidence.duration_ns / PROF_MINUTE;

    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = prof_diagnosis_printf(diagnosis, "Memory allocated by %s", function),
            .amount = prof_diagnosis_printf(
                diagnosis, "is not freed: about %s a minute, and the workers grow steadily",
                bytes_of(llround((double)bytes / minutes)).text),
            .score = fmin(1, (double)bytes / (double)growth),
            .value = bytes,
            .unit = PROF_UNIT_BYTES,
            .source = PROF_SOURCE_HEAP,
            .server = sum->largest->labels.server,
            .location = sum->largest->labels.location,
        });
}

void prof_check_leak(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const prof_profile *profile = &evidence->profiles[PROF_SOURCE_HEAP];
    const prof_trend *trend = &evidence->recordings->trend;
    int64_t growth = steady_growth(trend);
    prof_map sums = PROF_MAP_OF(kept);
    prof_map threads = {0};

    if (trend->workers.count == 0) {
        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts,
                          "Leaks were not checked: /proc does not show the workers' memory.");
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile) && growth >= LEAST_LEAK / 2; i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        const char *key[] = {allocator_of(profile, sample), sample->labels.server,
                             sample->labels.location};
        uint32_t index = is_of_a_connection(profile, sample)
                             ? PROF_NO_INDEX
                             : prof_map_put(&sums, key, sizeof(key), NULL);
        int64_t thread[] = {index, sample->labels.pid, sample->labels.thread};
        bool is_new = false;

        if (index != PROF_NO_INDEX) {
            kept *sum = prof_map_value(&sums, index);

            prof_map_put(&threads, thread, sizeof(thread), &is_new);
            sum->threads += is_new;
            sum->amount.count += sample->amount.count;
            sum->amount.value += sample->amount.value;
            sum->largest = sample;
        }
    }
    /* What each thread allocates once, as it warms up, is few blocks a thread. */
    for (uint32_t i = 0; i < sums.count; i++) {
        const kept *sum = prof_map_value(&sums, i);

        if (sum->amount.value >= LEAST_LEAK && sum->amount.value >= growth / 10 &&
            sum->amount.count >= BLOCKS_A_THREAD * sum->threads &&
            !has_requests_piling_up(evidence, &sum->largest->labels)) {
            add_leak(diagnosis, rule, sum, *(const char *const *)prof_map_key(&sums, i), growth);
        }
    }
    diagnosis->texts.scratch.failed |= sums.failed || threads.failed;
    prof_map_free(&sums);
    prof_map_free(&threads);
}

/* A filling zone */

static void check_zone(prof_diagnosis *diagnosis, const prof_rule *rule, size_t index)
{
    const prof_trend *trend = &diagnosis->evidence.recordings->trend;
    const prof_zone_copy *first = &PROF_ITEMS(&trend->zones[0], prof_zone_copy)[index];
    const prof_zone_copy *zone = &PROF_ITEMS(&trend->zones[LAST], prof_zone_copy)[index];
    int64_t span_ns = trend->taken_ns[LAST] - trend->taken_ns[0];
    int64_t failures = (int64_t)(zone->failures - first->failures);
    int64_t used[PROF_TREND_READINGS];

    for (size_t i = 0; i <= LAST; i++) {
        used[i] = (int64_t)PROF_ITEMS(&trend->zones[i], prof_zone_copy)[index].used;
    }
    int64_t growth = used[LAST] - used[0];
    double share = (double)zone->used / (double)zone->size;
    double left_ns = (double)(zone->size - zone->used) / fmax(1, (double)growth) * (double)span_ns;
    prof_finding finding = {
        .what = prof_diagnosis_printf(diagnosis, "The shared zone %s, of %s,", zone->name,
                                      bytes_of((int64_t)zone->size).text),
        .score = 0.5,
        .value = used[LAST],
        .unit = PROF_UNIT_BYTES,
        .share = share,
        .route = "/memory/statistics",
    };

    if (failures >= LEAST_FAILURES) {
        finding.amount = prof_diagnosis_printf(
            diagnosis, "is full: it had no room %" PRId64 " times, and evicts or refuses entries",
            failures);
    } else if (growth >= LEAST_ZONE_GROWTH && prof_trend_is_steady(trend, used) &&
               left_ns <= (double)(share >= 0.5 ? FULL_SOON : FULL_AT_ONCE)) {
        finding.amount =
            prof_diagnosis_printf(diagnosis, "is %.0f%% used, and at this rate is full in %.0f s",
                                  100 * share, ceil(left_ns / PROF_SECOND));
    } else {
        return;
    }
    prof_add_finding(diagnosis, rule, finding);
}

void prof_check_zones(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_buffer *zones = diagnosis->evidence.recordings->trend.zones;

    /* With `master_process off`, a reload may change the zones. */
    for (size_t i = 1; i <= LAST; i++) {
        if (zones[i].length != zones[0].length) {
            return;
        }
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&zones[0], prof_zone_copy); i++) {
        if (strcmp(PROF_ITEMS(&zones[0], prof_zone_copy)[i].name,
                   PROF_ITEMS(&zones[LAST], prof_zone_copy)[i].name) == 0) {
            check_zone(diagnosis, rule, i);
        }
    }
}
