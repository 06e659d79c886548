#include "capture/segments.h"

#include <string.h>

#include "capture/captures.h"
#include "capture/participants.h"

/* The window, and the partial segments at both its ends. */
#define KEPT_SEGMENTS (PROF_RECENT_WINDOW / PROF_SEGMENT + 3)

/* Reloads that turn the recording off and on make short segments, which could fill the slots. */
#define MOST_SEGMENTS (KEPT_SEGMENTS + 30)

uint32_t prof_segment_quota(void)
{
    /* Accounting for what did not fit can take a little more. */
    uint32_t most = prof_region.budget.segments / KEPT_SEGMENTS;
    return most > 2 ? most - 1 - most / 16 : 1;
}

static void add_to_total(uint64_t label, int which, int64_t amount)
{
    prof_record_spec spec = {PROF_RECORD_TOTAL, &label, sizeof(label), PROF_TOTAL_VALUES, false};
    prof_counter *total =
        prof_record_counters(prof_table_put(&prof_region.header->dictionary, &spec));

    if (total != NULL && amount > 0) {
        atomic_fetch_add(&total[which], amount);
    }
}

/* Decides now, while it is known, whether a worker died or did not answer. */
static bool conclude_participant(void *context, const prof_record *record)
{
    int32_t pid;

    (void)context;
    memcpy(&pid, record->key, sizeof(pid));
    prof_participant_give_up(record->ref, pid);
    return true;
}

static bool visit_sample(void *context, const prof_record *record)
{
    const double *correction = context;
    double value = (double)record->values[PROF_SAMPLE_VALUE] * *correction;
    prof_sample_key key;

    memcpy(&key, record->key, sizeof(key));
    add_to_total(key.label, PROF_TOTAL_CPU,
                 value > 0 && value < (double)PROF_MAX_AMOUNT ? (int64_t)value : 0);
    return true;
}

static bool visit_requests(void *context, const prof_record *record)
{
    prof_requests_key key;

    (void)context;
    memcpy(&key, record->key, sizeof(key));
    add_to_total(key.label, PROF_TOTAL_REQUESTS, record->values[0]);
    return true;
}

/* Only now: a running segment's samples move between labels, and a counter must never fall. */
static void add_to_totals(prof_capture *segment)
{
    if (!segment->is_in_totals && !atomic_exchange(&segment->is_in_totals, true)) {
        prof_table_each(&segment->table, PROF_RECORD_PARTICIPANT, conclude_participant, NULL);
        double correction = prof_participants_tick_correction(segment);
        prof_table_each(&segment->table, PROF_RECORD_SAMPLE, visit_sample, &correction);
        prof_table_each(&segment->table, PROF_RECORD_REQUESTS, visit_requests, NULL);
    }
}

void prof_segments_tidy(void)
{
    int64_t too_old = prof_now() - PROF_RECENT_WINDOW - PROF_SEGMENT;
    prof_handle oldest = 0;
    uint64_t chunks = 0;
    unsigned count = 0;

    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        prof_capture *segment = prof_capture_pin(handle);

        if (segment != NULL && segment->settings.kind == PROF_KIND_SEGMENT &&
            prof_capture_is_settled(segment)) {
            add_to_totals(segment);
            if (segment->stop_ns < too_old) {
                prof_slot_drop(handle);
            } else {
                oldest = count++ == 0 || handle < oldest ? handle : oldest;
                chunks += segment->table.chunks;
            }
        }
        prof_capture_unpin(segment);
    }
    /* This runs many times for each segment that is added. */
    if (count > MOST_SEGMENTS || (count > 1 && chunks > prof_region.budget.segments)) {
        prof_slot_drop(oldest);
    }
}
