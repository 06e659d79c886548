#include "diagnose/caveats.h"

#include <inttypes.h>
#include <string.h>

#define LEAST_FAILURES 3
#define LOST_PART 10
#define SATURATED_SHARE 0.9

/* Only the slowest requests are recorded with their status. */
static void note_failures(prof_diagnosis *diagnosis)
{
    const prof_buffer *rows = &diagnosis->evidence.profiles[PROF_SOURCE_LATENCY].latency.slowest;
    size_t count = PROF_ITEM_COUNT(rows, prof_slow_request);
    const prof_slow_request *example = NULL;
    size_t failures = 0;

    for (size_t i = 0; i < count; i++) {
        const prof_slow_request *each = &PROF_ITEMS(rows, prof_slow_request)[i];

        if (each->status >= 500 && failures++ == 0) {
            example = each;
        }
    }
    if (failures >= LEAST_FAILURES) {
        bool is_placed = strcmp(example->labels.location, PROF_NO_LABEL) != 0;

        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts,
                          "%zu of the %zu slowest requests failed, the slowest of them with status "
                          "%" PRId32 "%s%s. The error log may say why.",
                          failures, count, example->status, is_placed ? " in " : "",
                          is_placed ? example->labels.location : "");
    }
}

/* The profile's own note gives the share and the fix. */
static void check_lost_stacks(prof_diagnosis *diagnosis)
{
    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        const prof_summary *totals = &diagnosis->evidence.summaries[source];

        diagnosis->is_partial |= totals->lost_total > totals->total / LOST_PART;
    }
}

static void note_unseen_scheduling(prof_diagnosis *diagnosis)
{
    const prof_stats_report *sched = &diagnosis->evidence.sched;

    if (sched->total.of[PROF_STAT_RUNQUEUE_WAIT_NS] == PROF_UNKNOWN) {
        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts, "Starvation was not checked: see /sched for why.");
    }
    if (prof_stats_most(sched, PROF_STAT_CGROUP_VERSION)->of[PROF_STAT_CGROUP_VERSION] ==
        PROF_UNKNOWN) {
        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts,
                          "Throttling was not checked: the worker cannot read its cgroup.");
    }
}

/* An event loop can use only one CPU. */
static void note_saturation(prof_diagnosis *diagnosis)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const prof_worker_stats *busiest = prof_stats_most(&evidence->sched, PROF_STAT_CPU_NS);
    double duration = (double)evidence->duration_ns;
    double used = (double)evidence->sched.total.of[PROF_STAT_CPU_NS] / duration;
    double most = (double)busiest->of[PROF_STAT_CPU_NS] / duration;
    int cpus = prof_evidence_cpus(evidence);
    const char *how;

    if (cpus > 0 && used >= SATURATED_SHARE * cpus) {
        how = prof_diagnosis_printf(diagnosis, "The workers use %.2f of their %d CPU%s", used, cpus,
                                    cpus == 1 ? "" : "s");
    } else if (evidence->is_nginx && most >= SATURATED_SHARE) {
        how = prof_diagnosis_printf(diagnosis,
                                    "Worker %" PRId32 " uses %.2f cores, and its event loop can "
                                    "use only one of the %d (see worker_processes)",
                                    busiest->is->pid, most, cpus);
    } else {
        return;
    }
    diagnosis->is_saturated = true;
    diagnosis->cited |= PROF_SOURCE_BIT(CPU);
    prof_profile_note(&diagnosis->texts, "%s. See what for: %s/profiles/%" PRIu64 "?format=text",
                      how, diagnosis->base_url, evidence->profiles[PROF_SOURCE_CPU].id);
}

void prof_note_caveats(prof_diagnosis *diagnosis)
{
    const prof_evidence *evidence = &diagnosis->evidence;

    note_failures(diagnosis);
    check_lost_stacks(diagnosis);
    if (evidence->sources & PROF_SOURCE_BIT(SCHED) && !prof_evidence_is_idle(evidence)) {
        note_unseen_scheduling(diagnosis);
        if (evidence->sources & PROF_SOURCE_BIT(CPU) && diagnosis->findings.length == 0) {
            note_saturation(diagnosis);
        }
    }
}
