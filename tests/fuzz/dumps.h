/* What must hold for an allocator's dump, whatever it was read from. */
#ifndef TESTS_FUZZ_DUMPS_H
#define TESTS_FUZZ_DUMPS_H

#include <math.h>

#include "engines/heap/allocator_profile/dump.h"
#include "fuzz.h"

static inline void check_estimate(prof_estimate estimate)
{
    assert(isfinite(estimate.objects) && estimate.objects >= 0);
    assert(isfinite(estimate.bytes) && estimate.bytes >= 0);
}

static inline void check_and_free_dump(prof_dump *dump)
{
    for (uint32_t i = 0; i < dump->count; i++) {
        const prof_dump_entry *entry = prof_map_value(dump, i);
        prof_dump_entry growth = prof_dump_growth(dump, i, dump);

        assert(prof_dump_depth(dump, i) <= PROF_DUMP_MAX_DEPTH);
        check_estimate(entry->live);
        check_estimate(entry->allocated);
        assert(growth.live.bytes == 0 && growth.allocated.bytes == 0);
    }
    prof_map_free(dump);
}

#endif
