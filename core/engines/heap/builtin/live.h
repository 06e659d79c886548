/*
 * The table of this process's sampled allocations that are not yet freed. All but prof_live_open is
 * signal-safe and never waits.
 *
 * A key's hash chooses a bucket, whose mask says which of its slots name an entry. So a free that
 * was not sampled, as nearly all are, reads at most one mask. Each entry has a state that holds a
 * generation: readers copy the entry and check that the generation is still the same, and whoever
 * advances it has removed the entry. The table is never unmapped, since a hook may run at any time.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_LIVE_H
#define PROF_ENGINES_HEAP_BUILTIN_LIVE_H

#include <stdbool.h>
#include <stddef.h>

#include "profiler.h"
#include "store/layout.h"

#define PROF_LIVE_CAPACITY 65535
#define PROF_LIVE_BUCKET_BITS 14
#define PROF_LIVE_BUCKETS (1U << PROF_LIVE_BUCKET_BITS)
#define PROF_LIVE_GROUP 8

typedef struct {
    uintptr_t address;
    size_t length; /* of a mapping; 0 for a block of the allocator */
    prof_handle capture;
    int64_t count; /* what the sample stands for */
    int64_t value;
    int32_t thread;
    uint16_t heap;  /* the number of a heap with a collector, or 0 */
    uint16_t birth; /* how many collections that heap had had */

    /* Only these change. */
    prof_ref sample; /* the record that was charged */
    uint8_t wait;    /* up to 3 collections to survive; until then it is recorded as freed */
} prof_live_item;

/* Names an item until it is removed, and nothing afterwards. 0 is none. */
typedef uint64_t prof_live_ticket;

typedef void prof_live_visitor(void *context, prof_live_ticket ticket, const prof_live_item *item);

/* The masks are too many to stay in the cache, so each group of buckets counts its items. */
typedef struct {
    _Atomic uint8_t in_group[PROF_LIVE_BUCKETS / PROF_LIVE_GROUP];
    _Atomic uint16_t masks[PROF_LIVE_BUCKETS];
} prof_live_index;

extern PROF_INTERNAL prof_live_index *prof_live;

/* Maps the table, unless that is done. Call it before the others. False when out of memory. */
bool prof_live_open(void);

/* Tells whether this is the worker, and no child of a fork, whose allocations do not count. */
bool prof_live_is_ours(void);

/* Blocks in one page get neighbouring buckets, so that a busy heap reads few cache lines here. */
static inline size_t prof_live_bucket(uintptr_t key)
{
    uint32_t page_hash = (uint32_t)(key >> 12) * 0x9e3779b1U >> (32 - PROF_LIVE_BUCKET_BITS);
    return (page_hash + (key >> 5)) % PROF_LIVE_BUCKETS;
}

static inline bool prof_live_may_hold(uintptr_t key)
{
    size_t bucket = prof_live_bucket(key);
    size_t group = bucket / PROF_LIVE_GROUP;

    return atomic_load_explicit(&prof_live->in_group[group], memory_order_relaxed) != 0 &&
           atomic_load_explicit(&prof_live->masks[bucket], memory_order_relaxed) != 0;
}

/* Adds `item` under `key` and returns its ticket, or 0 if there is no room. */
prof_live_ticket prof_live_add(uintptr_t key, const prof_live_item *item);

/* Removes the item of `ticket`. True for one caller only. Updates what changes in `last`. */
bool prof_live_remove(prof_live_ticket ticket, prof_live_item *last);

/* Sets `wait` in the item of `ticket`, unless that is removed. Updates `last` to before that. */
bool prof_live_set_wait(prof_live_ticket ticket, uint8_t wait, prof_live_item *last);

/* Sets the record of the item of `ticket` to `sample`. False if the item is removed, or waits. */
bool prof_live_move(prof_live_ticket ticket, prof_ref sample);

/* Visits the items that have this key, and perhaps others. */
void prof_live_each_near(uintptr_t key, prof_live_visitor *visit, void *context);
void prof_live_each(prof_live_visitor *visit, void *context);

#endif
