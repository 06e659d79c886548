/* Finding and reading this process's cgroup, in version 1 or 2. Signal-safe. */
#ifndef PROF_STATS_CGROUP_H
#define PROF_STATS_CGROUP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    int directory;    /* a descriptor */
    unsigned version; /* 1 or 2 */
    unsigned depth;   /* how many of its ancestors are mounted too */
} prof_cgroup;

/* The one that has this controller. False if it is not mounted; else the caller closes it. */
bool prof_cgroup_open(const char *controller, prof_cgroup *cgroup);

/* Moves to its parent. If there is none it is closed, and this returns false. */
bool prof_cgroup_ascend(prof_cgroup *cgroup);

/* Reads as much of one of its files as fits, and ends it with a NUL. */
bool prof_cgroup_read(const prof_cgroup *cgroup, const char *name, char *text, size_t size);

/* Whether it holds the whole machine. */
bool prof_cgroup_is_root(const prof_cgroup *cgroup);

#endif
