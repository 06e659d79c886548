/*
 * A workload library with as many distinct stacks as are asked for. Each has 20 frames of 1,024
 * functions above the server's own. A function has four callees, so 100,000 stacks part ways after
 * about eight frames.
 */
#include "../../tests/fixtures/workload/workload.h"

#include <stdlib.h>

#define DEPTH 20
#define FUNCTIONS 1024
#define TURN_BITS 2
#define PATH_BITS (DEPTH * TURN_BITS)
#define BLOCK 4096

typedef long branch(uint64_t path, int depth);

static branch *const branches[FUNCTIONS];
static long next_stack;

WORKLOAD_INLINE long descend(unsigned from, uint64_t path, int depth)
{
    if (depth == 0) {
        void *volatile block = malloc(BLOCK);
        free(block);
        return 0;
    }
    unsigned callee = (from * 5 + path % (1 << TURN_BITS)) % FUNCTIONS;
    volatile long result = branches[callee](path >> TURN_BITS, depth - 1); /* no tail call */
    return result;
}

/* A name's five digits are its index in base 4. */
/* clang-format off */
#define TIMES_4(each, n, i) \
    each(n##0, (i) * 4) each(n##1, (i) * 4 + 1) each(n##2, (i) * 4 + 2) each(n##3, (i) * 4 + 3)
#define TIMES_16(each, n, i) TIMES_4(each, n##0, (i) * 4) TIMES_4(each, n##1, (i) * 4 + 1) \
    TIMES_4(each, n##2, (i) * 4 + 2) TIMES_4(each, n##3, (i) * 4 + 3)
#define TIMES_64(each, n, i) TIMES_16(each, n##0, (i) * 4) TIMES_16(each, n##1, (i) * 4 + 1) \
    TIMES_16(each, n##2, (i) * 4 + 2) TIMES_16(each, n##3, (i) * 4 + 3)
#define TIMES_256(each, n, i) TIMES_64(each, n##0, (i) * 4) TIMES_64(each, n##1, (i) * 4 + 1) \
    TIMES_64(each, n##2, (i) * 4 + 2) TIMES_64(each, n##3, (i) * 4 + 3)
#define EVERY_BRANCH(each) TIMES_256(each, bench_branch_0, 0) TIMES_256(each, bench_branch_1, 1) \
    TIMES_256(each, bench_branch_2, 2) TIMES_256(each, bench_branch_3, 3)

#define DEFINE(name, index) \
    static long name(uint64_t path, int depth) { return descend(index, path, depth); }
#define LIST(name, index) name,

EVERY_BRANCH(DEFINE)
static branch *const branches[FUNCTIONS] = {EVERY_BRANCH(LIST)};
/* clang-format on */

/* Each step can be undone, so no two numbers have the same path. */
static uint64_t path_of(uint64_t number)
{
    uint64_t path = number * 0x9e3779b97f4a7c15U % (UINT64_C(1) << PATH_BITS);
    return path ^ path >> PATH_BITS / 2;
}

WORKLOAD(first, number)
{
    next_stack = number;
    return 0;
}

/* Allocates and frees a block under each of the next `count` stacks. */
WORKLOAD(stacks, count)
{
    for (long end = next_stack + count; next_stack < end; next_stack++) {
        descend(0, path_of((uint64_t)next_stack), DEPTH);
    }
    return 0;
}

WORKLOAD(burn, ms)
{
    workload_use_cpu(ms * WORKLOAD_MS);
    return 0;
}
