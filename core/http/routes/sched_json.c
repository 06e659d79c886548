#include "http/routes/sched.h"

static void add_summary(prof_json object, const prof_histogram *histogram)
{
    bool is_empty = histogram->count == 0;

    prof_json_integer(object, "count", histogram->count);
    prof_json_integer(object, "total_ns", histogram->total_ns);
    prof_stat_json(object, "p50_ns",
                   is_empty ? PROF_UNKNOWN : prof_histogram_percentile(histogram, 50));
    prof_stat_json(object, "p99_ns",
                   is_empty ? PROF_UNKNOWN : prof_histogram_percentile(histogram, 99));
    prof_stat_json(object, "max_ns", is_empty ? PROF_UNKNOWN : histogram->max_ns);
}

static void add_preemptions(prof_json parent, const prof_preemptions *preemptions)
{
    unsigned row;
    unsigned end;

    if (!preemptions->is_known) {
        prof_json_text(parent, "preemptions", NULL);
        return;
    }
    prof_json object = prof_json_object(parent, "preemptions");
    add_summary(object, &preemptions->waits);
    prof_json_integer(object, "lost_records", preemptions->lost_records);
    prof_json_integer(object, "unwatched_threads", preemptions->unwatched_threads);

    prof_json rows = prof_json_array(object, "histogram");
    for (prof_histogram_span(&preemptions->waits, &row, &end); row < end; row++) {
        prof_json each = prof_json_object(rows, NULL);
        prof_json_integer(each, "from_ns", prof_histogram_row_start(row));
        prof_json_integer(each, "below_ns", prof_histogram_row_start(row + 1));
        prof_json_integer(each, "count", prof_histogram_row_count(&preemptions->waits, row));
    }
}

static void add_stats(prof_json object, const prof_worker_stats *worker,
                      const prof_preemptions *preemptions)
{
    const int64_t *usage = worker->usage;

    prof_stat_json(object, "cpu_ns", usage[PROF_USAGE_CPU]);
    prof_stat_json(object, "runqueue_wait_ns", usage[PROF_USAGE_RUNQUEUE_WAIT]);
    prof_stat_json(object, "voluntary_switches", usage[PROF_USAGE_VOLUNTARY]);
    prof_stat_json(object, "involuntary_switches", usage[PROF_USAGE_INVOLUNTARY]);
    prof_stat_json(object, "migrations", usage[PROF_USAGE_MIGRATIONS]);
    add_preemptions(object, preemptions);
}

static void add_throttling(prof_json document, const prof_sched_report *report)
{
    const int64_t *stat = report->throttling;

    if (report->cgroup_version == 0) {
        prof_json_text(document, "throttling", NULL);
        return;
    }
    prof_json object = prof_json_object(document, "throttling");
    prof_json_integer(object, "cgroup_version", report->cgroup_version);
    if (stat[PROF_THROTTLING_LIMIT] == 0) {
        prof_json_text(object, "limit_cpus", NULL);
    } else {
        prof_json_decimal(object, "limit_cpus", (double)stat[PROF_THROTTLING_LIMIT] / 1000, 3);
    }
    prof_json_integer(object, "periods", stat[PROF_THROTTLING_PERIODS]);
    prof_json_integer(object, "throttled_periods", stat[PROF_THROTTLING_THROTTLED_PERIODS]);
    prof_json_integer(object, "throttled_ns", stat[PROF_THROTTLING_NS]);
}

static void add_handlers(prof_json array, const prof_sched_report *report)
{
    for (size_t i = 0; i < report->handler_count; i++) {
        prof_json object = prof_json_object(array, NULL);
        prof_json_text(object, "server", report->handlers[i].server);
        prof_json_text(object, "location", report->handlers[i].location);
        add_summary(object, &report->handlers[i].runs);
    }
}

bool prof_sched_write_json(const prof_sched_report *report)
{
    const prof_stats_report *stats = report->stats;
    prof_json document = prof_stats_report_begin_json(stats);

    prof_json_text(document, "finding", report->finding);
    prof_json_text(document, "verdict", report->verdict);
    add_stats(prof_json_object(document, "total"), &stats->total,
              prof_sched_all_preemptions(report));
    add_throttling(document, report);

    prof_json workers = prof_json_array(document, "workers");
    for (size_t i = 0; i < stats->worker_count; i++) {
        const prof_worker_stats *worker = &stats->workers[i];
        add_stats(prof_stats_report_worker_json(workers, worker), worker, &report->preemptions[i]);
    }
    if (report->has_event_loop) {
        add_handlers(prof_json_array(document, "handlers"), report);
    }
    return prof_stats_report_finish_json(stats, document);
}
