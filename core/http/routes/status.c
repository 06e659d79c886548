/* What this server is, what runs in it, and what it could record. */
#include "base/clock.h"
#include "base/parse.h"
#include "directory/files.h"
#include "host/host.h"
#include "http/listing.h"
#include "profile/processes.h"
#include "render/processes.h"
#include "scripts/runtimes.h"
#include "store/workers.h"
#include "worker/continuous.h"
#include "worker/start.h"

static void add_workers(prof_json workers, const prof_profile *present)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        int64_t cpu_ns = pid != 0 ? prof_clock_read(prof_process_cpu_clock(pid)) : -1;
        if (cpu_ns >= 0) {
            prof_json worker = prof_json_object(workers, NULL);
            prof_json_integer(worker, "pid", pid);
            prof_json_seconds(worker, "cpu_seconds", cpu_ns);
            prof_draining_json(worker, present, pid);
        }
    }
}

/* Returns whether the engine works here. */
static bool add_engine(prof_json object, prof_event event, uint32_t index)
{
    prof_settings settings = {.event = event, .engine = index, .duration_ns = PROF_SECOND};
    prof_error why_not;
    bool works = prof_engine_accepts(settings, &why_not);

    prof_json_text(object, "engine", prof_engine_at(index)->name);
    prof_json_bool(object, "available", works);
    prof_json_bool(object, "default", prof_engine_at(index)->is_default);
    if (!works) {
        prof_json_text(object, "reason", why_not.message);
        prof_json_text(object, "hint", why_not.hint);
    }
    return works;
}

/* Adds those that can show `event`. All can show the CPU. */
static void add_formats(prof_json object, prof_event event)
{
    prof_json formats = prof_json_array(object, "formats");

    for (prof_format format = 0; format < PROF_FORMAT_END; format++) {
        if (prof_format_shows(format, event)) {
            prof_json_text(formats, NULL, prof_formats[format].name);
        }
    }
}

static void add_event(prof_json events, prof_event event)
{
    prof_json object = {0};
    prof_json engines = {0};
    bool works = false;

    for (uint32_t i = 0; prof_engine_at(i) != NULL; i++) {
        if (!prof_engine_serves(prof_engine_at(i), event)) {
            continue;
        }
        if (object.out == NULL) {
            object = prof_json_object(events, NULL);
            prof_json_text(object, "event", prof_events[event].name);
            prof_json_text(object, "title", prof_events[event].title);
            prof_json_text(object, "unit", prof_unit_name(prof_events[event].unit));
            add_formats(object, event);
            engines = prof_json_array(object, "engines");
        }
        works |= add_engine(prof_json_object(engines, NULL), event, i);
    }
    if (object.out != NULL) {
        prof_json_bool(object, "available", works);
    }
}

static void add_runtimes(prof_json runtimes)
{
    for (size_t i = 0; i < prof_runtimes.count; i++) {
        const prof_found_runtime *found = &prof_runtimes.found[i];
        prof_json object = prof_json_object(runtimes, NULL);

        prof_json_text(object, "name", found->runtime->name);
        prof_json_text(object, "language", found->runtime->language);
        prof_json_text(object, "version", found->report.version);
        prof_json_bool(object, "recognised", i < prof_runtimes.readable_count);
        if (i >= prof_runtimes.readable_count) {
            prof_json_text(object, "reason", found->report.refusal);
        }
    }
}

static void add_limits(prof_json document)
{
    prof_json memory = prof_json_object(document, "memory");
    prof_json limits = prof_json_object(document, "limits");

    prof_json_integer(memory, "limit_bytes", (int64_t)prof_region.size);
    prof_json_integer(memory, "used_bytes", (int64_t)prof_region_bytes_in_use());
    prof_json_integer(limits, "history", prof_process.config.history);
    prof_json_seconds(limits, "max_duration_seconds", prof_process.config.max_duration_ns);
    prof_json_integer(limits, "captures", PROF_MAX_ACTIVE);
}

static void add_directory(prof_json document)
{
    const prof_directory_state *state = &prof_region.header->directory;
    const prof_config *config = &prof_process.config;
    int64_t failed = state->failed_unix_ns;

    if (!prof_has_directory()) {
        prof_json_text(document, "directory", NULL);
        return;
    }
    prof_json object = prof_json_object(document, "directory");
    prof_json_text(object, "path", config->directory.path);
    prof_json_seconds(object, "keep_seconds", config->directory.keep_ns);
    prof_json_integer(object, "limit_bytes", config->directory.max_bytes);
    prof_json_integer(object, "used_bytes", state->bytes);
    prof_json_integer(object, "files", state->files);
    prof_json_integer(object, "failures", state->failures);
    if (prof_directory_is_slow()) {
        prof_json_text(object, "note",
                       "The disk is slow: nothing is saved or read until it answers.");
    } else if (failed > 0 && failed <= PROF_FOR_EVER) {
        prof_json_printf(object, "note", "At %s: %.*s", prof_format_time(failed).text,
                         (int)sizeof(state->note), state->note);
    } else {
        prof_json_text(object, "note", NULL);
    }
}

/* Adds the workers, and the other processes that take_census has left in `exchange->state`. */
static void add_processes(prof_json document, const prof_exchange *exchange)
{
    const prof_buffer *state = &exchange->state;
    prof_profile present;

    prof_profile_init(&present);
    if (state->length > 0 && !state->failed) {
        present.processes.scope = (unsigned char)state->data[state->length - 1];
        prof_buffer_append(&present.processes.rows, state->data, state->length - 1);
    }
    prof_load_present_draining(&present);
    add_workers(prof_json_array(document, "workers"), &present);
    prof_processes_json(document, &present);
    document.out->failed |= exchange->state.failed || prof_profile_failed(&present);
    prof_profile_free(&present);
}

static bool write_status(prof_exchange *exchange)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_json_text(document, "version", PROF_VERSION);
    prof_json_text(document, "server", prof_process.host.software);
    prof_json_seconds(document, "started", prof_process.server_started_unix_ns);
    prof_json_integer(document, "answered_by", prof_self.pid);
    add_processes(document, exchange);
    prof_describe_captures(prof_json_array(document, "running"), exchange, true);
    add_limits(document);
    add_directory(document);
    add_runtimes(prof_json_array(document, "runtimes"));

    prof_json continuous = prof_json_array(document, "continuous");
    for (prof_event event = 0; event < PROF_EVENT_END; event++) {
        if (prof_continuous_is_wanted(event)) {
            prof_json_text(continuous, NULL, prof_events[event].name);
        }
    }
    add_formats(document, PROF_EVENT_CPU);
    prof_json events = prof_json_array(document, "events");
    for (prof_event event = 0; event < PROF_EVENT_END; event++) {
        add_event(events, event);
    }
    return prof_respond_json(exchange, document);
}

/* Leaves the rows in `exchange->state`, followed by a byte for their scope. */
static bool take_census(prof_exchange *exchange)
{
    prof_profile present;

    prof_profile_init(&present);
    prof_load_present_processes(&present);
    prof_buffer_append(&exchange->state, prof_buffer_text(&present.processes.rows),
                       present.processes.rows.length);
    prof_buffer_putc(&exchange->state, (char)present.processes.scope);
    exchange->state.failed |= prof_profile_failed(&present);
    prof_profile_free(&present);
    return true;
}

/* A worker that has no thread to spare still answers, with no census. */
static bool await_census(prof_exchange *exchange)
{
    prof_error ignored;
    int64_t wait_ns;

    return prof_job_poll(&exchange->job, &wait_ns, &ignored) && wait_ns > 0
               ? prof_exchange_continue(exchange, await_census, wait_ns)
               : write_status(exchange);
}

static bool begin_census(prof_exchange *exchange)
{
    prof_error ignored;

    exchange->offloaded = take_census;
    return prof_job_submit(&exchange->job, &ignored) ? await_census(exchange)
                                                     : write_status(exchange);
}

/* Looking for the dead reads a file for each worker, so it has a turn of the event loop alone. */
static bool status(prof_exchange *exchange)
{
    prof_workers_reap();
    return prof_exchange_continue(exchange, begin_census, PROF_MILLISECOND);
}

const prof_route prof_status_routes[] = {
    {
        .path = "/status",
        .methods = PROF_GET,
        .handle = status,
        .content_type = PROF_TYPE_JSON,
        .summary =
            "The workers and other processes, running captures, memory use, and what works here.",
        .example_response =
            "{\"server\": \"nginx/1.22.1\", \"workers\": [{\"pid\": 101}], \"running\": []}",
    },
    {0},
};
