#include "base/map.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"

#define FIRST_KEY_BLOCK 1024
#define KEY_BLOCK_DOUBLINGS 10

typedef struct {
    const char *key;
    uint32_t length;
    uint32_t hash;
} entry;

static const entry *entry_at(const prof_map *map, uint32_t index)
{
    return &PROF_ITEMS(&map->entries, const entry)[index];
}

/* The bucket that holds the key, or the empty one where it belongs. Buckets hold index + 1. */
static uint32_t *probe(const prof_map *map, const void *key, size_t length, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        uint32_t *bucket = &map->buckets[at & (map->bucket_count - 1)];
        if (*bucket == 0) {
            return bucket;
        }
        const entry *found = entry_at(map, *bucket - 1);
        if (found->hash == hash && found->length == length &&
            (length == 0 || memcmp(found->key, key, length) == 0)) {
            return bucket;
        }
    }
}

static bool grow_buckets(prof_map *map)
{
    uint32_t count = map->bucket_count > 0 ? map->bucket_count * 2 : 16;
    uint32_t *buckets = count > 0 ? prof_alloc(count, sizeof(*buckets)) : NULL;
    if (buckets == NULL) {
        return false;
    }
    for (uint32_t index = 0; index < map->count; index++) {
        uint32_t at = entry_at(map, index)->hash;
        while (buckets[at & (count - 1)] != 0) {
            at++;
        }
        buckets[at & (count - 1)] = index + 1;
    }
    prof_free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
    return true;
}

static const char *copy_key(prof_map *map, const void *key, size_t length)
{
    size_t size = (length + 8) & ~(size_t)7;

    if (size > map->key_space_left) {
        size_t blocks = PROF_ITEM_COUNT(&map->key_blocks, char *);
        size_t doublings = blocks < KEY_BLOCK_DOUBLINGS ? blocks : KEY_BLOCK_DOUBLINGS;
        size_t block_size = ((size_t)FIRST_KEY_BLOCK << doublings) + size;
        char **block = PROF_PUSH(&map->key_blocks, char *);
        if (block == NULL || (*block = prof_alloc(1, block_size)) == NULL) {
            return NULL;
        }
        map->key_space = *block;
        map->key_space_left = block_size;
    }
    char *copy = map->key_space;
    map->key_space += size;
    map->key_space_left -= size;
    return length > 0 ? memcpy(copy, key, length) : copy;
}

static uint32_t fail(prof_map *map)
{
    map->failed = true;
    return PROF_NO_INDEX;
}

uint32_t prof_map_put(prof_map *map, const void *key, size_t length, bool *added)
{
    if (added != NULL) {
        *added = false;
    }
    if (map->failed || length > UINT32_MAX ||
        (map->count >= map->bucket_count / 2 && !grow_buckets(map))) {
        return fail(map);
    }
    uint32_t hash = (uint32_t)prof_hash_bytes(0, key, length);
    uint32_t *bucket = probe(map, key, length, hash);
    if (*bucket != 0) {
        return *bucket - 1;
    }

    const char *copy = copy_key(map, key, length);
    entry *slot = PROF_PUSH(&map->entries, entry);
    if (copy == NULL || slot == NULL ||
        (map->value_size > 0 && prof_buffer_extend(&map->values, map->value_size) == NULL)) {
        return fail(map);
    }
    *slot = (entry){.key = copy, .length = (uint32_t)length, .hash = hash};
    *bucket = ++map->count;
    if (added != NULL) {
        *added = true;
    }
    return map->count - 1;
}

uint32_t prof_map_find(const prof_map *map, const void *key, size_t length)
{
    if (map->count == 0) {
        return PROF_NO_INDEX;
    }
    return *probe(map, key, length, (uint32_t)prof_hash_bytes(0, key, length)) - 1;
}

const void *prof_map_key(const prof_map *map, uint32_t index)
{
    return entry_at(map, index)->key;
}

size_t prof_map_key_length(const prof_map *map, uint32_t index)
{
    return entry_at(map, index)->length;
}

void *prof_map_value(const prof_map *map, uint32_t index)
{
    return map->values.data + (size_t)index * map->value_size;
}

void *prof_map_slot(prof_map *map, const void *key, size_t length, bool *added)
{
    uint32_t index = prof_map_put(map, key, length, added);
    return index != PROF_NO_INDEX ? prof_map_value(map, index) : NULL;
}

void prof_map_free(prof_map *map)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&map->key_blocks, char *); i++) {
        prof_free(PROF_ITEMS(&map->key_blocks, char *)[i]);
    }
    prof_buffer_free(&map->key_blocks);
    prof_buffer_free(&map->entries);
    prof_buffer_free(&map->values);
    prof_free(map->buckets);
    *map = (prof_map){.value_size = map->value_size};
}
