/* Registers the workers, and counts the pins that each holds on captures. */
#ifndef PROF_STORE_WORKERS_H
#define PROF_STORE_WORKERS_H

#include <sys/types.h>

#include "store/region.h"

typedef struct {
    pid_t pid;
    uint32_t configuration; /* its number: see prof_newest_configuration */
    prof_worker_slot *slot; /* NULL unless this process is a registered worker */
    bool is_waiting;        /* for a slot, or has been */
} prof_worker_self;

extern prof_worker_self prof_self;

/* Tells whether this process is a worker, with a slot or without. */
static inline bool prof_is_worker(void)
{
    return prof_self.slot != NULL || prof_self.is_waiting;
}

/* Tells the configuration of this process from the one before. Set it before joining. */
extern uint32_t prof_configuration_stamp;

/* Returns the number of the newest configuration that a worker has had. Numbers only grow. */
static inline uint32_t prof_newest_configuration(void)
{
    return (uint32_t)prof_region.header->configuration;
}

/*
 * Registers this process for the rest of its life. If every slot is taken, it lists the process as
 * waiting and returns false; call it again later.
 */
bool prof_workers_join(void);

/* Returns the next living worker that waits for a slot, or 0. Zero `*cursor` at first. */
pid_t prof_workers_next_waiting(uint32_t *cursor);

/*
 * Fills `numbers`, which has room for one a slot, with the configurations before the newest that
 * still have a living worker. Returns their count.
 */
size_t prof_workers_old_configurations(uint32_t *numbers);

/* Returns a count of slots that covers all that are in use. */
uint32_t prof_workers_span(void);

/* Returns the pid in slot `index`, or 0 if it is free. The process may have died. */
pid_t prof_workers_pid(uint32_t index);

/* Frees the slots of workers that have died. */
void prof_workers_reap(void);

/* The same without reading /proc, so it misses zombies and reused pids. */
void prof_workers_reap_gone(void);

/* Takes the next worker that was found dead without having begun to exit. False if none was. */
bool prof_workers_take_death(prof_death *taken);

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
