/* Reads the file that libprofiler writes, in as many pieces as it comes in. */
#ifndef PROF_ENGINES_GPERFTOOLS_CPU_FILE_H
#define PROF_ENGINES_GPERFTOOLS_CPU_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* libprofiler cuts stacks at this depth. */
#define PROF_CPU_FILE_DEPTH 254

typedef enum {
    PROF_CPU_FILE_AT_START,
    PROF_CPU_FILE_IN_STACKS,
    PROF_CPU_FILE_ENDED, /* text follows, which is of no use here */
    PROF_CPU_FILE_DAMAGED,
} prof_cpu_file_state;

typedef struct {
    uint32_t count;                           /* at least 1 */
    size_t depth;                             /* likewise */
    uintptr_t addresses[PROF_CPU_FILE_DEPTH]; /* the leaf, then return addresses */
} prof_cpu_file_stack;

typedef void prof_cpu_file_visitor(void *context, const prof_cpu_file_stack *stack);

/* Visits the whole records in `bytes`, and returns how many bytes they took: go on from there. */
size_t prof_cpu_file_read(prof_cpu_file_state *state, const void *bytes, size_t size,
                          prof_cpu_file_visitor *visit, void *context);

#endif
