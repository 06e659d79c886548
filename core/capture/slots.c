#include "capture/slots.h"

#include "store/table.h"
#include "store/workers.h"

enum {
    FREE,
    CLAIMED,
    LIVE,
    DROPPED,
    STATE_BITS = 2,
    STATE_MASK = 3,
};

static uint64_t tag_of(unsigned state, uint64_t who)
{
    return who << STATE_BITS | state;
}

static uint32_t slot_of(prof_handle handle)
{
    return handle % PROF_CAPTURE_SLOTS;
}

static uint32_t index_of(const prof_capture *capture)
{
    return (uint32_t)(capture - prof_region.captures);
}

static bool claim(prof_capture *capture, uint64_t tag)
{
    return atomic_compare_exchange_strong(&capture->tag, &tag, tag_of(CLAIMED, prof_self.pid));
}

prof_capture *prof_slot_claim(uint32_t first_slot, uint32_t chunk_quota)
{
    for (uint32_t slot = first_slot; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_capture *capture = &prof_region.captures[slot];
        if (capture->tag != FREE || !claim(capture, FREE)) {
            continue;
        }
        if (!prof_table_create(&capture->table, slot + 1, chunk_quota)) {
            capture->tag = FREE;
            return NULL;
        }
        uint64_t id = atomic_fetch_add(&prof_region.header->next_id, 1);
        capture->handle = id << PROF_SLOT_BITS | slot;
        capture->settled = false;
        capture->is_in_totals = false;
        capture->saver = PROF_UNSAVED;
        capture->participants = 0;
        capture->lost_count = 0;
        capture->lost_value = 0;
        capture->tag_weight = 0;
        capture->tag_bytes = 0;
        capture->lost_requests = 0;
        capture->longest_period = 0;
        return capture;
    }
    return NULL;
}

void prof_slot_publish(prof_capture *capture)
{
    prof_workers_pin(index_of(capture));
    capture->tag = tag_of(LIVE, prof_handle_id(capture->handle));
}

bool prof_handle_is_live(prof_handle handle)
{
    return handle != 0 &&
           prof_region.captures[slot_of(handle)].tag == tag_of(LIVE, prof_handle_id(handle));
}

prof_capture *prof_capture_pin(prof_handle handle)
{
    if (handle == 0 || prof_self.slot == NULL) {
        return NULL;
    }
    prof_workers_pin(slot_of(handle));
    if (!prof_handle_is_live(handle)) {
        prof_workers_unpin(slot_of(handle));
        return NULL;
    }
    return &prof_region.captures[slot_of(handle)];
}

void prof_capture_unpin(prof_capture *capture)
{
    if (capture != NULL && prof_self.slot != NULL) {
        prof_workers_unpin(index_of(capture));
    }
}

prof_handle prof_slot_handle(uint32_t slot)
{
    uint64_t tag = prof_region.captures[slot].tag;
    return (tag & STATE_MASK) == LIVE ? (tag >> STATE_BITS) << PROF_SLOT_BITS | slot : 0;
}

bool prof_slot_is_dropped(uint32_t slot)
{
    return (prof_region.captures[slot].tag & STATE_MASK) == DROPPED;
}

void prof_slot_drop(prof_handle handle)
{
    uint64_t live = tag_of(LIVE, prof_handle_id(handle));
    atomic_compare_exchange_strong(&prof_region.captures[slot_of(handle)].tag, &live,
                                   tag_of(DROPPED, prof_handle_id(handle)));
}

static bool can_be_freed(uint32_t slot, uint64_t tag)
{
    switch (tag & STATE_MASK) {
    case DROPPED:
        return !prof_workers_any_pin(slot);
    case CLAIMED:
        return !prof_worker_is_alive((pid_t)(tag >> STATE_BITS));
    default:
        return false;
    }
}

void prof_slots_collect(void)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_capture *capture = &prof_region.captures[slot];
        uint64_t tag = capture->tag;
        if (can_be_freed(slot, tag) && claim(capture, tag)) {
            prof_chunk_release_all(slot + 1);
            capture->tag = FREE;
        }
    }
}
