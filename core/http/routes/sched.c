/* Whether workers got the CPU when they wanted it. */
#include "http/routes/sched.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "context/labels.h"
#include "host/host.h"

typedef struct {
    prof_sched_report *report;
    prof_map handlers; /* label -> prof_handler_times */
    int64_t refusal;   /* why some thread has no switch records */
} reader;

/* NULL if the id is garbage. */
static const char *name_of(prof_profile *texts, uint32_t id)
{
    prof_record record;

    if (id == 0) {
        return PROF_NO_LABEL;
    }
    return prof_record_read(id, PROF_RECORD_NAME, &record) ? prof_profile_text(texts, record.key)
                                                           : NULL;
}

static bool read_handlers(reader *with, const prof_stat_key *key, const int64_t *values)
{
    prof_profile *texts = &with->report->stats->description;
    bool is_new;
    prof_handler_times *times =
        prof_map_slot(&with->handlers, &key->label, sizeof(key->label), &is_new);

    if (times == NULL) {
        return false;
    }
    if (is_new) {
        times->server = name_of(texts, prof_label_server(key->label));
        times->location = name_of(texts, prof_label_location(key->label));
    }
    return times->server != NULL && times->location != NULL &&
           prof_histogram_add(&times->runs, key->index, values);
}

static bool read_switch_records(prof_preemptions *into, const int64_t *values)
{
    into->is_known |= values[PROF_SWITCHES_WATCHED] > 0;
    return prof_stat_add(&into->lost_records, values[PROF_SWITCHES_LOST]) &&
           prof_stat_add(&into->unwatched_threads, values[PROF_SWITCHES_UNWATCHED]);
}

static bool read_throttling(prof_sched_report *report, unsigned version, const int64_t *values)
{
    report->cgroup_version = version;
    for (size_t i = 0; i < PROF_MAX_VALUES; i++) {
        if (!prof_stat_add(&report->throttling[i], values[i])) {
            return false;
        }
    }
    return true;
}

static bool visit_stat(void *context, const prof_stat_key *key, const int64_t *values)
{
    reader *with = context;
    prof_sched_report *report = with->report;
    uint32_t worker = prof_stats_report_find(report->stats, key->pid);
    prof_preemptions *all = prof_sched_all_preemptions(report);

    if (key->name == PROF_STAT_HANDLERS) {
        return read_handlers(with, key, values);
    }
    if (worker == PROF_NO_INDEX) {
        return true;
    }
    switch (key->name) {
    case PROF_STAT_PREEMPTIONS:
        return prof_histogram_add(&report->preemptions[worker].waits, key->index, values) &&
               prof_histogram_add(&all->waits, key->index, values);
    case PROF_STAT_SWITCH_RECORDS:
        if (values[PROF_SWITCHES_REFUSAL] != 0) {
            with->refusal = values[PROF_SWITCHES_REFUSAL];
        }
        return read_switch_records(&report->preemptions[worker], values) &&
               read_switch_records(all, values);
    case PROF_STAT_THROTTLING:
        return read_throttling(report, key->index, values);
    default:
        return true;
    }
}

static int longest_first(const void *left, const void *right)
{
    int64_t a = ((const prof_handler_times *)left)->runs.max_ns;
    int64_t b = ((const prof_handler_times *)right)->runs.max_ns;
    return (a < b) - (a > b);
}

static void note_missing_preemptions(const prof_sched_report *report, int64_t refusal)
{
    prof_stats_report *stats = report->stats;
    prof_profile *notes = &stats->description;
    const prof_preemptions *all = prof_sched_all_preemptions(report);

    if (refusal != 0 && !all->is_known) {
        prof_profile_note(notes, "The histogram of preemptions is missing: %s",
                          prof_stats_report_explain(stats, refusal));
    } else if (refusal != 0) {
        prof_profile_note(notes, "The histogram of preemptions leaves out %" PRId64 " threads: %s",
                          all->unwatched_threads, prof_stats_report_explain(stats, refusal));
    }
    if (all->lost_records > 0) {
        prof_profile_note(notes,
                          "At least %" PRId64 " switch records were lost, so the histogram has "
                          "only some of the preemptions. The other figures are whole.",
                          all->lost_records);
    }
}

static void note_missing_stats(const prof_sched_report *report)
{
    prof_stats_report *stats = report->stats;
    prof_profile *notes = &stats->description;
    const prof_worker_stats *total = &stats->total;

    if (total->has_stats && total->usage[PROF_USAGE_RUNQUEUE_WAIT] == PROF_UNKNOWN) {
        prof_profile_note(notes, "The run-queue wait is missing: it needs /proc/PID/schedstat "
                                 "(CONFIG_SCHED_INFO).");
    }
    if (total->has_stats && total->usage[PROF_USAGE_MIGRATIONS] == PROF_UNKNOWN) {
        prof_profile_note(
            notes, "Migrations are missing: they need /proc/PID/sched (CONFIG_SCHED_DEBUG).");
    }
    if (report->cgroup_version == 0) {
        prof_profile_note(notes, "CPU throttling is missing: the worker cannot read its cgroup.");
    }
    if (stats->exchange->capture->lost_count > 0) {
        prof_profile_note(notes, "The histograms are incomplete: they did not fit. Raise %s.",
                          prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

static bool write_report(prof_stats_report *stats)
{
    prof_exchange *exchange = stats->exchange;
    prof_sched_report report = {
        .stats = stats,
        .preemptions = prof_alloc(stats->worker_count + 1, sizeof(prof_preemptions)),
        .has_event_loop = prof_process.host.has_event_loop,
    };
    reader with = {&report, PROF_MAP_OF(prof_handler_times), stats->perf_refusal};
    bool succeeded =
        report.preemptions != NULL && prof_stats_each(exchange->capture, visit_stat, &with);

    exchange->out.failed |= report.preemptions == NULL || with.handlers.failed;
    if (succeeded && with.handlers.count > 0) {
        report.handlers = prof_map_value(&with.handlers, 0);
        report.handler_count = with.handlers.count;
        qsort(report.handlers, report.handler_count, sizeof(prof_handler_times), longest_first);
    }
    if (succeeded) {
        note_missing_preemptions(&report, with.refusal);
        note_missing_stats(&report);
        prof_sched_judge(&report);
        succeeded = exchange->format == PROF_FORMAT_JSON ? prof_sched_write_json(&report)
                                                         : prof_sched_write_text(&report);
    }
    prof_map_free(&with.handlers);
    prof_free(report.preemptions);
    return succeeded;
}

static bool measure(prof_exchange *exchange)
{
    static const prof_stats_route route = {.event = PROF_EVENT_SCHED, .write = write_report};
    return prof_stats_answer(exchange, &route);
}

const prof_route prof_sched_routes[] = {
    {
        .path = "/sched",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FORMAT),
        .handle = measure,
        .default_seconds = 5,
        .content_type = PROF_TYPE_JSON,
        .default_format = PROF_FORMAT_JSON,
        .has_effects = true,
        .summary = "Measures for 5 seconds how long workers wait for a CPU, as json or text.",
        .example_request = "/sched?seconds=1&format=text",
        .example_response = "a verdict, then tables by worker, wait and location",
    },
    {0},
};
