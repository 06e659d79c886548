#include "capture/members.h"

#include "base/clock.h"
#include "store/workers.h"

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

static int64_t cpu_of(pid_t pid)
{
    return prof_clock_read(prof_process_cpu_clock(pid));
}

static prof_counter *enter(prof_capture *capture, int32_t pid)
{
    prof_record_spec spec = spec_of(&pid);
    prof_counter *member = prof_record_counters(prof_table_put(&capture->table, &spec));

    if (member != NULL) {
        member[PROF_MEMBER_CPU_BEFORE] = cpu_of(pid);
        member[PROF_MEMBER_CPU_USED] = -1;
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

int64_t prof_member_cpu_so_far(prof_ref member, pid_t pid)
{
    prof_counter *values = prof_record_counters(member);
    int64_t now = cpu_of(pid);
    int64_t before = values != NULL ? values[PROF_MEMBER_CPU_BEFORE] : -1;
    return before >= 0 && now >= before ? now - before : -1;
}

int64_t prof_member_begin(prof_capture *capture)
{
    prof_ref expected = find(capture, prof_self.pid);
    prof_counter *member = prof_record_counters(expected);

    if (member != NULL && member[PROF_MEMBER_STATE] == PROF_MEMBER_EXPECTED) {
        member[PROF_MEMBER_STATE] = PROF_MEMBER_RECORDING;
        return prof_member_cpu_so_far(expected, prof_self.pid);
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
        /* A dead worker's pid may be someone else's by now. */
        member[PROF_MEMBER_CPU_USED] =
            final == PROF_MEMBER_DIED ? -1 : prof_member_cpu_so_far(ref, pid);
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
