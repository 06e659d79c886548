/* jemalloc's heap_v2 text. */
#ifndef PROF_ENGINES_JEMALLOC_PARSE_H
#define PROF_ENGINES_JEMALLOC_PARSE_H

#include "engines/dumps/dump.h"

/* Adds each stack to `dump`. False if the text is malformed, or memory runs out. */
bool prof_jemalloc_parse(const char *bytes, size_t length, prof_dump *dump);

#endif
