#include "engines/latency/results.h"

#include "capture/record.h"
#include "capture/tags.h"
#include "context/tags.h"
#include "host/host.h"
#include "store/workers.h"

typedef struct prof_duration_tally tally;

static prof_counter *counters_of(prof_capture *capture, prof_durations_key key)
{
    prof_record_spec spec = {PROF_RECORD_DURATIONS, &key, sizeof(key), PROF_DURATIONS_VALUES, true};

    /* Counts by worker may fill a quarter of the capture. */
    key.pid = capture->table.chunks <= capture->table.chunk_quota / 4 ? prof_self.pid : 0;
    return prof_record_counters(prof_table_put(&capture->table, &spec));
}

PROF_SELDOM static void write_tally(prof_capture *capture, tally *counted)
{
    prof_counter *values = counters_of(capture, counted->key);

    if (values == NULL) {
        capture->lost_requests += counted->values[PROF_DURATIONS_COUNT];
    }
    /* The count goes last, so that a reader never finds it without its total. */
    for (size_t i = PROF_DURATIONS_VALUES; values != NULL && i-- > 0;) {
        int64_t seen = values[i];

        if (i != PROF_DURATIONS_MAX) {
            values[i] += counted->values[i];
        }
        while (i == PROF_DURATIONS_MAX && seen < counted->values[i] &&
               !atomic_compare_exchange_weak(&values[i], &seen, counted->values[i])) {
        }
    }
    memset(counted->values, 0, sizeof(counted->values));
}

void prof_results_write_counts(prof_latency_results *results)
{
    for (size_t i = 0; i < 1 << PROF_TALLY_BITS; i++) {
        if (results->tallies[i].values[PROF_DURATIONS_COUNT] != 0) {
            write_tally(results->capture, &results->tallies[i]);
        }
    }
}

void prof_results_write_slowest(prof_latency_results *results)
{
    for (size_t i = 0; i < PROF_SLOWEST; i++) {
        prof_record_spec spec = {PROF_RECORD_SLOW_REQUEST, &results->slowest[i],
                                 results->unwritten[i], 0, true};

        if (spec.key_size != 0) {
            results->slowest[i].tags =
                results->slowest_tags[i].count > 0
                    ? prof_tags_put(results->capture, &results->slowest_tags[i])
                    : 0;
            prof_table_put(&results->capture->table, &spec);
        }
        results->unwritten[i] = 0;
    }
}

static void keep_as_slow(prof_latency_results *results, const prof_request_result *result,
                         const prof_tags *tags)
{
    prof_slow_request_key *kept = &results->slowest[results->least_slow];

    results->slowest_tags[results->least_slow] = *tags;
    kept->label = result->request->work.label;
    kept->pid = prof_self.pid;
    kept->status = result->status;
    kept->started_unix_ns = result->started_unix_ns;
    kept->duration_ns = result->duration_ns;
    kept->covered_ns = result->covered_ns;
    for (size_t i = 0; i < result->part_count; i++) {
        kept->parts[i] = result->parts[i];
    }
    results->unwritten[results->least_slow] =
        offsetof(prof_slow_request_key, parts) + result->part_count * sizeof(*kept->parts);

    for (size_t i = 0; i < PROF_SLOWEST; i++) {
        if (results->slowest[i].duration_ns < results->slowest[results->least_slow].duration_ns) {
            results->least_slow = i;
        }
    }
    results->least_slow_ns = results->slowest[results->least_slow].duration_ns;
}

static void record_parts(prof_capture *capture, const prof_request_result *result, uint32_t bucket,
                         const prof_tags *tags)
{
    prof_frame frames[1 + PROF_MAX_DEPTH] = {PROF_FRAME_FIRST_CLASS +
                                             bucket / PROF_BUCKETS_IN_CLASS};
    prof_record stack;

    for (size_t i = 0; i < result->part_count; i++) {
        prof_observation seen = {
            .frames = frames,
            .depth = 2,
            .label = result->request->work.label,
            .count = result->samples[i],
            .value = result->parts[i].ns,
            .tags = tags,
        };

        frames[1] = PROF_FRAME_LOST;
        if (prof_record_read((prof_ref)result->parts[i].stack, PROF_RECORD_CALLERS, &stack) &&
            stack.key_size < PROF_MAX_DEPTH * sizeof(*frames)) {
            memcpy(frames + 1, stack.key, stack.key_size);
            seen.depth = 1 + stack.key_size / sizeof(*frames);
        }
        prof_record_sample(capture, &seen);
    }
}

PROF_SELDOM static void record_details(prof_latency_results *results,
                                       const prof_request_result *result, uint32_t bucket)
{
    prof_work work = result->request->work;
    prof_tags tags;

    if (result->tags == NULL && result->status != 0) {
        prof_tags_evaluate(work.request, &tags);
    } else if (result->tags == NULL) {
        prof_tags_peek(prof_process.host.has_event_loop ? PROF_HELD_BY_LOOP
                                                        : PROF_HELD_BY_BLOCKED_LOOP,
                       &work, &tags);
    }
    record_parts(results->capture, result, bucket, result->tags != NULL ? result->tags : &tags);
    if (result->duration_ns > results->least_slow_ns) {
        keep_as_slow(results, result, result->tags != NULL ? result->tags : &tags);
    }
}

void prof_results_add(prof_latency_results *results, const prof_request_result *result)
{
    int64_t ns = result->duration_ns;
    prof_durations_key key = {
        .label = result->request->work.label,
        .bucket = (uint16_t)prof_duration_bucket(ns),
        .is_upgraded = result->request->is_upgraded,
    };
    tally *counted = prof_results_tally(results, key);

    if (memcmp(&counted->key, &key, sizeof(key)) != 0) {
        if (counted->values[PROF_DURATIONS_COUNT] != 0) {
            write_tally(results->capture, counted);
        }
        counted->key = key;
    }
    prof_tally_add(counted, ns);
    counted->values[PROF_DURATIONS_IN_FLIGHT] += result->status == 0;
    if (key.is_upgraded || ns < results->slower_ns) {
        return;
    }
    counted->values[PROF_DURATIONS_COVERED] += result->covered_ns;
    if (result->part_count > 0 || ns > results->least_slow_ns) {
        record_details(results, result, key.bucket);
    }
}
