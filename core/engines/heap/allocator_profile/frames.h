/* Turns an allocator's stacks into frames. For one thread at a time. */
#ifndef PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_FRAMES_H
#define PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_FRAMES_H

#include "unwind/frame.h"

/*
 * Converts `depth` return `addresses` to `frames`, from the allocator's caller outwards. Returns
 * how many: 0 if the profiler itself allocated. A stack of `depth_limit` is marked as truncated.
 */
size_t prof_dump_frames(const uintptr_t *addresses, size_t depth, size_t depth_limit,
                        prof_frame frames[PROF_MAX_DEPTH]);

#endif
