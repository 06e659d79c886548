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

/* Returns the key under which prof_mappings_release will look for this mapping from now on. */
uintptr_t prof_mappings_key(uintptr_t address, size_t length);

/* Records the samples in the whole pages at `address` as freed. True if there were any. */
bool prof_mappings_release(uintptr_t address, size_t length);

/* Tells whether `address` is neither in a file nor only reserved. Slow; false without /proc. */
bool prof_mapping_is_anonymous(uintptr_t address);

#endif
