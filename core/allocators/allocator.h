/*
 * Finds the allocator that serves malloc in this process, and asks it about itself. None is linked:
 * each is looked up at run time. Any thread may call these; no signal handler may.
 */
#ifndef PROF_ALLOCATORS_ALLOCATOR_H
#define PROF_ALLOCATORS_ALLOCATOR_H

#include "base/json.h"

typedef enum {
    PROF_ALLOCATOR_OTHER,
    PROF_ALLOCATOR_GLIBC,
    PROF_ALLOCATOR_JEMALLOC,
    PROF_ALLOCATOR_TCMALLOC,
    PROF_ALLOCATOR_TCMALLOC_MINIMAL,
} prof_allocator_kind;

/* Every allocator that has totals starts with these two. */
enum {
    PROF_TOTAL_ALLOCATED, /* in use by the program */
    PROF_TOTAL_HELD,      /* taken from the system, in use or not */
    PROF_MOST_TOTALS = 8,
};

#define PROF_COMMON_TOTALS "allocated_bytes", "held_bytes"

typedef struct {
    prof_allocator_kind kind;
    const char *name;
    const char *version; /* NULL if unknown */
    const char *library; /* NULL if unknown */
    const char *proof;   /* how we know that it serves malloc */
    const void *code;    /* an address in its library */

    int64_t sample_period;   /* bytes; 0 if its own profiler cannot run */
    bool samples_from_start; /* it has been sampling since the process began */
    bool counts_freed;       /* its profile also has what was freed */

    const char *total_names[PROF_MOST_TOTALS]; /* NULL beyond the last */

    /* These may be NULL. */
    bool (*read_totals)(int64_t totals[PROF_MOST_TOTALS]);
    void (*write_report)(prof_buffer *out);
    void (*write_settings)(prof_json object);

    /* For an allocator whose totals and report each visit every free block: about how many. */
    int64_t (*estimate_free_blocks)(void);
} prof_allocator;

/*
 * Returns the allocator, which is never NULL and never changes. The main thread calls it first,
 * before anything hooks malloc.
 */
const prof_allocator *prof_allocator_find(void);

/* Each fills in `allocator` and returns true if its allocator serves malloc. */
bool prof_jemalloc_detect(prof_allocator *allocator);
bool prof_tcmalloc_detect(prof_allocator *allocator);
bool prof_glibc_detect(prof_allocator *allocator);

/* Tells whether the loader binds malloc to the library that holds the address `code`. */
bool prof_library_has_malloc(const void *code);

#endif
