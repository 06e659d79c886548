/* What `perf stat` would say of each worker, or of their cgroup. */
#include "http/routes/counters.h"

#include <string.h>

#include "base/memory.h"
#include "engines/perf/support.h"
#include "stats/counters.h"
#include "stats/histogram.h"

#define NO_ANSWER "the worker delivered no figures."

const prof_counter_info prof_counter_infos[PROF_COUNTER_END] = {
    {"task-clock", "CPU", PROF_COUNTER_TASK_CLOCK, PROF_UNIT_NANOSECONDS, PROF_USAGE_CPU},
    {"page-faults", "FAULTS", PROF_COUNTER_PAGE_FAULTS, PROF_UNIT_COUNT, PROF_USAGE_FAULTS},
    {"context-switches", "SWITCHES", PROF_COUNTER_CONTEXT_SWITCHES, PROF_UNIT_COUNT,
     PROF_USAGE_VOLUNTARY},
    {"cpu-migrations", "MIGRATED", PROF_COUNTER_CPU_MIGRATIONS, PROF_UNIT_COUNT,
     PROF_USAGE_MIGRATIONS},
    {"cycles", "CYCLES", PROF_COUNTER_CYCLES, PROF_UNIT_COUNT, PROF_USAGE_END},
    {"instructions", "INSTR", PROF_COUNTER_INSTRUCTIONS, PROF_UNIT_COUNT, PROF_USAGE_END},
    {"cache-references", NULL, PROF_COUNTER_CACHE_REFERENCES, PROF_UNIT_COUNT, PROF_USAGE_END},
    {"cache-misses", "CACHE MIS", PROF_COUNTER_CACHE_MISSES, PROF_UNIT_COUNT, PROF_USAGE_END},
    {"branches", NULL, PROF_COUNTER_BRANCHES, PROF_UNIT_COUNT, PROF_USAGE_END},
    {"branch-misses", "BR MISSES", PROF_COUNTER_BRANCH_MISSES, PROF_UNIT_COUNT, PROF_USAGE_END},
};

double prof_counts_ipc(const prof_counts *counts)
{
    int64_t cycles = counts->of[PROF_COUNTER_CYCLES].value;
    int64_t instructions = counts->of[PROF_COUNTER_INSTRUCTIONS].value;
    return cycles > 0 && instructions >= 0 ? (double)instructions / (double)cycles : -1;
}

static void mark_unavailable(prof_counts *counts, const char *reason)
{
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        counts->of[i] = (prof_counted){.value = PROF_UNKNOWN, .reason = reason};
    }
}

static prof_counted read_count(prof_stats_report *stats, prof_perf_counter counter,
                               const int64_t *values)
{
    int64_t status = values[PROF_COUNT_STATUS];
    prof_perf_count count = {(uint64_t)values[PROF_COUNT_VALUE],
                             (uint64_t)values[PROF_COUNT_ENABLED],
                             (uint64_t)values[PROF_COUNT_RUNNING]};

    if (status > 0 && count.enabled_ns > 0 && count.running_ns == 0) {
        status = -PROF_PERF_NEVER_COUNTED;
    }
    if (status < 0) {
        int64_t refusal = status > INT32_MIN ? -status : 0;
        return (prof_counted){.value = PROF_UNKNOWN,
                              .reason = prof_stats_report_explain(stats, refusal)};
    }
    return (prof_counted){
        .value = prof_perf_scale(count.value, &count),
        .source = "perf",
        /* A clock runs in the kernel too, whatever it is told to exclude. */
        .is_user_space_only =
            status == PROF_COUNTS_USER_SPACE && counter != PROF_COUNTER_TASK_CLOCK,
        .counted_share = count.running_ns < count.enabled_ns
                             ? (double)count.running_ns / (double)count.enabled_ns
                             : 1,
    };
}

static bool visit_stat(void *context, const prof_stat_key *key, const int64_t *values)
{
    prof_counters_report *report = context;
    uint32_t worker = prof_stats_report_find(report->stats, key->pid);
    bool is_of_cgroup = key->name == PROF_STAT_CGROUP_COUNTER;

    if ((key->name != PROF_STAT_COUNTER && !is_of_cgroup) || worker == PROF_NO_INDEX ||
        values[PROF_COUNT_STATUS] == 0) {
        return true;
    }
    if (key->index >= PROF_COUNTER_END) {
        return false;
    }
    (is_of_cgroup ? &report->total : &report->workers[worker])->of[key->index] =
        read_count(report->stats, key->index, values);
    return true;
}

static void use_other_source(prof_counted *counted, prof_usage_stat account, const int64_t *usage)
{
    if (counted->value != PROF_UNKNOWN || account == PROF_USAGE_END ||
        usage[account] == PROF_UNKNOWN) {
        return;
    }
    counted->value = usage[account];
    if (account == PROF_USAGE_VOLUNTARY && usage[PROF_USAGE_INVOLUNTARY] != PROF_UNKNOWN) {
        prof_stat_add(&counted->value, usage[PROF_USAGE_INVOLUNTARY]);
    }
    counted->source = account == PROF_USAGE_CPU          ? "clock_gettime"
                      : account == PROF_USAGE_MIGRATIONS ? "/proc"
                                                         : "getrusage";
    counted->counted_share = 1;
}

/* If one worker lacks a counter, so does the sum. */
static bool add_to_total(prof_counted *total, const prof_counted *part, bool is_first)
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

static bool complete(prof_counters_report *report, const prof_counter_info *info)
{
    const prof_stats_report *stats = report->stats;
    size_t added = 0;

    for (size_t i = 0; i < stats->worker_count; i++) {
        prof_counted *counted = &report->workers[i].of[info->counter];
        use_other_source(counted, info->other_source, stats->workers[i].usage);
        if (stats->workers[i].has_stats && !report->is_of_cgroup &&
            !add_to_total(&report->total.of[info->counter], counted, added++ == 0)) {
            return false;
        }
    }
    return true;
}

static bool read_report(prof_counters_report *report)
{
    prof_stats_report *stats = report->stats;
    const char *refused = stats->perf_refusal != 0
                              ? prof_stats_report_explain(stats, stats->perf_refusal)
                              : NO_ANSWER;

    mark_unavailable(&report->total, NO_ANSWER);
    for (size_t i = 0; i < stats->worker_count; i++) {
        mark_unavailable(&report->workers[i], stats->workers[i].has_stats ? refused : NO_ANSWER);
    }
    bool is_sound = prof_stats_each(stats->exchange->capture, visit_stat, report);
    for (size_t i = 0; i < PROF_COUNTER_END && is_sound; i++) {
        is_sound = complete(report, &prof_counter_infos[i]);
    }
    return is_sound && !prof_profile_failed(&stats->description);
}

static bool write_report(prof_stats_report *stats)
{
    prof_exchange *exchange = stats->exchange;
    prof_counters_report report = {
        .stats = stats,
        .is_of_cgroup = exchange->params.whole_cgroup,
        .workers = prof_alloc(stats->worker_count, sizeof(prof_counts)),
    };
    bool succeeded = report.workers != NULL && read_report(&report) &&
                     (exchange->format == PROF_FORMAT_JSON ? prof_counters_write_json(&report)
                                                           : prof_counters_write_text(&report));

    exchange->out.failed |= report.workers == NULL;
    prof_free(report.workers);
    return succeeded;
}

static bool choose_scope(prof_exchange *exchange, prof_settings *settings)
{
    if (!exchange->params.whole_cgroup) {
        return true;
    }
    settings->flags |= PROF_COUNT_CGROUP;
    return prof_counters_check_cgroup(&exchange->error);
}

static bool measure(prof_exchange *exchange)
{
    static const prof_stats_route route = {PROF_EVENT_COUNTERS, choose_scope, write_report};
    return prof_stats_answer(exchange, &route);
}

const prof_route prof_counters_routes[] = {
    {
        .path = "/counters",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FORMAT) | PROF_PARAM(SCOPE),
        .handle = measure,
        .default_seconds = 5,
        .content_type = PROF_TYPE_JSON,
        .default_format = PROF_FORMAT_JSON,
        .has_effects = true,
        .summary = "Counts faults, switches, cycles and misses for 5 seconds, as json or text.",
        .example_request = "/counters?seconds=1",
        .example_response = "{\"workers\": [{\"pid\": 101, \"counters\": {\"page-faults\": 12}}]}",
    },
    {0},
};
