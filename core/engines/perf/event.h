/*
 * The wrapper around perf_event_open. Signal-safe, though errno changes. Descriptors close on exec,
 * and the profiler never takes more than a quarter of a process's, nor any of the last quarter.
 */
#ifndef PROF_ENGINES_PERF_EVENT_H
#define PROF_ENGINES_PERF_EVENT_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uint32_t type;
    uint64_t config;
} prof_perf_kind;

/* Counts nothing: it only carries records. */
#define PROF_PERF_DUMMY ((prof_perf_kind){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY})

typedef struct {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns; /* less than enabled_ns if it took turns on a hardware counter */
} prof_perf_count;

/* Counts user space only, which is all that an unprivileged process may. */
struct perf_event_attr prof_perf_attributes(prof_perf_kind kind);

/* These return a descriptor, or minus an errno. A `thread` of 0 is the caller. */
int prof_perf_open(const struct perf_event_attr *attributes, pid_t thread);
int prof_perf_open_cgroup(const struct perf_event_attr *attributes, int directory, int cpu);

/* Ignores a negative one. */
void prof_perf_close(int descriptor);

bool prof_perf_read(int descriptor, prof_perf_count *count);

/* What `amount` would be had the event counted all the time. */
int64_t prof_perf_scale(uint64_t amount, const prof_perf_count *count);

/* 0 if the call is allowed at all, or else an errno. It opens nothing, so it is quick. */
int prof_perf_try_call(void);

#endif
