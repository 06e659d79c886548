/* Registers the workers, and counts the pins that each holds on captures. */
#ifndef PROF_STORE_WORKERS_H
#define PROF_STORE_WORKERS_H

#include <sys/types.h>

#include "store/region.h"

typedef struct {
    pid_t pid;
    prof_worker_slot *slot; /* NULL unless this process is a registered worker */
} prof_worker_self;

extern prof_worker_self prof_self;

/* Registers this process for the rest of its life. False if every slot is taken. */
bool prof_workers_join(void);

/* Returns a count of slots that covers all that are in use. */
uint32_t prof_workers_span(void);

/* Returns the pid in slot `index`, or 0 if it is free. The process may have died. */
pid_t prof_workers_pid(uint32_t index);

/* Frees the slots of workers that have died. */
void prof_workers_reap(void);

/* Tells whether `pid` is a registered worker that has not died. Reads /proc for another's. */
bool prof_worker_is_alive(pid_t pid);

/*
 * A pin keeps a capture slot's memory from being reused, even while its holder is frozen. Pins are
 * counted in the holder's own slot, so that they end with its life. Some capture slots share
 * a counter, which delays their reuse.
 */
void prof_workers_pin(uint32_t capture_slot);
void prof_workers_unpin(uint32_t capture_slot);
bool prof_workers_any_pin(uint32_t capture_slot);

#endif
