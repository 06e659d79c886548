#include "capture/participants.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "capture/record.h"
#include "store/workers.h"

#define NEGLIGIBLE_CORRECTION 0.02
#define LARGEST_CORRECTION 4

static prof_record_spec spec_of(const int32_t *pid)
{
    return (prof_record_spec){
        .kind = PROF_RECORD_PARTICIPANT,
        .key = pid,
        .key_size = sizeof(*pid),
        .value_count = PROF_PARTICIPANT_VALUES,
        .is_essential = true,
    };
}

static prof_ref find(const prof_capture *capture, int32_t pid)
{
    prof_record_spec spec = spec_of(&pid);
    return prof_table_find(&capture->table, &spec);
}

/* In the order of the record's values. */
enum {
    CPU,
    TICKS,
    RSS,
    READINGS,
};

static int64_t reading(int which, pid_t pid)
{
    switch (which) {
    case CPU:
        return prof_clock_read(prof_process_cpu_clock(pid));
    case TICKS:
        return prof_clock_read(prof_process_tick_clock(pid));
    default:
        return prof_proc_rss(pid);
    }
}

static prof_counter *enter(prof_capture *capture, int32_t pid)
{
    if (prof_capture_is_continuous_heap(capture)) {
        return NULL;
    }
    prof_record_spec spec = spec_of(&pid);
    prof_counter *participant = prof_record_counters(prof_table_put(&capture->table, &spec));

    if (participant != NULL) {
        bool is_about_memory = capture->settings.event == PROF_EVENT_HEAP ||
                               capture->settings.event == PROF_EVENT_ALLOC;
        for (int i = 0; i < READINGS; i++) {
            participant[PROF_PARTICIPANT_CPU_BEFORE + i] =
                i != RSS || is_about_memory ? reading(i, pid) : -1;
            participant[PROF_PARTICIPANT_CPU_AFTER + i] = -1;
        }
        atomic_fetch_add(&capture->participants, 1);
    }
    return participant;
}

void prof_participant_add(prof_capture *capture, pid_t pid, prof_participant_state state)
{
    bool is_new = find(capture, pid) == 0;
    prof_record_spec spec = spec_of(&pid);
    prof_counter *participant = prof_record_counters(prof_table_put(&capture->table, &spec));

    if (participant == NULL) {
        return;
    }
    for (int i = 0; i < READINGS; i++) {
        participant[PROF_PARTICIPANT_CPU_BEFORE + i] = -1;
    }
    if (participant[PROF_PARTICIPANT_STATE] < state) {
        participant[PROF_PARTICIPANT_STATE] = state;
    }
    atomic_fetch_add(&capture->participants, is_new);
}

void prof_participants_expect_all(prof_capture *capture)
{
    if (capture->settings.kind == PROF_KIND_HELD) {
        enter(capture, prof_self.pid);
    }
    if (capture->settings.kind == PROF_KIND_HELD || capture->settings.kind == PROF_KIND_INCIDENT) {
        return;
    }
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        if (pid != 0 && (getpgid(pid) >= 0 || errno != ESRCH)) {
            enter(capture, pid);
        }
    }
    pid_t pid;
    for (uint32_t at = 0; (pid = prof_workers_next_waiting(&at)) != 0;) {
        prof_counter *participant = find(capture, pid) == 0 ? enter(capture, pid) : NULL;
        if (participant != NULL) {
            participant[PROF_PARTICIPANT_STATE] = PROF_PARTICIPANT_NO_SLOT;
        }
    }
}

prof_usage prof_participant_usage(prof_ref ref, pid_t pid)
{
    prof_counter *participant = prof_record_counters(ref);
    int64_t before[READINGS];
    int64_t after[READINGS];

    if (participant == NULL) {
        return (prof_usage){-1, -1, -1, -1};
    }
    bool has_ended = participant[PROF_PARTICIPANT_STATE] >= PROF_PARTICIPANT_FINISHED;
    bool is_alive = !has_ended && prof_worker_is_alive(pid);
    for (int i = 0; i < READINGS; i++) {
        before[i] = participant[PROF_PARTICIPANT_CPU_BEFORE + i];
        after[i] = is_alive && before[i] >= 0 ? reading(i, pid)
                                              : participant[PROF_PARTICIPANT_CPU_AFTER + i];
        if (before[i] < 0 || after[i] < 0 || before[i] > PROF_MAX_AMOUNT ||
            after[i] > PROF_MAX_AMOUNT || (i != RSS && after[i] < before[i])) {
            before[i] = i == RSS ? -1 : 0;
            after[i] = -1;
        }
    }
    return (prof_usage){after[CPU] - before[CPU], after[TICKS] - before[TICKS], before[RSS],
                        after[RSS]};
}

static bool advance(prof_counter *participant, int64_t from, prof_participant_state to)
{
    return atomic_compare_exchange_strong(&participant[PROF_PARTICIPANT_STATE], &from, to);
}

int64_t prof_participant_begin(prof_capture *capture)
{
    prof_ref known = find(capture, prof_self.pid);
    prof_counter *participant = prof_record_counters(known);

    if (participant != NULL &&
        advance(participant, PROF_PARTICIPANT_EXPECTED, PROF_PARTICIPANT_RECORDING)) {
        return prof_participant_usage(known, prof_self.pid).cpu_ns;
    }
    if (participant != NULL) {
        advance(participant, PROF_PARTICIPANT_NO_SLOT, PROF_PARTICIPANT_EXPECTED);
    }
    /* Others have given up on this worker, or an earlier worker with its pid has ended. */
    if (participant != NULL && participant[PROF_PARTICIPANT_STATE] >= PROF_PARTICIPANT_FINISHED) {
        return 0;
    }
    participant = enter(capture, prof_self.pid);
    if (participant != NULL) {
        participant[PROF_PARTICIPANT_JOINED] = true;
        advance(participant, PROF_PARTICIPANT_EXPECTED, PROF_PARTICIPANT_RECORDING);
    }
    return 0;
}

static prof_participant_state conclude(prof_ref ref, pid_t pid, prof_participant_state final)
{
    prof_counter *participant = prof_record_counters(ref);
    if (participant == NULL) {
        return final;
    }
    int64_t state = participant[PROF_PARTICIPANT_STATE];
    if (state < PROF_PARTICIPANT_FINISHED) {
        /* A late worker would be read beyond the capture's end, and a dead one not at all. */
        for (int i = 0; i < READINGS && final < PROF_PARTICIPANT_DIED; i++) {
            if (participant[PROF_PARTICIPANT_CPU_BEFORE + i] >= 0) {
                participant[PROF_PARTICIPANT_CPU_AFTER + i] = reading(i, pid);
            }
        }
        if (atomic_compare_exchange_strong(&participant[PROF_PARTICIPANT_STATE], &state, final)) {
            return final;
        }
    }
    return (prof_participant_state)state;
}

void prof_participant_end(prof_capture *capture, prof_participant_state state)
{
    conclude(find(capture, prof_self.pid), prof_self.pid, state);
}

void prof_participant_end_late(prof_capture *capture)
{
    prof_counter *participant = prof_record_counters(find(capture, prof_self.pid));

    if (participant != NULL &&
        advance(participant, PROF_PARTICIPANT_RECORDING, PROF_PARTICIPANT_FINISHED)) {
        prof_record_note(capture,
                         "A worker was blocked or busy until after the end. Its samples "
                         "are included, but not the kernel's figures for its CPU and RSS.");
    }
}

prof_participant_state prof_participant_give_up(prof_ref participant, pid_t pid)
{
    return conclude(participant, pid,
                    prof_worker_is_alive(pid) ? PROF_PARTICIPANT_SILENT : PROF_PARTICIPANT_DIED);
}

bool prof_participants_reached(const prof_capture *capture, prof_participant_state state)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        prof_counter *participant = pid != 0 ? prof_record_counters(find(capture, pid)) : NULL;
        if (participant != NULL && participant[PROF_PARTICIPANT_STATE] < state &&
            prof_worker_is_alive(pid)) {
            return false;
        }
    }
    return true;
}

double prof_tick_correction(double cpu_ns, double ticks_ns)
{
    if (cpu_ns < PROF_ENOUGH_TICKS || ticks_ns <= 0) {
        return 1;
    }
    double factor = cpu_ns / ticks_ns;
    if (factor > 1 - NEGLIGIBLE_CORRECTION && factor < 1 + NEGLIGIBLE_CORRECTION) {
        return 1;
    }
    return factor < LARGEST_CORRECTION ? factor : LARGEST_CORRECTION;
}

static bool add_clocks(void *context, const prof_record *participant)
{
    double *sums = context;
    int32_t pid;

    memcpy(&pid, participant->key, sizeof(pid));
    prof_usage used = prof_participant_usage(participant->ref, pid);
    if (used.cpu_ns >= 0 && used.ticks_ns >= 0) {
        sums[CPU] += (double)used.cpu_ns;
        sums[TICKS] += (double)used.ticks_ns;
    }
    return true;
}

double prof_participants_tick_correction(const prof_capture *capture)
{
    double sums[READINGS] = {0};

    prof_table_each(&capture->table, PROF_RECORD_PARTICIPANT, add_clocks, sums);
    return prof_tick_correction(sums[CPU], sums[TICKS]);
}
