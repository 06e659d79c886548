/* What an allocator's own profiler holds at one moment, as unbiased estimates by stack. */
#ifndef PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_DUMP_H
#define PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_DUMP_H

#include "base/map.h"
#include "unwind/frame.h"

/* Leaves room for a marker above the outermost frame. */
#define PROF_DUMP_MAX_DEPTH (PROF_MAX_DEPTH - 1)

typedef struct {
    double objects;
    double bytes;
} prof_estimate;

typedef struct {
    prof_estimate live;
    prof_estimate allocated; /* freed ones included; zero if the allocator does not count them */
} prof_dump_entry;

/* A key holds only the addresses that its stack has. */
typedef struct {
    uintptr_t size;                           /* of each object, if that is known; else 0 */
    uintptr_t addresses[PROF_DUMP_MAX_DEPTH]; /* return addresses, leaf first */
} prof_dump_key;

/* Of prof_dump_entry, by prof_dump_key. */
typedef prof_map prof_dump;

#define PROF_EMPTY_DUMP PROF_MAP_OF(prof_dump_entry)

/* Estimates what sampled `objects` and `bytes` stand for, at one sample in `period` bytes. */
prof_estimate prof_estimate_from_samples(uint64_t objects, uint64_t bytes, uint64_t period);

/* Adds `entry` to that of `key`, which has `depth` addresses. False when out of memory. */
bool prof_dump_add(prof_dump *dump, const prof_dump_key *key, size_t depth, prof_dump_entry entry);

/* Adds the stacks of jemalloc's heap_v2 text to `dump`. False if malformed, or out of memory. */
bool prof_jemalloc_parse(const char *bytes, size_t length, prof_dump *dump);

/* The same for the `words` of a prof_tcmalloc_samples. */
bool prof_tcmalloc_parse(const uintptr_t *words, size_t length, uint64_t period, prof_dump *dump);

static inline size_t prof_dump_depth(const prof_dump *dump, uint32_t index)
{
    return prof_map_key_length(dump, index) / sizeof(uintptr_t) - 1;
}

static inline const uintptr_t *prof_dump_addresses(const prof_dump *dump, uint32_t index)
{
    return (const uintptr_t *)prof_map_key(dump, index) + 1;
}

/*
 * Returns by how much entry `index` exceeds the same stack's in `earlier`. A stack that has shrunk
 * gives zero, so that it cannot hide another's growth.
 */
prof_dump_entry prof_dump_growth(const prof_dump *dump, uint32_t index, const prof_dump *earlier);

#endif
