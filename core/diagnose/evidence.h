/* What a diagnosis has recorded, loaded for the rules to read. It belongs to the render thread. */
#ifndef PROF_DIAGNOSE_EVIDENCE_H
#define PROF_DIAGNOSE_EVIDENCE_H

#include "diagnose/trend.h"
#include "profile/latency.h"
#include "profile/summary.h"
#include "report/stats/report.h"

/* What is recorded together, in the order in which each gets a free capture. */
typedef enum {
    PROF_SOURCE_CPU,
    PROF_SOURCE_LATENCY,
    PROF_SOURCE_BLOCK,
    PROF_SOURCE_HEAP,
    PROF_SOURCE_PROFILES, /* the number of those that have stacks */

    PROF_SOURCE_SCHED = PROF_SOURCE_PROFILES,
    PROF_SOURCE_END,
} prof_source;

#define PROF_SOURCE_BIT(source) (1U << PROF_SOURCE_##source)

extern const struct prof_source_info {
    prof_event event;
    const char *title; /* "CPU", "waits" */
} prof_sources[PROF_SOURCE_END];

/* What the route hands over. */
typedef struct {
    prof_capture *captures[PROF_SOURCE_END]; /* pinned and settled, or NULL */
    prof_error refusals[PROF_SOURCE_END];    /* why one is NULL */
    prof_trend trend;
} prof_recordings;

/* Lets go of the captures. Keeps those with a bit in `cited`, and stops and drops the others. */
void prof_recordings_release(prof_recordings *recordings, unsigned cited);

/* Drops what was not released, and frees `recordings`, which may be NULL. */
void prof_recordings_free(prof_recordings *recordings);

typedef struct {
    const prof_recordings *recordings;
    unsigned sources; /* a PROF_SOURCE_BIT for each that was recorded; the others are empty */
    bool is_nginx; /* or else httpd: whose functions the rules know, and whose advice they give */

    /*
     * Named, audited and with activities, but not filtered. Each has its own strings, so compare
     * the labels of two profiles with strcmp. The CPU's also has the processes and draining
     * workers.
     */
    prof_profile profiles[PROF_SOURCE_PROFILES];
    prof_summary summaries[PROF_SOURCE_PROFILES];
    size_t gap_notes[PROF_SOURCE_PROFILES]; /* how many of its first notes are on missing data */
    prof_latency_summary latency;
    prof_stats_report sched; /* its `description`, `workers` and `total` */

    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t requests; /* as the CPU's capture counted them; 0 without it */
    size_t workers;
} prof_evidence;

/* Loads `recordings` into `evidence`. It is slow. Free `evidence` even if this fails. */
bool prof_evidence_load(prof_evidence *evidence, const prof_recordings *recordings,
                        prof_error *error);
void prof_evidence_free(prof_evidence *evidence);

/* Returns how much of the workers' CPU may be the recording's own, which has no label. */
int64_t prof_evidence_recording_ns(const prof_evidence *evidence);

/* Tells whether there was no request, and next to no CPU besides the recording's. */
bool prof_evidence_is_idle(const prof_evidence *evidence);

/* Returns how many CPUs the workers may run on, or 0 if that is unknown. */
int prof_evidence_cpus(const prof_evidence *evidence);

/* Returns `ns` of CPU or of waiting as a multiple of the recording's length. */
static inline double prof_evidence_cores(const prof_evidence *evidence, int64_t ns)
{
    return (double)ns / (double)(evidence->duration_ns > 0 ? evidence->duration_ns : 1);
}

/* Returns the profile of `source`; for scheduling, one that has no samples. */
static inline prof_profile *prof_evidence_profile(prof_evidence *evidence, prof_source source)
{
    return source == PROF_SOURCE_SCHED ? &evidence->sched.description : &evidence->profiles[source];
}

#endif
