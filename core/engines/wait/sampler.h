/* Turns looks at this worker's threads into one capture's samples. One thread uses a sampler. */
#ifndef PROF_ENGINES_WAIT_SAMPLER_H
#define PROF_ENGINES_WAIT_SAMPLER_H

#include <stdbool.h>
#include <stddef.h>

#include "store/layout.h"

typedef struct prof_wait_sampler prof_wait_sampler;

/* NULL when out of memory. prof_free frees it. */
prof_wait_sampler *prof_wait_sampler_create(bool only_locks);

typedef struct {
    bool is_quiet;    /* no thread serves, and no other worker has to be watched */
    bool has_unnamed; /* call prof_wait_sampler_name soon */
} prof_wait_round;

/*
 * Looks at each serving thread once. The capture must be pinned. A wait is charged `elapsed_ns` if
 * the last round saw it too, and otherwise `fresh_ns`.
 */
prof_wait_round prof_wait_sampler_run(prof_wait_sampler *sampler, prof_capture *capture,
                                      int64_t elapsed_ns, int64_t fresh_ns);

/*
 * Looks at the thread at `index` alone, and charges its wait `elapsed_ns`. Each thread may have a
 * `capture` of its own: set `is_first` for the first look that is made for it.
 */
void prof_wait_sampler_run_one(prof_wait_sampler *sampler, prof_capture *capture, size_t index,
                               int64_t elapsed_ns, bool is_first);

/* Looks again at waits whose kind is not known yet, and charges no time. True if some are left. */
bool prof_wait_sampler_name(prof_wait_sampler *sampler, prof_capture *capture);

#endif
