#include "engines/heap/builtin/poisson.h"

#include <math.h>

#include "base/clock.h"
#include "base/hash.h"

_Atomic double prof_poisson_rate;
PROF_THREAD_LOCAL double prof_poisson_distance;

static PROF_THREAD_LOCAL uint64_t random_state;

/* Above 0 and below 1. */
static double uniform(void)
{
    random_state += 0x9e3779b97f4a7c15U;
    uint64_t bits = prof_hash_word(prof_hash_word(0, random_state ^ random_state >> 29), 0);
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

/* The distance between two points. Unlike log, log1p reads no table, which would be cold here. */
static double exponential(void)
{
    return -log1p(-uniform());
}

bool prof_poisson_confirm(void)
{
    if (random_state == 0) {
        random_state = prof_hash_word(prof_hash_word(0, prof_now()), prof_thread_id()) | 1;
        if ((prof_poisson_distance += exponential()) >= 0) {
            return false;
        }
    }
    prof_poisson_distance = exponential();
    return true;
}

static double chance(size_t size, double rate)
{
    return -expm1(-(double)size * rate);
}

/* Up or down at random, so that it is right on average. */
static int64_t round_fairly(double amount)
{
    int64_t whole = (int64_t)amount;
    return whole + (uniform() < amount - (double)whole);
}

bool prof_poisson_weigh(size_t size, int64_t interval, int64_t *count, int64_t *value)
{
    double own_rate = 1 / (double)interval;
    double shared_rate = atomic_load_explicit(&prof_poisson_rate, memory_order_relaxed);
    double kept = chance(size, own_rate);

    if (size == 0 || (shared_rate > own_rate && uniform() * chance(size, shared_rate) >= kept)) {
        return false;
    }
    *count = round_fairly(1 / kept);
    *value = round_fairly((double)size / kept);
    return true;
}
