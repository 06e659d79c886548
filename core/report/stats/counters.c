/* What `perf stat` would say of each worker, or of their cgroup. */
#include "report/stats/report.h"

#include <string.h>

#include "base/memory.h"

#define NO_ANSWER "the worker delivered no figures."
#define WIDTH 10
#define TOTAL_WIDTH 12

typedef struct {
    const char *name; /* as perf spells it */
    const char *column;
    prof_perf_counter counter;
    prof_unit unit;
    prof_stat other_source; /* PROF_STAT_END if there is none */
} counter_info;

/* In the order in which they are shown. */
static const counter_info infos[PROF_COUNTER_END] = {
    {"task-clock", "CPU", PROF_COUNTER_TASK_CLOCK, PROF_UNIT_NANOSECONDS, PROF_STAT_CPU_NS},
    {"page-faults", "FAULTS", PROF_COUNTER_PAGE_FAULTS, PROF_UNIT_COUNT, PROF_STAT_PAGE_FAULTS},
    {"context-switches", "SWITCHES", PROF_COUNTER_CONTEXT_SWITCHES, PROF_UNIT_COUNT,
     PROF_STAT_VOLUNTARY_SWITCHES},
    {"cpu-migrations", "MIGRATED", PROF_COUNTER_CPU_MIGRATIONS, PROF_UNIT_COUNT,
     PROF_STAT_MIGRATIONS},
    {"cycles", "CYCLES", PROF_COUNTER_CYCLES, PROF_UNIT_COUNT, PROF_STAT_END},
    {"instructions", "INSTR", PROF_COUNTER_INSTRUCTIONS, PROF_UNIT_COUNT, PROF_STAT_END},
    {"cache-references", NULL, PROF_COUNTER_CACHE_REFERENCES, PROF_UNIT_COUNT, PROF_STAT_END},
    {"cache-misses", "CACHE MIS", PROF_COUNTER_CACHE_MISSES, PROF_UNIT_COUNT, PROF_STAT_END},
    {"branches", NULL, PROF_COUNTER_BRANCHES, PROF_UNIT_COUNT, PROF_STAT_END},
    {"branch-misses", "BR MISSES", PROF_COUNTER_BRANCH_MISSES, PROF_UNIT_COUNT, PROF_STAT_END},
};

typedef struct {
    int64_t value;      /* scaled; or PROF_UNKNOWN */
    const char *reason; /* why perf did not count it, or NULL */
    const char *source;
    bool is_user_space_only;
    double counted_share; /* of the time; below 1 if it took turns on a hardware counter */
} count;

typedef struct {
    count of[PROF_COUNTER_END]; /* by prof_perf_counter */
} count_row;

/* Reads a counter from the stats of `worker`, among those that begin at `first`. */
static count read_perf(prof_stats_report *report, const prof_worker_stats *worker, prof_stat first,
                       prof_perf_counter counter)
{
    const int64_t *stats = &worker->of[first + counter * PROF_COUNT_STATS];
    int64_t refusal = stats[PROF_COUNT_REFUSAL];

    if (stats[PROF_COUNT_VALUE] == PROF_UNKNOWN) {
        return (count){
            .value = PROF_UNKNOWN,
            .reason = refusal > 0 ? prof_stats_explain(report, refusal) : NO_ANSWER,
        };
    }
    return (count){
        .value = stats[PROF_COUNT_VALUE],
        .source = "perf",
        /* A clock runs in the kernel too, whatever it is told to exclude. */
        .is_user_space_only =
            stats[PROF_COUNT_USER_SPACE_ONLY] == 1 && counter != PROF_COUNTER_TASK_CLOCK,
        .counted_share = (double)stats[PROF_COUNT_MILLIONTHS] / 1e6,
    };
}

/* Reads a worker's counter from perf, or else from its other source. */
static count read_worker(prof_stats_report *report, const prof_worker_stats *worker,
                         const counter_info *info)
{
    count counted = read_perf(report, worker, PROF_STAT_COUNTERS, info->counter);
    prof_stat other = info->other_source;

    if (counted.value == PROF_UNKNOWN && other != PROF_STAT_END &&
        worker->of[other] != PROF_UNKNOWN) {
        counted.value = worker->of[other];
        if (other == PROF_STAT_VOLUNTARY_SWITCHES) {
            prof_stat_add(&counted.value, worker->of[PROF_STAT_INVOLUNTARY_SWITCHES]);
        }
        counted.source = other == PROF_STAT_CPU_NS       ? "clock_gettime"
                         : other == PROF_STAT_MIGRATIONS ? "/proc"
                                                         : "getrusage";
        counted.counted_share = 1;
    }
    return counted;
}

/* If one worker lacks a counter, so does the sum. */
static bool add_to_total(count *total, const count *part, bool is_first)
{
    if (is_first || part->value == PROF_UNKNOWN) {
        *total = *part;
        return true;
    }
    if (total->value == PROF_UNKNOWN) {
        return true;
    }
    total->source = strcmp(total->source, part->source) == 0 ? part->source : "mixed";
    total->reason = total->reason != NULL ? total->reason : part->reason;
    total->is_user_space_only |= part->is_user_space_only;
    if (part->counted_share < total->counted_share) {
        total->counted_share = part->counted_share;
    }
    return prof_stat_add(&total->value, part->value);
}

/* Fills in `rows`: one for each worker, then the cgroup's or else the sum of the workers'. */
static bool read_counter(prof_stats_report *report, const counter_info *info, count_row *rows)
{
    count *total = &rows[report->worker_count].of[info->counter];
    bool is_of_cgroup = report->flags & PROF_STATS_WHOLE_CGROUP;
    size_t added = 0;

    *total = (count){.value = PROF_UNKNOWN, .reason = NO_ANSWER};
    for (size_t i = 0; i < report->worker_count; i++) {
        const prof_worker_stats *worker = &report->workers[i];
        count *counted = &rows[i].of[info->counter];

        *counted = read_worker(report, worker, info);
        if (is_of_cgroup && worker->is->pid == report->capture->creator) {
            *total = read_perf(report, worker, PROF_STAT_CGROUP_COUNTERS, info->counter);
        } else if (!is_of_cgroup && prof_has_stats(worker) &&
                   !add_to_total(total, counted, added++ == 0)) {
            return false;
        }
    }
    return !prof_profile_failed(&report->description);
}

/* Instructions per cycle; negative if that is unknown. */
static double ipc_of(const count_row *counts)
{
    int64_t cycles = counts->of[PROF_COUNTER_CYCLES].value;
    int64_t instructions = counts->of[PROF_COUNTER_INSTRUCTIONS].value;
    return cycles > 0 && instructions >= 0 ? (double)instructions / (double)cycles : -1;
}

static void add_details(prof_json object, const count *counted)
{
    prof_json_bool(object, "available", counted->value != PROF_UNKNOWN);
    if (counted->value != PROF_UNKNOWN) {
        prof_json_text(object, "source", counted->source);
        prof_json_bool(object, "user_space_only", counted->is_user_space_only);
        prof_json_decimal(object, "counted_share", counted->counted_share, 3);
    }
    if (counted->reason != NULL) {
        prof_json_text(object, "reason", counted->reason);
    }
}

static void add_ipc(prof_json values, prof_json details, const count_row *counts)
{
    const count *instructions = &counts->of[PROF_COUNTER_INSTRUCTIONS];
    count ratio =
        instructions->value == PROF_UNKNOWN ? *instructions : counts->of[PROF_COUNTER_CYCLES];

    if (ratio.value == 0) {
        ratio = (count){.value = PROF_UNKNOWN, .reason = "no cycle was counted."};
    }
    if (ratio.value == PROF_UNKNOWN) {
        prof_json_text(values, "ipc", NULL);
    } else {
        prof_json_decimal(values, "ipc", ipc_of(counts), 3);
    }
    add_details(prof_json_object(details, "ipc"), &ratio);
}

static void add_counts(prof_json object, const count_row *counts)
{
    prof_json values = prof_json_object(object, "counters");
    prof_json details = prof_json_object(object, "details");

    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        const counter_info *info = &infos[i];
        prof_stat_json(values, info->name, counts->of[info->counter].value);
        add_details(prof_json_object(details, info->name), &counts->of[info->counter]);
        if (info->counter == PROF_COUNTER_INSTRUCTIONS) {
            add_ipc(values, details, counts);
        }
    }
}

static void write_json(prof_stats_report *report, const count_row *rows)
{
    prof_json document = prof_stats_begin_json(report);

    prof_json_text(document, "scope",
                   report->flags & PROF_STATS_WHOLE_CGROUP ? "cgroup" : "workers");
    add_counts(prof_json_object(document, "total"), &rows[report->worker_count]);

    prof_json workers = prof_json_array(document, "workers");
    for (size_t i = 0; i < report->worker_count; i++) {
        add_counts(prof_stats_worker_json(workers, &report->workers[i]), &rows[i]);
    }
    prof_stats_finish_json(report, document);
}

static void write_remarks(prof_buffer *out, const count *counted)
{
    if (strcmp(counted->source, "perf") != 0) {
        prof_buffer_printf(out, "  (from %s)", counted->source);
    }
    if (counted->is_user_space_only) {
        prof_buffer_puts(out, "  (user space only)");
    }
    if (counted->counted_share < 1) {
        prof_buffer_printf(out, "  (scaled from %.0f%% of the time)", 100 * counted->counted_share);
    }
}

static void write_totals(const prof_stats_report *report, const count_row *total)
{
    prof_buffer *out = report->out;
    double ipc = ipc_of(total);

    prof_buffer_printf(out, "\n%*s  COUNTER\n", TOTAL_WIDTH,
                       report->flags & PROF_STATS_WHOLE_CGROUP ? "CGROUP" : "ALL WORKERS");
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        const counter_info *info = &infos[i];
        const count *counted = &total->of[info->counter];
        if (counted->value == PROF_UNKNOWN) {
            prof_buffer_printf(out, "%*s  %s\n", TOTAL_WIDTH, "unavailable", info->name);
            continue;
        }
        prof_stat_column(out, TOTAL_WIDTH, counted->value, info->unit);
        prof_buffer_printf(out, "  %s", info->name);
        write_remarks(out, counted);
        prof_buffer_putc(out, '\n');
        if (info->counter == PROF_COUNTER_INSTRUCTIONS && ipc >= 0) {
            prof_buffer_printf(out, "%*.2f  instructions per cycle\n", TOTAL_WIDTH, ipc);
        }
    }
}

static bool has_column(const prof_stats_report *report, const count_row *rows,
                       const counter_info *info)
{
    for (size_t i = 0; i < report->worker_count && info->column != NULL; i++) {
        if (rows[i].of[info->counter].value != PROF_UNKNOWN) {
            return true;
        }
    }
    return false;
}

static void write_workers(const prof_stats_report *report, const count_row *rows)
{
    prof_buffer *out = report->out;
    const counter_info *columns[PROF_COUNTER_END];
    size_t shown = 0;

    prof_buffer_putc(out, '\n');
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        if (has_column(report, rows, &infos[i])) {
            columns[shown++] = &infos[i];
            prof_buffer_printf(out, "%*s", WIDTH, infos[i].column);
        }
    }
    prof_buffer_puts(out, "  WORKER\n");
    for (size_t worker = 0; worker < report->worker_count; worker++) {
        for (size_t i = 0; i < shown; i++) {
            prof_stat_column(out, WIDTH, rows[worker].of[columns[i]->counter].value,
                             columns[i]->unit);
        }
        prof_stats_end_row(out, &report->workers[worker]);
    }
}

/* Notes a counter's reason, and crosses it off for the others that share it. */
static void note_reason(prof_stats_report *report, const char **reasons, size_t first)
{
    const char *reason = reasons[first];
    prof_buffer names = {0};

    for (size_t i = first; i < PROF_COUNTER_END; i++) {
        if (reasons[i] != NULL && strcmp(reasons[i], reason) == 0) {
            prof_buffer_printf(&names, "%s%s", i > first ? ", " : "", infos[i].name);
            reasons[i] = NULL;
        }
    }
    prof_profile_note(&report->description, "Not counted by perf (%s): %s",
                      prof_buffer_text(&names), reason);
    report->out->failed |= names.failed;
    prof_buffer_free(&names);
}

static void write_text(prof_stats_report *report, const count_row *rows)
{
    const count_row *total = &rows[report->worker_count];
    const char *reasons[PROF_COUNTER_END];

    prof_stats_heading(report);
    write_totals(report, total);
    write_workers(report, rows);
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        reasons[i] = total->of[infos[i].counter].reason;
    }
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        if (reasons[i] != NULL) {
            note_reason(report, reasons, i);
        }
    }
}

bool prof_counters_report(prof_stats_report *report)
{
    count_row *rows = prof_alloc(report->worker_count + 1, sizeof(count_row));
    bool succeeded = rows != NULL;

    for (size_t i = 0; i < PROF_COUNTER_END && succeeded; i++) {
        succeeded = read_counter(report, &infos[i], rows);
    }
    if (succeeded) {
        (report->is_text ? write_text : write_json)(report, rows);
    }
    report->out->failed |= rows == NULL;
    prof_free(rows);
    return succeeded;
}
