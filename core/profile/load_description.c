/* What a profile says about its capture: when it ran, and how each worker fared. */
#include "profile/load.h"

#include <string.h>

#include "base/clock.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "host/host.h"
#include "profile/processes.h"
#include "store/workers.h"
#include "worker/engines.h"

typedef struct {
    prof_profile *profile;
    bool delivers_at_stop;
    bool is_settled;
    bool workers_had_time; /* to notice the capture */
} describer;

/* The state that a worker of a running capture would end in, if nothing changed. */
static prof_participant_state state_so_far(const describer *with, prof_participant_state state,
                                           pid_t pid)
{
    if (!prof_worker_is_alive(pid)) {
        return PROF_PARTICIPANT_DIED;
    }
    return state == PROF_PARTICIPANT_EXPECTED && with->workers_had_time ? PROF_PARTICIPANT_SILENT
                                                                        : PROF_PARTICIPANT_FINISHED;
}

static bool visit_participant(void *context, const prof_record *record)
{
    const describer *with = context;
    prof_participant_state state = (prof_participant_state)record->values[PROF_PARTICIPANT_STATE];
    prof_worker worker = {0};

    if (record->key_size != sizeof(worker.pid)) {
        return false;
    }
    memcpy(&worker.pid, record->key, sizeof(worker.pid));
    if (state < PROF_PARTICIPANT_FINISHED && with->is_settled) {
        state = prof_participant_give_up(record->ref, worker.pid);
    } else if (state < PROF_PARTICIPANT_FINISHED) {
        state = state_so_far(with, state, worker.pid);
    }

    prof_usage used = prof_participant_usage(record->ref, worker.pid);
    worker.kernel_cpu_ns = used.cpu_ns;
    if (used.rss_after >= 0) {
        worker.rss_before = used.rss_before;
        worker.rss_after = used.rss_after;
    }
    if (state == PROF_PARTICIPANT_FINISHED) {
        worker.state =
            record->values[PROF_PARTICIPANT_JOINED] ? PROF_WORKER_JOINED : PROF_WORKER_COMPLETE;
        worker.delivered = with->is_settled || !with->delivers_at_stop;
    } else if (state == PROF_PARTICIPANT_LEFT || state == PROF_PARTICIPANT_DIED) {
        worker.state = PROF_WORKER_EXITED;
        worker.delivered = state == PROF_PARTICIPANT_LEFT || !with->delivers_at_stop;
    } else if (state == PROF_PARTICIPANT_NO_SLOT) {
        worker.state = PROF_WORKER_UNPROFILED;
    } else {
        worker.state = PROF_WORKER_UNRESPONSIVE;
    }
    prof_buffer_append(&with->profile->workers, &worker, sizeof(worker));
    return true;
}

static bool visit_note(void *context, const prof_record *record)
{
    if (record->value_count == 0) {
        prof_profile_note(context, "%s", record->key);
    } else if (record->values[0] > 0) {
        prof_profile_note(context, "%.2f MiB %s", (double)record->values[0] / (1 << 20),
                          record->key);
    }
    return true;
}

static int by_pid(const void *left, const void *right)
{
    int32_t a = ((const prof_worker *)left)->pid;
    int32_t b = ((const prof_worker *)right)->pid;
    return (a > b) - (a < b);
}

void prof_sort_workers(prof_profile *profile)
{
    prof_buffer_sort(&profile->workers, sizeof(prof_worker), by_pid);
}

/* A snapshot of the heap shows what the continuous heap has seen. */
static void note_dropped_heap(prof_profile *profile, const prof_capture *snapshot)
{
    int64_t dropped = prof_region.header->heap_dropped_ns;
    int64_t taken = snapshot->started_ns;

    if (dropped > 0 && dropped < taken) {
        prof_profile_note(profile,
                          "Recording began anew %.0f s before this snapshot, to free the names of "
                          "old locations: earlier allocations are missing. Raise %s.",
                          (double)(taken - dropped) / PROF_SECOND,
                          prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

bool prof_load_description(prof_profile *profile, prof_capture *capture, prof_error *error)
{
    prof_settings settings;
    if (!prof_capture_settings(capture, &settings)) {
        return prof_fail_damaged(error);
    }
    describer with = {
        .profile = profile,
        .delivers_at_stop = settings.delivers_at_stop,
        .is_settled = prof_capture_is_settled(capture),
        .workers_had_time = prof_capture_elapsed(capture) > prof_capture_grace(capture),
    };

    profile->id = prof_handle_id(capture->handle);
    profile->event = settings.event;
    profile->engine = prof_profile_text(profile, prof_engine_name(settings.engine));
    profile->software = prof_profile_text(profile, prof_process.host.software);
    profile->started_unix_ns = capture->started_unix_ns;
    profile->duration_ns = prof_capture_elapsed(capture);
    profile->period = prof_capture_longest_period(capture, &settings);
    profile->running = !with.is_settled;
    if (settings.engine == PROF_ENGINE_BUILTIN && settings.duration_ns == 0) {
        note_dropped_heap(profile, capture);
    }

    bool succeeded =
        prof_table_each(&capture->table, PROF_RECORD_PARTICIPANT, visit_participant, &with) &&
        prof_table_each(&capture->table, PROF_RECORD_NOTE, visit_note, profile);
    prof_sort_workers(profile);
    prof_load_processes(profile, capture);
    return prof_load_result(profile, succeeded, error);
}

bool prof_load_listing(prof_profile *profile, const prof_capture *capture, prof_error *error)
{
    static const char *const origins[PROF_KIND_END] = {
        [PROF_KIND_START_STOP] = "start",  [PROF_KIND_PROFILE] = "profile",
        [PROF_KIND_SCRAPE] = "pprof",      [PROF_KIND_STATS] = "stats",
        [PROF_KIND_INCIDENT] = "incident", [PROF_KIND_DIAGNOSIS] = "diagnose",
    };
    prof_settings settings;

    if (!prof_capture_settings(capture, &settings)) {
        return prof_fail_damaged(error);
    }
    profile->event = settings.event;
    profile->engine = prof_engine_name(settings.engine);
    profile->listing.origin = origins[settings.kind];
    profile->listing.duration_ns = settings.duration_ns;
    profile->listing.period = settings.period;
    profile->listing.workers = capture->participants;
    profile->listing.bytes = (int64_t)capture->table.chunks * PROF_CHUNK_SIZE;
    return true;
}
