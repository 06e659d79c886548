#include "engines/heap/allocator_profile/dump.h"

#include <math.h>

prof_estimate prof_estimate_from_samples(uint64_t objects, uint64_t bytes, uint64_t period)
{
    if (objects == 0 || bytes == 0 || period == 0) {
        return (prof_estimate){0};
    }
    /* The chance that an object of this size was sampled. */
    double chance = -expm1(-(double)bytes / (double)objects / (double)period);
    return (prof_estimate){(double)objects / chance, (double)bytes / chance};
}

static void add(prof_estimate *sum, prof_estimate part)
{
    sum->objects += part.objects;
    sum->bytes += part.bytes;
}

bool prof_dump_add(prof_dump *dump, const prof_dump_key *key, size_t depth, prof_dump_entry entry)
{
    prof_dump_entry *sum = prof_map_slot(dump, key, (1 + depth) * sizeof(uintptr_t), NULL);

    if (sum != NULL) {
        add(&sum->live, entry.live);
        add(&sum->allocated, entry.allocated);
    }
    return sum != NULL;
}

static prof_estimate excess(prof_estimate now, prof_estimate before)
{
    double bytes = now.bytes - before.bytes;

    /* Where a few large objects have replaced many small ones, there is still at least one. */
    return bytes >= 1 ? (prof_estimate){fmax(now.objects - before.objects, 1), bytes}
                      : (prof_estimate){0};
}

prof_dump_entry prof_dump_growth(const prof_dump *dump, uint32_t index, const prof_dump *earlier)
{
    const prof_dump_entry *now = prof_map_value(dump, index);
    uint32_t same =
        prof_map_find(earlier, prof_map_key(dump, index), prof_map_key_length(dump, index));

    if (same == PROF_NO_INDEX) {
        return *now;
    }
    const prof_dump_entry *before = prof_map_value(earlier, same);
    return (prof_dump_entry){excess(now->live, before->live),
                             excess(now->allocated, before->allocated)};
}
