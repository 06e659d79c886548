/*
 * The interface of an engine: a source of samples, which it records through sampling/trace.h.
 *
 * `check` runs in the worker that got the request. The rest run in every worker, one call at a
 * time: in nginx's event loop, which they must not hold up, or in httpd's helper thread. Those of
 * a signal-safe engine may also run in a signal handler that interrupts the event loop.
 */
#ifndef PROF_SAMPLING_ENGINE_H
#define PROF_SAMPLING_ENGINE_H

#include "base/error.h"
#include "store/layout.h"

/* The most that an engine may keep for a session. Engines in a signal handler cannot allocate. */
#define PROF_SESSION_STATE_SIZE 1024

/* One worker's side of an active capture. */
typedef struct prof_session {
    unsigned index;             /* below PROF_SESSIONS, for engines that list their sessions */
    _Atomic prof_handle handle; /* 0 while the session is idle */
    prof_capture *capture;      /* pinned from start until after stop */
    prof_settings settings;
    const struct prof_engine *engine; /* NULL for stats */
    void *state; /* the engine's own: PROF_SESSION_STATE_SIZE bytes, zero before `start` */
} prof_session;

typedef struct prof_engine {
    const char *name;
    uint32_t events; /* PROF_EVENT_BITs */

    bool is_default;     /* for each of its events */
    bool is_signal_safe; /* start, tick and stop may run in a signal handler */
    bool lacks_labels;   /* it knows neither server, location nor thread */

    /*
     * Tells whether it can record here with `settings`; if not, `error` says why and how to enable
     * it. Completes the settings: a period of 0 becomes the engine's default.
     */
    bool (*check)(prof_settings *settings, prof_error *error);

    /* If it fails, it leaves nothing running and says why with prof_record_note. */
    bool (*start)(prof_session *session);
    void (*stop)(prof_session *session);

    /* These may be NULL. */
    void (*tick)(prof_session *session); /* about once a second */
    void (*add_thread)(void);            /* in a thread that serves requests, once */

    /* Runs before `check`, again and again, until every worker could start without a delay. */
    bool (*warm_up)(void);

    /* In place of start and stop when the duration is 0. It fails as start does. */
    bool (*snapshot)(prof_session *session);

    /*
     * For an engine that works in slices, and is not signal-safe. Runs whenever sessions are
     * synced, and returns when it is next due. Once the capture `is_over`, 0 says that it may be
     * stopped. Its snapshots are captures that are over as they start.
     */
    int64_t (*advance)(prof_session *session, bool is_over);
} prof_engine;

static inline bool prof_engine_serves(const prof_engine *engine, prof_event event)
{
    return (engine->events & PROF_EVENT_BIT(event)) != 0;
}

#endif
