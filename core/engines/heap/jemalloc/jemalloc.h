/* Heap profiles from jemalloc's own sampler, where it is the allocator. Patches nothing. */
#ifndef PROF_ENGINES_HEAP_JEMALLOC_JEMALLOC_H
#define PROF_ENGINES_HEAP_JEMALLOC_JEMALLOC_H

#include "sampling/engine.h"

extern const prof_engine prof_jemalloc_engine;

#endif
