#include "capture/copy.h"

#include <string.h>

#include "capture/captures.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "store/workers.h"

typedef struct {
    prof_capture *into;
    pid_t pid;
    bool has_exited;
    const prof_capture *segment;
    double light_cpu_ns; /* workers with too few ticks share one correction */
    double light_ticks_ns;
} copier;

static int64_t corrected(double value, double correction)
{
    value *= correction;
    return value > 0 && value < (double)PROF_MAX_AMOUNT ? (int64_t)value : 0;
}

/* The copy has no clocks, so its samples are corrected now, as prof_calibrate would. */
static double correction_of(const copier *copy, int32_t pid)
{
    prof_record_spec spec = {PROF_RECORD_PARTICIPANT, &pid, sizeof(pid), PROF_PARTICIPANT_VALUES,
                             true};
    prof_usage used = prof_participant_usage(prof_table_find(&copy->segment->table, &spec), pid);

    if (used.cpu_ns < 0 || used.ticks_ns < 0) {
        return 1;
    }
    return used.cpu_ns >= PROF_ENOUGH_TICKS
               ? prof_tick_correction((double)used.cpu_ns, (double)used.ticks_ns)
               : prof_tick_correction(copy->light_cpu_ns, copy->light_ticks_ns);
}

static bool copy_sample(void *context, const prof_record *record)
{
    const copier *copy = context;
    prof_frame frames[PROF_MAX_DEPTH];
    prof_observation seen;
    prof_sample_key key;
    prof_tags tags;

    memcpy(&key, record->key, sizeof(key));
    if ((copy->pid == 0 || key.pid == copy->pid) &&
        prof_record_recall(record->ref, frames, &tags, &seen)) {
        prof_record_adopt(copy->into, frames, seen.depth);
        seen.thread = key.thread;
        seen.count = corrected((double)record->values[PROF_SAMPLE_COUNT], 1);
        seen.value =
            corrected((double)record->values[PROF_SAMPLE_VALUE], correction_of(copy, key.pid));
        prof_record_sample_of(copy->into, &seen, key.pid);
    }
    return true;
}

static bool copy_requests(void *context, const prof_record *record)
{
    const copier *copy = context;
    prof_record_spec spec = {PROF_RECORD_REQUESTS, record->key, sizeof(prof_requests_key), 1, true};
    prof_counter *count = prof_record_counters(prof_table_put(&copy->into->table, &spec));
    prof_requests_key key;

    memcpy(&key, record->key, sizeof(key));
    if (count != NULL || key.pid >= 0) {
        atomic_fetch_add(count != NULL ? count : &copy->into->lost_requests, record->values[0]);
    }
    return true;
}

static bool copy_participant(void *context, const prof_record *record)
{
    copier *copy = context;
    prof_participant_state state = (prof_participant_state)record->values[PROF_PARTICIPANT_STATE];
    int32_t pid;

    memcpy(&pid, record->key, sizeof(pid));
    prof_usage used = prof_participant_usage(record->ref, pid);
    if (used.cpu_ns >= 0 && used.cpu_ns < PROF_ENOUGH_TICKS && used.ticks_ns >= 0) {
        copy->light_cpu_ns += (double)used.cpu_ns;
        copy->light_ticks_ns += (double)used.ticks_ns;
    }
    if (copy->pid == 0) {
        prof_participant_add(copy->into, pid, state);
    } else if (pid == copy->pid) {
        prof_participant_add(copy->into, pid,
                             copy->has_exited ? PROF_PARTICIPANT_DIED : PROF_PARTICIPANT_FINISHED);
    }
    return true;
}

static bool copy_note(void *context, const prof_record *record)
{
    if (record->value_count == 0) {
        prof_record_note(((const copier *)context)->into, record->key);
    }
    return true;
}

void prof_segment_copy(prof_capture *into, prof_capture *segment, pid_t pid, bool has_exited)
{
    copier copy = {.into = into, .pid = pid, .has_exited = has_exited, .segment = segment};
    int64_t length = prof_capture_elapsed(segment);

    prof_table_each(&segment->table, PROF_RECORD_PARTICIPANT, copy_participant, &copy);
    prof_table_each(&segment->table, PROF_RECORD_NOTE, copy_note, &copy);
    prof_table_each(&segment->table, PROF_RECORD_SAMPLE, copy_sample, &copy);
    if (pid == 0) {
        prof_table_each(&segment->table, PROF_RECORD_REQUESTS, copy_requests, &copy);
        atomic_fetch_add(&into->lost_count, segment->lost_count);
        atomic_fetch_add(&into->lost_value, segment->lost_value);
        atomic_fetch_add(&into->lost_requests, segment->lost_requests);
    }
    if (into->settings.duration_ns == 0) {
        into->stop_ns = into->started_ns = segment->started_ns;
        into->started_unix_ns = segment->started_unix_ns;
    }
    prof_capture_report_period(into, segment->settings.period);
    into->last_configuration = prof_newest_configuration();
    into->settings.duration_ns = atomic_fetch_add(&into->stop_ns, length) - into->started_ns;
    into->settings.duration_ns += length;
}

static bool add_value(void *sum, const prof_record *sample)
{
    *(double *)sum += (double)sample->values[PROF_SAMPLE_VALUE];
    return true;
}

int64_t prof_segment_cpu(const prof_capture *segment)
{
    double sum = 0;

    prof_table_each(&segment->table, PROF_RECORD_SAMPLE, add_value, &sum);
    return corrected(sum, prof_participants_tick_correction(segment));
}
