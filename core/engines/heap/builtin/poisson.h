/*
 * Sampling by bytes. Points fall on each thread's stream of allocated bytes as a Poisson process,
 * and an allocation is sampled if it holds one: with chance 1 - exp(-size / interval), whatever
 * came before it. Weighing it by the inverse gives unbiased bytes and objects.
 *
 * There is one process, at the rate of the shortest interval. Captures with longer ones each keep
 * a random share of its samples. Signal-safe, but only prof_poisson_spend keeps errno.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_POISSON_H
#define PROF_ENGINES_HEAP_BUILTIN_POISSON_H

#include <stdatomic.h>

#include "base/thread.h"
#include "profiler.h"

/* Points per byte; 0 while nothing is sampled. */
extern PROF_INTERNAL _Atomic double prof_poisson_rate;

/* How far the thread's next point is. In intervals, not bytes, so a new rate holds at once. */
extern PROF_THREAD_LOCAL double prof_poisson_distance;

/* Counts an allocation of `size`. True if it passes a point: then call prof_poisson_confirm. */
static inline bool prof_poisson_spend(size_t size)
{
    double rate = atomic_load_explicit(&prof_poisson_rate, memory_order_relaxed);
    return (prof_poisson_distance -= (double)(int64_t)size * rate) < 0;
}

/* Draws the next point. False if the sample was not real, because the thread had no point yet. */
bool prof_poisson_confirm(void);

/*
 * Decides whether a capture with `interval` keeps a confirmed sample of `size` bytes. If so, sets
 * the objects (`*count`) and bytes (`*value`) that it stands for.
 */
bool prof_poisson_weigh(size_t size, int64_t interval, int64_t *count, int64_t *value);

#endif
