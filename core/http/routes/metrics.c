/* /metrics, in Prometheus's text format. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/proc.h"
#include "base/text.h"
#include "capture/captures.h"
#include "capture/incidents.h"
#include "context/labels.h"
#include "http/listing.h"
#include "profile/profile.h"
#include "store/names.h"
#include "store/workers.h"

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

typedef struct {
    prof_map sums; /* labels as they are written -> double */
    int which;
} location_series;

static void declare(prof_buffer *out, const char *name, const char *type, const char *help)
{
    prof_buffer_printf(out, "# HELP profiler_%s %s\n# TYPE profiler_%s %s\n", name, help, name,
                       type);
}

static void write_single(prof_buffer *out, const char *name, const char *type, const char *help,
                         double value)
{
    declare(out, name, type, help);
    prof_buffer_printf(out, "profiler_%s %.15g\n", name, value);
}

static double seconds(int64_t nanoseconds)
{
    return (double)nanoseconds / PROF_SECOND;
}

static double cpu_seconds_of(pid_t pid)
{
    return seconds(prof_clock_read(prof_process_cpu_clock(pid)));
}

static double rss_of(pid_t pid)
{
    return (double)prof_proc_rss(pid);
}

/* A worker whose figure cannot be read, which is then negative, is left out. */
static void write_per_worker(prof_buffer *out, const char *name, const char *type, const char *help,
                             double (*measure)(pid_t pid))
{
    declare(out, name, type, help);
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        double value = pid != 0 ? measure(pid) : -1;
        if (value >= 0) {
            prof_buffer_printf(out, "profiler_%s{pid=\"%d\"} %.15g\n", name, (int)pid, value);
        }
    }
}

static void write_workers(prof_buffer *out)
{
    unsigned count = 0;
    unsigned waiting = 0;

    prof_workers_reap();
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        count += prof_workers_pid(i) != 0;
    }
    for (uint32_t at = 0; prof_workers_next_waiting(&at) != 0;) {
        waiting++;
    }
    write_single(out, "workers", "gauge", "Worker processes, draining ones included.",
                 count + waiting);
    write_single(out, "workers_unprofiled", "gauge",
                 "Those that are not profiled, because shared memory has no slot for them.",
                 waiting);
    write_per_worker(out, "worker_cpu_seconds_total", "counter", "CPU time of a worker.",
                     cpu_seconds_of);
    write_per_worker(out, "worker_resident_memory_bytes", "gauge", "Resident memory of a worker.",
                     rss_of);
}

static void write_label(prof_buffer *out, const char *name, uint32_t id)
{
    prof_buffer clean = {0};
    char text[PROF_MAX_NAME + 1];

    if (!prof_names_read(id, text)) {
        prof_names_read(PROF_NAME_LOST, text);
    }
    prof_text_clean(&clean, text, strlen(text));
    prof_buffer_printf(out, "%s=\"", name);
    for (size_t i = 0; i < clean.length; i++) {
        prof_buffer_printf(out, clean.data[i] == '"' || clean.data[i] == '\\' ? "\\%c" : "%c",
                           clean.data[i]);
    }
    prof_buffer_putc(out, '"');
    out->failed |= clean.failed;
    prof_buffer_free(&clean);
}

/* Different names can be written alike, and Prometheus refuses a series that comes twice. */
static void add_location(location_series *series, prof_label label, int64_t value)
{
    prof_buffer labels = {0};

    write_label(&labels, "server", prof_label_server(label));
    prof_buffer_putc(&labels, ',');
    write_label(&labels, "location", prof_label_location(label));
    double *sum = labels.failed ? NULL
                                : prof_map_slot(&series->sums, prof_buffer_text(&labels),
                                                labels.length, NULL);
    if (sum != NULL) {
        *sum += series->which == PROF_TOTAL_CPU ? seconds(value) : (double)value;
    }
    series->sums.failed |= sum == NULL;
    prof_buffer_free(&labels);
}

static void write_per_location(prof_buffer *out, const char *name, const char *help, int which)
{
    location_series series = {PROF_MAP_OF(double), which};
    int64_t totals[PROF_TOTAL_END];
    prof_label label;

    declare(out, name, "counter", help);
    for (uint32_t at = 0; prof_totals_next(&at, &label, totals);) {
        add_location(&series, label, totals[which]);
    }
    for (uint32_t i = 0; i < series.sums.count; i++) {
        prof_buffer_printf(out, "profiler_%s{%s} %.15g\n", name,
                           (const char *)prof_map_key(&series.sums, i),
                           *(const double *)prof_map_value(&series.sums, i));
    }
    out->failed |= series.sums.failed;
    prof_map_free(&series.sums);
}

static void write_captures(prof_buffer *out)
{
    unsigned listed = 0;
    unsigned running = 0;

    for (prof_listing at = {0}; prof_listing_next(&at);) {
        if (at.capture->settings.kind != PROF_KIND_INCIDENT) {
            listed++;
            running += prof_capture_is_running(at.capture);
        }
    }
    write_single(out, "captures_running", "gauge", "Captures that are running.", running);
    write_single(out, "captures_kept", "gauge", "Finished captures in the history.",
                 listed - running);
    declare(out, "captures_total", "counter", "Captures that requests have started.");
    for (prof_event event = 0; event < PROF_EVENT_ALL_END; event++) {
        int64_t count = prof_region.header->statistics.captures[event];
        if (count > 0 || event == PROF_EVENT_CPU) {
            prof_buffer_printf(out, "profiler_captures_total{event=\"%s\"} %" PRId64 "\n",
                               prof_events[event].name, count);
        }
    }
}

static void write_incidents(prof_buffer *out)
{
    declare(out, "incidents_total", "counter", "Incidents, folded repeats included.");
    for (prof_incident_kind kind = 0; kind < PROF_INCIDENT_KIND_END; kind++) {
        prof_buffer_printf(out, "profiler_incidents_total{kind=\"%s\"} %" PRId64 "\n",
                           prof_incident_kind_names[kind],
                           (int64_t)prof_region.header->statistics.incidents[kind]);
    }
}

static void write_cost(prof_buffer *out)
{
    const prof_statistics *statistics = &prof_region.header->statistics;

    write_single(out, "lost_samples_total", "counter",
                 "Samples whose stacks did not fit in memory.", (double)statistics->lost_samples);
    write_single(out, "cpu_samples_total", "counter", "Samples that the timer engine has taken.",
                 (double)statistics->timer_samples);
    write_single(out, "cpu_sampling_seconds_total", "counter",
                 "Time spent taking those samples, without the kernel's delivery of the signal.",
                 seconds(statistics->timer_sampling_ns));
    write_single(out, "render_cpu_seconds_total", "counter",
                 "CPU time spent writing answers in the render thread.",
                 seconds(statistics->render_cpu_ns));
    write_single(out, "memory_used_bytes", "gauge", "Shared memory that holds captures and names.",
                 (double)prof_region_bytes_in_use());
    write_single(out, "memory_limit_bytes", "gauge", "The cap on shared memory.",
                 (double)prof_region.size);
}

static bool write_metrics(prof_exchange *exchange)
{
    prof_buffer *out = &exchange->out;

    declare(out, "build_info", "gauge", "The profiler's version.");
    prof_buffer_puts(out, "profiler_build_info{version=\"" PROF_VERSION "\"} 1\n");
    write_workers(out);
    write_captures(out);
    write_incidents(out);
    write_per_location(out, "location_cpu_seconds_total",
                       "Sampled CPU time of a location, while continuous recording is on.",
                       PROF_TOTAL_CPU);
    write_per_location(out, "location_requests_total",
                       "Requests that entered a location, while continuous recording is on.",
                       PROF_TOTAL_REQUESTS);
    write_cost(out);
    return prof_respond(exchange, CONTENT_TYPE);
}

/* Reading /proc for every worker is too slow for an event loop. */
static bool metrics(prof_exchange *exchange)
{
    return prof_exchange_offload(exchange, write_metrics);
}

const prof_route prof_metrics_routes[] = {
    {
        .path = "/metrics",
        .methods = PROF_GET,
        .handle = metrics,
        .content_type = CONTENT_TYPE,
        .summary = "For Prometheus: CPU and memory by worker, CPU by location, and the profiler's "
                   "own cost.",
        .example_response = "profiler_worker_cpu_seconds_total{pid=\"101\"} 12.5",
    },
    {0},
};
