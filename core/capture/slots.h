/*
 * Hands out and frees the slots that hold captures. Everything in this folder is signal-safe.
 *
 * A slot's tag moves by compare-and-swap:
 *
 *     free -> claimed by a pid -> live with an id -> dropped -> claimed by a pid -> free
 *
 * To touch a live capture, pin its slot and then check the tag. To reuse a dropped one, check that
 * no living worker has it pinned. Both sides write before they read, so at least one sees the
 * other. A slot whose claimant has died is taken over.
 */
#ifndef PROF_CAPTURE_SLOTS_H
#define PROF_CAPTURE_SLOTS_H

#include "store/region.h"

static inline uint64_t prof_handle_id(prof_handle handle)
{
    return handle >> PROF_SLOT_BITS;
}

/*
 * Claims a free slot from `first_slot` on, with a new id and an empty table. Only the caller can
 * see that capture. NULL if there is no room.
 */
prof_capture *prof_slot_claim(uint32_t first_slot, uint32_t chunk_quota);

/* Makes a claimed capture live, and leaves it pinned. */
void prof_slot_publish(prof_capture *capture);

/* Returns the capture of `handle`, which stays readable until it is unpinned; NULL if stale. */
prof_capture *prof_capture_pin(prof_handle handle);
void prof_capture_unpin(prof_capture *capture);

/* Returns the handle of the live capture in `slot`, or 0. */
prof_handle prof_slot_handle(uint32_t slot);

/* Tells whether `slot` has a dropped capture, which whoever has it pinned may still read. */
bool prof_slot_is_dropped(uint32_t slot);

bool prof_handle_is_live(prof_handle handle);

/* Makes `handle` stale at once. prof_slots_collect frees the memory when no worker pins it. */
void prof_slot_drop(prof_handle handle);
void prof_slots_collect(void);

#endif
