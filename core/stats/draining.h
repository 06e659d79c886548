/* Workers that take no new connections and have yet to exit, and what holds them. */
#ifndef PROF_STATS_DRAINING_H
#define PROF_STATS_DRAINING_H

#include "store/table.h"

/* A count that the worker has not reported, or that its server cannot tell, is -1. */
typedef struct {
    int64_t since_unix_ns; /* 0 unless the worker is draining */
    uint64_t label;        /* of one of its requests; the majority's, if there is one */
    int32_t connections;
    int32_t requests;
    int32_t upgraded; /* requests that became tunnels, such as WebSockets */
    int32_t pid;
} prof_drain;

/*
 * Marks the workers of older configurations as draining, and publishes what holds this one if it is
 * among them. Returns when to call it again, or PROF_NEVER. For the thread that runs the sessions.
 */
int64_t prof_draining_sync(void);

/* Whether a worker of a newer configuration than this process's has started. */
bool prof_draining_has_successor(void);

/* Reads the worker in slot `index`, which may have died. False unless it is draining. */
bool prof_draining_read(uint32_t index, prof_drain *drain);

/* Notes in `capture` each worker that is draining now, in place of what it said before. */
void prof_draining_record(prof_capture *capture);

/* Reads one of those notes, a PROF_RECORD_DRAINING. False if it is unfinished or garbage. */
bool prof_drain_of_record(const prof_record *record, prof_drain *drain);

#endif
