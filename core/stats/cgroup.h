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

/* Opens the `cgroup` that has `controller`, for the caller to close. False if none is mounted. */
bool prof_cgroup_open(const char *controller, prof_cgroup *cgroup);

/* Moves `cgroup` to its parent. If it has none in sight, closes it and returns false. */
bool prof_cgroup_ascend(prof_cgroup *cgroup);

/* Reads as much of the cgroup's file `name` as fits in `text`, and ends it with a NUL. */
bool prof_cgroup_read(const prof_cgroup *cgroup, const char *name, char *text, size_t size);

/* Tells whether `cgroup` holds the whole machine. */
bool prof_cgroup_is_root(const prof_cgroup *cgroup);

#endif
