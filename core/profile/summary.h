/*
 * A profile's totals by function, library, location, group and worker. Weights are in the view's
 * unit; the `base` ones are zero unless the profile is a difference. Strings are the profile's.
 */
#ifndef PROF_PROFILE_SUMMARY_H
#define PROF_PROFILE_SUMMARY_H

#include "profile/view.h"

/* A function or a library. A stack adds to `total` once, however often it recurses. */
typedef struct {
    const char *name;
    const char *object_name; /* empty for a library and for a marker */
    prof_naming naming;
    uint32_t function; /* its index; for a library, that of any of its functions */
    uint32_t height;   /* the fewest frames from it to a leaf */
    int64_t self;
    int64_t total;
    int64_t base_self;
    int64_t base_total;
    const char *caller; /* of an unnamed function: the named one that is nearest most often */
    bool has_other_callers;
} prof_code_total;

typedef struct {
    prof_labels labels; /* those not summed by are blank: see prof_labels_keep */
    int64_t samples;
    int64_t total;
    int64_t base_total;
    int64_t requests; /* in a row of one activity, all that have its other labels */
    int64_t base_requests;
} prof_label_total;

typedef struct {
    prof_worker worker; /* kernel_cpu_ns is unknown if the view is partial */
    int64_t samples;
    int64_t total;
    int64_t base_total;
} prof_worker_total;

typedef struct {
    int64_t samples;
    int64_t total;
    int64_t base_samples;
    int64_t base_total;
    int64_t lost; /* samples */
    int64_t lost_total;
    int64_t unsampled_total;
    double hz_asked;   /* 0 unless the event is CPU */
    double hz_reached; /* samples per second of sampled CPU; 0 if there are none */
    size_t workers_delivered;

    /* Largest first: by self or total, and in a difference by the size of its change. */
    prof_buffer functions;  /* of prof_code_total */
    prof_buffer libraries;  /* likewise; a marker that ends stacks stands for a library */
    prof_buffer locations;  /* of prof_label_total */
    prof_buffer groups;     /* likewise, by the view's groups; requests are not counted by thread */
    prof_buffer activities; /* likewise; only for CPU */
    prof_buffer location_activities; /* likewise, by server, location and activity */
    prof_buffer workers;             /* of prof_worker_total, in the profile's order */
    prof_buffer script_lines;        /* of prof_script_line_total */
} prof_summary;

/* Sums `profile` as `view` weighs and groups it. Free `summary` even if this fails. */
bool prof_summary_build(prof_summary *summary, prof_profile *profile, const prof_view *view);
void prof_summary_free(prof_summary *summary);

/* Returns the row of the largest activity in the location of `labels`, or NULL if it has none. */
const prof_label_total *prof_summary_main_activity(const prof_summary *summary,
                                                   const prof_labels *labels);

#endif
