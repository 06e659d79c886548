#include "engines/timer/timer.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "host/host.h"
#include "sampling/signals.h"
#include "sampling/trace.h"
#include "store/workers.h"

#define DEFAULT_PERIOD (10 * PROF_MILLISECOND)
#define MAX_THREADS 4096

typedef struct {
    bool is_armed;
    int timer;
    int64_t due_ns; /* on the thread's tick clock: the first expiry not yet accounted for */
} thread_timer;

typedef struct {
    _Atomic pid_t id; /* 0 if the entry is free */
    _Atomic bool takes_signals;
    thread_timer timers[PROF_SESSIONS];
} known_thread;

/* Only `takes_signals` changes outside the engine's callbacks. */
static known_thread threads[MAX_THREADS];
static _Atomic size_t threads_used;
static prof_session *running[PROF_SESSIONS];
static bool saw_every_thread;
static int timer_signal;

static PROF_THREAD_LOCAL bool has_taken_signal;

static known_thread *find_thread(pid_t id)
{
    for (size_t i = 0; i < threads_used; i++) {
        if (threads[i].id == id) {
            return &threads[i];
        }
    }
    return NULL;
}

void prof_timer_on_signal(prof_handle handle, int64_t periods, const void *context)
{
    if (!has_taken_signal) {
        known_thread *thread = find_thread(prof_thread_id());
        if (thread != NULL) {
            thread->takes_signals = has_taken_signal = true;
        }
    }
    prof_capture *capture = prof_capture_pin_running(handle);
    int64_t nanoseconds;

    if (capture != NULL &&
        !__builtin_mul_overflow(periods, capture->settings.period, &nanoseconds)) {
        prof_statistics *statistics = &prof_region.header->statistics;
        int64_t began = prof_now();

        prof_trace_signal(capture, context, nanoseconds);
        atomic_fetch_add(&statistics->timer_samples, 1);
        atomic_fetch_add(&statistics->timer_sampling_ns, prof_now() - began);
    }
    prof_capture_unpin(capture);
}

static void record_unsampled(const prof_session *session, pid_t thread, int64_t nanoseconds)
{
    static const prof_frame unsampled = PROF_FRAME_UNSAMPLED;
    prof_observation seen = {&unsampled, 1, 0, thread, 0, nanoseconds};

    if (nanoseconds >= session->settings.period && prof_capture_accepts_records(session->capture)) {
        prof_record_sample(session->capture, &seen);
    }
}

static int64_t ticks_of(const known_thread *thread)
{
    return prof_clock_read(prof_thread_tick_clock(thread->id));
}

/*
 * Of two signals that arrive together, the kernel takes the thread's own first, and that one
 * decides whether the system call is restarted. Ours would restart it, and the wake-up be lost.
 */
static bool may_signal(const known_thread *thread)
{
    return !prof_process.host.main_thread_awaits_signal || thread->id != prof_self.pid;
}

/* A random first expiry gives a thread that uses less than a period its fair chance. */
static void arm(known_thread *thread, const prof_session *session)
{
    int64_t period = session->settings.period;
    uint64_t random = prof_hash_word(prof_hash_word(prof_now(), thread->id), 0);
    int64_t first = 1 + (int64_t)(random % (uint64_t)period);

    thread->timers[session->index] = (thread_timer){
        .is_armed = true,
        .due_ns = ticks_of(thread) + first,
        .timer = may_signal(thread) ? prof_signal_timer_start(timer_signal, thread->id,
                                                              session->handle, first, period)
                                    : PROF_NO_TIMER,
    };
}

static void disarm(known_thread *thread, unsigned session_index)
{
    thread_timer *timer = &thread->timers[session_index];

    if (timer->is_armed) {
        prof_signal_timer_delete(timer->timer);
        timer->is_armed = false;
    }
}

/* Charges a thread that blocks the signal, or has no timer, for the expiries that it missed. */
static void account_for_silence(known_thread *thread, const prof_session *session)
{
    thread_timer *timer = &thread->timers[session->index];

    if (!timer->is_armed || (thread->takes_signals && timer->timer != PROF_NO_TIMER)) {
        return;
    }
    int64_t period = session->settings.period;
    int64_t overdue = ticks_of(thread) - timer->due_ns;
    if (overdue >= 0) {
        int64_t missed = (1 + overdue / period) * period;
        timer->due_ns += missed;
        record_unsampled(session, thread->id, missed);
    }
}

static known_thread *add_thread_by_id(pid_t id)
{
    known_thread *thread = find_thread(id);
    if (thread != NULL) {
        return thread;
    }
    thread = find_thread(0);
    if (thread == NULL) {
        if (threads_used == MAX_THREADS) {
            return NULL;
        }
        thread = &threads[threads_used++];
    }
    thread->takes_signals = false;
    thread->id = id;
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (running[i] != NULL) {
            /* It was born since the last look, so all of its time belongs to the capture. */
            record_unsampled(running[i], id, saw_every_thread ? ticks_of(thread) : 0);
            arm(thread, running[i]);
        }
    }
    return thread;
}

static void on_listed_thread(void *context, pid_t id)
{
    (void)context;
    add_thread_by_id(id);
}

static void look_for_threads(void)
{
    for (size_t i = 0; i < threads_used; i++) {
        if (threads[i].id != 0 && ticks_of(&threads[i]) < 0) {
            for (unsigned session = 0; session < PROF_SESSIONS; session++) {
                disarm(&threads[i], session);
            }
            threads[i].id = 0;
        }
    }
    saw_every_thread = prof_proc_each_thread(on_listed_thread, NULL);
}

static bool start(prof_session *session)
{
    if (prof_signal_number() == 0) {
        prof_record_note(session->capture,
                         "A worker was not sampled: other code in it has taken the "
                         "profiler's signal.");
        return false;
    }
    timer_signal = prof_signal_number();
    look_for_threads();
    running[session->index] = session;
    for (size_t i = 0; i < threads_used; i++) {
        if (threads[i].id != 0) {
            arm(&threads[i], session);
        }
    }
    return true;
}

static void tick(prof_session *session)
{
    look_for_threads();
    for (size_t i = 0; i < threads_used; i++) {
        account_for_silence(&threads[i], session);
    }
}

static void stop(prof_session *session)
{
    tick(session);
    running[session->index] = NULL;
    for (size_t i = 0; i < threads_used; i++) {
        const thread_timer *timer = &threads[i].timers[session->index];
        if (timer->is_armed && timer->timer == PROF_NO_TIMER && threads[i].takes_signals &&
            may_signal(&threads[i])) {
            prof_record_note(session->capture, "The kernel refused a timer for some threads, whose "
                                               "time is [unsampled]. Raise RLIMIT_SIGPENDING.");
        }
        disarm(&threads[i], session->index);
    }
}

static void add_thread(void)
{
    prof_signal_unblock();
    known_thread *thread = add_thread_by_id(prof_thread_id());
    if (thread != NULL) {
        thread->takes_signals = has_taken_signal = true;
    }
}

static bool check(prof_settings *settings, prof_error *error)
{
    if (settings->period == 0) {
        settings->period = DEFAULT_PERIOD;
    }
    if (prof_signal_number() == 0) {
        prof_fail(error, PROF_NOT_POSSIBLE, "other modules have taken every real-time signal");
        return prof_hint(error, "Unload the module that handles SIGRTMIN to SIGRTMAX.");
    }
    int timer =
        prof_signal_timer_start(prof_signal_number(), prof_thread_id(), 0, 3600 * PROF_SECOND, 0);
    if (timer == PROF_NO_TIMER) {
        prof_fail(error, PROF_NOT_POSSIBLE, "the kernel refuses to create a CPU timer");
        return prof_hint(error, "Allow timer_create in the seccomp filter, and raise "
                                "RLIMIT_SIGPENDING (LimitSIGPENDING= in systemd).");
    }
    prof_signal_timer_delete(timer);
    return true;
}

const prof_engine prof_timer_engine = {
    .name = "timer",
    .events = PROF_EVENT_BIT(PROF_EVENT_CPU),
    .is_default = true,
    .is_signal_safe = true,
    .check = check,
    .start = start,
    .stop = stop,
    .tick = tick,
    .add_thread = add_thread,
};
