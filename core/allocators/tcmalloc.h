/* Reads tcmalloc's heap sampler. Call these only if prof_allocator_find has found tcmalloc. */
#ifndef PROF_ALLOCATORS_TCMALLOC_H
#define PROF_ALLOCATORS_TCMALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For each sampled object that is live: count, size, depth, and that many return addresses. */
typedef struct {
    uintptr_t *words; /* NULL if tcmalloc ran out of memory */
    size_t length;    /* a bound: the list ends earlier, at a count of 0 */
    int period;
} prof_tcmalloc_samples;

/* Tells whether this build exposes its sampler, on or off. The functions below need that. */
bool prof_tcmalloc_has_sampler(void);

prof_tcmalloc_samples prof_tcmalloc_read_samples(void);
void prof_tcmalloc_free_samples(prof_tcmalloc_samples *samples);

#endif
