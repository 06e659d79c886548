#include "engines/heap/allocator_profile/dump.h"

#include <string.h>

enum {
    COUNT,
    BYTES,
    DEPTH,
    ADDRESSES
};

bool prof_tcmalloc_parse(const uintptr_t *words, size_t length, uint64_t period, prof_dump *dump)
{
    prof_dump_key key;

    while (length >= ADDRESSES && words[COUNT] != 0 && words[DEPTH] <= length - ADDRESSES) {
        size_t depth = words[DEPTH] < PROF_DUMP_MAX_DEPTH ? words[DEPTH] : PROF_DUMP_MAX_DEPTH;
        prof_dump_entry entry = {
            .live = prof_estimate_from_samples(words[COUNT], words[BYTES], period),
        };

        /* Kept apart by size, an old object that is freed can hide only a new one just like it. */
        key.size = words[BYTES] / words[COUNT];
        memcpy(key.addresses, words + ADDRESSES, depth * sizeof(*words));
        if (!prof_dump_add(dump, &key, depth, entry)) {
            return false;
        }
        length -= ADDRESSES + words[DEPTH];
        words += ADDRESSES + words[DEPTH];
    }
    return length > 0 && words[COUNT] == 0;
}
