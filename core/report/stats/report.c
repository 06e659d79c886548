#include "report/stats/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "engines/perf/support.h"
#include "profile/load.h"
#include "render/heading.h"
#include "render/table.h"

#define MOST_NOTE_LINES 40

static void add_to_total(prof_stats_report *report, const prof_worker_stats *worker)
{
    for (prof_stat stat = 0; stat < PROF_STAT_END; stat++) {
        int64_t *sum = &report->total.of[stat];
        if (report->delivered == 0) {
            *sum = worker->of[stat];
        } else if (!prof_stat_add(sum, worker->of[stat])) {
            *sum = PROF_UNKNOWN;
        }
    }
    report->delivered++;
}

static bool load_workers(prof_stats_report *report)
{
    const prof_buffer *described = &report->description.workers;

    report->worker_count = PROF_ITEM_COUNT(described, prof_worker);
    report->workers = prof_alloc(report->worker_count, sizeof(prof_worker_stats));
    report->description.scratch.failed |= report->workers == NULL;
    for (prof_stat stat = 0; stat < PROF_STAT_END; stat++) {
        report->total.of[stat] = PROF_UNKNOWN;
    }
    for (size_t i = 0; i < report->worker_count && report->workers != NULL; i++) {
        prof_worker_stats *worker = &report->workers[i];
        worker->is = &PROF_ITEMS(described, prof_worker)[i];
        prof_stats_read(report->capture, worker->is->pid, worker->of);
        if (prof_has_stats(worker)) {
            add_to_total(report, worker);
        }
        if (worker->is->state == PROF_WORKER_UNRESPONSIVE && report->unresponsive == 0) {
            report->unresponsive = worker->is->pid;
        }
    }
    return report->workers != NULL;
}

static void note_uneven_times(prof_stats_report *report)
{
    int64_t duration = report->description.duration_ns;
    size_t count = 0;

    for (size_t i = 0; i < report->worker_count; i++) {
        const prof_worker_stats *worker = &report->workers[i];
        count += prof_has_stats(worker) &&
                 llabs(worker->of[PROF_STAT_ELAPSED_NS] - duration) > duration / 10;
    }
    if (report->unresponsive != 0) {
        prof_profile_note(&report->description,
                          "An unresponsive worker is frozen or blocked in a call: its figures, if "
                          "any, cover the time before that.");
    }
    if (count > 0) {
        prof_profile_note(&report->description,
                          "The figures of %zu worker%s cover more or less time than was asked for, "
                          "as those of one that is held up, starts or exits do.",
                          count, count == 1 ? "" : "s");
    }
}

static bool write_event(prof_stats_report *report)
{
    prof_profile *description = &report->description;

    if (description->event == PROF_EVENT_MEMORY) {
        return prof_memory_report(report);
    }
    note_uneven_times(report);
    bool succeeded = description->event == PROF_EVENT_SCHED ? prof_sched_report(report)
                                                            : prof_counters_report(report);
    if (report->is_text && description->notes.length > 0) {
        prof_buffer_putc(report->out, '\n');
        prof_heading_write_notes(report->out, description, PROF_SCREEN_WIDTH, MOST_NOTE_LINES);
    }
    return succeeded;
}

bool prof_stats_report_load(prof_stats_report *report, prof_error *error)
{
    prof_profile_init(&report->description);
    return prof_load_description(&report->description, report->capture, error) &&
           prof_load_result(&report->description, load_workers(report), error);
}

void prof_stats_report_free(prof_stats_report *report)
{
    prof_free(report->workers);
    prof_profile_free(&report->description);
}

bool prof_stats_report_write(prof_stats_report *report, prof_error *error)
{
    bool succeeded = prof_stats_report_load(report, error);

    if (succeeded) {
        succeeded = write_event(report);
        report->description.scratch.failed |= report->out->failed;
        succeeded = prof_load_result(&report->description, succeeded, error);
    }
    prof_stats_report_free(report);
    return succeeded;
}

const prof_worker_stats *prof_stats_most(const prof_stats_report *report, prof_stat stat)
{
    const prof_worker_stats *most = report->worker_count > 0 ? report->workers : &report->total;

    for (size_t i = 0; i < report->worker_count; i++) {
        if (report->workers[i].of[stat] > most->of[stat]) {
            most = &report->workers[i];
        }
    }
    return most;
}

const char *prof_stats_explain(prof_stats_report *report, int64_t refusal)
{
    prof_error why;

    prof_perf_explain(refusal, &why);
    return prof_profile_printf(&report->description, "%s. %s", why.message, why.hint);
}

prof_json prof_stats_begin_json(const prof_stats_report *report)
{
    prof_json document = prof_json_begin(report->out);

    prof_json_text(document, "server", report->description.software);
    prof_json_seconds(document, "duration_seconds", report->description.duration_ns);
    return document;
}

prof_json prof_stats_worker_json(prof_json workers, const prof_worker_stats *worker)
{
    prof_json object = prof_json_object(workers, NULL);

    prof_json_integer(object, "pid", worker->is->pid);
    prof_json_text(object, "state", prof_worker_state_name(worker->is->state));
    prof_json_seconds(object, "measured_seconds",
                      prof_has_stats(worker) ? worker->of[PROF_STAT_ELAPSED_NS] : 0);
    return object;
}

void prof_stats_finish_json(const prof_stats_report *report, prof_json document)
{
    const prof_buffer *notes = &report->description.notes;
    prof_json array = prof_json_array(document, "notes");

    for (size_t i = 0; i < PROF_ITEM_COUNT(notes, const char *); i++) {
        prof_json_text(array, NULL, PROF_ITEMS(notes, const char *)[i]);
    }
    report->out->failed |= !prof_json_finish(document);
}

void prof_stat_json(prof_json parent, const char *name, int64_t amount)
{
    if (amount == PROF_UNKNOWN) {
        prof_json_text(parent, name, NULL);
    } else {
        prof_json_integer(parent, name, amount);
    }
}

void prof_stat_column(prof_buffer *out, int width, int64_t amount, prof_unit unit)
{
    prof_buffer_printf(out, "%*s", width,
                       amount == PROF_UNKNOWN ? "-" : prof_quantity_of(amount, unit).text);
}

void prof_stats_heading(const prof_stats_report *report)
{
    const prof_profile *description = &report->description;

    prof_buffer_printf(report->out, "%s of %s over %s, from %zu of %zu workers\n",
                       prof_events[description->event].title, description->software,
                       prof_time_of(description->duration_ns).text, report->delivered,
                       report->worker_count);
}

void prof_stats_end_row(prof_buffer *out, const prof_worker_stats *worker)
{
    if (worker->is == NULL) {
        prof_buffer_puts(out, "  all\n");
    } else if (worker->is->state == PROF_WORKER_COMPLETE) {
        prof_buffer_printf(out, "  %" PRId32 "\n", worker->is->pid);
    } else {
        prof_buffer_printf(out, "  %" PRId32 " %s\n", worker->is->pid,
                           prof_worker_state_name(worker->is->state));
    }
}
