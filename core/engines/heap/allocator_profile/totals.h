/*
 * For allocators that keep their own totals since the worker started. A snapshot reports them all,
 * then commits: the heap since start gains what this worker has not delivered before, and so never
 * falls. Call these from an engine's callbacks only. They allocate.
 */
#ifndef PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_TOTALS_H
#define PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_TOTALS_H

#include "capture/record.h"

/* `continuous` is the heap since start, pinned. Totals with the same stack add up. */
void prof_record_total(prof_capture *continuous, const prof_observation *allocated);
void prof_record_totals_commit(prof_capture *continuous);

#endif
