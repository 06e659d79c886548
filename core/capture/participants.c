#include "capture/participants.h"

#include <string.h>

#include "base/proc.h"
#include "capture/record.h"
#include "store/workers.h"

#define IMPLAUSIBLE (INT64_C(1) << 56)
#define NEGLIGIBLE_CORRECTION 0.02
#define LARGEST_CORRECTION 4

static prof_record_spec spec_of(const int32_t *pid)
{
    return (prof_record_spec){
        .kind = PROF_RECORD_MEMBER,
        .key = pid,
        .key_size = sizeof(*pid),
        .value_count = PROF_MEMBER_VALUES,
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
    if (prof_capture_is_cumulative(capture)) {
        return NULL;
    }
    prof_record_spec spec = spec_of(&pid);
    prof_counter *member = prof_record_counters(prof_table_put(&capture->table, &spec));

    if (member != NULL) {
        bool is_about_memory = capture->settings.event == PROF_EVENT_HEAP ||
                               capture->settings.event == PROF_EVENT_ALLOC;
        for (int i = 0; i < READINGS; i++) {
            member[PROF_MEMBER_CPU_BEFORE + i] = i != RSS || is_about_memory ? reading(i, pid) : -1;
            member[PROF_MEMBER_CPU_AFTER + i] = -1;
        }
        atomic_fetch_add(&capture->members, 1);
    }
    return member;
}

void prof_members_expect_all(prof_capture *capture)
{
    prof_workers_reap();
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        if (pid != 0) {
            enter(capture, pid);
        }
    }
}

prof_usage prof_member_usage(prof_ref ref, pid_t pid)
{
    prof_counter *member = prof_record_counters(ref);
    int64_t before[READINGS];
    int64_t after[READINGS];

    if (member == NULL) {
        return (prof_usage){-1, -1, -1, -1};
    }
    bool has_ended = member[PROF_MEMBER_STATE] >= PROF_MEMBER_FINISHED;
    bool is_alive = !has_ended && prof_worker_is_alive(pid);
    for (int i = 0; i < READINGS; i++) {
        before[i] = member[PROF_MEMBER_CPU_BEFORE + i];
        after[i] = is_alive && before[i] >= 0 ? reading(i, pid) : member[PROF_MEMBER_CPU_AFTER + i];
        if (before[i] < 0 || after[i] < 0 || before[i] > IMPLAUSIBLE || after[i] > IMPLAUSIBLE ||
            (i != RSS && after[i] < before[i])) {
            before[i] = i == RSS ? -1 : 0;
            after[i] = -1;
        }
    }
    return (prof_usage){after[CPU] - before[CPU], after[TICKS] - before[TICKS], before[RSS],
                        after[RSS]};
}

int64_t prof_member_begin(prof_capture *capture)
{
    prof_ref expected = find(capture, prof_self.pid);
    prof_counter *member = prof_record_counters(expected);

    if (member != NULL && member[PROF_MEMBER_STATE] == PROF_MEMBER_EXPECTED) {
        member[PROF_MEMBER_STATE] = PROF_MEMBER_RECORDING;
        return prof_member_usage(expected, prof_self.pid).cpu_ns;
    }
    member = enter(capture, prof_self.pid);
    if (member != NULL) {
        member[PROF_MEMBER_JOINED] = true;
        member[PROF_MEMBER_STATE] = PROF_MEMBER_RECORDING;
    }
    return 0;
}

static prof_member_state conclude(prof_ref ref, pid_t pid, prof_member_state final)
{
    prof_counter *member = prof_record_counters(ref);
    if (member == NULL) {
        return final;
    }
    int64_t state = member[PROF_MEMBER_STATE];
    if (state < PROF_MEMBER_FINISHED) {
        /* A late worker would be read beyond the capture's end, and a dead one not at all. */
        for (int i = 0; i < READINGS && final < PROF_MEMBER_DIED; i++) {
            if (member[PROF_MEMBER_CPU_BEFORE + i] >= 0) {
                member[PROF_MEMBER_CPU_AFTER + i] = reading(i, pid);
            }
        }
        if (atomic_compare_exchange_strong(&member[PROF_MEMBER_STATE], &state, final)) {
            return final;
        }
    }
    return (prof_member_state)state;
}

void prof_member_end(prof_capture *capture, prof_member_state state)
{
    conclude(find(capture, prof_self.pid), prof_self.pid, state);
}

prof_member_state prof_member_give_up(prof_ref member, pid_t pid)
{
    return conclude(member, pid, prof_worker_is_alive(pid) ? PROF_MEMBER_SILENT : PROF_MEMBER_DIED);
}

bool prof_members_reached(const prof_capture *capture, prof_member_state state)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        prof_counter *member = pid != 0 ? prof_record_counters(find(capture, pid)) : NULL;
        if (member != NULL && member[PROF_MEMBER_STATE] < state && prof_worker_is_alive(pid)) {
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

static bool add_clocks(void *context, const prof_record *member)
{
    double *sums = context;
    int32_t pid;

    memcpy(&pid, member->key, sizeof(pid));
    prof_usage used = prof_member_usage(member->ref, pid);
    if (used.cpu_ns >= 0 && used.ticks_ns >= 0) {
        sums[CPU] += (double)used.cpu_ns;
        sums[TICKS] += (double)used.ticks_ns;
    }
    return true;
}

double prof_members_tick_correction(const prof_capture *capture)
{
    double sums[READINGS] = {0};

    prof_table_each(&capture->table, PROF_RECORD_MEMBER, add_clocks, sums);
    return prof_tick_correction(sums[CPU], sums[TICKS]);
}
