#include "http/routes/sched.h"

#include <inttypes.h>

#include "render/columns.h"
#include "render/quantity.h"

#define WIDTH 10
#define BAR "##################################################"
#define MOST_LOCATIONS 10
#define LOCATION_WIDTH 28
#define SERVER_WIDTH 18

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
    bool is_empty = histogram->count == 0;

    write_time(out, is_empty ? PROF_UNKNOWN : prof_histogram_percentile(histogram, 50));
    write_time(out, is_empty ? PROF_UNKNOWN : prof_histogram_percentile(histogram, 99));
    write_time(out, is_empty ? PROF_UNKNOWN : histogram->max_ns);
}

static void write_worker(prof_buffer *out, const prof_worker_stats *worker,
                         const prof_preemptions *preemptions)
{
    write_time(out, worker->usage[PROF_USAGE_CPU]);
    write_time(out, worker->usage[PROF_USAGE_RUNQUEUE_WAIT]);
    write_count(out, worker->usage[PROF_USAGE_VOLUNTARY]);
    write_count(out, worker->usage[PROF_USAGE_MIGRATIONS]);
    write_count(out, worker->usage[PROF_USAGE_INVOLUNTARY]);
    write_percentiles(out, &preemptions->waits);
    prof_stats_report_end_row(out, worker);
}

static void write_workers(prof_buffer *out, const prof_sched_report *report)
{
    const prof_stats_report *stats = report->stats;

    prof_buffer_puts(out, "\n    ON CPU   WAITING VOLUNTARY  MIGRATED PREEMPTED   FOR P50       P99"
                          "       MAX  WORKER\n");
    write_worker(out, &stats->total, prof_sched_all_preemptions(report));
    for (size_t i = 0; i < stats->worker_count; i++) {
        write_worker(out, &stats->workers[i], &report->preemptions[i]);
    }
}

static void write_throttling(prof_buffer *out, const prof_sched_report *report)
{
    const int64_t *stat = report->throttling;

    if (stat[PROF_THROTTLING_LIMIT] != 0) {
        prof_buffer_printf(
            out, "cgroup limit: %g CPUs, throttled in %" PRId64 " of %" PRId64 " periods for %s\n",
            (double)stat[PROF_THROTTLING_LIMIT] / 1000, stat[PROF_THROTTLING_THROTTLED_PERIODS],
            stat[PROF_THROTTLING_PERIODS],
            prof_quantity_of(stat[PROF_THROTTLING_NS], PROF_UNIT_NANOSECONDS).text);
    } else if (report->cgroup_version != 0) {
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

static void write_handlers(prof_buffer *out, const prof_sched_report *report)
{
    prof_buffer_printf(out, "\n  HANDLERS HELD LOOP   FOR P50       P99       MAX  %-*s  SERVER\n",
                       LOCATION_WIDTH, "LOCATION");
    for (size_t i = 0; i < report->handler_count && i < MOST_LOCATIONS; i++) {
        const prof_handler_times *times = &report->handlers[i];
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
    if (report->handler_count > MOST_LOCATIONS) {
        prof_buffer_printf(out, "%*s  and %zu more, in format=json\n", 5 * WIDTH, "",
                           report->handler_count - MOST_LOCATIONS);
    }
}

bool prof_sched_write_text(const prof_sched_report *report)
{
    prof_buffer *out = &report->stats->exchange->out;

    prof_buffer_printf(out, "%s\n\n", report->verdict);
    prof_stats_report_heading(report->stats);
    write_throttling(out, report);
    write_workers(out, report);
    write_histogram(out, &prof_sched_all_preemptions(report)->waits);
    if (report->handler_count > 0) {
        write_handlers(out, report);
    }
    prof_stats_report_notes(report->stats);
    return !out->failed;
}
