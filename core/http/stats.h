/* What /sched and /counters share: a capture of figures, and the frame of their answers. */
#ifndef PROF_HTTP_STATS_H
#define PROF_HTTP_STATS_H

#include "base/json.h"
#include "http/exchange.h"
#include "profile/profile.h"
#include "stats/names.h"

#define PROF_UNKNOWN (-1)

typedef struct {
    int32_t pid;
    const char *state; /* NULL for the sum of all workers */
    bool has_figures;
    int64_t accounts[PROF_ACCOUNT_END]; /* or PROF_UNKNOWN */
} prof_measured_worker;

typedef struct {
    prof_exchange *exchange;
    prof_profile description;      /* its id, duration and notes; it has no samples */
    prof_measured_worker *workers; /* by pid */
    size_t worker_count;
    size_t delivered;
    prof_measured_worker total; /* an account is unknown here if it is for any that delivered */
    int64_t perf_refusal;       /* why workers were told not to use perf events, or 0 */
} prof_measurement;

typedef struct {
    prof_event event;

    /* May be NULL. It adds to the settings, or refuses them. */
    bool (*adjust)(prof_exchange *exchange, prof_settings *settings);

    /* In the render thread: writes the body. If it fails without running out of memory, the
     * figures were garbage. */
    bool (*write)(prof_measurement *measurement);
} prof_measurer;

/* A whole route. */
bool prof_measure(prof_exchange *exchange, const prof_measurer *measurer);

/* The index of a worker that has figures, or PROF_NO_INDEX. */
uint32_t prof_measurement_find(const prof_measurement *measurement, int32_t pid);

/* "cause. Fix." for a refusal of engines/perf/support.h; it lasts as long as the measurement. */
const char *prof_measurement_explain(prof_measurement *measurement, int64_t refusal);

prof_json prof_measurement_begin_json(const prof_measurement *measurement);
prof_json prof_measurement_worker_json(prof_json workers, const prof_measured_worker *worker);
bool prof_measurement_finish_json(const prof_measurement *measurement, prof_json document);

/* PROF_UNKNOWN is null in JSON and "-" in text. */
void prof_measured_json(prof_json parent, const char *name, int64_t amount);
void prof_measured_column(prof_buffer *out, int width, int64_t amount, prof_unit unit);

void prof_measurement_heading(const prof_measurement *measurement);

/* Ends a row of a table with the worker's pid, or "all", and its state unless that is complete. */
void prof_measurement_end_row(prof_buffer *out, const prof_measured_worker *worker);
void prof_measurement_notes(const prof_measurement *measurement);

#endif
