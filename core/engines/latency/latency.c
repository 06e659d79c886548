/*
 * Divides each request's wall time among what it was doing: it counts every request as it ends,
 * and looks at those in flight at random intervals.
 *
 * Each capture has a watcher thread in each worker. An event loop tracks its own requests, and the
 * watcher only watches it. Without one, the watcher tracks them. Either way it frees the job.
 */
#include "engines/engines.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "base/memory.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "context/tags.h"
#include "engines/latency/loop_watch.h"
#include "engines/latency/stacks.h"
#include "engines/wait/pace.h"
#include "host/host.h"
#include "sampling/signals.h"
#include "store/workers.h"

#define STACK_SIZE ((size_t)256 * 1024)

/* A look that is later than this follows a freeze, and says nothing about the time between. */
#define LONGEST_DELAY (200 * PROF_MILLISECOND)

/* How long a session waits for its watcher to deliver, and how often it asks. */
#define STOP_PATIENCE (200 * PROF_MILLISECOND)
#define STOP_POLL (2 * PROF_MILLISECOND)

/* The phases of a job. It never goes back to an earlier one. */
enum {
    RUNNING,
    OVER,    /* the watcher is to count the requests in flight */
    STOPPED, /* it is to deliver what it has, at once */
    RELEASED,
};

typedef struct {
    _Atomic uint32_t phase; /* also a futex */
    _Atomic bool has_delivered;
    unsigned index;
    prof_handle handle;
    prof_loop_watch watch;
    prof_tracker tracker;
} job;

/* Other threads count themselves in before they load a job, and the watcher waits for them. */
static struct {
    job *_Atomic job;
    _Atomic unsigned users;
} slots[PROF_MAX_ACTIVE];

static _Atomic unsigned busy_slots; /* a bit for each */
static int timers[PROF_THREAD_ENTRIES];

volatile bool prof_latency_wanted;

PROF_SELDOM static void send_end(const prof_request_info *request, int status)
{
    int saved_errno = errno;
    prof_request_news news = {.request = *request, .at_ns = prof_now(), .is_end = true};
    prof_tags tags;

    tags.count = 0;
    news.end.status = status;
    news.end.arrived_ns = prof_socket_arrival(request->socket, news.at_ns);
    for (unsigned busy = busy_slots; busy != 0; busy &= busy - 1) {
        size_t index = (size_t)__builtin_ctz(busy);

        slots[index].users++;
        job *own = slots[index].job;
        bool wants_tags = own != NULL && prof_tracker_wants_tags(&own->tracker, &news);
        if (wants_tags && tags.count == 0) {
            prof_tags_evaluate(request->work.request, &tags);
        }
        if (own != NULL && !prof_news_add(&own->tracker.news, &news, wants_tags ? &tags : NULL) &&
            !own->has_delivered) {
            own->tracker.capture->lost_requests++;
        }
        slots[index].users--;
    }
    errno = saved_errno;
}

void prof_latency_end(const prof_request_info *request, int status)
{
    if (!prof_process.host.has_event_loop) {
        send_end(request, status);
        return;
    }
    for (unsigned busy = busy_slots; busy != 0; busy &= busy - 1) {
        prof_tracker_end(&slots[__builtin_ctz(busy)].job->tracker, request, status);
    }
}

PROF_SELDOM static void send_cpu_sample(job *own, int64_t ns, const void *context)
{
    prof_capture *capture = own->tracker.capture;
    prof_request_news news = {.at_ns = prof_now(), .sample.ns = ns};
    prof_trace trace;

    prof_trace_take(&trace, capture, &(prof_trace_source){.signal_context = context});
    if (trace.work.request != NULL) {
        news.request.work = trace.work;
        news.sample.stack =
            prof_stack_store(capture, NULL, PROF_STATE_ON_CPU, trace.frames, trace.depth);
        if (!prof_news_add(&own->tracker.news, &news, NULL)) {
            own->watch.running_ns += ns;
        }
    }
}

bool prof_latency_on_signal(prof_handle handle, const void *context)
{
    bool is_own = false;

    for (unsigned busy = busy_slots; busy != 0 && !is_own; busy &= busy - 1) {
        size_t index = (size_t)__builtin_ctz(busy);

        slots[index].users++;
        job *own = slots[index].job;
        is_own = own != NULL && own->handle == handle;
        int64_t ns = is_own ? atomic_exchange(&own->watch.running_ns, 0) : 0;
        if (is_own && context != NULL && (ns > 0 || !prof_process.host.has_event_loop)) {
            send_cpu_sample(own, ns, context);
        }
        slots[index].users--;
    }
    return is_own;
}

static void watch_loop(job *own)
{
    int64_t last = prof_now();
    int64_t pause = prof_wait_pause(own->tracker.period, last);
    int timer =
        prof_signal_number() != 0
            ? prof_signal_timer_start(prof_signal_number(), prof_self.pid, own->handle, 0, 0)
            : PROF_NO_TIMER;

    while (prof_wait_sleep(&own->phase, RUNNING, last + pause) &&
           prof_capture_is_running(own->tracker.capture)) {
        int64_t now = prof_now();
        int64_t period = prof_loop_watch_look(
            &own->watch, &own->tracker, now - last - pause > LONGEST_DELAY ? pause : now - last);

        if (own->watch.running_ns > 0) {
            prof_signal_timer_fire_soon(timer);
        }
        last = now;
        pause = prof_wait_pause(period, last);
    }
    if (timer == PROF_NO_TIMER) {
        prof_record_note(own->tracker.capture, "A worker had no signal or timer for its CPU, so "
                                               "that time is missing from the causes.");
    }
    prof_signal_timer_delete(timer);
}

static void track(job *own)
{
    uint32_t phase;
    int64_t due = 1;

    while (due != 0 && (phase = own->phase) < STOPPED) {
        due = prof_tracker_turn(&own->tracker, phase == OVER || own->tracker.is_snapshot);
        prof_wait_sleep(&own->phase, phase, due);
    }
    prof_tracker_deliver(&own->tracker);
    own->has_delivered = true;
}

static void free_job(job *own)
{
    prof_capture_unpin(own->tracker.capture);
    prof_tracker_free(&own->tracker);
    prof_free(own);
}

static void *run(void *data)
{
    job *own = data;
    uint32_t phase;

    pthread_setname_np(pthread_self(), "profiler-wait");
    prof_wait_ask_for_short_slices();
    (prof_process.host.has_event_loop ? watch_loop : track)(own);
    while ((phase = own->phase) != RELEASED) {
        prof_wait_sleep(&own->phase, phase, PROF_NEVER);
    }
    while (slots[own->index].users != 0) {
        sched_yield();
    }
    free_job(own);
    return NULL;
}

static void enter_phase(job *own, uint32_t phase)
{
    if (own->phase < phase) {
        own->phase = phase;
        prof_wait_wake(&own->phase);
    }
}

/* For a thread of a server with no event loop. See also may_signal in the timer engine. */
static void arm(prof_session *session, size_t entry, pid_t thread)
{
    int64_t period = session->settings.period;
    bool serves = thread != prof_self.pid || !prof_process.host.main_thread_awaits_signal;

    timers[entry] =
        serves && prof_signal_number() != 0
            ? prof_signal_timer_start(prof_signal_number(), thread, session->handle, period, period)
            : PROF_NO_TIMER;
}

static void disarm(prof_session *session, size_t entry, pid_t thread)
{
    (void)session;
    (void)thread;
    prof_signal_timer_delete(timers[entry]);
}

static void tick(prof_session *session)
{
    static const prof_thread_follower follower = {arm, disarm, .includes_own = false};

    if (session->settings.duration_ns > 0 && !prof_process.host.has_event_loop) {
        prof_threads_follow(session, session->index, &follower);
    }
}

static bool start(prof_session *session)
{
    bool can_start = session->index < PROF_MAX_ACTIVE && prof_process.host.each_request != NULL;
    job *own = can_start ? prof_alloc(1, sizeof(*own)) : NULL;

    /* The watcher outlives the session, and so has a pin of its own. */
    prof_capture *capture = own != NULL ? prof_capture_pin(session->handle) : NULL;

    if (capture != NULL) {
        own->index = session->index;
        own->handle = session->handle;
        if (prof_tracker_init(&own->tracker, capture, &session->settings) &&
            prof_thread_spawn(run, own, STACK_SIZE)) {
            slots[session->index].job = own;
            busy_slots |= 1U << session->index;
            prof_latency_wanted = true;
            tick(session);
            return true;
        }
    }
    if (own != NULL) {
        free_job(own);
    }
    prof_record_note(session->capture,
                     "A worker was not sampled: it had no memory, or could not start a thread. "
                     "Raise its limit on memory or tasks (TasksMax= in systemd).");
    return false;
}

static int64_t advance(prof_session *session, bool is_over)
{
    job *own = slots[session->index].job;

    if (is_over) {
        enter_phase(own, OVER);
    }
    if (prof_process.host.has_event_loop) {
        int64_t due = prof_tracker_turn(&own->tracker, is_over);

        own->has_delivered = due == 0;
        return due;
    }
    return !is_over ? PROF_NEVER : own->has_delivered ? 0 : prof_now() + STOP_POLL;
}

static void stop(prof_session *session)
{
    job *own = slots[session->index].job;
    int64_t patience = prof_now() + STOP_PATIENCE;

    if (own->phase == OVER && !own->has_delivered) {
        prof_record_note(session->capture, "A worker ran out of time to count its requests in "
                                           "flight at the end, so some of them are missing.");
    }
    prof_threads_unfollow(session->index);
    busy_slots &= ~(1U << session->index);
    prof_latency_wanted = busy_slots != 0;
    slots[session->index].job = NULL;
    if (prof_process.host.has_event_loop) {
        prof_tracker_deliver(&own->tracker);
    } else {
        enter_phase(own, STOPPED);
        while (!own->has_delivered && prof_now() < patience) {
            prof_wait_sleep(&own->phase, STOPPED, prof_now() + STOP_POLL);
        }
    }
    enter_phase(own, RELEASED);
}

void prof_latency_forget(void)
{
    busy_slots = 0;
    prof_latency_wanted = false;
}

static bool check(prof_settings *settings, prof_error *error)
{
    if (prof_process.host.each_request == NULL) {
        prof_fail(error, PROF_NOT_POSSIBLE, "this server does not list its requests in flight");
        return prof_hint(error, "event=block shows where its workers are blocked.");
    }
    return prof_wait_engine.check(settings, error);
}

const prof_engine prof_latency_engine = {
    .name = "requests",
    .events = PROF_EVENT_BIT(PROF_EVENT_LATENCY),
    .is_default = true,
    .check = check,
    .start = start,
    .stop = stop,
    .tick = tick,
    .advance = advance,
};
