/*
 * Anonymous mappings in the live table. Any part of one can be unmapped, so they are found by
 * range: a mapping's key is its size class and its address divided by that size. Signal-safe,
 * though errno changes.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_MAPPINGS_H
#define PROF_ENGINES_HEAP_BUILTIN_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The key under which prof_mappings_release will look for this mapping from now on. */
uintptr_t prof_mappings_key(uintptr_t address, size_t length);

/* Credits what was sampled in these whole pages. True if there was any. */
bool prof_mappings_release(uintptr_t address, size_t length);

/* False for files and reservations. Asks /proc, which is slow; false if that is absent. */
bool prof_mapping_is_anonymous(uintptr_t address);

#endif
