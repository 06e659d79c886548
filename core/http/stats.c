#include "http/stats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/captures.h"
#include "engines/perf/support.h"
#include "host/host.h"
#include "http/launch.h"
#include "profile/load.h"
#include "render/heading.h"
#include "render/table.h"
#include "stats/histogram.h"
#include "stats/usage.h"

#define MOST_NOTE_LINES 40

typedef struct {
    const prof_stats_route *route;
    int perf_refusal;
} plan;

static int compare_pid(const void *pid, const void *worker)
{
    int32_t a = *(const int32_t *)pid;
    int32_t b = ((const prof_worker_stats *)worker)->pid;
    return (a > b) - (a < b);
}

static prof_worker_stats *find_worker(const prof_stats_report *stats, int32_t pid)
{
    return bsearch(&pid, stats->workers, stats->worker_count, sizeof(prof_worker_stats),
                   compare_pid);
}

uint32_t prof_stats_report_find(const prof_stats_report *stats, int32_t pid)
{
    const prof_worker_stats *worker = find_worker(stats, pid);
    return worker != NULL && worker->has_stats ? (uint32_t)(worker - stats->workers)
                                               : PROF_NO_INDEX;
}

static bool visit_account(void *context, const prof_stat_key *key, const int64_t *values)
{
    prof_worker_stats *worker = find_worker(context, key->pid);

    if (key->name != PROF_STAT_USAGE || worker == NULL || !values[0]) {
        return true;
    }
    if (key->index >= PROF_USAGE_END || values[1] < 0) {
        return false;
    }
    worker->has_stats = true;
    worker->usage[key->index] = values[1];
    return true;
}

static bool add_up_usage(prof_stats_report *stats)
{
    for (size_t i = 0; i < stats->worker_count; i++) {
        stats->delivered += stats->workers[i].has_stats;
    }
    stats->total.has_stats = stats->delivered > 0;
    for (size_t account = 0; account < PROF_USAGE_END; account++) {
        int64_t *sum = &stats->total.usage[account];
        *sum = stats->delivered > 0 ? 0 : PROF_UNKNOWN;
        for (size_t i = 0; i < stats->worker_count && *sum != PROF_UNKNOWN; i++) {
            const prof_worker_stats *worker = &stats->workers[i];
            if (worker->has_stats && worker->usage[account] == PROF_UNKNOWN) {
                *sum = PROF_UNKNOWN;
            } else if (worker->has_stats && !prof_stat_add(sum, worker->usage[account])) {
                return false;
            }
        }
    }
    return true;
}

static bool load_workers(prof_stats_report *stats)
{
    prof_profile *description = &stats->description;
    size_t count = PROF_ITEM_COUNT(&description->workers, prof_worker);
    bool is_any_silent = false;

    stats->workers = prof_alloc(count, sizeof(prof_worker_stats));
    if (stats->workers == NULL) {
        stats->exchange->out.failed = true;
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const prof_worker *described = &PROF_ITEMS(&description->workers, prof_worker)[i];
        prof_worker_stats *worker = &stats->workers[stats->worker_count++];
        worker->pid = described->pid;
        worker->state = prof_worker_state_name(described->state);
        for (size_t account = 0; account < PROF_USAGE_END; account++) {
            worker->usage[account] = PROF_UNKNOWN;
        }
        is_any_silent |= described->state == PROF_WORKER_UNRESPONSIVE;
    }
    if (is_any_silent) {
        prof_profile_note(description, "An unresponsive worker is frozen or blocked in a call: "
                                       "its figures, if any, cover the time before that.");
    }
    return prof_stats_each(stats->exchange->capture, visit_account, stats) && add_up_usage(stats);
}

static void note_uneven_times(prof_stats_report *stats)
{
    int64_t duration = stats->description.duration_ns;
    size_t count = 0;

    for (size_t i = 0; i < stats->worker_count; i++) {
        int64_t elapsed = stats->workers[i].usage[PROF_USAGE_ELAPSED];
        count += elapsed != PROF_UNKNOWN && llabs(elapsed - duration) > duration / 10;
    }
    if (count > 0) {
        prof_profile_note(&stats->description,
                          "The figures of %zu worker%s cover more or less time than was asked for, "
                          "as those of one that is held up, starts or exits do.",
                          count, count == 1 ? "" : "s");
    }
}

static bool answer(prof_exchange *exchange)
{
    const plan *planned = PROF_ITEMS(&exchange->state, plan);
    prof_stats_report stats = {.exchange = exchange, .perf_refusal = planned->perf_refusal};
    prof_profile *description = &stats.description;

    prof_profile_init(description);
    bool succeeded = prof_load_description(description, exchange->capture, &exchange->error);
    if (succeeded) {
        succeeded = load_workers(&stats);
        note_uneven_times(&stats);
        succeeded = succeeded && planned->route->write(&stats);
        description->scratch.failed |= exchange->out.failed;
        succeeded = prof_load_result(description, succeeded, &exchange->error);
    }
    if (succeeded) {
        prof_respond_header(exchange, "X-Profiler-Workers", "%zu/%zu", stats.delivered,
                            stats.worker_count);
    }
    prof_free(stats.workers);
    prof_profile_free(description);
    return succeeded && prof_respond(exchange, prof_formats[exchange->format].content_type);
}

static bool offload(prof_exchange *exchange)
{
    return prof_exchange_offload(exchange, answer);
}

static bool launch_when_warm(prof_exchange *exchange)
{
    plan *planned = PROF_ITEMS(&exchange->state, plan);

    if (!prof_perf_warm_up()) {
        return prof_exchange_continue(exchange, launch_when_warm, PROF_MILLISECOND);
    }
    planned->perf_refusal = prof_perf_refusal();
    exchange->settings.flags |= planned->perf_refusal == 0 ? PROF_MAY_USE_PERF : 0;
    if ((planned->route->adjust != NULL &&
         !planned->route->adjust(exchange, &exchange->settings)) ||
        !prof_launch(exchange)) {
        return false;
    }
    if (!prof_process.host.has_event_loop) {
        prof_usage_stats_leave_out_caller(exchange->capture->handle);
    }
    exchange->polls_seldom = true;
    return prof_launch_finish(exchange, offload);
}

bool prof_stats_answer(prof_exchange *exchange, const prof_stats_route *route)
{
    plan *planned = PROF_PUSH(&exchange->state, plan);

    if (planned == NULL) {
        return prof_fail_no_memory(&exchange->error);
    }
    if (exchange->format != PROF_FORMAT_JSON && exchange->format != PROF_FORMAT_TEXT) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "%s has no format \"%s\"",
                  exchange->route->path, prof_formats[exchange->format].name);
        return prof_hint(&exchange->error, "Here, format accepts: json, text.");
    }
    planned->route = route;
    return prof_launch_settings(exchange, route->event, PROF_KIND_STATS, NULL) &&
           launch_when_warm(exchange);
}

const char *prof_stats_report_explain(prof_stats_report *stats, int64_t refusal)
{
    prof_error why;

    prof_perf_explain(refusal, &why);
    return prof_profile_printf(&stats->description, "%s. %s", why.message, why.hint);
}

prof_json prof_stats_report_begin_json(const prof_stats_report *stats)
{
    prof_json document = prof_json_begin(&stats->exchange->out);

    prof_json_text(document, "server", stats->description.software);
    prof_json_seconds(document, "duration_seconds", stats->description.duration_ns);
    return document;
}

prof_json prof_stats_report_worker_json(prof_json workers, const prof_worker_stats *worker)
{
    prof_json object = prof_json_object(workers, NULL);
    int64_t elapsed = worker->usage[PROF_USAGE_ELAPSED];

    prof_json_integer(object, "pid", worker->pid);
    prof_json_text(object, "state", worker->state);
    prof_json_seconds(object, "measured_seconds", elapsed != PROF_UNKNOWN ? elapsed : 0);
    return object;
}

bool prof_stats_report_finish_json(const prof_stats_report *stats, prof_json document)
{
    const prof_buffer *notes = &stats->description.notes;
    prof_json array = prof_json_array(document, "notes");

    for (size_t i = 0; i < PROF_ITEM_COUNT(notes, const char *); i++) {
        prof_json_text(array, NULL, PROF_ITEMS(notes, const char *)[i]);
    }
    stats->exchange->out.failed |= !prof_json_finish(document);
    return !stats->exchange->out.failed;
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

void prof_stats_report_heading(const prof_stats_report *stats)
{
    const prof_profile *description = &stats->description;

    prof_buffer_printf(&stats->exchange->out, "%s of %s over %s, from %zu of %zu workers\n",
                       prof_events[description->event].title, description->software,
                       prof_quantity_of(description->duration_ns, PROF_UNIT_NANOSECONDS).text,
                       stats->delivered, stats->worker_count);
}

void prof_stats_report_end_row(prof_buffer *out, const prof_worker_stats *worker)
{
    if (worker->state == NULL) {
        prof_buffer_puts(out, "  all\n");
    } else if (strcmp(worker->state, prof_worker_state_name(PROF_WORKER_COMPLETE)) == 0) {
        prof_buffer_printf(out, "  %" PRId32 "\n", worker->pid);
    } else {
        prof_buffer_printf(out, "  %" PRId32 " %s\n", worker->pid, worker->state);
    }
}

void prof_stats_report_notes(const prof_stats_report *stats)
{
    prof_buffer *out = &stats->exchange->out;

    if (stats->description.notes.length > 0) {
        prof_buffer_putc(out, '\n');
        prof_heading_write_notes(out, &stats->description, PROF_SCREEN_WIDTH, MOST_NOTE_LINES);
    }
}
