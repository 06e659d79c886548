/*
 * perf's counters. Each is opened for every thread, or for a cgroup on every CPU, or else not at
 * all: part of a count would pass for the whole. New threads inherit it.
 */
#include "stats/collect.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "capture/record.h"
#include "engines/perf/support.h"
#include "stats/cgroup.h"

#define MOST_DESCRIPTORS 16384

static const prof_perf_kind kinds[PROF_COUNTER_END] = {
    [PROF_COUNTER_CYCLES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    [PROF_COUNTER_INSTRUCTIONS] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    [PROF_COUNTER_CACHE_MISSES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    [PROF_COUNTER_BRANCH_MISSES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    [PROF_COUNTER_CACHE_REFERENCES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    [PROF_COUNTER_BRANCHES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    [PROF_COUNTER_TASK_CLOCK] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    [PROF_COUNTER_PAGE_FAULTS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    [PROF_COUNTER_CONTEXT_SWITCHES] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    [PROF_COUNTER_CPU_MIGRATIONS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
};

/* A counter's status is one of these, minus a refusal, or 0 if the counter is not in use. */
enum {
    COUNTS_EVERYTHING = 1,
    COUNTS_USER_SPACE
};

static struct {
    const int *status; /* of the counter that owns it; NULL if the entry is free */
    int descriptor;
} held[MOST_DESCRIPTORS];
static size_t held_used;

static void release(const int *status)
{
    for (size_t i = 0; i < held_used; i++) {
        if (held[i].status == status) {
            prof_perf_close(held[i].descriptor);
            held[i].status = NULL;
        }
    }
    while (held_used > 0 && held[held_used - 1].status == NULL) {
        held_used--;
    }
}

/* Keeps `descriptor`, the result of an open. If that failed, ends the counter with its refusal. */
static bool hold(int *status, int descriptor)
{
    size_t entry = 0;

    while (entry < held_used && held[entry].status != NULL) {
        entry++;
    }
    if (descriptor < 0 || entry == MOST_DESCRIPTORS) {
        prof_perf_close(descriptor);
        release(status);
        *status = descriptor < 0 ? descriptor : -EMFILE;
        return false;
    }
    held_used += entry == held_used;
    held[entry].status = status;
    held[entry].descriptor = descriptor;
    return true;
}

static int open_for_thread(int status, prof_perf_counter counter, pid_t thread)
{
    struct perf_event_attr attributes = prof_perf_attributes(kinds[counter]);

    attributes.exclude_kernel = status == COUNTS_USER_SPACE;
    attributes.inherit = 1;
    attributes.inherit_thread = 1;
    int descriptor = prof_perf_open(&attributes, thread);
    if (descriptor == -EINVAL) {
        /* Before Linux 5.13, child processes inherit too. */
        attributes.inherit_thread = 0;
        descriptor = prof_perf_open(&attributes, thread);
    }
    return descriptor;
}

static void count_thread(prof_session *session, size_t entry, pid_t thread)
{
    prof_stats_state *state = session->state;
    prof_perf_counter counter = state->opening;
    int *status = &state->counter_status[counter];

    (void)entry;
    if (*status < 0) {
        return;
    }
    int descriptor = open_for_thread(*status, counter, thread);
    if (descriptor == -EACCES && *status == COUNTS_EVERYTHING) {
        *status = COUNTS_USER_SPACE;
        descriptor = counter >= PROF_COUNTER_CONTEXT_SWITCHES
                         ? -PROF_PERF_KERNEL_ONLY
                         : open_for_thread(*status, counter, thread);
    }
    if (descriptor != -ESRCH) {
        hold(status, descriptor);
    }
}

/* The threads were listed before: one that has inherited a counter must not get a second. */
void prof_counters_open_threads(prof_session *session, int refusal)
{
    prof_stats_state *state = session->state;

    for (state->opening = 0; state->opening < PROF_COUNTER_END; state->opening++) {
        state->counter_status[state->opening] = refusal == 0 ? COUNTS_EVERYTHING : -refusal;
        prof_threads_each(session->index, count_thread);
    }
}

static int open_for_cgroup(prof_perf_kind kind, const prof_cgroup *cgroup, int cpu)
{
    struct perf_event_attr attributes = prof_perf_attributes(kind);

    attributes.exclude_kernel = 0;
    return prof_perf_open_cgroup(&attributes, cgroup->directory, cpu);
}

/* The size of the kernel's masks bounds the numbers of its CPUs. */
static int cpu_span(void)
{
    unsigned long mask[128];
    return 8 * (int)syscall(SYS_sched_getaffinity, 0, sizeof(mask), mask);
}

static void count_cgroup(int *status, prof_perf_kind kind, const prof_cgroup *cgroup)
{
    int descriptor = -ENODEV;
    bool has_any = false;

    *status = COUNTS_EVERYTHING;
    for (int cpu = 0, span = cpu_span(); cpu<span && * status> 0; cpu++) {
        descriptor = open_for_cgroup(kind, cgroup, cpu);

        /* These mean that the CPU is offline, or does not exist. */
        if (descriptor != -ENODEV && descriptor != -EINVAL) {
            has_any |= hold(status, descriptor);
        }
    }
    *status = has_any ? *status : descriptor;
}

void prof_counters_open_cgroup(prof_session *session)
{
    /* A cgroup is no task; its share of each CPU's clock is the same thing. */
    static const prof_perf_kind clock = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK};
    prof_stats_state *state = session->state;
    prof_cgroup cgroup;

    if (!prof_cgroup_open("perf_event", &cgroup)) {
        return;
    }
    bool is_root = prof_cgroup_is_root(&cgroup);
    for (prof_perf_counter counter = 0; counter < PROF_COUNTER_END; counter++) {
        int *status = &state->counter_status[PROF_COUNTER_END + counter];
        if (counter == PROF_COUNTER_TASK_CLOCK && is_root) {
            *status = -PROF_PERF_INCLUDES_IDLE;
        } else {
            count_cgroup(status, counter == PROF_COUNTER_TASK_CLOCK ? clock : kinds[counter],
                         &cgroup);
        }
    }
    if (is_root) {
        prof_record_note(session->capture,
                         "The server is in the root cgroup: its counts are the whole machine's.");
    }
    close(cgroup.directory);
}

/* Writes the stats of the counter with this `status`, from `first` on. */
static void write_counter(const prof_session *session, const int *status, prof_stat first)
{
    prof_perf_count sum = {0};
    prof_perf_count count;

    for (size_t i = 0; i < held_used; i++) {
        if (held[i].status == status && prof_perf_read(held[i].descriptor, &count)) {
            sum.value += count.value;
            sum.enabled_ns += count.enabled_ns;
            sum.running_ns += count.running_ns;
        }
    }
    bool took_turns = sum.running_ns < sum.enabled_ns;
    int64_t refusal = *status < 0                         ? -(int64_t)*status
                      : took_turns && sum.running_ns == 0 ? PROF_PERF_NEVER_COUNTED
                                                          : 0;
    double share = took_turns ? (double)sum.running_ns / (double)sum.enabled_ns : 1;

    prof_stat_set(session, first + PROF_COUNT_REFUSAL, refusal);
    prof_stat_set(session, first + PROF_COUNT_USER_SPACE_ONLY, *status == COUNTS_USER_SPACE);
    prof_stat_set(session, first + PROF_COUNT_MILLIONTHS, (int64_t)(1e6 * share));
    prof_stat_set(session, first + PROF_COUNT_VALUE,
                  refusal == 0 ? prof_perf_scale(sum.value, &sum) : PROF_UNKNOWN);
}

void prof_counters_write(const prof_session *session)
{
    const prof_stats_state *state = session->state;

    for (unsigned i = 0; i < PROF_COUNT_OF(state->counter_status); i++) {
        if (state->counter_status[i] != 0) {
            write_counter(session, &state->counter_status[i],
                          PROF_STAT_COUNTERS + i * PROF_COUNT_STATS);
        }
    }
}

void prof_counters_close(const prof_session *session)
{
    const prof_stats_state *state = session->state;

    for (unsigned i = 0; i < PROF_COUNT_OF(state->counter_status); i++) {
        release(&state->counter_status[i]);
    }
}

bool prof_counters_check_cgroup(prof_error *error)
{
    prof_cgroup cgroup;

    if (!prof_cgroup_open("perf_event", &cgroup)) {
        prof_fail(error, PROF_NOT_POSSIBLE, "the worker cannot find its cgroup");
        return prof_hint(error, "scope=cgroup needs /proc, cgroup2 or the perf_event controller "
                                "mounted, and workers that have CAP_PERFMON.");
    }
    int descriptor = open_for_cgroup(PROF_PERF_DUMMY, &cgroup, sched_getcpu());
    close(cgroup.directory);
    prof_perf_close(descriptor);
    if (descriptor == -EACCES || descriptor == -EPERM) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "counting a cgroup needs CAP_PERFMON while kernel.perf_event_paranoid is %d",
                  prof_perf_paranoia());
        return prof_hint(error, "Give the workers CAP_PERFMON, run sysctl "
                                "kernel.perf_event_paranoid=0, or leave scope out.");
    }
    if (descriptor == -EINVAL || descriptor == -ENOENT || descriptor == -EBADF) {
        prof_fail(error, PROF_NOT_POSSIBLE, "the kernel cannot count the worker's cgroup");
        return prof_hint(error, "It needs CONFIG_CGROUP_PERF and the perf_event controller.");
    }
    return descriptor >= 0 || prof_perf_explain(-descriptor, error);
}
