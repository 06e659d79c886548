/* The one line that says what the stats of /sched mean. The first cause found wins. */
#include "http/routes/sched.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "render/quantity.h"

/* Shares of the time measured. */
#define THROTTLED 0.01
#define WAITED 0.05
#define BUSY 0.9

/* The share of the time that workers wanted a CPU and did not have one. */
#define STARVED 0.2

#define LONG_HANDLER (25 * PROF_MILLISECOND)

static prof_quantity time_of(int64_t ns)
{
    return prof_quantity_of(ns, PROF_UNIT_NANOSECONDS);
}

static double duration_of(const prof_sched_report *report)
{
    return (double)report->stats->description.duration_ns;
}

static bool find_throttling(const prof_sched_report *report, prof_buffer *line)
{
    const int64_t *stat = report->throttling;

    if ((double)stat[PROF_THROTTLING_NS] <= THROTTLED * duration_of(report)) {
        return false;
    }
    prof_buffer_printf(line,
                       "Throttled: the cgroup hit its limit of %g CPUs in %" PRId64 " of %" PRId64
                       " periods and was held for %s.",
                       (double)stat[PROF_THROTTLING_LIMIT] / 1000,
                       stat[PROF_THROTTLING_THROTTLED_PERIODS], stat[PROF_THROTTLING_PERIODS],
                       time_of(stat[PROF_THROTTLING_NS]).text);
    return true;
}

/* 0 if the wait is too short to matter. */
static double waiting_share(const prof_sched_report *report, const prof_worker_stats *worker)
{
    double wait = (double)worker->usage[PROF_USAGE_RUNQUEUE_WAIT];
    double wanted = wait + (double)worker->usage[PROF_USAGE_CPU];
    return wait > WAITED * duration_of(report) ? wait / wanted : 0;
}

static const prof_worker_stats *worker_with_most(const prof_sched_report *report,
                                                 prof_usage_stat account)
{
    const prof_stats_report *stats = report->stats;
    const prof_worker_stats *most = stats->worker_count > 0 ? stats->workers : &stats->total;

    for (size_t i = 0; i < stats->worker_count; i++) {
        if (stats->workers[i].usage[account] > most->usage[account]) {
            most = &stats->workers[i];
        }
    }
    return most;
}

static bool find_starvation(const prof_sched_report *report, prof_buffer *line)
{
    const prof_worker_stats *starved = &report->stats->total;

    if (waiting_share(report, starved) >= STARVED) {
        prof_buffer_puts(line, "Starved: workers");
    } else {
        starved = worker_with_most(report, PROF_USAGE_RUNQUEUE_WAIT);
        if (waiting_share(report, starved) < STARVED) {
            return false;
        }
        prof_buffer_printf(line, "Starved: worker %" PRId32, starved->pid);
    }
    prof_buffer_printf(line, " waited %s for a CPU, %.0f%% of the time spent ready to run.",
                       time_of(starved->usage[PROF_USAGE_RUNQUEUE_WAIT]).text,
                       100 * waiting_share(report, starved));
    return true;
}

static bool find_long_handler(const prof_sched_report *report, prof_buffer *line)
{
    if (report->handler_count == 0 || report->handlers[0].runs.max_ns < LONG_HANDLER) {
        return false;
    }
    const char *location = report->handlers[0].location;

    prof_buffer_printf(line, "Stalled: one handler held the event loop for %s, ",
                       time_of(report->handlers[0].runs.max_ns).text);
    if (strcmp(location, PROF_NO_LABEL) == 0) {
        prof_buffer_puts(line, "outside any location.");
    } else {
        prof_buffer_printf(line, "in location %s.", location);
    }
    return true;
}

static bool find_silence(const prof_sched_report *report, prof_buffer *line)
{
    const prof_stats_report *stats = report->stats;

    for (size_t i = 0; i < stats->worker_count; i++) {
        const prof_worker_stats *worker = &stats->workers[i];
        if (strcmp(worker->state, prof_worker_state_name(PROF_WORKER_UNRESPONSIVE)) == 0) {
            prof_buffer_printf(line,
                               "Unresponsive: worker %" PRId32
                               " did not answer. It is frozen, or blocked in a call.",
                               worker->pid);
            return true;
        }
    }
    return false;
}

static bool find_saturation(const prof_sched_report *report, prof_buffer *line)
{
    const prof_worker_stats *busiest = worker_with_most(report, PROF_USAGE_CPU);
    double cores = (double)busiest->usage[PROF_USAGE_CPU] / duration_of(report);

    if (!report->has_event_loop || !(cores >= BUSY)) {
        return false;
    }
    prof_buffer_printf(line, "Busy: worker %" PRId32 " used %.0f%% of a CPU. /top shows on what.",
                       busiest->pid, 100 * cores);
    return true;
}

static bool find_no_stats(const prof_sched_report *report, prof_buffer *line)
{
    if (report->stats->total.usage[PROF_USAGE_RUNQUEUE_WAIT] != PROF_UNKNOWN) {
        return false;
    }
    prof_buffer_puts(line, "Unknown: how long workers waited for a CPU could not be measured.");
    return true;
}

static bool find_health(const prof_sched_report *report, prof_buffer *line)
{
    const int64_t *total = report->stats->total.usage;

    prof_buffer_printf(line, "Not starved: workers ran for %s and waited %s for a CPU.",
                       time_of(total[PROF_USAGE_CPU]).text,
                       time_of(total[PROF_USAGE_RUNQUEUE_WAIT]).text);
    return true;
}

void prof_sched_judge(prof_sched_report *report)
{
    static const struct {
        const char *name;
        bool (*find)(const prof_sched_report *report, prof_buffer *line);
    } findings[] = {
        {"unresponsive", find_silence}, {"throttled", find_throttling},
        {"starved", find_starvation},   {"stalled", find_long_handler},
        {"busy", find_saturation},      {"unknown", find_no_stats},
        {"fine", find_health},
    };
    prof_stats_report *stats = report->stats;
    prof_buffer line = {0};
    size_t i = 0;

    while (!findings[i].find(report, &line)) {
        i++;
    }
    report->finding = findings[i].name;
    report->verdict = prof_profile_text(&stats->description, prof_buffer_text(&line));
    stats->exchange->out.failed |= line.failed;
    prof_buffer_free(&line);
}
