/*
 * Charges sampled allocations to this worker's heap and alloc captures, and takes freed ones off
 * again. What hooks call is signal-safe, though errno changes; the rest is for the engine's
 * callbacks.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_ACCOUNTING_H
#define PROF_ENGINES_HEAP_BUILTIN_ACCOUNTING_H

#include "engines/heap/builtin/adaptive_interval.h"
#include "engines/heap/builtin/live.h"
#include "engines/heap/builtin/poisson.h"
#include "sampling/engine.h"
#include "unwind/frame.h"

typedef struct {
    uintptr_t address;
    size_t size;
    bool is_mapping;
    uintptr_t key;     /* in the live table */
    uintptr_t caller;  /* the return address of the hook, which is further up this stack */
    prof_frame marker; /* if not 0, it is charged to this alone, with no stack or location */
    uint16_t heap;     /* as in prof_live_item */
    uint16_t birth;
    uint8_t wait;
} prof_allocation;

void prof_accounting_open(const prof_session *session);
void prof_accounting_close(const prof_session *session);

static inline bool prof_accounting_is_empty(void)
{
    return atomic_load_explicit(&prof_poisson_rate, memory_order_relaxed) == 0;
}

prof_sample_counts prof_accounting_counts(const prof_session *session);

/* Sets the `interval` of `session`, until a burst or a churn lengthens it. */
void prof_accounting_set_interval(const prof_session *session, int64_t interval);

/* Records the live samples of the continuous heap in `capture`. */
void prof_accounting_snapshot(prof_capture *capture);

/* Records `allocation` in each capture that keeps it. For hooks, after prof_poisson_confirm. */
void prof_accounting_charge(const prof_allocation *allocation);

/* Records `item`, which a hook has removed from the live table, as freed in its capture. */
void prof_accounting_credit(const prof_live_item *item);

/* Puts `item` in the live table. If that is full, records it as freed, notes why, and returns 0. */
prof_live_ticket prof_accounting_follow(uintptr_t key, const prof_live_item *item);

/* Removes and credits the samples of the allocator's block at `address`, which is gone. */
void prof_accounting_release_block(uintptr_t address);

#endif
