#include "diagnose/evidence.h"

#include <sched.h>
#include <string.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "host/host.h"
#include "profile/audit.h"
#include "profile/load.h"
#include "report/report.h"

/* The most CPU that recording takes of an idle worker: to start, and as a part of the time. */
#define STARTING_COST (20 * PROF_MILLISECOND)
#define RECORDING_PART 50

#define IDLE_PART 20 /* of one CPU */

const struct prof_source_info prof_sources[PROF_SOURCE_END] = {
    [PROF_SOURCE_CPU] = {PROF_EVENT_CPU, "CPU"},
    [PROF_SOURCE_LATENCY] = {PROF_EVENT_LATENCY, "latency"},
    [PROF_SOURCE_BLOCK] = {PROF_EVENT_BLOCK, "waits"},
    [PROF_SOURCE_HEAP] = {PROF_EVENT_HEAP, "heap"},
    [PROF_SOURCE_SCHED] = {PROF_EVENT_SCHED, "scheduling"},
};

void prof_recordings_release(prof_recordings *recordings, unsigned cited)
{
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        prof_capture *capture = recordings->captures[source];
        int32_t withheld = PROF_SAVED;

        if (capture != NULL && cited >> source & 1) {
            atomic_compare_exchange_strong(&capture->saver, &withheld, PROF_UNSAVED);
        } else if (capture != NULL) {
            prof_capture_delete(capture);
        }
        prof_capture_unpin(capture);
        recordings->captures[source] = NULL;
    }
}

void prof_recordings_free(prof_recordings *recordings)
{
    if (recordings != NULL) {
        prof_recordings_release(recordings, 0);
        prof_trend_free(&recordings->trend);
        prof_free(recordings);
    }
}

static bool load_profile(prof_evidence *evidence, prof_source source, prof_error *error)
{
    prof_capture *capture = evidence->recordings->captures[source];
    prof_profile *profile = &evidence->profiles[source];

    if (!prof_load_description(profile, capture, error) ||
        !prof_load_samples(profile, capture, error)) {
        return false;
    }
    evidence->gap_notes[source] = prof_audit(profile);
    return true;
}

static bool sum_profile(prof_evidence *evidence, prof_source source, prof_error *error)
{
    prof_profile *profile = &evidence->profiles[source];

    if (!prof_name_profile(profile, false, error)) {
        return false;
    }
    return (prof_assign_activities(profile) &&
            prof_summary_build(&evidence->summaries[source], profile, &(prof_view){0}) &&
            (source != PROF_SOURCE_LATENCY || prof_latency_build(&evidence->latency, profile)) &&
            !prof_profile_failed(profile)) ||
           prof_fail_no_memory(error);
}

static void describe(prof_evidence *evidence, const prof_profile *first)
{
    const prof_map *requests = &evidence->profiles[PROF_SOURCE_CPU].requests;

    evidence->started_unix_ns = first->started_unix_ns;
    evidence->duration_ns = first->duration_ns;
    evidence->workers = PROF_ITEM_COUNT(&first->workers, prof_worker);
    for (uint32_t i = 0; i < requests->count; i++) {
        evidence->requests += ((const prof_requests *)prof_map_value(requests, i))->count;
    }
}

bool prof_evidence_load(prof_evidence *evidence, const prof_recordings *recordings,
                        prof_error *error)
{
    *evidence = (prof_evidence){
        .recordings = recordings,
        .is_nginx = strcmp(prof_process.host.words.program, "nginx") == 0,
        .sched.capture = recordings->captures[PROF_SOURCE_SCHED],
    };
    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        prof_profile_init(&evidence->profiles[source]);
    }
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        prof_capture *capture = recordings->captures[source];
        prof_profile *profile = prof_evidence_profile(evidence, source);

        if (capture == NULL) {
            continue;
        }
        if (!(source == PROF_SOURCE_SCHED ? prof_stats_report_load(&evidence->sched, error)
                                          : load_profile(evidence, source, error))) {
            return false;
        }
        if (evidence->sources == 0) {
            describe(evidence, profile);
        }
        evidence->sources |= 1U << source;
    }
    /* Naming is slow, and what a capture says of its workers depends on when it is read. */
    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        if (evidence->sources >> source & 1 && !sum_profile(evidence, source, error)) {
            return false;
        }
    }
    return true;
}

void prof_evidence_free(prof_evidence *evidence)
{
    prof_stats_report_free(&evidence->sched);
    prof_latency_free(&evidence->latency);
    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        prof_summary_free(&evidence->summaries[source]);
        prof_profile_free(&evidence->profiles[source]);
    }
}

int64_t prof_evidence_recording_ns(const prof_evidence *evidence)
{
    const prof_buffer *rows = &evidence->summaries[PROF_SOURCE_CPU].locations;
    int64_t unlabelled_ns = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_label_total); i++) {
        const prof_label_total *row = &PROF_ITEMS(rows, prof_label_total)[i];

        unlabelled_ns += strcmp(row->labels.location, PROF_NO_LABEL) == 0 &&
                                 strcmp(row->labels.server, PROF_NO_LABEL) == 0
                             ? row->total
                             : 0;
    }
    return prof_earlier(unlabelled_ns,
                        (int64_t)evidence->workers *
                            (STARTING_COST + evidence->duration_ns / RECORDING_PART));
}

bool prof_evidence_is_idle(const prof_evidence *evidence)
{
    return evidence->latency.times.requests + evidence->latency.upgraded.requests == 0 &&
           evidence->summaries[PROF_SOURCE_CPU].total - prof_evidence_recording_ns(evidence) <
               evidence->duration_ns / IDLE_PART;
}

int prof_evidence_cpus(const prof_evidence *evidence)
{
    cpu_set_t all;
    cpu_set_t own;

    CPU_ZERO(&all);
    for (size_t i = 0; i < evidence->sched.worker_count; i++) {
        if (sched_getaffinity(evidence->sched.workers[i].is->pid, sizeof(own), &own) == 0) {
            CPU_OR(&all, &all, &own);
        }
    }
    return CPU_COUNT(&all);
}
