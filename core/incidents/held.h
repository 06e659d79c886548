/*
 * What workers hold, for the day one of them is killed. Only a worker itself knows which of its
 * allocations are live, so it takes snapshots beforehand: its newest, and an older one from when it
 * was last steady. There is room for those of the few largest workers.
 */
#ifndef PROF_INCIDENTS_HELD_H
#define PROF_INCIDENTS_HELD_H

#include <sys/types.h>

#include "store/layout.h"

/* Takes a snapshot if this worker, which has `memory` bytes, is due one. Call it each second. */
void prof_held_update(int64_t memory);

/* Makes the snapshots of `pid` an incident's profiles, and gives their ids, or 0. */
void prof_held_keep(pid_t pid, uint64_t *newest, uint64_t *older);

/* Drops the snapshots of workers that have no slot any more. */
void prof_held_sweep(void);

#endif
