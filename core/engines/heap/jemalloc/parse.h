/* jemalloc's heap_v2 text. */
#ifndef PROF_ENGINES_HEAP_JEMALLOC_PARSE_H
#define PROF_ENGINES_HEAP_JEMALLOC_PARSE_H

#include "engines/heap/allocator_profile/dump.h"

/* Adds each stack to `dump`. False if the text is malformed, or memory runs out. */
bool prof_jemalloc_parse(const char *bytes, size_t length, prof_dump *dump);

#endif
