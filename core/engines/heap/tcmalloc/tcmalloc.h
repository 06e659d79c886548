/* Heap profiles from tcmalloc's own sampler, where it is the allocator. Patches nothing. */
#ifndef PROF_ENGINES_HEAP_TCMALLOC_TCMALLOC_H
#define PROF_ENGINES_HEAP_TCMALLOC_TCMALLOC_H

#include "sampling/engine.h"

extern const prof_engine prof_tcmalloc_engine;

#endif
