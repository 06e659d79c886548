/* When a sampling thread sleeps and wakes. */
#ifndef PROF_ENGINES_WAIT_PACE_H
#define PROF_ENGINES_WAIT_PACE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Returns a random pause of 0.5 to 1.5 `period`s, so that sampling cannot fall into step with
 * periodic work.
 */
int64_t prof_wait_pause(int64_t period, int64_t seed);

/* Sleeps until `due_ns`. False if `word` no longer has `value`, which prof_wait_wake announces. */
bool prof_wait_sleep(_Atomic uint32_t *word, uint32_t value, int64_t due_ns);
void prof_wait_wake(_Atomic uint32_t *word);

/*
 * Asks for short time slices for the calling thread. A sampler that queues for a busy core tends to
 * get it when a worker wakes, and so sees too few waits. Since Linux 6.12 a short slice lets it in
 * at once, and takes no larger share.
 */
void prof_wait_ask_for_short_slices(void);

#endif
