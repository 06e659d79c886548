/*
 * Reads the CPU time and memory of the processes that are not sampled. A census lists them at one
 * moment, and a capture holds one for each of its ends; profile/processes.h compares the two.
 */
#ifndef PROF_STATS_PROCESSES_H
#define PROF_STATS_PROCESSES_H

#include "base/buffer.h"
#include "store/layout.h"

typedef enum {
    PROF_ROLE_MASTER,
    PROF_ROLE_CACHE_MANAGER,
    PROF_ROLE_CACHE_LOADER,
    PROF_ROLE_DESCENDANT,
    PROF_ROLE_OTHER,
    PROF_ROLE_WORKER,
    PROF_ROLE_END,
} prof_process_role;

/* No padding: it is part of a key. */
typedef struct {
    int32_t pid;
    int32_t parent;
    uint32_t started; /* the low bits of its start time, which expose a reused pid */
    uint32_t role;    /* prof_process_role */
    int64_t cpu_ns;
    int64_t children_cpu_ns; /* of the children that it has waited for, and of theirs */
    int64_t rss;             /* -1 if unknown */
    char name[16];           /* the kernel's, which has no arguments */
} prof_process_reading;

/* Each includes those before it. */
typedef enum {
    PROF_SCOPE_NONE,
    PROF_SCOPE_MASTER,
    PROF_SCOPE_SERVER,  /* the capture had no room for the others */
    PROF_SCOPE_VISIBLE, /* /proc hides some, such as the master */
    PROF_SCOPE_ALL,
} prof_census_scope;

typedef struct {
    prof_buffer readings; /* of prof_process_reading, by pid */
    int64_t taken_ns;
    prof_census_scope scope;
} prof_census;

typedef enum {
    PROF_CENSUS_BEFORE,
    PROF_CENSUS_AFTER,
} prof_census_end;

/* Fills the zeroed `census`. It reads a file for each process, so keep it off the event loop. */
void prof_census_take(prof_census *census);

/* Returns the reading of `pid` in `census`, or NULL. */
const prof_process_reading *prof_census_find(const prof_census *census, int32_t pid);

/* Returns the master's resident memory when the first worker started, or -1. */
int64_t prof_first_master_rss(void);

/* Has a thread take the first census of `capture`, which has just begun, if its kind has any. */
void prof_census_begin(prof_capture *capture);

/* Tells whether that thread has yet to finish. */
bool prof_census_is_due(const prof_capture *capture);

/* Sees to the census of each capture that has just stopped. For the thread that runs sessions. */
void prof_census_sync(void);

/*
 * Fills the zeroed `census` with that of one `end` of `capture`, and takes the last one now if that
 * is still timely. It may wait up to a second for the first. Its scope stays PROF_SCOPE_NONE if
 * there is none. Not for the event loop.
 */
void prof_census_load(prof_census *census, prof_capture *capture, prof_census_end end);

#endif
