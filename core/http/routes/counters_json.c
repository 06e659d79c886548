#include "http/routes/counters.h"

static void add_details(prof_json object, const prof_counted *counted)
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

static void add_ipc(prof_json values, prof_json details, const prof_counts *counts)
{
    const prof_counted *instructions = &counts->of[PROF_COUNTER_INSTRUCTIONS];
    prof_counted ratio =
        instructions->value == PROF_UNKNOWN ? *instructions : counts->of[PROF_COUNTER_CYCLES];

    if (ratio.value == 0) {
        ratio = (prof_counted){.value = PROF_UNKNOWN, .reason = "no cycle was counted."};
    }
    if (ratio.value == PROF_UNKNOWN) {
        prof_json_text(values, "ipc", NULL);
    } else {
        prof_json_decimal(values, "ipc", prof_counts_ipc(counts), 3);
    }
    add_details(prof_json_object(details, "ipc"), &ratio);
}

static void add_counts(prof_json object, const prof_counts *counts)
{
    prof_json values = prof_json_object(object, "counters");
    prof_json details = prof_json_object(object, "details");

    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        const prof_counter_info *info = &prof_counter_infos[i];
        prof_stat_json(values, info->name, counts->of[info->counter].value);
        add_details(prof_json_object(details, info->name), &counts->of[info->counter]);
        if (info->counter == PROF_COUNTER_INSTRUCTIONS) {
            add_ipc(values, details, counts);
        }
    }
}

bool prof_counters_write_json(const prof_counters_report *report)
{
    const prof_stats_report *stats = report->stats;
    prof_json document = prof_stats_report_begin_json(stats);

    prof_json_text(document, "scope", report->is_of_cgroup ? "cgroup" : "workers");
    add_counts(prof_json_object(document, "total"), &report->total);

    prof_json workers = prof_json_array(document, "workers");
    for (size_t i = 0; i < stats->worker_count; i++) {
        add_counts(prof_stats_report_worker_json(workers, &stats->workers[i]), &report->workers[i]);
    }
    return prof_stats_report_finish_json(stats, document);
}
