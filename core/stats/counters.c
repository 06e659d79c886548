/*
 * The engine behind /counters. A counter is opened for every thread, or for a cgroup on every CPU,
 * or else not at all: part of a count would pass for the whole. New threads inherit it.
 */
#include "stats/counters.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/captures.h"
#include "capture/record.h"
#include "engines/perf/perf.h"
#include "engines/perf/support.h"
#include "engines/perf/thread_set.h"
#include "stats/cgroup.h"
#include "stats/flags.h"
#include "stats/usage.h"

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

/* One counter of one session, for the worker or for the cgroup. */
typedef struct {
    int64_t status; /* as in the stat; 0 if it is not in use */
} tally;

typedef struct {
    const tally *owner; /* NULL if the entry is free */
    int descriptor;
} held_event;

typedef struct {
    tally own[PROF_COUNTER_END];
    tally cgroup[PROF_COUNTER_END];
} session_tallies;

static session_tallies tallies[PROF_SESSIONS];
static held_event held[MOST_DESCRIPTORS];
static size_t held_used;

/* Filled only while a session starts. */
static prof_thread_entries entries;

static void release(const tally *owner)
{
    for (size_t i = 0; i < held_used; i++) {
        if (held[i].owner == owner) {
            prof_perf_close(held[i].descriptor);
            held[i].owner = NULL;
        }
    }
    while (held_used > 0 && held[held_used - 1].owner == NULL) {
        held_used--;
    }
}

/* Takes the result of an open. If that failed, the tally ends with its refusal. */
static bool hold(tally *owner, int descriptor)
{
    size_t entry = 0;

    while (entry < held_used && held[entry].owner != NULL) {
        entry++;
    }
    if (descriptor < 0 || entry == MOST_DESCRIPTORS) {
        prof_perf_close(descriptor);
        release(owner);
        owner->status = descriptor < 0 ? descriptor : -EMFILE;
        return false;
    }
    held_used += entry == held_used;
    held[entry] = (held_event){owner, descriptor};
    return true;
}

static int open_for_thread(tally *own, prof_perf_counter counter, pid_t thread)
{
    struct perf_event_attr attributes = prof_perf_attributes(kinds[counter]);

    attributes.exclude_kernel = own->status == PROF_COUNTS_USER_SPACE;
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

static void count_thread(tally *own, prof_perf_counter counter, pid_t thread)
{
    int descriptor = open_for_thread(own, counter, thread);

    if (descriptor == -EACCES && own->status == PROF_COUNTS_EVERYTHING) {
        own->status = PROF_COUNTS_USER_SPACE;
        descriptor = counter >= PROF_COUNTER_CONTEXT_SWITCHES
                         ? -PROF_PERF_KERNEL_ONLY
                         : open_for_thread(own, counter, thread);
    }
    if (descriptor != -ESRCH) {
        hold(own, descriptor);
    }
}

static void do_nothing(prof_session *session, size_t entry, pid_t thread)
{
    (void)session;
    (void)entry;
    (void)thread;
}

/* The threads are listed first: one that has inherited a counter must not get a second. */
static void start_threads(prof_session *session)
{
    static const prof_thread_set thread_set = {&entries, do_nothing, do_nothing};
    bool has_all = prof_thread_set_update(&thread_set, session);

    for (prof_perf_counter counter = 0; counter < PROF_COUNTER_END; counter++) {
        tally *own = &tallies[session->index].own[counter];
        own->status = has_all ? PROF_COUNTS_EVERYTHING : -PROF_PERF_NO_THREAD_LIST;
        for (size_t entry = 0; entry < entries.used && own->status > 0; entry++) {
            if (entries.at[entry].thread != 0 && entries.at[entry].is_followed) {
                count_thread(own, counter, entries.at[entry].thread);
            }
        }
    }
    prof_thread_set_clear(&thread_set, session);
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

static void count_cgroup(tally *all, prof_perf_kind kind, const prof_cgroup *cgroup)
{
    int descriptor = -ENODEV;
    bool has_any = false;

    all->status = PROF_COUNTS_EVERYTHING;
    for (int cpu = 0, span = cpu_span(); cpu < span && all->status > 0; cpu++) {
        descriptor = open_for_cgroup(kind, cgroup, cpu);

        /* These mean that the CPU is offline, or does not exist. */
        if (descriptor != -ENODEV && descriptor != -EINVAL) {
            has_any |= hold(all, descriptor);
        }
    }
    all->status = has_any ? all->status : descriptor;
}

static void start_cgroup(prof_session *session)
{
    /* A cgroup is no task; its share of each CPU's clock is the same thing. */
    static const prof_perf_kind clock = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK};
    prof_cgroup cgroup;

    if (!prof_cgroup_open("perf_event", &cgroup)) {
        return;
    }
    bool is_root = prof_cgroup_is_root(&cgroup);
    for (prof_perf_counter counter = 0; counter < PROF_COUNTER_END; counter++) {
        tally *all = &tallies[session->index].cgroup[counter];
        if (counter == PROF_COUNTER_TASK_CLOCK && is_root) {
            all->status = -PROF_PERF_INCLUDES_IDLE;
        } else {
            count_cgroup(all, counter == PROF_COUNTER_TASK_CLOCK ? clock : kinds[counter], &cgroup);
        }
    }
    if (is_root) {
        prof_record_note(session->capture,
                         "The server is in the root cgroup: its counts are the whole machine's.");
    }
    close(cgroup.directory);
}

static void report(prof_session *session, const tally *owner, prof_stat_name name, unsigned counter)
{
    int64_t stat[PROF_MAX_VALUES] = {[PROF_COUNT_STATUS] = owner->status};
    prof_perf_count count;

    for (size_t i = 0; i < held_used; i++) {
        if (held[i].owner == owner && prof_perf_read(held[i].descriptor, &count)) {
            stat[PROF_COUNT_VALUE] += (int64_t)count.value;
            stat[PROF_COUNT_ENABLED] += (int64_t)count.enabled_ns;
            stat[PROF_COUNT_RUNNING] += (int64_t)count.running_ns;
        }
    }
    if (owner->status != 0 && prof_capture_accepts_records(session->capture)) {
        prof_stat_set(session->capture, name, counter, stat);
    }
}

static void report_all(prof_session *session)
{
    for (unsigned i = 0; i < PROF_COUNTER_END; i++) {
        report(session, &tallies[session->index].own[i], PROF_STAT_COUNTER, i);
        report(session, &tallies[session->index].cgroup[i], PROF_STAT_CGROUP_COUNTER, i);
    }
}

static bool start(prof_session *session)
{
    tallies[session->index] = (session_tallies){0};
    if (prof_may_use_perf(session)) {
        if ((session->settings.flags & PROF_COUNT_CGROUP) && prof_reads_cgroup(session)) {
            start_cgroup(session);
        }
        start_threads(session);
    }
    prof_usage_stats_start(session);
    return true;
}

static void tick(prof_session *session)
{
    report_all(session);
    prof_usage_stats_report(session);
}

static void stop(prof_session *session)
{
    report_all(session);
    prof_usage_stats_stop(session);
    for (unsigned i = 0; i < PROF_COUNTER_END; i++) {
        release(&tallies[session->index].own[i]);
        release(&tallies[session->index].cgroup[i]);
    }
}

bool prof_counters_check_cgroup(prof_error *error)
{
    int refusal = prof_perf_refusal();
    prof_cgroup cgroup;

    if (refusal != 0) {
        return prof_perf_explain(refusal, error);
    }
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

const prof_engine prof_counters_engine = {
    .name = "perf",
    .events = PROF_EVENT_BIT(PROF_EVENT_COUNTERS),
    .is_default = true,
    .is_signal_safe = true,
    .check = prof_stats_check,
    .start = start,
    .stop = stop,
    .tick = tick,
};
