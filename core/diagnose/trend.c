#include "diagnose/trend.h"

#include "base/proc.h"
#include "report/stats/report.h"
#include "store/workers.h"

#define LAST (PROF_TREND_READINGS - 1)

/* An interval counts as a rise from this part of the mean rate. */
#define LEAST_RATE 0.33

static void read_workers(prof_trend *trend)
{
    trend->workers.value_size = sizeof(int64_t[PROF_TREND_READINGS]);
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        int32_t pid = prof_workers_pid(i);
        int64_t bytes = pid != 0 ? prof_proc_private_memory(pid) : 0;
        int64_t *series =
            bytes > 0 ? prof_map_slot(&trend->workers, &pid, sizeof(pid), NULL) : NULL;

        if (series != NULL) {
            series[trend->count] = bytes;
        }
    }
}

static int64_t next_due(const prof_trend *trend)
{
    return trend->count <= LAST
               ? trend->taken_ns[0] + trend->duration_ns / LAST * (int64_t)trend->count
               : PROF_NEVER;
}

int64_t prof_trend_read(prof_trend *trend, bool has_ended)
{
    while (trend->count == 0 || prof_now() >= next_due(trend) ||
           (has_ended && trend->count <= LAST)) {
        prof_error no_memory; /* the buffer remembers it */

        trend->taken_ns[trend->count] = prof_now();
        prof_stats_copy_zones(&trend->zones[trend->count], &no_memory);
        read_workers(trend);
        trend->count++;
    }
    return next_due(trend);
}

bool prof_trend_failed(const prof_trend *trend)
{
    bool failed = trend->workers.failed;

    for (size_t i = 0; i < trend->count; i++) {
        failed |= trend->zones[i].failed;
    }
    return failed;
}

void prof_trend_free(prof_trend *trend)
{
    for (size_t i = 0; i < trend->count; i++) {
        prof_buffer_free(&trend->zones[i]);
    }
    prof_map_free(&trend->workers);
}

bool prof_trend_is_steady(const prof_trend *trend, const int64_t *values)
{
    const int64_t *at = trend->taken_ns;
    size_t rises = 0;
    bool rose = false;

    if (trend->count <= LAST || values[LAST] <= values[0] || at[LAST] <= at[0]) {
        return false;
    }
    double rate = (double)(values[LAST] - values[0]) / (double)(at[LAST] - at[0]);
    for (size_t i = 1; i <= LAST; i++) {
        rose =
            (double)(values[i] - values[i - 1]) > LEAST_RATE * rate * (double)(at[i] - at[i - 1]);
        rises += rose;
    }
    return rose && rises >= LAST - 1;
}
