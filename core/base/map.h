/*
 * The one hash table. It numbers byte strings 0, 1, 2... in the order first seen, keeps a copy of
 * each, and can hold a fixed-size value beside it. Nothing is ever removed.
 *
 * `(prof_map){0}` is an empty set and `PROF_MAP_OF(type)` an empty map.
 */
#ifndef PROF_BASE_MAP_H
#define PROF_BASE_MAP_H

#include <stdint.h>

#include "base/buffer.h"

#define PROF_NO_INDEX UINT32_MAX
#define PROF_MAP_OF(type) ((prof_map){.value_size = sizeof(type)})

typedef struct {
    size_t value_size;
    uint32_t count;
    bool failed; /* sticky: some put ran out of memory */

    uint32_t *buckets;
    uint32_t bucket_count;
    prof_buffer entries;
    prof_buffer values;
    prof_buffer key_blocks;
    char *key_space;
    size_t key_space_left;
} prof_map;

/*
 * Adds `key` unless it is there, and returns its index: PROF_NO_INDEX when out of memory. A new key
 * gets a zeroed value and sets `*added`, which may be NULL. A key must have no padding.
 */
uint32_t prof_map_put(prof_map *map, const void *key, size_t length, bool *added);

/* Returns the index of `key`, or PROF_NO_INDEX if it is absent. */
uint32_t prof_map_find(const prof_map *map, const void *key, size_t length);

/* Returns the key at `index`: 8-byte aligned, followed by a NUL, and valid as long as the map. */
const void *prof_map_key(const prof_map *map, uint32_t index);
size_t prof_map_key_length(const prof_map *map, uint32_t index);

/* Returns the value at `index`. The next put may move it. */
void *prof_map_value(const prof_map *map, uint32_t index);

/* Adds `key` as prof_map_put does, and returns its value: NULL when out of memory. */
void *prof_map_slot(prof_map *map, const void *key, size_t length, bool *added);

/* Frees the contents, and leaves an empty map with the same value size. */
void prof_map_free(prof_map *map);

#endif
