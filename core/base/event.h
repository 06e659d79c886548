/* What can be recorded. Constant data. */
#ifndef PROF_BASE_EVENT_H
#define PROF_BASE_EVENT_H

#include <stdint.h>

/* A larger amount, in any unit, is garbage. In nanoseconds it is over two years. */
#define PROF_MAX_AMOUNT (INT64_C(1) << 56)

typedef enum {
    PROF_UNIT_NANOSECONDS,
    PROF_UNIT_BYTES,
    PROF_UNIT_COUNT,
} prof_unit;

typedef enum {
    PROF_EVENT_CPU,
    PROF_EVENT_HEAP,
    PROF_EVENT_ALLOC,
    PROF_EVENT_BLOCK,
    PROF_EVENT_LOCK,
    PROF_EVENT_LATENCY,
    PROF_EVENT_PAGE_FAULTS,
    PROF_EVENT_CYCLES,
    PROF_EVENT_INSTRUCTIONS,
    PROF_EVENT_CACHE_REFERENCES,
    PROF_EVENT_CACHE_MISSES,
    PROF_EVENT_BRANCHES,
    PROF_EVENT_BRANCH_MISSES,
    PROF_EVENT_BUS_CYCLES,
    PROF_EVENT_STALLED_CYCLES_FRONTEND,
    PROF_EVENT_STALLED_CYCLES_BACKEND,
    PROF_EVENT_REF_CYCLES,
    PROF_EVENT_END, /* of those that have stacks, which `event` can ask for */

    PROF_EVENT_SCHED = PROF_EVENT_END,
    PROF_EVENT_COUNTERS,
    PROF_EVENT_MEMORY,
    PROF_EVENT_ALL_END,
} prof_event;

#define PROF_EVENT_BIT(event) (1U << (event))

typedef struct {
    const char *name;  /* as `event=` spells it */
    const char *title; /* for headings: "CPU" */
    prof_unit unit;
    const char *count_type; /* pprof's names for a sample's count and its value */
    const char *value_type;
} prof_event_info;

extern const prof_event_info prof_events[PROF_EVENT_ALL_END];

/* Returns what a sample's count counts for `event`: "sample", "object" or "wait". */
const char *prof_event_counts(prof_event event);

/* Returns "nanoseconds", "bytes" or "count". */
const char *prof_unit_name(prof_unit unit);

#endif
