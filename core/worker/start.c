#include "worker/start.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "host/host.h"
#include "stats/processes.h"
#include "worker/sessions.h"

bool prof_warm_up_engines(prof_event event)
{
    const prof_engine *engine;

    for (uint32_t i = 0; (engine = prof_engine_at(i)) != NULL; i++) {
        if (engine->warm_up != NULL && prof_engine_serves(engine, event) && !engine->warm_up()) {
            return false;
        }
    }
    return true;
}

bool prof_engine_accepts(prof_settings settings, prof_error *why_not)
{
    const prof_engine *engine = prof_engine_at(settings.engine);

    return prof_engine_serves(engine, settings.event)
               ? engine->check(&settings, why_not)
               : prof_fail(why_not, PROF_BAD_PARAMETER, "engine \"%s\" does not record %s",
                           engine->name, prof_events[settings.event].name);
}

prof_engine_id prof_find_engine(prof_settings wanted, bool prefers_default)
{
    prof_engine_id found = PROF_ENGINE_END;
    prof_error why_not;

    for (wanted.engine = 0; wanted.engine < PROF_ENGINE_END; wanted.engine++) {
        bool is_preferred = prof_engine_at(wanted.engine)->is_default == prefers_default;
        if ((found == PROF_ENGINE_END || is_preferred) && prof_engine_accepts(wanted, &why_not)) {
            found = wanted.engine;
        }
    }
    return found;
}

static bool refuse_engine(prof_event event, const char *name, prof_error *error)
{
    const char *what = prof_events[event].name;
    prof_buffer names = {0};

    for (uint32_t i = 0; prof_engine_at(i) != NULL; i++) {
        if (prof_engine_serves(prof_engine_at(i), event)) {
            prof_buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "",
                               prof_engine_at(i)->name);
        }
    }
    if (name == NULL) {
        prof_fail(error, PROF_NOT_POSSIBLE, "this version of the profiler cannot record %s", what);
        prof_hint(error, "/status lists the events that it can record.");
    } else {
        prof_fail(error, PROF_BAD_PARAMETER, "engine \"%s\" does not record %s", name, what);
        prof_hint(error, "For %s, engine accepts: %s.", what, prof_buffer_text(&names));
    }
    prof_buffer_free(&names);
    return false;
}

static bool choose_recording_engine(prof_settings *settings, prof_error *error)
{
    settings->engine = prof_find_engine((prof_settings){.event = PROF_EVENT_HEAP}, true);
    if (settings->engine != PROF_ENGINE_END) {
        return prof_engine_at(settings->engine)->check(settings, error);
    }
    prof_fail(error, PROF_WRONG_STATE, "nothing has been recording the heap since start");
    return prof_hint(error,
                     "Ask for seconds=60 to see the next minute. Or record from start: add `%s` "
                     "and reload, or restart with jemalloc's or tcmalloc's profiler on; "
                     "/memory/state has the lines.",
                     prof_directive_line(PROF_DIRECTIVE_CONTINUOUS, "heap").text);
}

bool prof_choose_engine(prof_settings *settings, const char *name, prof_error *error)
{
    const prof_engine *engine;

    if (settings->duration_ns == 0 && settings->event == PROF_EVENT_HEAP && name == NULL) {
        return choose_recording_engine(settings, error);
    }
    for (settings->engine = 0; (engine = prof_engine_at(settings->engine)) != NULL;
         settings->engine++) {
        if (prof_engine_serves(engine, settings->event) &&
            (name == NULL ? engine->is_default : strcmp(name, engine->name) == 0)) {
            return engine->check(settings, error);
        }
    }
    return refuse_engine(settings->event, name, error);
}

static bool refuse_too_many(const prof_settings *settings, prof_error *error)
{
    int64_t stop = prof_captures_next_stop();
    int64_t now = prof_now();

    prof_fail(error, PROF_TOO_MANY, "too many captures are running: there is room for %d%s",
              PROF_MAX_ACTIVE,
              prof_spares_last_entry(settings) ? ", and the last is kept for people" : "");
    error->retry_seconds = (stop != PROF_NEVER && stop > now ? stop - now : 0) / PROF_SECOND + 1;
    return prof_hint(error, "Wait for one to end, or stop one: see " PROF_URL "/profiles");
}

bool prof_start_capture(const prof_settings *settings, prof_capture **capture, bool *is_new,
                        prof_error *error)
{
    prof_begin_result result = prof_capture_begin(settings, capture);

    *is_new = result == PROF_BEGAN;
    switch (result) {
    case PROF_BEGAN:
        prof_census_begin(*capture);
        return true;
    case PROF_BEGIN_ALREADY_RUNNING:
        return true;
    case PROF_BEGIN_ENGINE_BUSY:
        prof_fail(error, PROF_WRONG_STATE,
                  "engine %s records one capture at a time, and capture %" PRIu64 " is running",
                  prof_engine_at(settings->engine)->name, prof_handle_id((*capture)->handle));
        prof_capture_unpin(*capture);
        *capture = NULL;
        return prof_hint(error, "Wait for it, or use another engine: see " PROF_URL "/status");
    case PROF_BEGIN_TOO_MANY:
        return refuse_too_many(settings, error);
    default:
        prof_fail(error, PROF_NO_MEMORY, "other captures have filled the profiler's memory");
        return prof_hint(
            error, "Delete one (see " PROF_URL "/profiles), or raise %s and restart the server.",
            prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

static bool fail_evicted(uint64_t id, prof_error *error)
{
    prof_fail(error, PROF_EVICTED, "capture %" PRIu64 " was evicted or deleted", id);
    return prof_hint(error, "%s keeps the last %u, memory permitting: see " PROF_URL "/profiles",
                     prof_directive_name(PROF_DIRECTIVE_HISTORY), prof_process.config.history);
}

bool prof_find_capture(int64_t id, prof_capture **capture, prof_error *error)
{
    if ((*capture = prof_capture_find((uint64_t)id)) != NULL) {
        return true;
    }
    if (prof_capture_once_existed((uint64_t)id)) {
        return fail_evicted((uint64_t)id, error);
    }
    prof_fail(error, PROF_NOT_FOUND, "there is no capture %" PRId64, id);
    return prof_hint(error, "Captures last until the server restarts: see " PROF_URL "/profiles");
}

bool prof_finish_capture(prof_capture *capture, int64_t deadline_ns, bool seldom, int64_t *wait_ns,
                         prof_error *error)
{
    /* Someone else may stop the capture early, so no wait lasts until a distant deadline. */
    int64_t running_poll = (seldom ? 250 : 100) * PROF_MILLISECOND;
    int64_t settling_poll = (seldom ? 10 : 2) * PROF_MILLISECOND;
    int64_t left = deadline_ns - prof_now();

    if (!prof_region_is_intact()) {
        return prof_fail_damaged(error);
    }
    if (left <= 0) {
        prof_capture_stop(capture);
    }
    if (prof_capture_is_settled(capture)) {
        /* An event loop that was blocked may get here before it has ended its own session. */
        if (prof_process.host.has_event_loop && prof_sessions_are_stale()) {
            prof_sessions_maintain();
        }
        *wait_ns = 0;
        return true;
    }
    left = left > 0 && prof_capture_is_running(capture) ? left : 0;
    *wait_ns = left > running_poll ? running_poll : left + settling_poll;
    return true;
}
