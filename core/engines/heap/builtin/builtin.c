/* Samples allocations through hooks that it installs in the running worker, with any allocator. */
#include "engines/engines.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "engines/heap/builtin/accounting.h"
#include "engines/heap/builtin/adaptive_interval.h"
#include "engines/heap/builtin/install.h"
#include "engines/heap/builtin/lua.h"
#include "host/host.h"
#include "scripts/runtimes.h"

/* In a capture's flags: nobody has asked for an interval. */
#define IS_ADAPTIVE 1U

#define NOT_INSTALLED                                                                              \
    "A worker was not sampled: it could not redirect its calls to the allocator. It may be out "   \
    "of memory, or forbidden to call mprotect."

#define UNDECIDED_NOTE                                                                             \
    "of Lua's objects are left out: until Lua's collector has been through them, they may be "     \
    "garbage or a leak. It starts when Lua's heap has doubled, unless a script says otherwise: "   \
    "capture for longer. event=alloc shows who made them."

typedef struct {
    prof_adaptive_interval interval;
    int64_t undecided; /* what this worker has added to UNDECIDED_NOTE */
} builtin_session;

/* It stores the address in its own heap and in compiled code, where nothing can be patched. */
#define LUAJIT_NOTE                                                                                \
    "LuaJIT's ffi.C.malloc and ffi.C.free are not seen if Lua first used them before the heap "    \
    "was recorded, so a leak there shows as 0. `%s` sees them, unless init_by_lua used them."

static prof_install_result installed;
static bool has_luajit;
static bool needs_second_look;
static bool continuous_has_failed;

static prof_install_result install(void)
{
    prof_error unused;

    prof_own_work_begin();
    has_luajit = dlsym(RTLD_DEFAULT, "luaJIT_setmode") != NULL;
    prof_install_result result =
        prof_hooks_are_possible(&unused) ? prof_hooks_install() : PROF_INSTALL_FAILED;
    if (result == PROF_INSTALL_FAILED && prof_accounting_is_empty() &&
        prof_hooks_are_possible(&unused)) {
        prof_hooks_remove();
    }
    prof_own_work_end();
    return result;
}

static void note_unsampled_lua(prof_capture *capture)
{
    for (size_t i = 0; i < prof_runtimes.count && !prof_lua_is_sampled(); i++) {
        if (strcmp(prof_runtimes.found[i].runtime->language, "lua") == 0) {
            prof_record_note(capture,
                             "A worker saw a LuaJIT heap only in large pieces, so that part of "
                             "this profile shows who grew the heap, not who holds it.");
        }
    }
}

static void note_limits(prof_capture *capture)
{
    if (has_luajit) {
        char note[sizeof(LUAJIT_NOTE) + sizeof(prof_config_line)];

        snprintf(note, sizeof(note), LUAJIT_NOTE,
                 prof_directive_line(PROF_DIRECTIVE_CONTINUOUS, "heap").text);
        prof_record_note(capture, note);
    }
    note_unsampled_lua(capture);
    if (installed == PROF_INSTALLED_FOR_NOW) {
        prof_record_note(capture,
                         "A worker could not change the allocator's symbol table. It misses up to "
                         "a second of the calls of a library that is loaded or first frees during "
                         "the capture, so what that library freed may be shown as live.");
    }
}

/* A diagnosis is asked of a server in trouble, so it begins at the longest interval. */
static bool is_sparing(const prof_settings *settings)
{
    return settings->kind == PROF_KIND_DIAGNOSIS;
}

static bool start(prof_session *session)
{
    if (prof_accounting_is_empty()) {
        installed = install();
        needs_second_look = true;
    }
    if (session->index == PROF_ACTIVE_HEAP) {
        continuous_has_failed = installed == PROF_INSTALL_FAILED;
    }
    if (installed == PROF_INSTALL_FAILED) {
        prof_record_note(session->capture, NOT_INSTALLED);
        return false;
    }
    note_limits(session->capture);
    prof_accounting_open(session);
    ((builtin_session *)session->state)->interval = (prof_adaptive_interval){
        .since_ns = prof_now(),
        .is_sparing = is_sparing(&session->settings),
    };
    if (session->settings.flags & IS_ADAPTIVE) {
        prof_accounting_set_interval(session, session->settings.period);
    }
    return true;
}

static void adapt_interval(prof_session *session)
{
    builtin_session *state = session->state;
    int64_t interval =
        prof_adaptive_interval_next(&state->interval, prof_accounting_counts(session), prof_now());

    if (interval > session->settings.period) {
        prof_capture_report_period(session->capture, interval);
        prof_record_note(session->capture, PROF_INTERVAL_NOTE);
    }
    prof_accounting_set_interval(session, interval);
}

static void catch_up_with_lua(prof_session *session)
{
    builtin_session *state = session->state;

    if (!prof_capture_accepts_records(session->capture)) {
        return;
    }
    note_unsampled_lua(session->capture);
    if (session->settings.event == PROF_EVENT_HEAP) {
        int64_t undecided = prof_lua_count_survivors(session->capture);

        /* What the continuous heap shows has no frees, and its snapshots have their own note. */
        if (session->index != PROF_ACTIVE_HEAP) {
            prof_record_note_bytes(session->capture, undecided - state->undecided, UNDECIDED_NOTE);
            state->undecided = undecided;
        }
    }
}

static void tick(prof_session *session)
{
    catch_up_with_lua(session);
    if (session->settings.flags & IS_ADAPTIVE) {
        adapt_interval(session);
    }
    /* A thread that was in the middle of lazy binding may have overwritten a patch. */
    if (needs_second_look || installed == PROF_INSTALLED_FOR_NOW) {
        needs_second_look = false;
        install();
    }
}

static void stop(prof_session *session)
{
    catch_up_with_lua(session);
    prof_accounting_close(session);

    /* If it still runs, the worker is exiting, perhaps from a signal handler that holds locks. */
    if (prof_accounting_is_empty() && !prof_capture_is_running(session->capture)) {
        prof_hooks_remove();
    }
}

static bool snapshot(prof_session *session)
{
    if (continuous_has_failed) {
        prof_record_note(session->capture, NOT_INSTALLED);
        return false;
    }
    prof_capture *continuous = prof_continuous_heap(NULL);
    if (continuous != NULL) {
        prof_record_note_bytes(session->capture, prof_lua_count_survivors(continuous),
                               UNDECIDED_NOTE);
    }
    prof_capture_unpin(continuous);
    note_limits(session->capture);
    prof_accounting_snapshot(session->capture);
    return true;
}

static bool check_snapshot(prof_settings *settings, prof_error *error)
{
    prof_capture *continuous = prof_continuous_heap(NULL);
    prof_settings recording;
    bool is_recording = continuous != NULL && prof_capture_settings(continuous, &recording) &&
                        recording.engine == PROF_ENGINE_BUILTIN;

    prof_capture_unpin(continuous);
    if (settings->event != PROF_EVENT_HEAP) {
        prof_fail(error, PROF_BAD_PARAMETER, "seconds=0 applies only to event heap");
        return prof_hint(error, "Give a duration, such as seconds=30.");
    }
    if (!is_recording) {
        prof_fail(error, PROF_WRONG_STATE, "engine builtin has not been recording since start");
        return prof_hint(
            error,
            "Ask for seconds=60 to see what stays of that minute's allocations, or add "
            "\"%s\" to the configuration and reload.",
            prof_directive_line(PROF_DIRECTIVE_CONTINUOUS, "heap").text);
    }
    if (settings->period != 0 && settings->period != recording.period) {
        prof_fail(error, PROF_BAD_PARAMETER, "parameter \"interval\" does not apply to seconds=0");
        return prof_hint(error, "That has been recorded already. Leave interval out.");
    }
    settings->period = recording.period;
    return true;
}

static bool check(prof_settings *settings, prof_error *error)
{
    if (!prof_hooks_are_possible(error)) {
        return false;
    }
    if (settings->duration_ns == 0) {
        return check_snapshot(settings, error);
    }
    if (settings->period == 0) {
        settings->period = is_sparing(settings) ? PROF_INTERVAL_LONGEST : PROF_INTERVAL_SHORTEST;
        settings->flags |= IS_ADAPTIVE;
    }
    return true;
}

const prof_engine prof_builtin_engine = {
    .name = "builtin",
    .events = PROF_EVENT_BIT(PROF_EVENT_HEAP) | PROF_EVENT_BIT(PROF_EVENT_ALLOC),
    .is_default = true,
    .check = check,
    .start = start,
    .stop = stop,
    .tick = tick,
    .snapshot = snapshot,
};
