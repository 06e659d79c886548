/* The types in the shared region. Raise PROF_LAYOUT with any of them, or with a record's shape. */
#ifndef PROF_STORE_LAYOUT_H
#define PROF_STORE_LAYOUT_H

#include <stdatomic.h>
#include <stdint.h>

#include "base/event.h"

#define PROF_LAYOUT 5
#define PROF_CHUNK_SIZE 16384
#define PROF_SLOT_BITS 9
#define PROF_CAPTURE_SLOTS (1U << PROF_SLOT_BITS)
/* The first slots have a pin counter each. The others, which segments take, share as many again. */
#define PROF_SLOTS_WITH_OWN_PIN 64
#define PROF_PIN_CLASSES (2 * PROF_SLOTS_WITH_OWN_PIN)

/* How many captures that were asked for can be active at once. */
#define PROF_MAX_ACTIVE 8

/* In the list of active captures, the two continuous ones follow those. */
enum {
    PROF_ACTIVE_SEGMENT = PROF_MAX_ACTIVE, /* the current segment of the continuous CPU recording */
    PROF_ACTIVE_HEAP,                      /* the heap since start */
    PROF_SESSIONS,                         /* a worker has a session for each entry */
};

/* A record's position in the chunks, in 8-byte words. 0 is none. */
typedef uint32_t prof_ref;

/* A capture's id and slot. It goes stale when the capture is dropped; 0 is none. */
typedef uint64_t prof_handle;

typedef struct {
    prof_ref roots;
    _Atomic prof_ref next_free; /* on a chunk boundary if the chunk before it is full */
    _Atomic uint32_t chunks;
    uint32_t chunk_quota;
    uint32_t owner;
} prof_table;

/* Who began a capture, which decides how it ends and whether it is listed and kept. */
typedef enum {
    PROF_KIND_START_STOP,      /* /start: runs until /stop or its deadline */
    PROF_KIND_PROFILE,         /* a request that waits for it */
    PROF_KIND_SCRAPE,          /* the same, from a scraper: never kept */
    PROF_KIND_STATS,           /* the same, for stats: never kept */
    PROF_KIND_SEGMENT,         /* ten seconds of the continuous CPU recording: never listed */
    PROF_KIND_CONTINUOUS_HEAP, /* the heap since start: never listed, and it has no deadline */
    PROF_KIND_INCIDENT,        /* an incident's profile: never active, and kept apart */
    PROF_KIND_HELD,            /* a worker's heap, in case it dies: never active or listed */
    PROF_KIND_DIAGNOSIS,       /* one of those of /diagnose: kept apart, if a finding cites it */
    PROF_KIND_END,
} prof_capture_kind;

/* The engines of worker/engines.c, in the order in which users see them listed. */
typedef enum {
    PROF_ENGINE_TIMER,
    PROF_ENGINE_GPERFTOOLS,
    PROF_ENGINE_WAIT,
    PROF_ENGINE_BUILTIN,
    PROF_ENGINE_JEMALLOC,
    PROF_ENGINE_TCMALLOC,
    PROF_ENGINE_PERF,
    PROF_ENGINE_REQUESTS,
    PROF_ENGINE_END,
} prof_engine_id;

#define PROF_MAX_PERIOD (INT64_C(1) << 40)

typedef struct {
    uint32_t event;             /* prof_event */
    uint32_t engine;            /* prof_engine_id; PROF_ENGINE_END for stats */
    uint32_t kind;              /* prof_capture_kind */
    uint32_t flags;             /* the engine's own, or those in stats/stats.h */
    int64_t period;             /* nanoseconds, bytes or events between samples; 0 for stats */
    int64_t duration_ns;        /* 0 for a snapshot */
    int64_t slower_ns;          /* for event=latency: quicker requests get no stacks */
    uint64_t spares_last_entry; /* of the active captures, as every scrape does */

    /* The engine's `check` sets these. They are no bools, since the region may hold any byte. */
    uint32_t is_exclusive;     /* the engine records one capture at a time */
    uint32_t delivers_at_stop; /* a worker that dies first delivers nothing */

    /* prof_stats_check sets these. */
    int32_t perf_refusal;   /* why workers must not use perf events, or 0 */
    int32_t waiting_thread; /* the thread that does nothing but wait for the capture, or 0 */
} prof_settings;

typedef struct {
    _Atomic uint64_t tag; /* see capture/slots.h */
    prof_handle handle;
    prof_settings settings;
    int64_t started_ns;
    int64_t started_unix_ns;
    _Atomic int64_t stop_ns;             /* the deadline; stopping moves it to the present */
    _Atomic uint32_t settled;            /* every worker has finished its part */
    _Atomic uint32_t last_configuration; /* the newest when it settled */
    int32_t creator;                     /* the worker's pid */
    _Atomic uint32_t is_in_totals;       /* see capture/segments.h */
    _Atomic int32_t saver;         /* the worker that is saving it, or one of the three below */
    _Atomic uint32_t participants; /* workers that take part */
    _Atomic int64_t lost_count;    /* what did not fit even as [lost] */
    _Atomic int64_t lost_value;
    _Atomic int64_t lost_requests;
    _Atomic int64_t tag_weight; /* see capture/tags.h */
    _Atomic int64_t tag_bytes;
    _Atomic int64_t longest_period; /* 0 unless a worker has sampled less often than asked */
    prof_table table;
} prof_capture;

enum {
    PROF_UNSAVED = 0,
    PROF_SAVED = -1, /* or given up on */
    PROF_DELETED = -2,
};

typedef struct {
    _Alignas(64) _Atomic uint64_t owner; /* its start time above its pid; 0 if the slot is free */
    _Atomic int32_t group; /* the process group, which exposes a reused pid where /proc is closed */
    _Atomic uint32_t configuration;
    _Atomic uint16_t pins[PROF_PIN_CLASSES];

    /* For the incident of its death. Memory is private bytes, or 0 if it is not measured. */
    _Atomic uint32_t is_exiting;
    _Atomic int64_t first_memory;
    _Atomic int64_t memory;

    /* See stats/draining.h. */
    _Atomic int64_t generation; /* its configured_ns; once it drains, minus the Unix time of that */
    struct {
        _Atomic uint64_t label;
        _Atomic int32_t connections;
        _Atomic int32_t requests;
        _Atomic int32_t upgraded;
    } holders;
} prof_worker_slot;

/* See store/names.h. */
typedef struct {
    _Atomic uint64_t key; /* 0 if the cell is free */
    _Atomic uint64_t tag;
    _Atomic uint32_t rest; /* the id of the name that this one's text goes on with, or 0 */
    _Atomic uint32_t heap; /* the last continuous heap that has used it */
    _Atomic uint64_t words[5];
} prof_name_cell;

typedef enum {
    PROF_INCIDENT_STALL,
    PROF_INCIDENT_CPU,
    PROF_INCIDENT_MEMORY,
    PROF_INCIDENT_DEATH,
    PROF_INCIDENT_RELOAD,
    PROF_INCIDENT_START,
    PROF_INCIDENT_KIND_END,
} prof_incident_kind;

enum {
    PROF_INCIDENT_PROFILE,
    PROF_INCIDENT_BASE,  /* the time before */
    PROF_INCIDENT_OTHER, /* the CPU beside the heap, or the reverse */
    PROF_INCIDENT_PROFILES,
};

/* No field refers to the region, so an incident can be saved and put back after a restart. */
typedef struct {
    uint64_t id;       /* from the same counter as the captures' */
    uint32_t kind;     /* prof_incident_kind */
    uint32_t revision; /* grows with each change, as when a repeat is folded into a closed one */
    uint32_t is_open;  /* it still lasts, and its profiles may still grow */
    uint32_t count;    /* 1, and the repeats */
    int32_t pid;       /* or 0 */
    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t last_unix_ns; /* its end, or that of its last repeat */
    uint64_t cause;       /* a hash that its repeats share; need not be saved */
    uint64_t profiles[PROF_INCIDENT_PROFILES]; /* ids of captures of PROF_KIND_INCIDENT, or 0 */
    char server[128];                          /* empty if it has none */
    char location[256];
    char summary[320];
} prof_incident;

/* See capture/incidents.h. */
typedef struct {
    _Atomic uint64_t tag;   /* a version above the writer's pid, which is 0 while nobody writes */
    _Atomic uint64_t saved; /* a hash of the id and revision that profiler_directory has */
    prof_incident incident;
} prof_incident_cell;

/* A worker that has died, until an incident is made of it. */
typedef struct {
    _Atomic int32_t pid; /* 0 if the cell is free, and -1 while it is written */
    int64_t first_memory;
    int64_t memory;
} prof_death;

#define PROF_MAX_DEATHS 32
#define PROF_LEVEL_READINGS 180

/* The recent readings of CPU or memory. See incidents/level.h. */
typedef struct {
    uint32_t count; /* of all readings ever */
    uint32_t readings[PROF_LEVEL_READINGS];

    /* Of the present rise. */
    uint32_t rise_readings;
    uint64_t limit;
    uint64_t usual;
    uint64_t incident;
    uint64_t rise_cpu_ns;
} prof_level;

/* What the continuous CPU recording adds up for each label. */
typedef enum {
    PROF_TOTAL_CPU,
    PROF_TOTAL_REQUESTS,
    PROF_TOTAL_END,
} prof_total;

/* How profiler_directory fares. */
typedef struct {
    _Atomic int64_t files;
    _Atomic int64_t bytes;
    _Atomic int64_t slow_until_ns; /* a worker whose write hangs keeps moving it on */
    _Atomic int64_t failures;
    _Atomic int64_t failed_unix_ns;
    char note[1024]; /* of the last failure; two at once may mix */

    /* For prof_region_take_turn. */
    _Atomic int64_t tidying_until_ns;
    _Atomic int64_t incidents_until_ns;
    _Atomic int64_t leaving_until_ns;
} prof_directory_state;

/* For /metrics. They only grow. */
typedef struct {
    _Atomic int64_t captures[PROF_EVENT_ALL_END];
    _Atomic int64_t incidents[PROF_INCIDENT_KIND_END];
    _Atomic int64_t lost_samples;
    _Atomic int64_t lost_totals[PROF_TOTAL_END]; /* of labels that had no room */
    _Atomic int64_t timer_samples;
    _Atomic int64_t timer_sampling_ns;
    _Atomic int64_t render_cpu_ns;
} prof_statistics;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): statistics have their own cache line */
typedef struct {
    _Alignas(64) uint64_t magic;
    _Atomic uint32_t version; /* grows when a capture begins or stops; also a futex */
    _Atomic uint32_t worker_slots_used;
    _Atomic uint32_t history;
    _Atomic uint32_t continuous; /* bits of prof_event */
    uint64_t first_id;
    _Atomic uint64_t next_id;
    _Atomic prof_handle active[PROF_SESSIONS];       /* the captures that workers should join */
    _Atomic prof_handle started[PROF_EVENT_ALL_END]; /* the last that /start began */
    _Atomic uint64_t configuration;     /* the newest: its stamp above its number, from 1 */
    _Atomic int64_t names_ended_before; /* those that retired earlier have no series */
    _Atomic int64_t heap_dropped_ns;    /* when the continuous heap last gave way to names */
    _Atomic int64_t first_master_rss;   /* see stats/processes.h */

    /* For prof_region_take_turn. */
    _Atomic int64_t creating_segment_until_ns;
    _Atomic int64_t sweeping_until_ns;
    _Atomic int64_t reaping_until_ns;
    _Atomic int64_t judging_until_ns;
    _Atomic int64_t judging_memory_until_ns;

    /* See incidents/recorder.c. */
    _Atomic int64_t recorded_configuration_ns;
    _Atomic int64_t master_rss;
    _Atomic prof_handle judged_segment;
    prof_level cpu_level;
    prof_level memory_level;
    _Atomic int64_t last_death_ns;
    prof_death deaths[PROF_MAX_DEATHS];

    prof_directory_state directory;
    prof_table dictionary;
    _Atomic uint32_t name_cells_used;
    _Atomic uint32_t incident_cells_used;
    _Alignas(64) prof_statistics statistics;
} prof_region_header;

#endif
