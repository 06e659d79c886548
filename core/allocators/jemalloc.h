/* jemalloc's controls. Only once prof_allocator_find has said that it serves malloc. */
#ifndef PROF_ALLOCATORS_JEMALLOC_H
#define PROF_ALLOCATORS_JEMALLOC_H

#include <stdbool.h>

/* False also if this build has no such control. */
bool prof_jemalloc_flag(const char *name);

/* Turns sampling on or off, and says what it was. */
bool prof_jemalloc_set_sampling(bool is_on, bool *was_on);

bool prof_jemalloc_dump(const char *path);

#endif
