/* The list of tcmalloc's heap sampler: see allocators/tcmalloc.h. */
#ifndef PROF_ENGINES_HEAP_TCMALLOC_PARSE_H
#define PROF_ENGINES_HEAP_TCMALLOC_PARSE_H

#include "engines/heap/allocator_profile/dump.h"

/* Adds each object to `dump`. False if the list is malformed, or memory runs out. */
bool prof_tcmalloc_parse(const uintptr_t *words, size_t length, uint64_t period, prof_dump *dump);

#endif
