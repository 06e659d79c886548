#include "base/event.h"

#define COUNTED(name, title)                                                                       \
    {                                                                                              \
        name, title, PROF_UNIT_COUNT, "samples", name                                              \
    }

const prof_event_info prof_events[PROF_EVENT_ALL_END] = {
    [PROF_EVENT_CPU] = {"cpu", "CPU", PROF_UNIT_NANOSECONDS, "samples", "cpu"},
    [PROF_EVENT_HEAP] = {"heap", "Live heap", PROF_UNIT_BYTES, "inuse_objects", "inuse_space"},
    [PROF_EVENT_ALLOC] = {"alloc", "Allocations", PROF_UNIT_BYTES, "alloc_objects", "alloc_space"},
    [PROF_EVENT_BLOCK] = {"block", "Waiting", PROF_UNIT_NANOSECONDS, "contentions", "delay"},
    [PROF_EVENT_LOCK] = {"lock", "Lock waiting", PROF_UNIT_NANOSECONDS, "contentions", "delay"},
    [PROF_EVENT_LATENCY] = {"latency", "Latency", PROF_UNIT_NANOSECONDS, "samples", "wall"},
    [PROF_EVENT_PAGE_FAULTS] = COUNTED("page-faults", "Page faults"),
    [PROF_EVENT_CYCLES] = COUNTED("cycles", "Cycles"),
    [PROF_EVENT_INSTRUCTIONS] = COUNTED("instructions", "Instructions"),
    [PROF_EVENT_CACHE_REFERENCES] = COUNTED("cache-references", "Cache references"),
    [PROF_EVENT_CACHE_MISSES] = COUNTED("cache-misses", "Cache misses"),
    [PROF_EVENT_BRANCHES] = COUNTED("branches", "Branches"),
    [PROF_EVENT_BRANCH_MISSES] = COUNTED("branch-misses", "Branch misses"),
    [PROF_EVENT_BUS_CYCLES] = COUNTED("bus-cycles", "Bus cycles"),
    [PROF_EVENT_STALLED_CYCLES_FRONTEND] = COUNTED("stalled-cycles-frontend", "Front-end stalls"),
    [PROF_EVENT_STALLED_CYCLES_BACKEND] = COUNTED("stalled-cycles-backend", "Back-end stalls"),
    [PROF_EVENT_REF_CYCLES] = COUNTED("ref-cycles", "Reference cycles"),
    [PROF_EVENT_SCHED] = COUNTED("sched", "Scheduling"),
    [PROF_EVENT_COUNTERS] = COUNTED("counters", "Counters"),
    [PROF_EVENT_MEMORY] = COUNTED("memory", "Memory statistics"),
};

const char *prof_event_counts(prof_event event)
{
    if (event == PROF_EVENT_BLOCK || event == PROF_EVENT_LOCK) {
        return "wait";
    }
    return prof_events[event].unit == PROF_UNIT_BYTES ? "object" : "sample";
}

const char *prof_unit_name(prof_unit unit)
{
    return unit == PROF_UNIT_NANOSECONDS ? "nanoseconds"
           : unit == PROF_UNIT_BYTES     ? "bytes"
                                         : "count";
}
