/* Each worker's memory and its allocator's totals, and the server's own shared zones. */
#include "report/stats/report.h"

#include <stdio.h>
#include <string.h>

#include "host/host.h"

bool prof_stats_copy_zones(prof_buffer *zones, prof_error *error)
{
    prof_zone zone;

    for (size_t i = 0; prof_process.host.zone_at != NULL && prof_process.host.zone_at(i, &zone);
         i++) {
        prof_zone_copy *copy = PROF_PUSH(zones, prof_zone_copy);
        if (copy == NULL) {
            return prof_fail_no_memory(error);
        }
        copy->size = zone.size;
        copy->used = zone.used;
        copy->failures = zone.failures;
        snprintf(copy->name, sizeof(copy->name), "%.*s", (int)zone.name_length, zone.name);
    }
    return true;
}

static void add_zones(prof_json array, const prof_buffer *zones)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(zones, prof_zone_copy); i++) {
        const prof_zone_copy *zone = &PROF_ITEMS(zones, prof_zone_copy)[i];
        prof_json object = prof_json_object(array, NULL);
        prof_json_text(object, "name", zone->name);
        prof_json_integer(object, "size_bytes", (int64_t)zone->size);
        prof_json_integer(object, "used_bytes", (int64_t)zone->used);
        prof_json_integer(object, "failed_allocations", (int64_t)zone->failures);
    }
}

static void add_stats(prof_json object, const prof_worker_stats *worker)
{
    const char *const *totals = prof_allocator_find()->total_names;

    prof_stat_json(object, "rss_bytes", worker->of[PROF_STAT_RSS]);
    prof_stat_json(object, "pss_bytes", worker->of[PROF_STAT_PSS]);
    prof_stat_json(object, "private_dirty_bytes", worker->of[PROF_STAT_PRIVATE_DIRTY]);
    prof_stat_json(object, "swap_bytes", worker->of[PROF_STAT_SWAP]);
    for (size_t i = 0; i < PROF_MOST_TOTALS && totals[i] != NULL; i++) {
        prof_stat_json(object, totals[i], worker->of[PROF_STAT_ALLOCATOR + i]);
    }
}

static void add_allocator_report(prof_json lines, const prof_stats_report *report, int32_t pid)
{
    prof_buffer text = {0};

    prof_stats_read_allocator_report(report->capture, pid, &text);
    for (char *rest = text.data; rest != NULL && *rest != '\0';) {
        prof_json_text(lines, NULL, strsep(&rest, "\n"));
    }
    report->out->failed |= text.failed;
    prof_buffer_free(&text);
}

static void add_worker(prof_json object, const prof_stats_report *report,
                       const prof_worker_stats *worker)
{
    prof_json_integer(object, "pid", worker->is->pid);
    prof_json_text(object, "state", prof_worker_state_name(worker->is->state));
    if (prof_has_stats(worker)) {
        add_stats(object, worker);
        if (report->flags & PROF_STATS_ALLOCATOR_REPORT) {
            add_allocator_report(prof_json_array(object, "report"), report, worker->is->pid);
        }
    }
}

bool prof_memory_report(prof_stats_report *report)
{
    prof_json document = prof_json_begin(report->out);

    prof_json_text(document, "allocator", prof_allocator_find()->name);
    prof_json total = prof_json_object(document, "total");
    prof_json_integer(total, "workers", (int64_t)report->delivered);
    add_stats(total, &report->total);

    prof_json workers = prof_json_array(document, "workers");
    for (size_t i = 0; i < report->worker_count; i++) {
        add_worker(prof_json_object(workers, NULL), report, &report->workers[i]);
    }
    if (prof_process.host.zone_at != NULL) {
        add_zones(prof_json_array(document, "shared_zones"), report->zones);
    }
    prof_stats_finish_json(report, document);
    return true;
}
