/*
 * The one profile model. Captures are loaded into it, its sites are named, a view narrows it, and
 * every format is written from it. It belongs to one thread.
 *
 * Merging is loading more captures into the same profile, and a difference is loading one of them
 * as the base. All strings come from prof_profile_text: they are printable UTF-8, never NULL, and
 * equal exactly when their pointers are.
 *
 * Running out of memory is sticky: builders then return a harmless value (an empty string, NULL or
 * PROF_NO_INDEX), and prof_profile_failed says so.
 */
#ifndef PROF_PROFILE_PROFILE_H
#define PROF_PROFILE_PROFILE_H

#include "base/clock.h"
#include "base/event.h"
#include "base/map.h"
#include "store/layout.h"
#include "unwind/frame.h"

#define PROF_NO_LABEL "[none]"

/* An executable or a library. */
typedef struct {
    prof_object_identity identity;
    const char *path;
    const char *raw_path; /* the bytes to open; never shown. Empty in a saved profile. */
    const char *name;     /* "libz.so.1" */
    const char *build_id; /* hexadecimal, or empty */
    uint64_t base;        /* synthetic: outputs show base + address, the same in every profile */
} prof_object;

typedef enum {
    PROF_NAMED_BY_SYMBOL, /* a symbol that covers the address, or `name@plt` */
    PROF_NAMED_BY_ROLE,   /* the server's own tables: `[module: role]` */
    PROF_NAMED_BY_OFFSET, /* `object+0xOFFSET` */
    PROF_NAMED_BY_MARKER, /* `[jit]`, `[lost]`...; also a group's root frame */
    PROF_NAMED_BY_SCRIPT, /* `copy (plugins/transform.lua:2)`, or a runtime's builtin */
} prof_naming;

/* One per name and object name, so that two builds of a library compare function by function. */
typedef struct {
    const char *name;
    const char *linker_name; /* before demangling */
    const char *object_name; /* empty for a marker */
    prof_naming naming;

    /* Only for a script's function. `object_name` is its language, and `linker_name` is bare. */
    const char *file;     /* empty for a builtin, and for any other naming */
    const char *raw_file; /* the bytes to open; never shown. NULL in a saved profile. */
    uint32_t first_line;  /* 0 for the body of a file */
} prof_function;

/* A script's function as a runtime has recorded it. */
typedef struct {
    const char *language;
    const char *file;
    const char *name; /* empty if the runtime has none */
    uint32_t first_line;
} prof_script;

/* A place in the code. Stacks are made of these. */
typedef struct {
    uint32_t object;   /* PROF_NO_INDEX for a marker or a script */
    uint32_t address;  /* ELF virtual address in the object */
    uint32_t function; /* PROF_NO_INDEX until prof_symbolize */
    uint32_t line;     /* 0 if unknown */
    bool is_entry;     /* the first byte of its function */
    const char *file;  /* empty if unknown */
} prof_site;

/* The most that a profile's amounts may add up to. More is garbage, and sums could overflow. */
#define PROF_MAX_TOTAL (32 * PROF_MAX_AMOUNT)

/* `count` is samples or objects; `value` is in the event's unit. */
typedef struct {
    int64_t count;
    int64_t value;
} prof_amount;

/* What tells samples with the same stack apart. No padding: it is part of a key. */
typedef struct {
    const char *server;   /* PROF_NO_LABEL if there is none */
    const char *location; /* likewise */
    int32_t pid;          /* 0 if unknown */
    int32_t thread;       /* 0 if unknown */
    uint64_t activity;    /* a prof_activity, once the profile is filtered; 0 for requests */
    const char *tags;     /* see tags.h */
} prof_labels;

typedef struct {
    const uint32_t *sites;   /* leaf first */
    uint32_t depth;          /* at least 1 */
    uint32_t duration_class; /* for event=latency: see capture/durations.h */
    prof_labels labels;
    prof_amount amount;
    prof_amount base;      /* in a difference: the same in the base, scaled */
    prof_amount allocated; /* in a heap profile that `has_allocated`: freed ones included */
} prof_sample;

typedef enum {
    PROF_WORKER_COMPLETE,
    PROF_WORKER_JOINED,
    PROF_WORKER_EXITED,
    PROF_WORKER_UNRESPONSIVE,
    PROF_WORKER_UNPROFILED, /* it had no slot in the region */
} prof_worker_state;

typedef struct {
    int32_t pid;
    prof_worker_state state;
    bool delivered;        /* its samples are in the profile */
    int64_t kernel_cpu_ns; /* the kernel's own count over the capture; -1 if unknown */
    int64_t rss_before;    /* bytes, for heap and alloc; both 0 if unknown */
    int64_t rss_after;
} prof_worker;

/* Requests that entered a location, in one worker. */
typedef struct {
    prof_labels labels;
    int64_t count;
    int64_t base_count; /* scaled */
} prof_requests;

/* For event=latency: one worker's requests of one location that took about as long. */
typedef struct {
    prof_labels labels;
    uint32_t bucket; /* see capture/durations.h */
    bool is_upgraded;
    bool is_base; /* it is not scaled */
    int64_t count;
    int64_t in_flight;
    int64_t total_ns;
    int64_t max_ns;
    int64_t covered_ns; /* of that total, what samples stand for */
} prof_durations;

typedef struct {
    prof_labels labels;
    int32_t status; /* 0 if it was still in flight; negative if it ended with none */
    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t covered_ns; /* the part within the capture, which its parts divide */
    size_t first_part;
    size_t part_count;
} prof_slow_request;

typedef struct {
    const uint32_t *sites; /* leaf first */
    uint32_t depth;
    int64_t ns;
} prof_slow_part;

/* The `base_id` of a difference from the time before, which is no capture. */
#define PROF_BASE_TIME_BEFORE UINT64_MAX

/* That of a difference from a saved profile that a client has sent. */
#define PROF_BASE_POSTED (UINT64_MAX - 1)

/* In a difference, the weight of one sample on each side, as scaled: see margin.h. */
typedef struct {
    double after;
    double before;
} prof_noise;

typedef enum {
    PROF_OUTCOME_NONE, /* no verdict was asked for */
    PROF_OUTCOME_PASS,
    PROF_OUTCOME_FAIL,
    PROF_OUTCOME_RECORD_LONGER,
} prof_outcome;

/* On CPU per request: see report/verdict.h. Changes are fractions. */
typedef struct {
    prof_outcome outcome;
    double max;
    double before; /* nanoseconds a request. This and the rest are 0 if requests were too few. */
    double after;
    double passes_up_to;
    double fails_from;
} prof_verdict;

typedef struct {
    uint64_t id; /* 0 for a stretch of the continuous recording */
    prof_event event;
    const char *engine;
    const char *software; /* "nginx/1.22.1" */
    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t span_ns; /* of such a stretch: from its start to its end, gaps included */
    int64_t period;  /* asked for: nanoseconds, bytes or events between samples */
    bool running;
    bool has_split_requests; /* some are counted by worker and by label, but not by both */
    bool has_allocated;
    bool has_scripts;
    bool is_audited;
    int64_t combined;         /* the sum of all that combine.h has added, which it bounds */
    int64_t earliest_unix_ns; /* the first start of all captures loaded, the base included */
    uint64_t base_id;         /* nonzero in a difference */
    int64_t base_period;
    double base_scale; /* what the base was multiplied by */
    prof_noise noise;
    prof_verdict verdict;

    /* What /profiles says of a saved capture. */
    struct {
        const char *origin;  /* NULL in any other profile */
        int64_t duration_ns; /* as asked for */
        int64_t period;
        int64_t workers;
        int64_t bytes;
    } listing;
    prof_incident incident; /* in the file of an incident; otherwise its id is 0 */

    /* For the heap: see audit.h. In a snapshot, `rss` is the size and not its growth. */
    struct {
        bool is_known;
        int64_t rss;
        int64_t explained;
    } growth;

    /* Those that are not sampled: see processes.h. */
    struct {
        prof_buffer rows; /* of prof_process_usage, busiest first */
        int64_t span_ns;  /* that their figures cover; 0 for their whole lives */
        unsigned scope;   /* prof_census_scope */
    } processes;
    prof_buffer draining; /* of prof_draining_worker */

    /* For event=latency: see latency.h. */
    struct {
        int64_t slower_ns;
        bool is_snapshot;
        prof_buffer durations; /* of prof_durations */
        prof_buffer slowest;   /* of prof_slow_request: those of each worker */
        prof_buffer parts;     /* of prof_slow_part */
    } latency;

    prof_map objects;    /* of prof_object */
    prof_map functions;  /* of prof_function */
    prof_map sites;      /* of prof_site */
    prof_buffer samples; /* of prof_sample; several may have the same stack and labels */
    prof_buffer workers; /* of prof_worker, by pid */
    prof_map requests;   /* of prof_requests */
    prof_map roles;      /* see prof_profile_add_role */
    prof_buffer notes;   /* of const char *: sentences that every format passes on */

    prof_map label_names; /* its keys: the operator's, once the profile is filtered */

    prof_map strings;
    prof_map stacks;
    prof_buffer scratch;
} prof_profile;

void prof_profile_init(prof_profile *profile);
void prof_profile_free(prof_profile *profile);
bool prof_profile_failed(const prof_profile *profile);

/* Return the profile's own copy of some text, cleaned by prof_text_clean. */
const char *prof_profile_text(prof_profile *profile, const char *text);
const char *prof_profile_printf(prof_profile *profile, const char *format, ...) PROF_PRINTF(2);

/* The same for `bytes` that need no cleaning. */
const char *prof_profile_intern(prof_profile *profile, const char *bytes, size_t length);

/* Add an item unless it is there, and return its index. */
uint32_t prof_profile_add_object(prof_profile *profile, const prof_object_identity *identity,
                                 const char *path);
uint32_t prof_profile_add_function(prof_profile *profile, const char *name, const char *linker_name,
                                   const char *object_name, prof_naming naming);
uint32_t prof_profile_add_site(prof_profile *profile, uint32_t object, uint32_t address);
uint32_t prof_profile_add_marker_site(prof_profile *profile, const char *name);
uint32_t prof_profile_add_script_site(prof_profile *profile, const prof_script *script,
                                      uint32_t line);

/* Returns the index of a site in an object, or PROF_NO_INDEX. */
uint32_t prof_profile_find_site(const prof_profile *profile, uint32_t object, uint32_t address);

/* Gives a script's `function` the bare `name`, which may be empty, and shows where it is. */
void prof_profile_name_script(prof_profile *profile, prof_function *function, const char *name);

/* Adds a sample with zero amounts, for the caller to fill at once. Copies `sites`. */
prof_sample *prof_profile_add_sample(prof_profile *profile, const uint32_t *sites, size_t depth,
                                     const prof_labels *labels);
prof_requests *prof_profile_add_requests(prof_profile *profile, const prof_labels *labels);

/*
 * Set and find the role, `[module: role]`, of the function that starts at `address`. Of several,
 * the lowest `order` counts, so that a role that is learnt later renames nothing.
 */
void prof_profile_add_role(prof_profile *profile, uint32_t object, uint32_t address,
                           const char *name, uint32_t order);
const char *prof_profile_find_role(const prof_profile *profile, uint32_t object, uint32_t address);

void prof_profile_note(prof_profile *profile, const char *format, ...) PROF_PRINTF(2);

/* Returns a script's file with its folder only, which tells one init.lua from another. */
const char *prof_short_path(const char *path);

/* Returns the name of `marker`: "[jit]" for PROF_FRAME_JIT, and so on. */
const char *prof_marker_name(prof_frame marker);
const char *prof_worker_state_name(prof_worker_state state);
const char *prof_outcome_name(prof_outcome outcome);

static inline bool prof_profile_is_of_waits(const prof_profile *profile)
{
    return profile->event == PROF_EVENT_BLOCK || profile->event == PROF_EVENT_LOCK;
}

/* Returns the end of `span_ns` in Unix time, for a format that cuts it to whole seconds. */
static inline int64_t prof_profile_end(const prof_profile *profile)
{
    return profile->started_unix_ns + profile->span_ns + PROF_SECOND / 2;
}

static inline prof_object *prof_profile_object(const prof_profile *profile, uint32_t index)
{
    return prof_map_value(&profile->objects, index);
}

static inline prof_function *prof_profile_function(const prof_profile *profile, uint32_t index)
{
    return prof_map_value(&profile->functions, index);
}

static inline prof_site *prof_profile_site(const prof_profile *profile, uint32_t index)
{
    return prof_map_value(&profile->sites, index);
}

static inline prof_sample *prof_profile_sample(const prof_profile *profile, size_t index)
{
    return &PROF_ITEMS(&profile->samples, prof_sample)[index];
}

/* Returns the function of the site at `index`, which must be named. */
static inline prof_function *prof_site_function(const prof_profile *profile, uint32_t index)
{
    return prof_profile_function(profile, prof_profile_site(profile, index)->function);
}

/* Returns the function `depth` frames from the leaf of `sample`, whose sites must be named. */
static inline prof_function *prof_sample_function(const prof_profile *profile,
                                                  const prof_sample *sample, uint32_t depth)
{
    return prof_site_function(profile, sample->sites[depth]);
}

static inline size_t prof_profile_sample_count(const prof_profile *profile)
{
    return PROF_ITEM_COUNT(&profile->samples, prof_sample);
}

/* Returns where an object's addresses start in every output. It depends on the build alone. */
uint64_t prof_object_base(const prof_object_identity *identity);

#endif
