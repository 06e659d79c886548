/*
 * A source of samples. An engine records through capture/record.h, and is listed in engines.c.
 *
 * `check` runs in the worker that got the request. The rest run in every worker, one call at a
 * time: in nginx's event loop, which they must not hold up, or in httpd's helper thread.
 */
#ifndef PROF_SAMPLING_ENGINE_H
#define PROF_SAMPLING_ENGINE_H

#include "base/error.h"
#include "store/layout.h"

#define PROF_MAX_PERIOD (INT64_C(1) << 40)

/* One worker's side of an active capture. */
typedef struct {
    unsigned index; /* below PROF_SESSIONS, for engines that keep something per session */
    _Atomic prof_handle handle; /* 0 while the session is idle */
    prof_capture *capture;      /* pinned from start until after stop */
    prof_settings settings;
    const struct prof_engine *engine;
} prof_session;

typedef struct prof_engine {
    const char *name;
    uint32_t events; /* PROF_EVENT_BITs */

    bool is_signal_safe;   /* start, tick and stop may run in a signal handler */
    bool is_exclusive;     /* one capture at a time */
    bool delivers_at_stop; /* a worker that dies first delivers nothing */
    bool lacks_labels;     /* it knows neither server, location nor thread */

    /*
     * Whether it can record here with these settings; if not, why, and how to enable it. A period
     * of 0 asks for the engine's default, which it fills in.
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
} prof_engine;

/* NULL beyond the last. The first that serves an event is its default. Signal-safe. */
const prof_engine *prof_engine_at(uint32_t index);

/* How long workers have to finish their part after a capture stops. Signal-safe. */
int64_t prof_engine_grace(uint32_t index);

static inline bool prof_engine_serves(const prof_engine *engine, prof_event event)
{
    return (engine->events & PROF_EVENT_BIT(event)) != 0;
}

#endif
