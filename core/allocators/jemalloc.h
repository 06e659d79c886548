/* Reads and sets jemalloc's controls. Call these only if prof_allocator_find has found jemalloc. */
#ifndef PROF_ALLOCATORS_JEMALLOC_H
#define PROF_ALLOCATORS_JEMALLOC_H

#include <stdbool.h>

/* Returns the boolean control `name`, or false if this build has no such control. */
bool prof_jemalloc_flag(const char *name);

/* Turns sampling on or off, and sets `*was_on` to what it was. False if jemalloc refuses. */
bool prof_jemalloc_set_sampling(bool is_on, bool *was_on);

/* Has jemalloc write its heap profile to `path`. False if it could not. */
bool prof_jemalloc_dump(const char *path);

#endif
