/* The routes that answer with stats: /sched, /counters and /memory/statistics. */
#include "base/clock.h"
#include "engines/perf/support.h"
#include "http/launch.h"
#include "report/stats/report.h"

static bool write_answer(prof_exchange *exchange)
{
    prof_stats_report report = {
        .capture = exchange->capture,
        .flags = exchange->settings.flags,
        .is_text =
            exchange->format == PROF_FORMAT_TEXT && exchange->settings.event != PROF_EVENT_MEMORY,
        .zones = &exchange->state,
        .out = &exchange->out,
    };

    if (!prof_stats_report_write(&report, &exchange->error)) {
        return false;
    }
    prof_respond_header(exchange, "X-Profiler-Workers", "%zu/%zu", report.delivered,
                        report.worker_count);
    return prof_respond(exchange, report.is_text ? PROF_TYPE_TEXT : PROF_TYPE_JSON);
}

static bool answer(prof_exchange *exchange)
{
    return prof_exchange_offload(exchange, write_answer);
}

static bool launch_when_warm(prof_exchange *exchange)
{
    if (!prof_perf_warm_up()) {
        return prof_exchange_continue(exchange, launch_when_warm, PROF_MILLISECOND);
    }
    return prof_stats_check(&exchange->settings, &exchange->error) && prof_launch(exchange) &&
           prof_launch_finish(exchange, answer);
}

static bool measure(prof_exchange *exchange, prof_event event)
{
    if (exchange->format != PROF_FORMAT_JSON && exchange->format != PROF_FORMAT_TEXT) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "%s has no format \"%s\"",
                  exchange->route->path, prof_formats[exchange->format].name);
        return prof_hint(&exchange->error, "Here, format accepts: json, text.");
    }
    if (!prof_launch_settings(exchange, event, PROF_KIND_STATS, NULL)) {
        return false;
    }
    exchange->settings.flags = exchange->params.whole_cgroup ? PROF_STATS_WHOLE_CGROUP : 0;
    exchange->polls_seldom = true;
    return launch_when_warm(exchange);
}

static bool sched(prof_exchange *exchange)
{
    return measure(exchange, PROF_EVENT_SCHED);
}

static bool counters(prof_exchange *exchange)
{
    return measure(exchange, PROF_EVENT_COUNTERS);
}

bool prof_answer_memory_stats(prof_exchange *exchange)
{
    if (!prof_launch_settings(exchange, PROF_EVENT_MEMORY, PROF_KIND_STATS, NULL)) {
        return false;
    }
    exchange->settings.flags = exchange->params.full_detail ? PROF_STATS_ALLOCATOR_REPORT : 0;
    return prof_stats_copy_zones(&exchange->state, &exchange->error) && prof_launch(exchange) &&
           prof_launch_finish(exchange, answer);
}

const prof_route prof_stats_routes[] = {
    {
        .path = "/sched",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FORMAT),
        .handle = sched,
        .default_seconds = 5,
        .content_type = PROF_TYPE_JSON,
        .default_format = PROF_FORMAT_JSON,
        .has_effects = true,
        .summary = "Measures for 5 seconds how long workers wait for a CPU, as json or text.",
        .example_request = "/sched?seconds=1&format=text",
        .example_response = "a verdict, then tables by worker, wait and location",
    },
    {
        .path = "/counters",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(FORMAT) | PROF_PARAM(SCOPE),
        .handle = counters,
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
