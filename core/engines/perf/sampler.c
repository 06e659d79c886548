/*
 * Samples page faults and hardware events. It may start and stop in a signal handler.
 *
 * Each thread has an event that signals it on overflow. The signal does not queue and names at most
 * one event, so the handler reads all of its thread's counts to learn which overflowed, and by how
 * much. It reads them again when it is done, to leave out what it caused itself.
 *
 * Another thread may stop a capture meanwhile. The descriptor must not be closed under the handler,
 * whose read could then reach a client's socket: whichever of the two is last closes it.
 */
#include "engines/engines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "context/threads.h"
#include "engines/perf/support.h"
#include "sampling/signals.h"
#include "sampling/trace.h"

/* Faults on the way into the handler, before it has read the count. */
#define ENTRY_SLACK 8

/*
 * The kernel abandons some faults if a signal is pending, and the instruction faults again. Were
 * every fault to signal, the thread would never get past it. Nor must all captures together do so.
 */
#define LEAST_FAULTS 11
_Static_assert(LEAST_FAULTS > PROF_MAX_ACTIVE, "some faults must raise no signal");

/* Intervals are primes, so that they keep step with nothing that the server does. */
#define FREQUENT(config)                                                                           \
    {                                                                                              \
        {PERF_TYPE_HARDWARE, config}, 20000003, 1000000                                            \
    }
#define RARE(config)                                                                               \
    {                                                                                              \
        {PERF_TYPE_HARDWARE, config}, 100003, 10000                                                \
    }

static const struct {
    prof_perf_kind kind;
    int64_t default_interval;
    int64_t least_interval; /* below it, a thread would do little but take signals */
} sources[PROF_EVENT_END] = {
    [PROF_EVENT_PAGE_FAULTS] = {{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}, 13, LEAST_FAULTS},
    [PROF_EVENT_CYCLES] = FREQUENT(PERF_COUNT_HW_CPU_CYCLES),
    [PROF_EVENT_INSTRUCTIONS] = FREQUENT(PERF_COUNT_HW_INSTRUCTIONS),
    [PROF_EVENT_CACHE_REFERENCES] = RARE(PERF_COUNT_HW_CACHE_REFERENCES),
    [PROF_EVENT_CACHE_MISSES] = RARE(PERF_COUNT_HW_CACHE_MISSES),
    [PROF_EVENT_BRANCHES] = FREQUENT(PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    [PROF_EVENT_BRANCH_MISSES] = RARE(PERF_COUNT_HW_BRANCH_MISSES),
    [PROF_EVENT_BUS_CYCLES] = RARE(PERF_COUNT_HW_BUS_CYCLES),
    [PROF_EVENT_STALLED_CYCLES_FRONTEND] = FREQUENT(PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
    [PROF_EVENT_STALLED_CYCLES_BACKEND] = FREQUENT(PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
    [PROF_EVENT_REF_CYCLES] = FREQUENT(PERF_COUNT_HW_REF_CPU_CYCLES),
};

enum {
    FREE,
    ARMED,
    HELD,     /* by the thread's handler, or by the engine */
    ORPHANED, /* held by the handler, which must close it */
};

typedef struct {
    _Atomic int state;
    _Atomic pid_t thread;
    int descriptor;
    prof_handle capture;
    uint64_t interval;
    uint64_t last_seen; /* the count when the handler last returned */
    uint64_t accounted; /* the part of the count that is recorded, or is the handler's own */
} sampler;

static sampler samplers[PROF_THREAD_ENTRIES];

static bool change_state(sampler *each, int from, int to)
{
    return atomic_compare_exchange_strong(&each->state, &from, to);
}

static void close_sampler(sampler *each)
{
    /* A forked child may keep the event alive. */
    ioctl(each->descriptor, PERF_EVENT_IOC_DISABLE, 0);
    prof_perf_close(each->descriptor);
    each->state = FREE;
}

static void record_unsampled(prof_capture *capture, pid_t thread, int64_t events)
{
    static const prof_frame unsampled = PROF_FRAME_UNSAMPLED;

    if (events > 0) {
        prof_record_sample(capture, &(prof_observation){&unsampled, 1, 0, thread, 0, events, NULL});
    }
}

static void take_sample(sampler *each, const prof_perf_count *count, const void *context)
{
    if (count->value / each->interval == each->last_seen / each->interval) {
        return;
    }
    prof_capture *capture = prof_capture_pin_running(each->capture);
    uint64_t fresh = count->value - each->accounted;
    int64_t events = prof_perf_scale(fresh, count);

    each->accounted = count->value;
    if (capture != NULL) {
        if (fresh > 2 * each->interval + ENTRY_SLACK) {
            /* The signal was blocked, so this stack did not cause them. */
            record_unsampled(capture, each->thread, events);
        } else {
            prof_trace_signal(capture, context, events);
        }
    }
    prof_capture_unpin(capture);
}

static void let_go(sampler *each)
{
    if (!change_state(each, HELD, ARMED)) {
        close_sampler(each);
    }
}

static bool hold_if_own(sampler *each, pid_t thread, prof_perf_count *count)
{
    if (each->thread != thread || !change_state(each, ARMED, HELD)) {
        return false;
    }
    if (each->thread == thread && prof_perf_read(each->descriptor, count)) {
        return true;
    }
    let_go(each);
    return false;
}

void prof_perf_on_signal(const void *context)
{
    sampler *own[PROF_SESSIONS];
    prof_perf_count counts[PROF_SESSIONS];
    pid_t thread = prof_thread_id();
    size_t held = 0;
    size_t first;

    if (!prof_threads_own_entry(&first)) {
        return;
    }
    for (size_t entry = first; entry < first + PROF_SESSIONS; entry++) {
        if (hold_if_own(&samplers[entry], thread, &counts[held])) {
            own[held++] = &samplers[entry];
        }
    }
    for (size_t i = 0; i < held; i++) {
        take_sample(own[i], &counts[i], context);
    }
    for (size_t i = 0; i < held; i++) {
        prof_perf_count after = counts[i];
        prof_perf_read(own[i]->descriptor, &after);
        own[i]->accounted += after.value - counts[i].value;
        own[i]->last_seen = after.value;
        let_go(own[i]);
    }
}

/* Returns a descriptor that is not yet counting, or minus an errno. */
static int open_signalling(const prof_settings *settings, pid_t thread)
{
    /* These leave out the kernel, where an overflow's signal would cut a system call short. */
    struct perf_event_attr attributes = prof_perf_attributes(sources[settings->event].kind);
    struct f_owner_ex owner = {F_OWNER_TID, thread};

    attributes.disabled = 1;
    attributes.sample_period = (uint64_t)settings->period;
    int descriptor = prof_perf_open(&attributes, thread);
    if (descriptor >= 0 &&
        (fcntl(descriptor, F_SETSIG, PROF_OVERFLOW_SIGNAL) != 0 ||
         fcntl(descriptor, F_SETOWN_EX, &owner) != 0 || fcntl(descriptor, F_SETFL, O_ASYNC) != 0)) {
        int failure = errno;
        prof_perf_close(descriptor);
        return -failure;
    }
    return descriptor;
}

static void join(prof_session *session, size_t entry, pid_t thread)
{
    sampler *each = &samplers[entry];
    bool is_safe = session->settings.period >= sources[session->settings.event].least_interval;
    int descriptor =
        each->state == FREE && is_safe ? open_signalling(&session->settings, thread) : -EBUSY;

    if (descriptor == -EMFILE) {
        prof_record_note(session->capture,
                         "Some threads are missing: their worker had too few file "
                         "descriptors to spare. Raise its limit on open files.");
    } else if (descriptor < 0 && descriptor != -ESRCH) {
        prof_record_note(session->capture,
                         "Some threads are missing: no perf event could be opened for them.");
    } else if (descriptor >= 0) {
        each->thread = thread;
        each->descriptor = descriptor;
        each->capture = session->handle;
        each->interval = (uint64_t)session->settings.period;
        each->last_seen = each->accounted = 0;
        each->state = ARMED;
        ioctl(descriptor, PERF_EVENT_IOC_ENABLE, 0);
    }
}

static void leave(prof_session *session, size_t entry, pid_t thread)
{
    sampler *each = &samplers[entry];
    prof_perf_count count;

    while (!change_state(each, ARMED, HELD)) {
        int state = each->state;
        if (state == FREE || state == ORPHANED || change_state(each, HELD, ORPHANED)) {
            return;
        }
    }
    if (prof_perf_read(each->descriptor, &count) &&
        prof_capture_accepts_records(session->capture)) {
        record_unsampled(session->capture, thread,
                         prof_perf_scale(count.value - each->accounted, &count));
        if (count.running_ns < count.enabled_ns) {
            prof_record_note(session->capture, "The event took turns on a hardware counter: its "
                                               "amounts are scaled up.");
        }
    }
    close_sampler(each);
}

static const prof_thread_follower follower = {.join = join, .leave = leave};

static void tick(prof_session *session)
{
    if (!prof_threads_follow(session, session->index, &follower)) {
        prof_record_note(session->capture,
                         "Some threads may be missing: a worker could not list them in /proc.");
    }
}

static bool start(prof_session *session)
{
    if (!prof_signal_takes_overflows()) {
        prof_record_note(session->capture,
                         "A worker was not sampled: other code in it has taken SIGSTKFLT.");
        return false;
    }
    prof_record_note(session->capture, "Only events in user space are counted, not those inside "
                                       "system calls.");
    tick(session);
    return true;
}

static void stop(prof_session *session)
{
    prof_threads_unfollow(session->index);
}

static bool check(prof_settings *settings, prof_error *error)
{
    int64_t least = sources[settings->event].least_interval;

    if (settings->period == 0) {
        settings->period = sources[settings->event].default_interval;
    }
    if (settings->period < least) {
        prof_fail(error, PROF_BAD_PARAMETER, "interval %" PRId64 " is too small for %s",
                  settings->period, prof_events[settings->event].name);
        return prof_hint(error, "For this event, interval accepts %" PRId64 " or more.", least);
    }
    if (!prof_signal_takes_overflows()) {
        prof_fail(error, PROF_NOT_POSSIBLE, "another module has taken the signal SIGSTKFLT");
        return prof_hint(error, "Unload the module that handles it.");
    }
    int refusal = prof_perf_refusal_of(sources[settings->event].kind);
    return refusal == 0 || prof_perf_explain(refusal, error);
}

const prof_engine prof_perf_engine = {
    .name = "perf",
    .events = PROF_EVENT_BIT(PROF_EVENT_REF_CYCLES + 1) - PROF_EVENT_BIT(PROF_EVENT_PAGE_FAULTS),
    .is_default = true,
    .is_signal_safe = true,
    .check = check,
    .start = start,
    .stop = stop,
    .tick = tick,
    .warm_up = prof_perf_warm_up,
};
