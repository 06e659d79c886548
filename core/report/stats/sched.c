/* Whether workers got the CPU when they wanted it. */
#include "report/stats/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/records.h"
#include "context/labels.h"
#include "host/host.h"
#include "render/columns.h"
#include "render/quantity.h"
#include "stats/histogram.h"
#include "store/names.h"

/* Shares of the time measured. */
#define THROTTLED 0.01
#define WAITED 0.05
#define BUSY 0.9

/* The share of the time that workers wanted a CPU and did not have one. */
#define STARVED 0.2

#define LONG_HANDLER (25 * PROF_MILLISECOND)

#define WIDTH 10
#define BAR "##################################################"
#define MOST_LOCATIONS 10
#define LOCATION_WIDTH 28
#define SERVER_WIDTH 18

typedef struct {
    const char *server;
    const char *location;
    prof_histogram runs;
} handler_times;

typedef struct {
    prof_stats_report *report;
    prof_histogram *preemptions; /* for each worker, then for all */
    const int64_t *cgroup;       /* the stats of the worker that read the cgroup */
    prof_map handlers; /* of handler_times; by label, then sorted with the longest run first */

    const char *finding; /* one word, for programs */
    const char *verdict;
} scheduling;

/* NULL if the id is garbage. */
static const char *name_of(prof_profile *texts, uint32_t id)
{
    char text[PROF_MAX_NAME + 1];

    return prof_names_read(id, text) ? prof_profile_text(texts, text) : NULL;
}

static bool add_handlers_bucket(scheduling *sched, const prof_stat_key *key, const int64_t *values)
{
    bool is_new;
    handler_times *times =
        prof_map_slot(&sched->handlers, &key->label, sizeof(key->label), &is_new);

    if (times == NULL) {
        return false;
    }
    if (is_new) {
        times->server = name_of(&sched->report->description, prof_label_server(key->label));
        times->location = name_of(&sched->report->description, prof_label_location(key->label));
    }
    return times->server != NULL && times->location != NULL &&
           prof_histogram_add(&times->runs, key->index, values);
}

static bool read_bucket(void *context, const prof_record *record)
{
    scheduling *sched = context;
    const prof_stats_report *report = sched->report;
    prof_stat_key key;

    if (record->key_size != sizeof(key)) {
        return false;
    }
    memcpy(&key, record->key, sizeof(key));
    for (size_t i = 0; i < report->worker_count && key.name == PROF_STATS_PREEMPTIONS; i++) {
        if (report->workers[i].is->pid == key.pid && prof_has_stats(&report->workers[i])) {
            return prof_histogram_add(&sched->preemptions[i], key.index, record->values) &&
                   prof_histogram_add(&sched->preemptions[report->worker_count], key.index,
                                      record->values);
        }
    }
    return key.name != PROF_STATS_HANDLERS || add_handlers_bucket(sched, &key, record->values);
}

static int longest_first(const void *left, const void *right)
{
    int64_t a = ((const handler_times *)left)->runs.max_ns;
    int64_t b = ((const handler_times *)right)->runs.max_ns;
    return (a < b) - (a > b);
}

static void note_missing_preemptions(prof_stats_report *report)
{
    prof_profile *notes = &report->description;
    const int64_t *total = report->total.of;
    int64_t refusal = prof_stats_most(report, PROF_STAT_WATCH_REFUSAL)->of[PROF_STAT_WATCH_REFUSAL];

    if (refusal > 0 && total[PROF_STAT_WATCHED_THREADS] <= 0) {
        prof_profile_note(notes, "The histogram of preemptions is missing: %s",
                          prof_stats_explain(report, refusal));
    } else if (refusal > 0) {
        prof_profile_note(notes, "The histogram of preemptions leaves out %" PRId64 " threads: %s",
                          total[PROF_STAT_UNWATCHED_THREADS], prof_stats_explain(report, refusal));
    }
    if (total[PROF_STAT_LOST_RECORDS] > 0) {
        prof_profile_note(notes,
                          "At least %" PRId64 " switch records were lost, so the histogram has "
                          "only some of the preemptions. The other figures are whole.",
                          total[PROF_STAT_LOST_RECORDS]);
    }
}

static void note_missing_stats(const scheduling *sched)
{
    prof_profile *notes = &sched->report->description;
    const prof_worker_stats *total = &sched->report->total;

    if (prof_has_stats(total) && total->of[PROF_STAT_RUNQUEUE_WAIT_NS] == PROF_UNKNOWN) {
        prof_profile_note(notes, "The run-queue wait is missing: it needs /proc/PID/schedstat "
                                 "(CONFIG_SCHED_INFO).");
    }
    if (prof_has_stats(total) && total->of[PROF_STAT_MIGRATIONS] == PROF_UNKNOWN) {
        prof_profile_note(
            notes, "Migrations are missing: they need /proc/PID/sched (CONFIG_SCHED_DEBUG).");
    }
    if (sched->cgroup[PROF_STAT_CGROUP_VERSION] == PROF_UNKNOWN) {
        prof_profile_note(notes, "CPU throttling is missing: the worker cannot read its cgroup.");
    }
    if (sched->report->capture->lost_count > 0) {
        prof_profile_note(notes, "The histograms are incomplete: they did not fit. Raise %s.",
                          prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

/* The share of its time ready to run that `worker` waited; 0 if the wait is too short to matter. */
static double waiting_share(const prof_worker_stats *worker, double duration)
{
    double wait = (double)worker->of[PROF_STAT_RUNQUEUE_WAIT_NS];
    return wait > WAITED * duration ? wait / (wait + (double)worker->of[PROF_STAT_CPU_NS]) : 0;
}

/* Sets the finding, and returns the line that says what it means. The first cause found wins. */
static const char *judge(scheduling *sched)
{
    prof_stats_report *report = sched->report;
    prof_profile *texts = &report->description;
    double duration = (double)texts->duration_ns;
    const int64_t *cgroup = sched->cgroup;
    const prof_worker_stats *total = &report->total;

    if (report->unresponsive != 0) {
        sched->finding = "unresponsive";
        return prof_profile_printf(texts,
                                   "Unresponsive: worker %" PRId32
                                   " did not answer. It is frozen, or blocked in a call.",
                                   report->unresponsive);
    }
    if ((double)cgroup[PROF_STAT_THROTTLED_NS] > THROTTLED * duration) {
        sched->finding = "throttled";
        return prof_profile_printf(texts,
                                   "Throttled: the cgroup hit its limit of %g CPUs in %" PRId64
                                   " of %" PRId64 " periods and was held for %s.",
                                   (double)cgroup[PROF_STAT_LIMIT_MILLICPUS] / 1000,
                                   cgroup[PROF_STAT_THROTTLED_PERIODS], cgroup[PROF_STAT_PERIODS],
                                   prof_time_of(cgroup[PROF_STAT_THROTTLED_NS]).text);
    }

    const prof_worker_stats *starved = waiting_share(total, duration) >= STARVED
                                           ? total
                                           : prof_stats_most(report, PROF_STAT_RUNQUEUE_WAIT_NS);
    if (waiting_share(starved, duration) >= STARVED) {
        sched->finding = "starved";
        return prof_profile_printf(
            texts, "Starved: %s waited %s for a CPU, %.0f%% of the time spent ready to run.",
            starved == total ? "workers"
                             : prof_profile_printf(texts, "worker %" PRId32, starved->is->pid),
            prof_time_of(starved->of[PROF_STAT_RUNQUEUE_WAIT_NS]).text,
            100 * waiting_share(starved, duration));
    }

    const handler_times *longest =
        sched->handlers.count > 0 ? prof_map_value(&sched->handlers, 0) : NULL;
    if (longest != NULL && longest->runs.max_ns >= LONG_HANDLER) {
        bool is_outside = strcmp(longest->location, PROF_NO_LABEL) == 0;
        sched->finding = "stalled";
        return prof_profile_printf(texts, "Stalled: one handler held the event loop for %s, %s%s.",
                                   prof_time_of(longest->runs.max_ns).text,
                                   is_outside ? "outside any location" : "in location ",
                                   is_outside ? "" : longest->location);
    }

    const prof_worker_stats *busiest = prof_stats_most(report, PROF_STAT_CPU_NS);
    double cores = (double)busiest->of[PROF_STAT_CPU_NS] / duration;
    if (prof_process.host.has_event_loop && cores >= BUSY) {
        sched->finding = "busy";
        return prof_profile_printf(
            texts, "Busy: worker %" PRId32 " used %.0f%% of a CPU. /top shows on what.",
            busiest->is->pid, 100 * cores);
    }
    if (total->of[PROF_STAT_RUNQUEUE_WAIT_NS] == PROF_UNKNOWN) {
        sched->finding = "unknown";
        return "Unknown: how long workers waited for a CPU could not be measured.";
    }
    sched->finding = "fine";
    return prof_profile_printf(texts, "Not starved: workers ran for %s and waited %s for a CPU.",
                               prof_time_of(total->of[PROF_STAT_CPU_NS]).text,
                               prof_time_of(total->of[PROF_STAT_RUNQUEUE_WAIT_NS]).text);
}

static void add_summary(prof_json object, const prof_histogram *histogram)
{
    prof_json_integer(object, "count", histogram->count);
    prof_json_integer(object, "total_ns", histogram->total_ns);
    prof_stat_json(object, "p50_ns", prof_histogram_percentile(histogram, 50));
    prof_stat_json(object, "p99_ns", prof_histogram_percentile(histogram, 99));
    prof_stat_json(object, "max_ns", prof_histogram_percentile(histogram, 100));
}

static void add_preemptions(prof_json parent, const int64_t *stats, const prof_histogram *waits)
{
    unsigned row;
    unsigned end;

    if (stats[PROF_STAT_WATCHED_THREADS] <= 0) {
        prof_json_text(parent, "preemptions", NULL);
        return;
    }
    prof_json object = prof_json_object(parent, "preemptions");
    add_summary(object, waits);
    prof_stat_json(object, "lost_records", stats[PROF_STAT_LOST_RECORDS]);
    prof_stat_json(object, "unwatched_threads", stats[PROF_STAT_UNWATCHED_THREADS]);

    prof_json rows = prof_json_array(object, "histogram");
    for (prof_histogram_span(waits, &row, &end); row < end; row++) {
        prof_json each = prof_json_object(rows, NULL);
        prof_json_integer(each, "from_ns", prof_histogram_row_start(row));
        prof_json_integer(each, "below_ns", prof_histogram_row_start(row + 1));
        prof_json_integer(each, "count", prof_histogram_row_count(waits, row));
    }
}

static void add_stats(prof_json object, const prof_worker_stats *worker,
                      const prof_histogram *waits)
{
    const int64_t *stats = worker->of;

    prof_stat_json(object, "cpu_ns", stats[PROF_STAT_CPU_NS]);
    prof_stat_json(object, "runqueue_wait_ns", stats[PROF_STAT_RUNQUEUE_WAIT_NS]);
    prof_stat_json(object, "voluntary_switches", stats[PROF_STAT_VOLUNTARY_SWITCHES]);
    prof_stat_json(object, "involuntary_switches", stats[PROF_STAT_INVOLUNTARY_SWITCHES]);
    prof_stat_json(object, "migrations", stats[PROF_STAT_MIGRATIONS]);
    add_preemptions(object, stats, waits);
}

static void add_throttling(prof_json document, const scheduling *sched)
{
    const int64_t *stats = sched->cgroup;

    if (stats[PROF_STAT_CGROUP_VERSION] == PROF_UNKNOWN) {
        prof_json_text(document, "throttling", NULL);
        return;
    }
    prof_json object = prof_json_object(document, "throttling");
    prof_json_integer(object, "cgroup_version", stats[PROF_STAT_CGROUP_VERSION]);
    if (stats[PROF_STAT_LIMIT_MILLICPUS] <= 0) {
        prof_json_text(object, "limit_cpus", NULL);
    } else {
        prof_json_decimal(object, "limit_cpus", (double)stats[PROF_STAT_LIMIT_MILLICPUS] / 1000, 3);
    }
    prof_json_integer(object, "periods", stats[PROF_STAT_PERIODS]);
    prof_json_integer(object, "throttled_periods", stats[PROF_STAT_THROTTLED_PERIODS]);
    prof_json_integer(object, "throttled_ns", stats[PROF_STAT_THROTTLED_NS]);
}

static void add_handlers(prof_json array, const scheduling *sched)
{
    for (uint32_t i = 0; i < sched->handlers.count; i++) {
        const handler_times *times = prof_map_value(&sched->handlers, i);
        prof_json object = prof_json_object(array, NULL);
        prof_json_text(object, "server", times->server);
        prof_json_text(object, "location", times->location);
        add_summary(object, &times->runs);
    }
}

static void write_json(const scheduling *sched)
{
    const prof_stats_report *report = sched->report;
    prof_json document = prof_stats_begin_json(report);

    prof_json_text(document, "finding", sched->finding);
    prof_json_text(document, "verdict", sched->verdict);
    add_stats(prof_json_object(document, "total"), &report->total,
              &sched->preemptions[report->worker_count]);
    add_throttling(document, sched);

    prof_json workers = prof_json_array(document, "workers");
    for (size_t i = 0; i < report->worker_count; i++) {
        const prof_worker_stats *worker = &report->workers[i];
        add_stats(prof_stats_worker_json(workers, worker), worker, &sched->preemptions[i]);
    }
    if (prof_process.host.has_event_loop) {
        add_handlers(prof_json_array(document, "handlers"), sched);
    }
    prof_stats_finish_json(report, document);
}

static void write_time(prof_buffer *out, int64_t ns)
{
    prof_stat_column(out, WIDTH, ns, PROF_UNIT_NANOSECONDS);
}

static void write_count(prof_buffer *out, int64_t count)
{
    prof_stat_column(out, WIDTH, count, PROF_UNIT_COUNT);
}

static void write_percentiles(prof_buffer *out, const prof_histogram *histogram)
{
    write_time(out, prof_histogram_percentile(histogram, 50));
    write_time(out, prof_histogram_percentile(histogram, 99));
    write_time(out, prof_histogram_percentile(histogram, 100));
}

static void write_worker(prof_buffer *out, const prof_worker_stats *worker,
                         const prof_histogram *waits)
{
    write_time(out, worker->of[PROF_STAT_CPU_NS]);
    write_time(out, worker->of[PROF_STAT_RUNQUEUE_WAIT_NS]);
    write_count(out, worker->of[PROF_STAT_VOLUNTARY_SWITCHES]);
    write_count(out, worker->of[PROF_STAT_MIGRATIONS]);
    write_count(out, worker->of[PROF_STAT_INVOLUNTARY_SWITCHES]);
    write_percentiles(out, waits);
    prof_stats_end_row(out, worker);
}

static void write_workers(prof_buffer *out, const scheduling *sched)
{
    const prof_stats_report *report = sched->report;

    prof_buffer_puts(out, "\n    ON CPU   WAITING VOLUNTARY  MIGRATED PREEMPTED   FOR P50       P99"
                          "       MAX  WORKER\n");
    write_worker(out, &report->total, &sched->preemptions[report->worker_count]);
    for (size_t i = 0; i < report->worker_count; i++) {
        write_worker(out, &report->workers[i], &sched->preemptions[i]);
    }
}

static void write_throttling(prof_buffer *out, const scheduling *sched)
{
    const int64_t *stats = sched->cgroup;

    if (stats[PROF_STAT_LIMIT_MILLICPUS] > 0) {
        prof_buffer_printf(
            out, "cgroup limit: %g CPUs, throttled in %" PRId64 " of %" PRId64 " periods for %s\n",
            (double)stats[PROF_STAT_LIMIT_MILLICPUS] / 1000, stats[PROF_STAT_THROTTLED_PERIODS],
            stats[PROF_STAT_PERIODS], prof_time_of(stats[PROF_STAT_THROTTLED_NS]).text);
    } else if (stats[PROF_STAT_CGROUP_VERSION] != PROF_UNKNOWN) {
        prof_buffer_puts(out, "cgroup limit: none in sight\n");
    }
}

static void write_histogram(prof_buffer *out, const prof_histogram *waits)
{
    int64_t tallest = 0;
    unsigned first;
    unsigned end;

    prof_histogram_span(waits, &first, &end);
    for (unsigned row = first; row < end; row++) {
        int64_t count = prof_histogram_row_count(waits, row);
        tallest = count > tallest ? count : tallest;
    }
    if (tallest == 0) {
        return;
    }
    prof_buffer_puts(out, "\n      FROM     BELOW     COUNT  WAIT AFTER A PREEMPTION\n");
    for (unsigned row = first; row < end; row++) {
        int64_t count = prof_histogram_row_count(waits, row);
        write_time(out, prof_histogram_row_start(row));
        write_time(out, prof_histogram_row_start(row + 1));
        write_count(out, count);
        if (count > 0) {
            int length = 1 + (int)((double)(sizeof(BAR) - 2) * (double)count / (double)tallest);
            prof_buffer_printf(out, "  %.*s", length, BAR);
        }
        prof_buffer_putc(out, '\n');
    }
}

static void write_handlers(prof_buffer *out, const scheduling *sched)
{
    prof_buffer_printf(out, "\n  HANDLERS HELD LOOP   FOR P50       P99       MAX  %-*s  SERVER\n",
                       LOCATION_WIDTH, "LOCATION");
    for (uint32_t i = 0; i < sched->handlers.count && i < MOST_LOCATIONS; i++) {
        const handler_times *times = prof_map_value(&sched->handlers, i);
        write_count(out, times->runs.count);
        write_time(out, times->runs.total_ns);
        write_percentiles(out, &times->runs);
        prof_buffer_puts(out, "  ");
        size_t start = out->length;
        prof_columns_fit(out, times->location, LOCATION_WIDTH);
        int used = (int)prof_columns_width(prof_buffer_text(out) + start);
        prof_buffer_printf(out, "%*s", LOCATION_WIDTH + 2 - used, "");
        prof_columns_fit(out, times->server, SERVER_WIDTH);
        prof_buffer_putc(out, '\n');
    }
    if (sched->handlers.count > MOST_LOCATIONS) {
        prof_buffer_printf(out, "%*s  and %" PRIu32 " more, in format=json\n", 5 * WIDTH, "",
                           sched->handlers.count - MOST_LOCATIONS);
    }
}

static void write_text(const scheduling *sched)
{
    prof_buffer *out = sched->report->out;

    prof_buffer_printf(out, "%s\n\n", sched->verdict);
    prof_stats_heading(sched->report);
    write_throttling(out, sched);
    write_workers(out, sched);
    write_histogram(out, &sched->preemptions[sched->report->worker_count]);
    if (sched->handlers.count > 0) {
        write_handlers(out, sched);
    }
}

bool prof_sched_report(prof_stats_report *report)
{
    scheduling sched = {
        .report = report,
        .preemptions = prof_alloc(report->worker_count + 1, sizeof(prof_histogram)),
        .cgroup = prof_stats_most(report, PROF_STAT_CGROUP_VERSION)->of,
        .handlers = PROF_MAP_OF(handler_times),
    };
    bool succeeded =
        sched.preemptions != NULL &&
        prof_table_each(&report->capture->table, PROF_RECORD_STAT, read_bucket, &sched);

    report->out->failed |= sched.preemptions == NULL || sched.handlers.failed;
    if (succeeded && sched.handlers.count > 0) {
        qsort(prof_map_value(&sched.handlers, 0), sched.handlers.count, sizeof(handler_times),
              longest_first);
    }
    if (succeeded) {
        note_missing_preemptions(report);
        note_missing_stats(&sched);
        sched.verdict = judge(&sched);
        (report->is_text ? write_text : write_json)(&sched);
    }
    prof_map_free(&sched.handlers);
    prof_free(sched.preemptions);
    return succeeded;
}
