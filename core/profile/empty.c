/* The note on a profile that has no samples: what was empty, what did happen, and what to try. */
#include "profile/audit.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profile/processes.h"

/* A worker that uses this many periods of CPU is sampled, unless something prevents it. */
#define ENOUGH_PERIODS 10

static const char *finding_of(const prof_profile *profile)
{
    switch (profile->event) {
    case PROF_EVENT_CPU:
        return "no worker was caught on a CPU";
    case PROF_EVENT_HEAP:
        return "no sampled allocation is still live";
    case PROF_EVENT_ALLOC:
        return "no allocation was sampled";
    case PROF_EVENT_BLOCK:
        return "no worker was seen blocked";
    case PROF_EVENT_LOCK:
        return "no worker was seen waiting for a lock";
    case PROF_EVENT_LATENCY:
        return profile->latency.slower_ns > 0 ? "no request was that slow"
                                              : "no request was in flight";
    default:
        return "no thread counted a whole interval of the event";
    }
}

static const char *advice_for(const prof_profile *profile, int64_t cpu_ns)
{
    switch (profile->event) {
    case PROF_EVENT_CPU:
        return cpu_ns > ENOUGH_PERIODS * profile->period
                   ? "Try a longer capture, or /counters for the kernel's view."
                   : "Try more seconds or a higher hz; if requests are slow, event=latency.";
    case PROF_EVENT_HEAP:
        return "Try more seconds or a smaller interval; event=alloc shows what was freed too.";
    case PROF_EVENT_BLOCK:
        return "An event loop that awaits an upstream is not blocked: try event=latency.";
    case PROF_EVENT_LOCK:
        return "Try event=block, which shows every kind of wait.";
    case PROF_EVENT_LATENCY:
        return profile->latency.slower_ns > 0 ? "Try more seconds or a smaller value of slower."
                                              : "Try more seconds, while the server has traffic.";
    default:
        return "Try more seconds or a smaller interval.";
    }
}

static void add_cpu(prof_buffer *note, const char *subject, int64_t cpu_ns)
{
    bool is_long = cpu_ns >= PROF_SECOND;

    prof_buffer_printf(note, "; %s used %.2f %s of CPU", subject,
                       (double)cpu_ns / (double)(is_long ? PROF_SECOND : PROF_MILLISECOND),
                       is_long ? "s" : "ms");
}

/* The rows are in order of CPU time. The server's own come first here, being the likelier cause. */
static void add_busiest_process(prof_buffer *note, prof_profile *profile)
{
    const prof_process_usage *rows = PROF_ITEMS(&profile->processes.rows, prof_process_usage);
    const prof_process_usage *found = NULL;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->processes.rows, prof_process_usage); i++) {
        if (prof_process_is_busy(profile, &rows[i]) &&
            (found == NULL ||
             (found->role == PROF_ROLE_OTHER && rows[i].role != PROF_ROLE_OTHER))) {
            found = &rows[i];
        }
    }
    if (found != NULL && profile->processes.span_ns > 0) {
        add_cpu(note, prof_process_title(profile, found), found->cpu_ns);
    }
}

void prof_explain_empty(prof_profile *profile, const char *filter, int64_t requests)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    int64_t cpu_ns = filter == NULL && profile->duration_ns > 0 ? prof_workers_cpu_ns(profile) : 0;
    size_t missing = 0;
    prof_buffer note = {0};

    if (prof_awaits_delivery(profile)) {
        prof_profile_note(profile, "No samples yet.");
        return;
    }
    prof_buffer_printf(&note, "No samples%s%s: ", filter != NULL ? " for " : "",
                       filter != NULL ? filter : "");
    if (prof_growth_is_unexplained(profile)) {
        prof_buffer_printf(&note, "engine %s saw nothing that is still held", profile->engine);
    } else {
        prof_buffer_puts(&note, finding_of(profile));
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        missing += !workers[i].delivered;
    }
    if (missing > 0) {
        prof_buffer_printf(&note, "; the samples of %zu worker%s are missing", missing,
                           missing == 1 ? "" : "s");
    }
    /* Not every engine counts requests, so 0 may mean that they are unknown. */
    if (requests > 0) {
        prof_buffer_printf(&note, "; %" PRId64 " request%s served", requests,
                           requests == 1 ? " was" : "s were");
    }
    if (cpu_ns > 0) {
        add_cpu(&note, "the workers", cpu_ns);
    }
    if (filter == NULL) {
        add_busiest_process(&note, profile);
    }
    prof_profile_note(profile, "%s. %s", prof_buffer_text(&note), advice_for(profile, cpu_ns));
    profile->scratch.failed |= note.failed;
    prof_buffer_free(&note);
}
