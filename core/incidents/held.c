#include "incidents/held.h"

#include <stdlib.h>

#include "base/clock.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "incidents/raise.h"
#include "store/workers.h"
#include "worker/continuous.h"
#include "worker/engines.h"

#define MOST_HOLDERS 6
#define SMALLEST_CHANGE (INT64_C(4) << 20)
#define CHANGE_PART 16
#define REFRESH (60 * PROF_SECOND)
#define TIME_TO_KEEP (5 * PROF_SECOND)
#define STEADY (20 * PROF_SECOND)

typedef struct {
    pid_t pid;
    prof_handle newest;
    prof_handle older;
    uint64_t chunks;
} holder;

/* Lists the workers that have snapshots. Racing workers can make them more than MOST_HOLDERS. */
static size_t list_holders(holder all[2 * MOST_HOLDERS])
{
    size_t count = 0;

    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        const prof_capture *capture = &prof_region.captures[slot];
        size_t i = 0;

        if (handle == 0 || capture->settings.kind != PROF_KIND_HELD) {
            continue;
        }
        holder found = {capture->creator, handle, 0, capture->table.chunks};
        while (i < count && all[i].pid != found.pid) {
            i++;
        }
        if (i < count) {
            all[i].chunks += found.chunks;
            all[i].older = handle < all[i].newest ? handle : all[i].newest;
            all[i].newest = handle > all[i].newest ? handle : all[i].newest;
        } else if (count < (size_t)2 * MOST_HOLDERS) {
            all[count++] = found;
        } else {
            prof_slot_drop(handle);
        }
    }
    return count;
}

static void drop_snapshots(const holder *of)
{
    prof_slot_drop(of->newest);
    prof_slot_drop(of->older);
}

/* Returns the private memory of worker `pid`, or -1 if it has no slot. */
static int64_t memory_of(pid_t pid)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        if (prof_workers_pid(i) == pid) {
            return prof_region.workers[i].memory;
        }
    }
    return -1;
}

/*
 * Finds the snapshots of this worker, and tells whether it may take another. The smallest holder
 * gives way to a clearly larger worker, and whenever snapshots fill half the incidents' budget.
 */
static bool find_place(int64_t memory, holder *own)
{
    holder all[2 * MOST_HOLDERS];
    size_t count = list_holders(all);
    const holder *smallest = NULL;
    int64_t least = 0;
    uint64_t chunks = 0;

    *own = (holder){0};
    for (const holder *each = all; each < all + count; each++) {
        int64_t size = each->pid == prof_self.pid ? memory : memory_of(each->pid);

        *own = each->pid == prof_self.pid ? *each : *own;
        chunks += each->chunks;
        if (smallest == NULL || size < least) {
            smallest = each;
            least = size;
        }
    }
    if (smallest == NULL ||
        (chunks <= prof_region.budget.incidents / 2 && (own->pid != 0 || count < MOST_HOLDERS))) {
        return true;
    }
    if (own->pid == 0 && least >= memory - memory / 4) {
        return false;
    }
    drop_snapshots(smallest);
    return smallest->pid != prof_self.pid || count == 1;
}

/* Returns the snapshot, or 0. */
static prof_handle take_snapshot(void)
{
    prof_capture *continuous = prof_continuous_heap(NULL);
    prof_session session = {0};
    bool is_sound = continuous != NULL && prof_capture_settings(continuous, &session.settings);

    prof_capture_unpin(continuous);
    session.settings.kind = PROF_KIND_HELD;
    session.engine = prof_engine_at(session.settings.engine);
    if (!is_sound || session.engine == NULL || session.engine->snapshot == NULL ||
        (session.capture = prof_incident_capture(session.settings, 0)) == NULL) {
        return 0;
    }
    prof_handle handle = session.capture->handle;
    prof_participant_begin(session.capture);
    bool is_taken = session.engine->snapshot(&session);
    prof_participant_end(session.capture, PROF_PARTICIPANT_FINISHED);
    if (!is_taken) {
        prof_slot_drop(handle);
    }
    prof_capture_unpin(session.capture);
    return is_taken ? handle : 0;
}

static bool is_held(prof_handle handle)
{
    prof_capture *capture = prof_capture_pin(handle);
    bool is = capture != NULL && capture->settings.kind == PROF_KIND_HELD;

    prof_capture_unpin(capture);
    return is;
}

void prof_held_update(int64_t memory)
{
    static int64_t tried_ns;
    static int64_t tried_memory;
    static prof_handle taken;
    int64_t change = llabs(memory - tried_memory);
    int64_t age = prof_now() - tried_ns;
    holder own;

    /* An incident may have taken the last one. */
    if (!prof_continuous_is_wanted(PROF_EVENT_HEAP) ||
        (age < REFRESH && (taken == 0 || is_held(taken)) &&
         (change < SMALLEST_CHANGE || change < memory / CHANGE_PART))) {
        return;
    }
    tried_ns = prof_now();
    tried_memory = memory;
    taken = find_place(memory, &own) ? take_snapshot() : 0;
    if (taken != 0 && own.older != 0) {
        prof_slot_drop(age >= STEADY ? own.older : own.newest);
    }
}

static uint64_t keep(prof_handle handle)
{
    prof_capture *capture = prof_capture_pin(handle);

    if (capture != NULL) {
        capture->settings.kind = PROF_KIND_INCIDENT;
    }
    prof_capture_unpin(capture);
    return capture != NULL ? prof_handle_id(handle) : 0;
}

void prof_held_keep(pid_t pid, uint64_t *newest, uint64_t *older)
{
    holder all[2 * MOST_HOLDERS];

    *newest = *older = 0;
    for (size_t i = list_holders(all); i-- > 0;) {
        if (all[i].pid == pid) {
            *newest = keep(all[i].newest);
            *older = keep(all[i].older);
        }
    }
}

void prof_held_sweep(void)
{
    holder all[2 * MOST_HOLDERS];

    for (size_t i = list_holders(all); i-- > 0;) {
        /* Another worker may be about to keep those of one that has just died. */
        if (!prof_continuous_is_wanted(PROF_EVENT_HEAP) ||
            (memory_of(all[i].pid) < 0 &&
             prof_region.header->last_death_ns < prof_now() - TIME_TO_KEEP)) {
            drop_snapshots(&all[i]);
        }
    }
}
