/* Heap profiles from jemalloc's own sampler, where it is the allocator. Patches nothing. */
#ifndef PROF_ENGINES_JEMALLOC_JEMALLOC_H
#define PROF_ENGINES_JEMALLOC_JEMALLOC_H

#include "engines/engine.h"

extern const prof_engine prof_jemalloc_engine;

#endif
