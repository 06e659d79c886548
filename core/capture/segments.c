#include "capture/segments.h"

#include <string.h>

#include "capture/captures.h"
#include "capture/participants.h"
#include "store/names.h"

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
    prof_totals_add(key.label, PROF_TOTAL_CPU,
                    value > 0 && value < (double)PROF_MAX_AMOUNT ? (int64_t)value : 0);
    return true;
}

static bool visit_requests(void *context, const prof_record *record)
{
    prof_requests_key key;

    (void)context;
    memcpy(&key, record->key, sizeof(key));
    if (key.pid >= 0) {
        prof_totals_add(key.label, PROF_TOTAL_REQUESTS, record->values[0]);
    }
    return true;
}

/* Only now: a running segment's samples move between labels, and a counter must never fall. */
void prof_segment_add_to_totals(prof_capture *segment)
{
    if (!segment->is_in_totals && !atomic_exchange(&segment->is_in_totals, true)) {
        prof_table_each(&segment->table, PROF_RECORD_PARTICIPANT, conclude_participant, NULL);
        double correction = prof_participants_tick_correction(segment);
        prof_table_each(&segment->table, PROF_RECORD_SAMPLE, visit_sample, &correction);
        prof_table_each(&segment->table, PROF_RECORD_REQUESTS, visit_requests, NULL);
        prof_totals_add(PROF_LABEL_LOST, PROF_TOTAL_CPU, segment->lost_value);
        prof_totals_add(PROF_LABEL_LOST, PROF_TOTAL_REQUESTS, segment->lost_requests);
    }
}
