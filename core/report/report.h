/* From a source, a view and a format to the bytes of a profile. No request is needed. */
#ifndef PROF_REPORT_REPORT_H
#define PROF_REPORT_REPORT_H

#include "base/error.h"
#include "profile/margin.h"
#include "render/render.h"
#include "sampling/engine.h"

typedef struct {
    /* The source: a pinned capture, or if that is NULL a span of the continuous CPU recording. */
    prof_capture *capture;
    uint64_t saved_id; /* unless it is 0, the source is this capture in profiler_directory */
    int64_t from_unix_ns;
    int64_t until_unix_ns;
    bool needs_start;     /* of a span that names only its start: fail if that is not kept */
    bool shows_allocated; /* of a heap capture: all that was allocated, freed or not */

    /* The base of a difference: the capture `base_id`, or as long a time just before the span. */
    bool has_base;
    bool base_is_time_before;
    int64_t base_id;
    const prof_buffer *posted_base; /* in place of those: the bytes of a saved profile, or NULL */
    bool base_is_saved; /* prof_report_prepare found that it is posted, or not in the region */
    prof_capture *base; /* prof_report_prepare pins it, and the caller unpins it */

    bool has_max; /* asks for a verdict */
    double max;

    prof_view view;
    prof_format format;

    /* What prof_report_write found. */
    uint64_t id;
    prof_event event;
    size_t workers;
    size_t workers_delivered;
    prof_change change; /* of the total, in a difference */
    prof_unit unit;
    prof_outcome outcome;
} prof_report;

/*
 * Checks that the format, view and base of `report` suit a source with this `event` and `engine`
 * (NULL for the continuous recording), and pins the base. The capture need not exist yet.
 */
bool prof_report_prepare(prof_report *report, prof_event event, const prof_engine *engine,
                         prof_error *error);

/* Checks that a base that `is_saved` is there, and is of `event`. Not for the event loop. */
bool prof_report_check_saved_base(const prof_report *report, prof_event event, prof_error *error);

/* Fails, with the line to add, unless the recent past is being recorded. */
bool prof_check_recording(prof_error *error);

/*
 * Loads, names, filters and renders a prepared `report`, and appends it to `out`. It is slow: run
 * it as a job (report/job.h), after calling prof_host_name_functions in the server's own thread.
 */
bool prof_report_write(prof_report *report, prof_buffer *out, prof_error *error);

/* Names the addresses in `profile`, from symbols and from the server's own tables. It is slow. */
bool prof_name_profile(prof_profile *profile, bool with_lines, prof_error *error);

#endif
