/*
 * The core's heap. Large blocks are mapped directly, so that rendering a profile gives its memory
 * back to the system and leaves the thresholds of the server's allocator where they were.
 */
#ifndef PROF_BASE_MEMORY_H
#define PROF_BASE_MEMORY_H

#include <stddef.h>

#define PROF_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Allocates `count` zeroed items of `size` bytes, or returns NULL. A count of zero is valid. */
void *prof_alloc(size_t count, size_t size);

/* Resizes `block` as realloc does: the added part is not zeroed, and a failure leaves it valid. */
void *prof_realloc(void *block, size_t size);

void prof_free(void *block);

/*
 * Sets address space aside until an allocation fails. glibc takes 64 MiB of it for each new
 * thread's arena, the server's or ours, so that under ulimit -v almost none may be left.
 */
void prof_reserve_take(void);

/* Gives that space up if little else is left, for what prof_alloc does not serve, such as stacks.
 */
void prof_reserve_release_if_short(void);

#endif
