/*
 * The memory that all workers share. Everything in this folder is signal-safe.
 *
 * Nothing here takes a lock or waits, because any worker may be frozen or killed between any two
 * instructions. Other code in the process (PHP, Lua) can overwrite the region, so nothing read from
 * it is trusted: each offset is checked against this process's own copy of the geometry, and each
 * loop is bounded. Garbage can spoil a profile but not the server.
 *
 *     header | capture slots | worker slots | waiting workers | chunk owners | incidents | names |
 *     chunks...
 */
#ifndef PROF_STORE_REGION_H
#define PROF_STORE_REGION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "store/layout.h"

/* How the chunks are shared out. store/region.c has the shares. */
typedef struct {
    uint32_t dictionary;       /* the last chunks, which no capture may take */
    uint32_t captures;         /* all the others */
    uint32_t segments_reserve; /* the last of those, which only segments may take */
    uint32_t kept_free;        /* the oldest captures and segments are evicted to keep this */

    /* The most that each may take. */
    uint32_t one_capture;
    uint32_t continuous_heap;
    uint32_t one_segment;
    uint32_t segments; /* all together */
    uint32_t one_incident;
    uint32_t incidents; /* all together; they take it from `kept_free` */
} prof_budget;

/* Where the parts of the region are in this process. All zero until prof_region_attach. */
typedef struct {
    prof_region_header *header;
    prof_capture *captures;
    prof_worker_slot *workers;
    _Atomic int32_t *waiting; /* the pids of workers that have no slot */
    _Atomic uint16_t *chunk_owners;
    prof_incident_cell *incidents;
    prof_name_cell *names;
    char *chunks;
    uint32_t incident_capacity;
    uint32_t name_capacity;
    uint32_t waiting_capacity;
    uint32_t worker_capacity;
    uint32_t chunk_count;
    prof_budget budget;
    size_t size;
    int wake_fd;
} prof_region_map;

extern prof_region_map prof_region;

/* Writes an empty region into zeroed memory at `base`. Capture ids count up from `first_id`. */
void prof_region_format(void *base, size_t size, uint64_t first_id);

/* Fills in prof_region. `wake_fd` is an eventfd for workers in an event loop, or -1. */
void prof_region_attach(void *base, size_t size, int wake_fd);

/* Tells whether there is a region, and nothing has overwritten its header. */
bool prof_region_is_intact(void);

/* Wakes every worker, because a capture has begun or stopped. */
void prof_region_announce(void);

/* Sleeps until the version differs from `seen`, `until_ns` passes, or prof_region_nudge. */
void prof_region_wait(uint32_t seen, int64_t until_ns);

/* Wakes the thread of this process that is in prof_region_wait. */
void prof_region_nudge(void);

/* Returns true to one worker in each `period_ns`, among those that share `until_ns`. */
bool prof_region_take_turn(_Atomic int64_t *until_ns, int64_t period_ns);

#define PROF_NO_CHUNK UINT32_MAX
#define PROF_DICTIONARY_OWNER UINT16_MAX

/* Segments have the slots from PROF_SLOTS_WITH_OWN_PIN on, and a capture's owner is its slot + 1.
 */
#define PROF_FIRST_SEGMENT_OWNER (PROF_SLOTS_WITH_OWN_PIN + 1)

/* Gives a free chunk to `owner` (nonzero) and returns it, not zeroed, or PROF_NO_CHUNK. */
uint32_t prof_chunk_take(uint16_t owner);
void prof_chunk_release(uint32_t chunk);
void prof_chunk_release_all(uint16_t owner);
uint32_t prof_chunks_in_use(void);

/* Returns the size of the chunks in use, and of the name cells up to the last that was ever used.
 */
size_t prof_region_bytes_in_use(void);

#endif
