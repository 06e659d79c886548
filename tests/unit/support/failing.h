/*
 * Makes the core's allocations fail, cJSON's included. A test that uses this is listed in
 * tests/unit/unit.mk. Any thread may allocate.
 */
#ifndef TESTS_SUPPORT_FAILING_H
#define TESTS_SUPPORT_FAILING_H

#include <stdbool.h>

typedef enum {
    FAILING_ONCE,
    FAILING_FOR_GOOD,
} failing_mode;

/* The next `allowed` allocations succeed, and the one after them fails. */
void failing_begin(long allowed, failing_mode mode);

/* All succeed again. Returns whether one has failed. */
bool failing_end(void);

/* Blocks from prof_alloc and prof_realloc that have not been freed. */
long failing_live_blocks(void);

#endif
