/* Drops the finished captures that need not or cannot be kept, and the names that none needs. */
#include "capture/captures.h"

#include "base/clock.h"
#include "base/memory.h"
#include "capture/segments.h"
#include "host/host.h"
#include "store/names.h"
#include "store/workers.h"

/* Besides these, the history, the segments and the active captures need slots. */
#define MOST_KEPT_FOR_INCIDENTS 64
#define MOST_RUNNING_FOR_INCIDENTS 8
#define MOST_KEPT_FOR_DIAGNOSES 16
#define SLOTS_BESIDE_HISTORY (PROF_MOST_SEGMENTS + MOST_KEPT_FOR_DIAGNOSES + 40)

#define MOST_OF_ONE_DIAGNOSIS 4

/* With this many, not even those that have yet to be saved stay. It is the longest history. */
#define MOST_KEPT 256

/* The finished captures of one sort. */
typedef struct {
    unsigned count;
    prof_handle oldest;
    int64_t oldest_stop_ns;
} finished;

typedef struct {
    finished kept;
    finished segments;
    finished incidents;
    finished diagnoses;
    unsigned running_for_incidents;
    /* What dropped captures hold counts as free: it will be, once the last reader has let go. */
    uint64_t segment_chunks;
    uint64_t incident_chunks; /* they evict nothing but each other */
    uint64_t other_chunks;
} survey;

/* Stops a capture whose request has gone with its worker. */
static void stop_if_orphaned(prof_capture *capture)
{
    if (capture->settings.kind != PROF_KIND_START_STOP && !prof_capture_is_continuous(capture) &&
        prof_capture_is_running(capture) && !prof_worker_is_alive(capture->creator)) {
        prof_capture_stop(capture);
    }
}

static void count_finished(finished *sort, prof_handle handle, int64_t stop_ns)
{
    if (sort->count++ == 0 || stop_ns < sort->oldest_stop_ns) {
        sort->oldest = handle;
        sort->oldest_stop_ns = stop_ns;
    }
}

/* Counts `capture`, or drops it if it is not to be kept. A request that waits holds a pin. */
static void survey_capture(survey *found, prof_capture *capture, prof_handle handle)
{
    bool is_segment = capture->settings.kind == PROF_KIND_SEGMENT;

    stop_if_orphaned(capture);
    if (capture->settings.kind == PROF_KIND_INCIDENT || capture->settings.kind == PROF_KIND_HELD) {
        if (!prof_capture_is_settled(capture)) {
            found->running_for_incidents += capture->settings.kind == PROF_KIND_INCIDENT;
        } else if (capture->settings.kind == PROF_KIND_INCIDENT) {
            /* By id, since the profile of the time before an incident is old from the start. */
            count_finished(&found->incidents, handle, (int64_t)prof_handle_id(handle));
        }
        found->incident_chunks += capture->table.chunks;
        return;
    }
    if (prof_capture_is_settled(capture) && capture->settings.kind != PROF_KIND_CONTINUOUS_HEAP) {
        if (is_segment) {
            prof_segment_add_to_totals(capture);
        }
        if (is_segment ? capture->stop_ns < prof_now() - PROF_RECENT_WINDOW - PROF_SEGMENT
                       : !prof_capture_is_kept(capture)) {
            prof_slot_drop(handle);
            return;
        }
        finished *sort =
            capture->settings.kind == PROF_KIND_DIAGNOSIS ? &found->diagnoses : &found->kept;
        count_finished(is_segment ? &found->segments : sort, handle, capture->stop_ns);
    }
    *(is_segment ? &found->segment_chunks : &found->other_chunks) += capture->table.chunks;
}

static survey survey_captures(void)
{
    survey found = {0};

    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        prof_capture *capture = prof_capture_pin(handle);

        if (capture != NULL) {
            survey_capture(&found, capture, handle);
        }
        prof_capture_unpin(capture);
    }
    return found;
}

/* Captures can end faster than they are written, and each is to reach profiler_directory. */
static bool may_stay_to_be_saved(const finished *kept)
{
    return prof_process.config.directory.path != NULL && kept->count <= MOST_KEPT &&
           prof_region.captures[kept->oldest % PROF_CAPTURE_SLOTS].saver >= PROF_UNSAVED;
}

/* When memory is short, only the last diagnosis may outlast a capture of the history. */
static bool diagnosis_goes_first(const survey *found)
{
    return found->diagnoses.count > MOST_OF_ONE_DIAGNOSIS ||
           (found->diagnoses.count > 0 && found->kept.count > 0 &&
            found->diagnoses.oldest_stop_ns < found->kept.oldest_stop_ns);
}

/* Returns the capture that must go next, or 0. */
static prof_handle choose_victim(const survey *found)
{
    const prof_budget *budget = &prof_region.budget;
    uint64_t segments = found->segment_chunks;

    /* The newest stays whatever happens: someone may be about to ask for it. */
    bool kept_may_go = found->kept.count > 1;
    bool segment_may_go =
        found->segments.count > 0 && segments + budget->one_segment > budget->segments_reserve;

    if (found->incidents.count > 0 &&
        (found->incident_chunks > budget->incidents ||
         found->incidents.count > MOST_KEPT_FOR_INCIDENTS ||
         found->incidents.count + found->kept.count + SLOTS_BESIDE_HISTORY > PROF_CAPTURE_SLOTS)) {
        return found->incidents.oldest;
    }
    if (kept_may_go && found->kept.count > prof_region.header->history &&
        !may_stay_to_be_saved(&found->kept)) {
        return found->kept.oldest;
    }
    if (found->diagnoses.count > MOST_KEPT_FOR_DIAGNOSES) {
        return found->diagnoses.oldest;
    }
    if (found->segments.count > PROF_MOST_SEGMENTS || segments > budget->segments) {
        return found->segments.oldest;
    }
    segments = segments > budget->segments_reserve ? segments : budget->segments_reserve;
    if (found->other_chunks + segments + budget->kept_free <= budget->captures) {
        return 0;
    }
    if (diagnosis_goes_first(found)) {
        return found->diagnoses.oldest;
    }
    if (segment_may_go &&
        (!kept_may_go || found->segments.oldest_stop_ns < found->kept.oldest_stop_ns)) {
        return found->segments.oldest;
    }
    if (kept_may_go) {
        return found->kept.oldest;
    }
    return found->diagnoses.count > 1 ? found->diagnoses.oldest : 0;
}

void prof_captures_tidy(void)
{
    for (uint32_t round = 0; round < PROF_CAPTURE_SLOTS; round++) {
        survey found = survey_captures();
        prof_handle victim = choose_victim(&found);

        if (victim == 0) {
            break;
        }
        prof_slot_drop(victim);
    }
    prof_slots_collect();
}

bool prof_captures_have_room_for_incident(bool runs)
{
    prof_captures_tidy();
    survey found = survey_captures();

    return found.incident_chunks <= prof_region.budget.incidents &&
           (!runs || found.running_for_incidents < MOST_RUNNING_FOR_INCIDENTS);
}

void prof_captures_make_room(void)
{
    prof_workers_reap();
    prof_captures_tidy();
}

/* The captures that may refer to names. The segments follow each other, so they are the first. */
typedef struct {
    prof_name_user users[1 + PROF_CAPTURE_SLOTS];
    prof_handle handles[1 + PROF_CAPTURE_SLOTS]; /* 0 for one that cannot be dropped */
    size_t count;
    uint32_t configurations[];
} name_users;

/* Dropped captures count too, since they may still be read, and those cannot be pinned. */
static void list_name_users(name_users *list)
{
    prof_name_user *segments = &list->users[0];

    segments->started_ns = PROF_NEVER;
    list->count = 1;
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        const prof_capture *capture = &prof_region.captures[slot];
        prof_handle handle = prof_slot_handle(slot);

        if (handle == 0 && !prof_slot_is_dropped(slot)) {
            continue;
        }
        prof_name_user user = {
            .started_ns = capture->started_ns,
            .last_configuration = capture->settled ? capture->last_configuration : UINT32_MAX,
            .heap = capture->settings.kind == PROF_KIND_CONTINUOUS_HEAP ? capture->handle : 0,
        };
        if (capture->settings.kind != PROF_KIND_SEGMENT) {
            list->handles[list->count] = capture->settled || user.heap != 0 ? handle : 0;
            list->users[list->count++] = user;
            continue;
        }
        if (user.started_ns < segments->started_ns) {
            segments->started_ns = user.started_ns;
        }
        if (user.last_configuration > segments->last_configuration) {
            segments->last_configuration = user.last_configuration;
        }
    }
}

/* Drops the oldest capture that keeps retired names. Returns whether that was the heap. */
static bool drop_for_names(name_users *list)
{
    survey found = survey_captures();
    const prof_name_user *users = list->users;
    uint32_t cells = 0;
    size_t oldest = SIZE_MAX;

    list->handles[0] = found.segments.oldest;
    for (size_t i = 0; i < list->count; i++) {
        /* The heap cannot be recorded again, so it goes only if it keeps many. */
        bool may_go = users[i].heap != 0 ? users[i].cells > prof_region.name_capacity / 8
                                         : users[i].cells > 0 && (i == 0 || found.kept.count > 1);
        if (may_go && list->handles[i] != 0) {
            cells += users[i].cells;
            oldest =
                oldest == SIZE_MAX || users[i].started_ns < users[oldest].started_ns ? i : oldest;
        }
    }
    /* If the names in use fill the cells by themselves, no sacrifice helps. */
    prof_capture *victim =
        cells > prof_region.name_capacity / 16 ? prof_capture_pin(list->handles[oldest]) : NULL;
    if (victim == NULL) {
        return false;
    }
    prof_capture_delete(victim);
    prof_capture_unpin(victim);
    prof_slots_collect();
    return users[oldest].heap != 0;
}

bool prof_captures_reclaim_names(void)
{
    prof_name_sweep sweep = {.began_ns = prof_now()};
    name_users *list =
        prof_alloc(1, sizeof(*list) + prof_region.worker_capacity * sizeof(uint32_t));

    if (list == NULL) {
        return false;
    }
    sweep.newest_configuration = prof_newest_configuration();
    sweep.configurations = list->configurations;
    sweep.configuration_count = prof_workers_old_configurations(list->configurations);
    list_name_users(list);
    sweep.users = list->users;
    sweep.user_count = list->count;

    bool dropped_heap = prof_names_sweep(&sweep) && drop_for_names(list);
    prof_free(list);
    return dropped_heap;
}
