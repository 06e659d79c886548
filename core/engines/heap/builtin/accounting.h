/*
 * Charges sampled allocations to this worker's heap and alloc captures, and takes freed ones off
 * again. What hooks call is signal-safe, though errno changes; the rest is for the engine's
 * callbacks.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_ACCOUNTING_H
#define PROF_ENGINES_HEAP_BUILTIN_ACCOUNTING_H

#include "engines/heap/builtin/live.h"
#include "sampling/engine.h"

typedef struct {
    uintptr_t address;
    size_t size;
    bool is_mapping;
    uintptr_t key;    /* in the live table */
    uintptr_t caller; /* the return address of the hook, which is further up this stack */
} prof_allocation;

void prof_accounting_open(const prof_session *session);
void prof_accounting_close(const prof_session *session);
bool prof_accounting_is_empty(void);

/* How many samples the session has taken, and how far apart it takes those to come. */
int64_t prof_accounting_samples(const prof_session *session);
void prof_accounting_set_interval(const prof_session *session, int64_t interval);

/* Writes what is live in the heap since start into another capture. */
void prof_accounting_snapshot(prof_capture *capture);

/* For hooks, after prof_poisson_confirm. */
void prof_accounting_charge(const prof_allocation *allocation);

/* For hooks: takes the amounts of an item that was removed from the table off its capture. */
void prof_accounting_credit(const prof_live_item *item);

/* For hooks: puts an item in the table. If that is full, credits it, says so, and returns 0. */
prof_live_ticket prof_accounting_follow(uintptr_t key, const prof_live_item *item);

/* For hooks: the allocator's block at this address is gone. */
void prof_accounting_release_block(uintptr_t address);

#endif
