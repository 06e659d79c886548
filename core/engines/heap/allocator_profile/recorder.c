#include "engines/heap/allocator_profile/recorder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/loader.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "engines/heap/allocator_profile/frames.h"
#include "store/workers.h"

/* What a later dump is compared with. It is a session's state. */
typedef struct {
    prof_dump dump;
    uint64_t unloads;
} baseline;

/* What this worker has allocated with one stack since it started. */
typedef struct {
    int64_t dumped[PROF_SAMPLE_VALUES];
    int64_t delivered[PROF_SAMPLE_VALUES];
} total;

static const prof_dump nothing;
static baseline inherited;
static prof_map totals = {.value_size = sizeof(total)}; /* by prof_ref in the continuous heap */

/* NULL unless the allocator has a sampler that is set up. */
static const prof_dump_source *source(void)
{
    const prof_allocator *allocator = prof_allocator_find();

    if (allocator->sample_period == 0) {
        return NULL;
    }
    return allocator->kind == PROF_ALLOCATOR_JEMALLOC ? &prof_jemalloc_source
                                                      : &prof_tcmalloc_source;
}

bool prof_dumps_check(prof_settings *settings, prof_error *error)
{
    const prof_allocator *allocator = prof_allocator_find();

    if (settings->period != 0 && settings->period != allocator->sample_period) {
        prof_fail(error, PROF_BAD_PARAMETER,
                  "engine %s cannot honour interval=%" PRId64 ": it samples every %" PRId64
                  " bytes",
                  allocator->name, settings->period, allocator->sample_period);
        return prof_hint(error,
                         "Leave interval out, use engine=builtin, or restart with another %s.",
                         source()->period_setting);
    }
    settings->period = allocator->sample_period;
    settings->delivers_at_stop = true;
    return true;
}

/* On failure the dump is empty, and the capture, if any, says why. */
static bool take(prof_dump *dump, prof_capture *capture)
{
    prof_error error;

    *dump = PROF_EMPTY_DUMP;
    if (source()->read(dump, &error)) {
        return true;
    }
    prof_map_free(dump);
    if (capture != NULL) {
        prof_record_note(capture, error.message);
    }
    return false;
}

void prof_dumps_add_thread(void)
{
    static bool is_known;

    if (!is_known && prof_allocator_find()->samples_from_start) {
        inherited.unloads = prof_loader_unloads();
        take(&inherited.dump, NULL);
    }
    is_known = true;
}

/* Every worker has a copy of the master's samples. The first to ask reports them for all. */
static const prof_dump *reported_by_others(prof_capture *capture)
{
    static const prof_stat_key shared; /* no worker has pid 0 */
    prof_record_spec spec = {PROF_RECORD_STAT, &shared, sizeof(shared), PROF_MAX_VALUES, true};
    prof_counter *reporter = prof_record_counters(prof_table_put(&capture->table, &spec));
    int64_t holder = 0;

    bool is_ours =
        reporter != NULL && (atomic_compare_exchange_strong(reporter, &holder, prof_self.pid) ||
                             holder == prof_self.pid);
    return is_ours ? &nothing : &inherited.dump;
}

/* Several of a dump's stacks can become the same frames, so they are added up first. */
static prof_ref add_to_total(prof_capture *continuous, const prof_observation *seen)
{
    prof_observation stack = {.frames = seen->frames, .depth = seen->depth};
    prof_ref sample = prof_record_allocation(continuous, &stack);
    total *sum = prof_map_slot(&totals, &sample, sizeof(sample), NULL);

    if (sum != NULL) {
        sum->dumped[PROF_SAMPLE_COUNT] += seen->count;
        sum->dumped[PROF_SAMPLE_VALUE] += seen->value;
    }
    return sample;
}

static void record_growth(const prof_dump *now, const prof_dump *before, prof_event event,
                          prof_capture *capture,
                          prof_ref (*record)(prof_capture *, const prof_observation *))
{
    prof_frame frames[PROF_MAX_DEPTH];

    for (uint32_t i = 0; i < now->count; i++) {
        prof_dump_entry growth = prof_dump_growth(now, i, before);
        prof_estimate amount = event == PROF_EVENT_ALLOC ? growth.allocated : growth.live;
        if (amount.bytes < 1) {
            continue;
        }
        prof_observation seen = {
            .frames = frames,
            .depth = prof_dump_frames(prof_dump_addresses(now, i), prof_dump_depth(now, i),
                                      source()->depth_limit, frames),
            .count = llround(fmin(amount.objects, (double)PROF_MAX_AMOUNT)),
            .value = llround(fmin(amount.bytes, (double)PROF_MAX_AMOUNT)),
        };
        if (seen.depth > 0) {
            record(capture, &seen);
        }
    }
}

/* Adds what this worker has not delivered before, so that the continuous heap never falls. */
static void update_continuous(const prof_dump *now, prof_capture *continuous)
{
    static prof_handle owner; /* of the totals */
    prof_counter *lost[PROF_SAMPLE_VALUES] = {&continuous->lost_count, &continuous->lost_value};

    if (continuous->handle != owner) {
        prof_map_free(&totals);
        owner = continuous->handle;
    }
    record_growth(now, reported_by_others(continuous), PROF_EVENT_ALLOC, continuous, add_to_total);
    for (uint32_t i = 0; i < totals.count; i++) {
        prof_counter *values = prof_record_counters(*(const prof_ref *)prof_map_key(&totals, i));
        total *sum = prof_map_value(&totals, i);

        for (size_t value = 0; value < PROF_SAMPLE_VALUES; value++) {
            int64_t growth = sum->dumped[value] - sum->delivered[value];
            if (growth > 0) {
                atomic_fetch_add(values != NULL ? &values[value] : lost[value], growth);
                sum->delivered[value] += growth;
            }
            sum->dumped[value] = 0;
        }
    }
}

static void note_lack_of_labels(const prof_session *session)
{
    char text[128];

    snprintf(text, sizeof(text), "Engine %s does not know servers or locations; builtin does.",
             session->engine->name);
    prof_record_note(session->capture, text);
}

static void note_unloads(const prof_session *session, uint64_t before)
{
    if (prof_loader_unloads() != before) {
        prof_record_note(session->capture,
                         "A library was unloaded meanwhile: its frames show as [jit], or under "
                         "the names of a library that took its place. Engine builtin avoids that.");
    }
}

static bool can_record(const prof_session *session)
{
    return source() != NULL && source()->engine == session->settings.engine;
}

bool prof_dumps_start(prof_session *session)
{
    baseline *at_start = session->state;

    if (!can_record(session)) {
        return false;
    }
    /* A worker joins the continuous heap only so that it updates it when it exits. */
    if (prof_capture_is_continuous_heap(session->capture)) {
        return true;
    }
    note_lack_of_labels(session);
    at_start->unloads = prof_loader_unloads();
    return take(&at_start->dump, session->capture);
}

void prof_dumps_stop(prof_session *session)
{
    prof_capture *capture = session->capture;
    baseline *at_start = session->state;
    prof_dump now = PROF_EMPTY_DUMP;

    if (!prof_capture_accepts_records(capture) || !take(&now, capture)) {
        prof_participant_end(capture, PROF_PARTICIPANT_SILENT);
    } else if (prof_capture_is_continuous_heap(capture)) {
        update_continuous(&now, capture);
    } else {
        record_growth(&now, &at_start->dump, session->settings.event, capture, prof_record_sample);
        note_unloads(session, at_start->unloads);
    }
    prof_map_free(&now);
    prof_map_free(&at_start->dump);
}

bool prof_dumps_snapshot(prof_session *session)
{
    prof_dump now;

    if (!can_record(session) || !take(&now, session->capture)) {
        return false;
    }
    note_lack_of_labels(session);
    if (inherited.dump.count > 0) {
        prof_record_note(session->capture,
                         "What workers inherited from the master counts once, under one of them.");
    }
    record_growth(&now, reported_by_others(session->capture), PROF_EVENT_HEAP, session->capture,
                  prof_record_sample);
    note_unloads(session, inherited.unloads);

    prof_capture *continuous =
        prof_allocator_find()->counts_freed ? prof_continuous_heap(&session->settings) : NULL;
    if (continuous != NULL && continuous->settings.engine == session->settings.engine) {
        update_continuous(&now, continuous);
    }
    prof_capture_unpin(continuous);
    prof_map_free(&now);
    return true;
}
