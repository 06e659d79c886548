/*
 * Samples CPU with a timer on each thread's own CPU clock. It needs no privilege, and charges time
 * in the kernel to the code that called it. Signal-safe, except for `check`.
 */
#include "engines/engines.h"

#include "base/clock.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "context/threads.h"
#include "host/host.h"
#include "sampling/signals.h"
#include "sampling/trace.h"
#include "store/workers.h"

#define DEFAULT_PERIOD (10 * PROF_MILLISECOND)

typedef struct {
    int timer;
    int64_t due_ns; /* on the thread's tick clock: the first expiry not yet accounted for */
} thread_timer;

typedef struct {
    int signal;
    bool saw_every_thread; /* at the last look */
} timer_state;

static thread_timer timers[PROF_THREAD_ENTRIES];

void prof_timer_on_signal(prof_handle handle, int64_t periods, const void *context)
{
    prof_thread_took_signal();

    prof_capture *capture = prof_capture_pin_running(handle);
    int64_t nanoseconds;

    /* A signal of event=latency can outlive its session. */
    if (capture != NULL && capture->settings.engine == PROF_ENGINE_TIMER &&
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
    prof_observation seen = {&unsampled, 1, 0, thread, 0, nanoseconds, NULL};

    if (nanoseconds >= session->settings.period && prof_capture_accepts_records(session->capture)) {
        prof_record_sample(session->capture, &seen);
    }
}

static int64_t ticks_of(pid_t thread)
{
    return prof_clock_read(prof_thread_tick_clock(thread));
}

/*
 * Of two signals that arrive together, the kernel takes the thread's own first, and that one
 * decides whether the system call is restarted. Ours would restart it, and the wake-up be lost.
 */
static bool may_signal(pid_t thread)
{
    return !prof_process.host.main_thread_awaits_signal || thread != prof_self.pid;
}

/* A random first expiry gives a thread that uses less than a period its fair chance. */
static void arm(prof_session *session, size_t entry, pid_t thread)
{
    const timer_state *state = session->state;
    int64_t period = session->settings.period;
    uint64_t random = prof_hash_word(prof_hash_word(prof_now(), thread), 0);
    int64_t first = 1 + (int64_t)(random % (uint64_t)period);
    int64_t ticks = ticks_of(thread);

    if (state->saw_every_thread) {
        /* It was born since the last look, so all of its time belongs to the capture. */
        record_unsampled(session, thread, ticks);
    }
    timers[entry] = (thread_timer){
        .due_ns = ticks + first,
        .timer = may_signal(thread) ? prof_signal_timer_start(state->signal, thread,
                                                              session->handle, first, period)
                                    : PROF_NO_TIMER,
    };
}

static void disarm(prof_session *session, size_t entry, pid_t thread)
{
    if (timers[entry].timer == PROF_NO_TIMER && prof_thread_takes_signals(entry) &&
        may_signal(thread)) {
        prof_record_note(session->capture, "The kernel refused a timer for some threads, whose "
                                           "time is [unsampled]. Raise RLIMIT_SIGPENDING.");
    }
    prof_signal_timer_delete(timers[entry].timer);
}

/* Charges a thread that blocks the signal, or has no timer, for the expiries that it missed. */
static void account_for_silence(prof_session *session, size_t entry, pid_t thread)
{
    thread_timer *timer = &timers[entry];

    if (prof_thread_takes_signals(entry) && timer->timer != PROF_NO_TIMER) {
        return;
    }
    int64_t period = session->settings.period;
    int64_t overdue = ticks_of(thread) - timer->due_ns;
    if (overdue >= 0) {
        int64_t missed = (1 + overdue / period) * period;
        timer->due_ns += missed;
        record_unsampled(session, thread, missed);
    }
}

static void tick(prof_session *session)
{
    static const prof_thread_follower follower = {arm, disarm, .includes_own = true};
    timer_state *state = session->state;

    state->saw_every_thread = prof_threads_follow(session, session->index, &follower);
    prof_threads_each(session->index, account_for_silence);
}

static bool start(prof_session *session)
{
    timer_state *state = session->state;

    state->signal = prof_signal_number();
    if (state->signal == 0) {
        prof_record_note(session->capture,
                         "A worker was not sampled: other code in it has taken the "
                         "profiler's signal.");
        return false;
    }
    tick(session);
    return true;
}

static void stop(prof_session *session)
{
    tick(session);
    prof_threads_unfollow(session->index);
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
};
