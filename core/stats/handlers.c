/* Times the handlers of an event loop, for each running capture of sched. */
#include "stats/collect.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "context/labels.h"
#include "stats/histogram.h"

/* A busy loop would overrun its ring between two ticks. */
#define HANDLERS_BETWEEN_DRAINS 512

volatile bool prof_handlers_are_timed;

static prof_session *_Atomic running[PROF_SESSIONS];

/* 0 unless the thread is inside a handler. */
static PROF_THREAD_LOCAL _Atomic int64_t handler_began_ns;

static void record_handler(prof_handle handle, int64_t ns)
{
    prof_capture *capture = prof_capture_pin(handle);

    if (capture != NULL && !capture->settled) {
        prof_histogram_record(capture, PROF_STATS_HANDLERS, prof_work_of(&prof_own_thread).label,
                              ns);
    }
    prof_capture_unpin(capture);
}

/* Sessions change only in this thread, in its loop or in its signal handler. */
static void drain_from_loop(void)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (running[i] != NULL && running[i]->handle != 0) {
            prof_threads_each(running[i]->index, prof_switches_drain);
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void prof_handler_begin(prof_work work)
{
    prof_label_set(work.label);
    prof_label_set_pending(work.connection);
    atomic_store_explicit(&handler_began_ns, prof_now(), memory_order_relaxed);
}

void prof_handler_end(void)
{
    static unsigned handlers;
    int64_t began_ns = atomic_exchange(&handler_began_ns, 0);
    int64_t held_ns = prof_now() - began_ns;

    for (size_t i = 0; i < PROF_SESSIONS && began_ns != 0; i++) {
        const prof_session *session = running[i];
        if (session != NULL) {
            record_handler(session->handle, held_ns);
        }
    }
    if (++handlers % HANDLERS_BETWEEN_DRAINS == 0) {
        drain_from_loop();
    }
}

void prof_handlers_missed(void)
{
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        const prof_session *session = running[i];
        prof_capture *capture = session != NULL ? prof_capture_pin_running(session->handle) : NULL;

        if (capture != NULL) {
            prof_record_note(capture, "Some handlers were not timed: over half of epoll_events "
                                      "connections were ready at once. Raise that directive.");
            prof_capture_unpin(capture);
        }
    }
}

static void set_running(unsigned index, prof_session *session)
{
    bool is_any = false;

    running[index] = session;
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        is_any |= running[i] != NULL;
    }
    prof_handlers_are_timed = is_any;
}

void prof_handlers_start(prof_session *session)
{
    set_running(session->index, session);
}

void prof_handlers_stop(prof_session *session)
{
    set_running(session->index, NULL);

    /* A handler that spins beyond the end is the one that matters most. */
    if (handler_began_ns != 0) {
        record_handler(session->handle, prof_now() - handler_began_ns);
    }
}
