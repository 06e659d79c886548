/* Reads profile.proto back, sharing no code with the writer. Bad input fails the test. */
#ifndef TESTS_SUPPORT_PPROF_READER_H
#define TESTS_SUPPORT_PPROF_READER_H

#include <stdint.h>

#include "base/buffer.h"

/* A message, a string or a packed field. */
typedef struct {
    const unsigned char *at;
    const unsigned char *end;
} pprof_span;

/* Replaces the gzipped contents of `buffer` by the message, and returns that. */
pprof_span pprof_unpack(prof_buffer *buffer);

/* How often a field occurs, and one occurrence. An absent integer is 0. */
size_t pprof_count(pprof_span message, unsigned field);
pprof_span pprof_part(pprof_span message, unsigned field, size_t index);
uint64_t pprof_integer(pprof_span message, unsigned field);

/* Takes the next item from a packed field. */
uint64_t pprof_next(pprof_span *packed);

/* Asserts that a field of `message` indexes `expected` in the profile's string table. */
void pprof_assert_text(pprof_span profile, pprof_span message, unsigned field,
                       const char *expected);

/* The sum over all samples of the value at `index`. */
int64_t pprof_total(pprof_span profile, size_t index);

#endif
