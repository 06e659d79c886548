/* The engine behind /sched, and the timing of an event loop's handlers. */
#include "engines/perf/perf.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "context/labels.h"
#include "stats/flags.h"
#include "stats/histogram.h"
#include "stats/switches.h"
#include "stats/throttling.h"
#include "stats/usage.h"

/* A busy loop would overrun its ring between two ticks. */
#define HANDLERS_BETWEEN_DRAINS 512

volatile bool prof_handlers_are_timed;

static prof_lane *_Atomic running[PROF_LANES];

/* 0 unless the thread is inside a handler. */
static PROF_THREAD_LOCAL _Atomic int64_t handler_began_ns;

static void record_handler(prof_handle handle, int64_t ns)
{
    prof_capture *capture = prof_capture_pin(handle);
    uint64_t connection;

    if (capture != NULL && !capture->settled) {
        prof_histogram_record(capture, PROF_READING_HANDLERS, prof_label_current(&connection), ns);
    }
    prof_capture_unpin(capture);
}

/* Lanes change only in this thread, in its loop or in its signal handler. */
static void drain_from_loop(void)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 0; i < PROF_LANES; i++) {
        if (running[i] != NULL && running[i]->handle != 0) {
            prof_switches_drain(running[i]);
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void prof_handler_begin(void)
{
    atomic_store_explicit(&handler_began_ns, prof_now(), memory_order_relaxed);
}

void prof_handler_end(void)
{
    static unsigned handlers;
    int64_t began_ns = atomic_exchange(&handler_began_ns, 0);
    int64_t held_ns = prof_now() - began_ns;

    for (size_t i = 0; i < PROF_LANES && began_ns != 0; i++) {
        const prof_lane *lane = running[i];
        if (lane != NULL) {
            record_handler(lane->handle, held_ns);
        }
    }
    if (++handlers % HANDLERS_BETWEEN_DRAINS == 0) {
        drain_from_loop();
    }
}

static void set_running(unsigned index, prof_lane *lane)
{
    bool is_any = false;

    running[index] = lane;
    for (size_t i = 0; i < PROF_LANES; i++) {
        is_any |= running[i] != NULL;
    }
    prof_handlers_are_timed = is_any;
}

static bool start(prof_lane *lane)
{
    if (prof_reads_cgroup(lane)) {
        prof_throttling_start(lane);
    }
    if (prof_may_use_perf(lane)) {
        prof_switches_start(lane);
    }
    prof_accounts_start(lane);
    set_running(lane->index, lane);
    return true;
}

static void tick(prof_lane *lane)
{
    if (prof_may_use_perf(lane)) {
        prof_switches_drain(lane);
        prof_switches_update(lane);
    }
    prof_accounts_report(lane);
}

static void stop(prof_lane *lane)
{
    set_running(lane->index, NULL);

    /* A handler that spins beyond the end is the one that matters most. */
    if (handler_began_ns != 0) {
        record_handler(lane->handle, prof_now() - handler_began_ns);
    }
    prof_accounts_stop(lane);
    if (prof_may_use_perf(lane)) {
        prof_switches_stop(lane);
    }
    if (prof_reads_cgroup(lane)) {
        prof_throttling_report(lane);
    }
}

const prof_engine prof_sched_engine = {
    .name = "perf",
    .events = PROF_EVENT_BIT(PROF_EVENT_SCHED),
    .is_signal_safe = true,
    .check = prof_readings_check,
    .start = start,
    .stop = stop,
    .tick = tick,
};
