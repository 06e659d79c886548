#include "worker/sessions.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "context/requests.h"
#include "context/threads.h"
#include "host/host.h"
#include "profiler.h"
#include "sampling/signals.h"
#include "scripts/runtimes.h"
#include "stats/draining.h"
#include "stats/processes.h"
#include "stats/stats.h"
#include "store/workers.h"
#include "unwind/unwind.h"
#include "worker/continuous.h"
#include "worker/engines.h"

#define TICK PROF_SECOND
#define JOIN_RETRY PROF_SECOND
#define LATE_START (200 * PROF_MILLISECOND)
#define RETRY_SOON PROF_MILLISECOND

volatile bool prof_labels_wanted;
const void *volatile prof_last_entered;

static prof_session sessions[PROF_SESSIONS];
static prof_handle tried[PROF_SESSIONS]; /* a session joins each capture once */
static _Alignas(max_align_t) char states[PROF_SESSIONS][PROF_SESSION_STATE_SIZE];
static atomic_flag changing = ATOMIC_FLAG_INIT;
static bool is_closed;
static int64_t next_tick_ns;
static bool tick_is_owed; /* to all that a signal handler had to leave out of the last one */

/* What the last sync saw. */
static _Atomic uint32_t synced_version;
static _Atomic int64_t synced_until_ns = PROF_NEVER;

/* CPU that a worker used before it noticed the capture, as a spinning one does. */
static void record_late_start(const prof_session *session, int64_t missed_ns)
{
    static const prof_frame unsampled = PROF_FRAME_UNSAMPLED;

    if (session->settings.event == PROF_EVENT_CPU && missed_ns >= session->settings.period) {
        prof_observation seen = {.frames = &unsampled, .depth = 1, .value = missed_ns};
        prof_record_sample(session->capture, &seen);
    }
    /* A worker that is born during the capture has missed nothing. */
    if (session->settings.event == PROF_EVENT_LATENCY && missed_ns > 0 &&
        prof_capture_elapsed(session->capture) > LATE_START) {
        prof_record_note(session->capture,
                         "A worker was blocked or busy when the capture began, so the requests "
                         "that it ended before it joined are missing.");
    }
}

static void release(prof_session *session, prof_participant_state state)
{
    session->handle = 0;
    prof_requests_count_in(session->index, 0);
    prof_participant_end(session->capture, state);
    prof_capture_unpin(session->capture);
    session->capture = NULL;
}

/* Stats have no engine. Only their snapshot, which asks the allocator, is unsafe. */
static bool is_signal_safe(const prof_session *session)
{
    return session->engine != NULL ? session->engine->is_signal_safe
                                   : session->settings.duration_ns > 0;
}

static void take_snapshot(prof_session *session)
{
    const prof_engine *engine = session->engine;

    prof_participant_begin(session->capture);
    if (engine == NULL) {
        prof_stats_snapshot(session);
    }
    bool delivered = engine == NULL || (engine->snapshot != NULL && engine->snapshot(session));
    release(session, delivered ? PROF_PARTICIPANT_FINISHED : PROF_PARTICIPANT_SILENT);
}

static void start_session(prof_session *session, prof_handle handle, bool in_signal_handler)
{
    prof_capture *capture = handle != tried[session->index] ? prof_capture_pin(handle) : NULL;
    bool is_sound = capture != NULL && prof_capture_settings(capture, &session->settings);
    const prof_engine *engine = prof_engine_at(session->settings.engine);

    session->engine = engine;
    if (!is_sound || (engine != NULL && !prof_engine_serves(engine, session->settings.event)) ||
        !prof_capture_accepts_records(capture) || (in_signal_handler && !is_signal_safe(session))) {
        prof_capture_unpin(capture);
        return;
    }
    tried[session->index] = handle;
    session->capture = capture;
    if (engine != NULL) {
        prof_runtimes_note(capture, engine->lacks_labels);
    }
    session->state = memset(states[session->index], 0, PROF_SESSION_STATE_SIZE);
    if (session->settings.duration_ns == 0 && (engine == NULL || engine->advance == NULL)) {
        take_snapshot(session);
        return;
    }
    if (session->settings.duration_ns > 0 && !prof_capture_is_running(capture)) {
        /* It was over before this worker woke. */
        int64_t missed_ns = prof_participant_begin(capture);
        bool was_busy = missed_ns > 0 && missed_ns >= session->settings.period;
        release(session, was_busy ? PROF_PARTICIPANT_SILENT : PROF_PARTICIPANT_FINISHED);
        return;
    }
    session->handle = handle;
    if (session->settings.event != PROF_EVENT_LATENCY) { /* which counts them as they end */
        prof_requests_count_in(session->index, handle);
    }
    if (engine == NULL) {
        prof_stats_start(session);
    } else if (!engine->start(session)) {
        prof_participant_begin(capture);
        release(session, PROF_PARTICIPANT_SILENT);
        return;
    }
    record_late_start(session, prof_participant_begin(capture));
}

static void stop_session(prof_session *session, prof_participant_state state)
{
    (session->engine != NULL ? session->engine->stop : prof_stats_stop)(session);

    bool is_late = !prof_capture_accepts_records(session->capture);
    if (is_late && session->engine != NULL && !session->settings.delivers_at_stop) {
        /* Its samples have been in the region all along. */
        prof_participant_end_late(session->capture);
    }
    release(session, is_late ? PROF_PARTICIPANT_SILENT : state);
}

/* Another worker is about to begin it. Requests in between would be counted nowhere. */
static bool awaits_next_segment(const prof_session *session)
{
    return session->index == PROF_ACTIVE_SEGMENT && prof_continuous_is_wanted(PROF_EVENT_CPU) &&
           prof_capture_accepts_records(session->capture);
}

/* Gives an engine that works in slices its turn. False once it has no more to do. */
static bool advance(prof_session *session, bool is_over, int64_t *next)
{
    int64_t due = session->engine != NULL && session->engine->advance != NULL
                      ? session->engine->advance(session, is_over)
                      : 0;

    if (due == 0 || (is_over && !prof_capture_accepts_records(session->capture))) {
        return false;
    }
    *next = due < *next ? due : *next;
    return true;
}

/* `tick` is for engines that are signal-safe, and `unsafe_tick` for the others. */
static void sync_session(prof_session *session, bool tick, bool unsafe_tick, bool in_signal_handler,
                         int64_t *next)
{
    prof_handle wanted = prof_region_is_intact() ? prof_region.header->active[session->index] : 0;

    if (session->handle != 0) {
        void (*on_tick)(prof_session *) =
            session->engine != NULL ? session->engine->tick : prof_stats_tick;
        if (in_signal_handler && !is_signal_safe(session)) {
            return;
        }
        bool is_over = session->handle != wanted || (!prof_capture_is_running(session->capture) &&
                                                     !awaits_next_segment(session));
        if (!advance(session, is_over, next) && is_over) {
            stop_session(session, PROF_PARTICIPANT_FINISHED);
        } else if (on_tick != NULL && (is_signal_safe(session) ? tick : unsafe_tick)) {
            on_tick(session);
        }
    }
    if (session->handle == 0) {
        start_session(session, wanted, in_signal_handler);
        if (session->handle != 0 && session->engine != NULL && session->engine->advance != NULL) {
            *next = prof_now();
        }
    }
}

/* Returns when the sessions next need attention. */
static int64_t sync_all(bool in_signal_handler)
{
    int64_t next = prof_continuous_renew(in_signal_handler);
    int64_t now = prof_now();
    /* A stalled thread cannot say afterwards where it is. An event loop's stack does. */
    bool has_other_events = false;
    bool wants_labels = prof_process.config.stall_ns > 0 && !prof_process.host.has_event_loop;
    bool tick = now >= next_tick_ns && !prof_sessions_are_idle();
    if (now >= next_tick_ns) {
        next_tick_ns = now + TICK;
    }
    bool unsafe_tick = !in_signal_handler && (tick || tick_is_owed);
    tick_is_owed = in_signal_handler && (tick || tick_is_owed);

    prof_requests_deliver();
    for (unsigned i = 0; i < PROF_SESSIONS; i++) {
        prof_session *session = &sessions[i];
        session->index = i;
        sync_session(session, tick, unsafe_tick, in_signal_handler, &next);
        if (session->handle != 0 && session->capture != NULL) {
            has_other_events |= session->settings.event != PROF_EVENT_LATENCY;
            wants_labels |= session->engine != NULL ? !session->engine->lacks_labels
                                                    : session->settings.event == PROF_EVENT_SCHED;
            int64_t stop = session->capture->stop_ns;
            next = next < next_tick_ns ? next : next_tick_ns;
            next = stop > now && stop < next ? stop : next;
        }
    }
    if (unsafe_tick) {
        prof_captures_tidy();
    }
    prof_last_entered = NULL;
    prof_requests_skip_entering =
        prof_latency_wanted && !has_other_events && prof_process.host.has_event_loop;
    prof_labels_wanted = wants_labels;
    return next;
}

int64_t prof_sessions_sync(bool in_signal_handler)
{
    if (prof_self.slot == NULL) {
        return PROF_NEVER;
    }
    if (atomic_flag_test_and_set(&changing)) {
        return prof_now() + RETRY_SOON;
    }
    synced_version = prof_region.header->version;
    int64_t next = is_closed ? PROF_NEVER : sync_all(in_signal_handler);
    synced_until_ns = next;
    atomic_flag_clear(&changing);
    return next;
}

PROF_OWN_WORK int64_t prof_sessions_maintain(void)
{
    if (prof_self.slot == NULL && prof_self.is_waiting &&
        !(prof_region_is_intact() && prof_workers_join())) {
        return prof_now() + JOIN_RETRY;
    }
    prof_own_work_begin();
    prof_unwind_refresh();
    int64_t next = prof_sessions_sync(false);
    prof_continuous_maintain();
    int64_t next_report = prof_draining_sync();
    prof_census_sync();
    prof_own_work_end();
    return next < next_report ? next : next_report;
}

bool prof_sessions_are_stale(void)
{
    return prof_self.slot != NULL &&
           (prof_region.header->version != synced_version || prof_now() >= synced_until_ns);
}

bool prof_sessions_are_idle(void)
{
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (sessions[i].handle != 0) {
            return false;
        }
    }
    return true;
}

bool prof_sessions_add_thread(void)
{
    if (prof_runtimes_have_own_stacks() && !prof_signal_provide_stack()) {
        prof_log(PROF_LOG_WARNING, "mmap() or sigaltstack() failed: a sample needs 12 kB of the "
                                   "stack of the fiber that it interrupts");
    }
    if (atomic_flag_test_and_set(&changing)) {
        return false;
    }
    prof_threads_add_own();
    for (uint32_t i = 0; prof_engine_at(i) != NULL; i++) {
        if (prof_engine_at(i)->add_thread != NULL) {
            prof_engine_at(i)->add_thread();
        }
    }
    atomic_flag_clear(&changing);
    return true;
}

bool prof_sessions_close(void)
{
    if (atomic_flag_test_and_set(&changing)) {
        return false;
    }
    is_closed = true;
    prof_labels_wanted = false;
    prof_requests_deliver();
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (sessions[i].handle != 0) {
            bool is_early = prof_capture_is_running(sessions[i].capture);
            stop_session(&sessions[i],
                         is_early ? PROF_PARTICIPANT_LEFT : PROF_PARTICIPANT_FINISHED);
        }
    }
    atomic_flag_clear(&changing);
    return true;
}

void prof_sessions_forget(void)
{
    prof_self.slot = NULL;
    prof_labels_wanted = false;
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        sessions[i].handle = 0;
    }
}
