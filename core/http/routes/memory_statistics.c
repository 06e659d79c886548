/* Each worker's memory and its allocator's totals, and the server's own shared zones. */
#include "http/routes/memory.h"

#include <stdio.h>
#include <string.h>

#include "host/host.h"
#include "http/launch.h"
#include "profile/load.h"
#include "stats/memory.h"
#include "worker/start.h"

/* The exchange's state: one of these for each zone. */
typedef struct {
    size_t size;
    size_t used;
    char name[256];
} zone_copy;

static void add_values(prof_json object, const int64_t values[PROF_STATISTICS])
{
    for (size_t i = 0; i < PROF_STATISTICS && prof_statistic_name(i) != NULL; i++) {
        if (values[i] >= 0) {
            prof_json_integer(object, prof_statistic_name(i), values[i]);
        } else {
            prof_json_text(object, prof_statistic_name(i), NULL);
        }
    }
}

static void add_report(prof_json object, prof_exchange *exchange, int32_t pid)
{
    prof_json lines = prof_json_array(object, "report");
    prof_buffer report = {0};

    prof_statistics_read_report(exchange->capture, pid, &report);
    for (char *rest = report.data; rest != NULL && *rest != '\0';) {
        prof_json_text(lines, NULL, strsep(&rest, "\n"));
    }
    exchange->out.failed |= report.failed;
    prof_buffer_free(&report);
}

/* A sum is unknown if any of its parts is. */
static void add_workers(prof_json document, prof_exchange *exchange, const prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    prof_json total = prof_json_object(document, "total");
    prof_json array = prof_json_array(document, "workers");
    size_t count = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    int64_t sums[PROF_STATISTICS] = {0};
    int64_t values[PROF_STATISTICS];
    size_t answered = 0;

    for (size_t i = 0; i < count; i++) {
        prof_json object = prof_json_object(array, NULL);
        prof_json_integer(object, "pid", workers[i].pid);
        prof_json_text(object, "state", prof_worker_state_name(workers[i].state));
        if (workers[i].state != PROF_WORKER_COMPLETE && workers[i].state != PROF_WORKER_JOINED) {
            continue;
        }
        answered++;
        prof_statistics_read(exchange->capture, workers[i].pid, values);
        add_values(object, values);
        for (size_t j = 0; j < PROF_STATISTICS; j++) {
            if (sums[j] < 0 || values[j] < 0 ||
                __builtin_add_overflow(sums[j], values[j], &sums[j])) {
                sums[j] = -1;
            }
        }
        if (exchange->params.full_detail) {
            add_report(object, exchange, workers[i].pid);
        }
    }
    prof_json_integer(total, "workers", (int64_t)answered);
    add_values(total, sums);
    prof_respond_header(exchange, "X-Profiler-Workers", "%zu/%zu", answered, count);
}

static void add_zones(prof_json array, const prof_buffer *copies)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(copies, zone_copy); i++) {
        const zone_copy *zone = &PROF_ITEMS(copies, zone_copy)[i];
        prof_json object = prof_json_object(array, NULL);
        prof_json_text(object, "name", zone->name);
        prof_json_integer(object, "size_bytes", (int64_t)zone->size);
        prof_json_integer(object, "used_bytes", (int64_t)zone->used);
    }
}

static bool write_statistics(prof_exchange *exchange, const prof_profile *profile)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_json_text(document, "allocator", prof_allocator_find()->name);
    add_workers(document, exchange, profile);
    if (prof_process.host.zone_at != NULL) {
        add_zones(prof_json_array(document, "shared_zones"), &exchange->state);
    }
    prof_json notes = prof_json_array(document, "notes");
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        prof_json_text(notes, NULL, PROF_ITEMS(&profile->notes, const char *)[i]);
    }
    return prof_respond_json(exchange, document);
}

static bool render(prof_exchange *exchange)
{
    prof_profile profile;

    prof_profile_init(&profile);
    bool succeeded = prof_load_description(&profile, exchange->capture, &exchange->error) &&
                     write_statistics(exchange, &profile);
    prof_profile_free(&profile);
    return succeeded;
}

/* The server's structures may be read only from its own thread. */
static bool copy_zones(prof_exchange *exchange)
{
    prof_zone zone;

    for (size_t i = 0; prof_process.host.zone_at != NULL && prof_process.host.zone_at(i, &zone);
         i++) {
        zone_copy *copy = PROF_PUSH(&exchange->state, zone_copy);
        if (copy == NULL) {
            return prof_fail_no_memory(&exchange->error);
        }
        copy->size = zone.size;
        copy->used = zone.used;
        snprintf(copy->name, sizeof(copy->name), "%.*s", (int)zone.name_length, zone.name);
    }
    return true;
}

static bool offload(prof_exchange *exchange)
{
    return prof_exchange_offload(exchange, render);
}

bool prof_memory_statistics(prof_exchange *exchange)
{
    exchange->settings = (prof_settings){
        .event = PROF_EVENT_MEMORY,
        .kind = PROF_KIND_STATS,
        .flags = exchange->params.full_detail ? PROF_STATISTICS_FULL : 0,
    };
    return prof_choose_engine(&exchange->settings, NULL, &exchange->error) &&
           copy_zones(exchange) && prof_launch(exchange) && prof_launch_finish(exchange, offload);
}
