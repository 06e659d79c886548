#include "engines/heap/allocator_profile/recorder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/loader.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "capture/stats.h"
#include "engines/heap/allocator_profile/frames.h"
#include "engines/heap/allocator_profile/totals.h"
#include "store/workers.h"

#define LARGEST_AMOUNT 0x1p55

typedef void recording(prof_capture *capture, const prof_observation *seen);

static const prof_dump nothing;
static prof_dump inherited;
static prof_dump at_start[PROF_SESSIONS];
static uint64_t unloads_inherited;
static uint64_t unloads_at_start[PROF_SESSIONS];

bool prof_dumps_can_sample(const prof_dump_source *source)
{
    const prof_allocator *allocator = prof_allocator_find();
    return allocator->kind == source->allocator && allocator->sample_period > 0;
}

bool prof_dumps_check_period(prof_settings *settings, const char *setting, prof_error *error)
{
    const prof_allocator *allocator = prof_allocator_find();

    if (settings->period != 0 && settings->period != allocator->sample_period) {
        prof_fail(error, PROF_BAD_PARAMETER,
                  "engine %s cannot honour interval=%" PRId64 ": it samples every %" PRId64
                  " bytes",
                  allocator->name, settings->period, allocator->sample_period);
        return prof_hint(
            error, "Leave interval out, use engine=builtin, or restart with another %s.", setting);
    }
    settings->period = allocator->sample_period;
    settings->delivers_at_stop = true;
    return true;
}

/* On failure the dump is empty, and the capture, if any, says why. */
static bool take(const prof_dump_source *source, prof_dump *dump, prof_capture *capture)
{
    prof_error error;

    *dump = PROF_EMPTY_DUMP;
    if (source->read(dump, &error)) {
        return true;
    }
    prof_map_free(dump);
    if (capture != NULL) {
        prof_record_note(capture, error.message);
    }
    return false;
}

void prof_dumps_inherit(const prof_dump_source *source)
{
    static bool is_known;

    if (!prof_dumps_can_sample(source)) {
        return;
    }
    if (!is_known && prof_allocator_find()->samples_from_start) {
        unloads_inherited = prof_loader_unloads();
        take(source, &inherited, NULL);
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
    return is_ours ? &nothing : &inherited;
}

static void record_sample(prof_capture *capture, const prof_observation *seen)
{
    prof_record_sample(capture, seen);
}

static void record_growth(const prof_dump_source *source, const prof_dump *now,
                          const prof_dump *before, prof_event event, prof_capture *capture,
                          recording *record)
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
                                      source->depth_limit, frames),
            .count = llround(fmin(amount.objects, LARGEST_AMOUNT)),
            .value = llround(fmin(amount.bytes, LARGEST_AMOUNT)),
        };
        if (seen.depth > 0) {
            record(capture, &seen);
        }
    }
}

static void update_accounting(const prof_dump_source *source, const prof_dump *now,
                              prof_capture *ledger)
{
    record_growth(source, now, reported_by_others(ledger), PROF_EVENT_ALLOC, ledger,
                  prof_record_total);
    prof_record_totals_commit(ledger);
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

bool prof_dumps_start(const prof_dump_source *source, prof_session *session)
{
    if (!prof_dumps_can_sample(source)) {
        return false;
    }
    /* A worker joins the ledger only so that it brings it up to date when it exits. */
    if (prof_capture_is_continuous_heap(session->capture)) {
        return true;
    }
    note_lack_of_labels(session);
    unloads_at_start[session->index] = prof_loader_unloads();
    return take(source, &at_start[session->index], session->capture);
}

void prof_dumps_stop(const prof_dump_source *source, prof_session *session)
{
    prof_capture *capture = session->capture;
    prof_dump now = PROF_EMPTY_DUMP;

    if (!prof_handle_is_live(capture->handle) || !prof_capture_accepts_records(capture) ||
        !take(source, &now, capture)) {
        prof_participant_end(capture, PROF_PARTICIPANT_SILENT);
    } else if (prof_capture_is_continuous_heap(capture)) {
        update_accounting(source, &now, capture);
    } else {
        record_growth(source, &now, &at_start[session->index], session->settings.event, capture,
                      record_sample);
        note_unloads(session, unloads_at_start[session->index]);
    }
    prof_map_free(&now);
    prof_map_free(&at_start[session->index]);
}

bool prof_dumps_snapshot(const prof_dump_source *source, prof_session *session)
{
    prof_dump now;

    if (!prof_dumps_can_sample(source) || !take(source, &now, session->capture)) {
        return false;
    }
    note_lack_of_labels(session);
    if (inherited.count > 0) {
        prof_record_note(session->capture,
                         "What workers inherited from the master counts once, under one of them.");
    }
    record_growth(source, &now, reported_by_others(session->capture), PROF_EVENT_HEAP,
                  session->capture, record_sample);
    note_unloads(session, unloads_inherited);

    prof_capture *ledger =
        prof_allocator_find()->counts_freed ? prof_continuous_heap(&session->settings) : NULL;
    if (ledger != NULL && ledger->settings.engine == session->settings.engine) {
        update_accounting(source, &now, ledger);
    }
    prof_capture_unpin(ledger);
    prof_map_free(&now);
    return true;
}
