#include "render/processes.h"

#include "base/clock.h"
#include "base/parse.h"
#include "profile/processes.h"
#include "render/columns.h"
#include "render/quantity.h"

#define MAX_OWN_LINES 3
#define MAX_OTHER_LINES 2
#define MAX_DRAINING_SHOWN 2
#define MAX_LINES 8 /* so that the tables keep theirs */

static void add_figure(prof_json object, const char *name, int64_t figure)
{
    if (figure >= 0) {
        prof_json_integer(object, name, figure);
    } else {
        prof_json_text(object, name, NULL);
    }
}

void prof_processes_json(prof_json document, const prof_profile *profile)
{
    const prof_process_usage *rows = PROF_ITEMS(&profile->processes.rows, prof_process_usage);
    prof_json array = prof_json_array(document, "processes");

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->processes.rows, prof_process_usage); i++) {
        prof_json object = prof_json_object(array, NULL);
        add_figure(object, "pid", rows[i].pid != 0 ? rows[i].pid : -1);
        prof_json_text(object, "role", prof_process_role_name(rows[i].role));
        prof_json_text(object, "name", rows[i].name);
        add_figure(object, "count", rows[i].count != 0 ? (int64_t)rows[i].count : -1);
        add_figure(object, "kernel_cpu_ns", rows[i].cpu_ns);
        add_figure(object, "rss_before_bytes", rows[i].rss_before);
        add_figure(object, "rss_after_bytes", rows[i].rss_after);
    }
    prof_json_text(document, "processes_scope", prof_census_scope_name(profile->processes.scope));
    if (profile->processes.span_ns > 0) {
        prof_json_seconds(document, "processes_seconds", profile->processes.span_ns);
    }
}

void prof_draining_json(prof_json worker, const prof_profile *profile, int32_t pid)
{
    const prof_draining_worker *row = prof_find_draining(profile, pid);

    if (row == NULL) {
        prof_json_text(worker, "draining", NULL);
        return;
    }
    prof_json object = prof_json_object(worker, "draining");
    prof_json_text(object, "since", prof_format_time(row->drain.since_unix_ns).text);
    add_figure(object, "connections", row->drain.connections);
    add_figure(object, "requests", row->drain.requests);
    add_figure(object, "upgraded", row->drain.upgraded);
    prof_json_text(object, "server", row->server);
    prof_json_text(object, "location", row->location);
}

static void describe_process(prof_buffer *line, prof_profile *profile,
                             const prof_process_usage *process)
{
    bool is_busy = prof_process_is_busy(profile, process);

    prof_buffer_puts(line, prof_process_title(profile, process));
    if (is_busy) {
        prof_buffer_printf(line, " used %s of CPU (%.2f cores)", prof_time_of(process->cpu_ns).text,
                           (double)process->cpu_ns / (double)profile->processes.span_ns);
    }
    if (prof_process_has_grown(process)) {
        prof_buffer_printf(line, "%s grew from %s to %s", is_busy ? " and" : "",
                           prof_quantity_of(process->rss_before, PROF_UNIT_BYTES).text,
                           prof_quantity_of(process->rss_after, PROF_UNIT_BYTES).text);
    }
}

static void describe_holders(prof_buffer *line, const prof_draining_worker *worker)
{
    const prof_drain *drain = &worker->drain;

    if (drain->requests < 0) {
        prof_buffer_puts(line, "has not said what holds it: it is busy, blocked or frozen");
    } else if (drain->requests == 0 && drain->connections <= 0) {
        prof_buffer_puts(line, drain->connections == 0
                                   ? "has no client: a timer or a task holds it"
                                   : "serves no request: it is writing or closing connections");
    } else if (drain->connections > drain->requests) {
        prof_buffer_printf(line, "held by %d connection%s with %d request%s", drain->connections,
                           drain->connections == 1 ? "" : "s", drain->requests,
                           drain->requests == 1 ? "" : "s");
    } else {
        prof_buffer_printf(line, "held by %d request%s", drain->requests,
                           drain->requests == 1 ? "" : "s");
    }
    if (drain->upgraded > 0) {
        prof_buffer_printf(line, " (%d upgraded, as WebSockets are)", drain->upgraded);
    }
    if (drain->requests > 0 && worker->location != NULL) {
        prof_buffer_printf(line, ", %sin %s", drain->requests > 1 ? "for example " : "",
                           worker->location);
    }
}

/* Writes `line`, and empties it for the next. */
static size_t flush(prof_buffer *out, const char *prefix, prof_buffer *line, size_t width)
{
    size_t lines = prof_columns_wrap(out, prefix, prof_buffer_text(line), width, 2);

    prof_buffer_truncate(line, 0);
    return lines;
}

static size_t write_draining(prof_buffer *out, const prof_profile *profile, prof_buffer *line,
                             size_t width)
{
    const prof_draining_worker *all = PROF_ITEMS(&profile->draining, prof_draining_worker);
    size_t count = PROF_ITEM_COUNT(&profile->draining, prof_draining_worker);
    size_t shown = count <= MAX_DRAINING_SHOWN ? count : MAX_DRAINING_SHOWN - 1;
    size_t lines = 0;

    for (size_t i = 0; i < shown; i++) {
        prof_buffer_printf(line, "worker %d since %s, ", all[i].drain.pid,
                           prof_format_time(all[i].drain.since_unix_ns).text);
        describe_holders(line, &all[i]);
        lines += flush(out, "Draining: ", line, width);
    }
    if (shown < count) {
        prof_buffer_printf(line, "%zu more workers, which format=json describes", count - shown);
        lines += flush(out, "Draining: ", line, width);
    }
    return lines;
}

size_t prof_processes_write(prof_buffer *out, prof_profile *profile, size_t width)
{
    const prof_process_usage *rows = PROF_ITEMS(&profile->processes.rows, prof_process_usage);
    size_t count = PROF_ITEM_COUNT(&profile->processes.rows, prof_process_usage);
    size_t left[] = {MAX_OWN_LINES, MAX_OTHER_LINES};
    prof_buffer line = {0};
    size_t lines = write_draining(out, profile, &line, width);

    /* A snapshot's figures cover each process's whole life. */
    for (size_t i = 0; i < count && profile->processes.span_ns > 0 && lines + 2 <= MAX_LINES; i++) {
        size_t *room = &left[rows[i].role == PROF_ROLE_OTHER];
        if (*room > 0 &&
            (prof_process_is_busy(profile, &rows[i]) || prof_process_has_grown(&rows[i]))) {
            describe_process(&line, profile, &rows[i]);
            lines += flush(out, "Not sampled: ", &line, width);
            --*room;
        }
    }
    out->failed |= line.failed;
    prof_buffer_free(&line);
    return lines;
}
