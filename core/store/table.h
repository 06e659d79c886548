/*
 * A set of records in the shared region: each has a kind, a key and some counters.
 *
 * It is a digital search tree: the key's hash chooses a root, then one of two children at each
 * level, so it never needs resizing and no walk is longer than the hash has bits. A writer reserves
 * space, fills the record, and publishes it with one compare-and-swap on an empty link. Keys never
 * change afterwards and nothing is removed, so readers see whole records or none. A writer that
 * dies or loses a race only wastes the space that it reserved.
 *
 * Hold a pin on a capture while using its table.
 */
#ifndef PROF_STORE_TABLE_H
#define PROF_STORE_TABLE_H

#include "store/region.h"

#define PROF_MAX_KEY 2048
#define PROF_MAX_VALUES 8

/* The keys and values of each kind are in capture/records.h and store/dictionary.h. */
typedef enum {
    PROF_RECORD_OBJECT = 1,
    PROF_RECORD_ROLE,
    PROF_RECORD_LABEL_NAME,
    PROF_RECORD_CALLERS,
    PROF_RECORD_SAMPLE,
    PROF_RECORD_PARTICIPANT,
    PROF_RECORD_REQUESTS,
    PROF_RECORD_NOTE,
    PROF_RECORD_STAT,
    PROF_RECORD_REPORT, /* stats/memory.c */
    PROF_RECORD_SCRIPT,
    PROF_RECORD_TAG,
    PROF_RECORD_TAGS,
    PROF_RECORD_CENSUS, /* stats/processes.c */
    PROF_RECORD_CENSUS_PAGE,
    PROF_RECORD_DRAINING,  /* stats/draining.c */
    PROF_RECORD_DURATIONS, /* capture/durations.h */
    PROF_RECORD_SLOW_REQUEST,
} prof_record_kind;

typedef struct {
    prof_record_kind kind;
    const void *key;
    size_t key_size;
    size_t value_count;
    bool is_essential; /* may go a little beyond the quota: it accounts for what was lost */
} prof_record_spec;

typedef _Atomic int64_t prof_counter;

/* A record, copied out of the region so that it cannot change while it is checked. */
typedef struct {
    prof_ref ref;
    prof_record_kind kind;
    size_t value_count;
    int64_t values[PROF_MAX_VALUES]; /* zero beyond those that it has */
    size_t key_size;
    _Alignas(8) char key[PROF_MAX_KEY + 1]; /* followed by a NUL */
} prof_record;

/* Sets `table` up in `chunk`, which `owner` has taken, and whose start is zero. */
void prof_table_place(prof_table *table, uint32_t chunk, uint16_t owner, uint32_t chunk_quota);

/* Sets `table` up in a chunk that it takes for `owner`. False if none is free. */
bool prof_table_create(prof_table *table, uint16_t owner, uint32_t chunk_quota);

/* Finds the record of `spec`, or adds it with zero counters. Returns 0 if there is no room. */
prof_ref prof_table_put(prof_table *table, const prof_record_spec *spec);
prof_ref prof_table_find(const prof_table *table, const prof_record_spec *spec);

/* Returns the counters of `ref`, with room for PROF_MAX_VALUES; NULL if 0 or out of bounds. */
prof_counter *prof_record_counters(prof_ref ref);

/* Copies `ref` into `record`. False unless it is a sound record of `kind`. */
bool prof_record_read(prof_ref ref, prof_record_kind kind, prof_record *record);

/* Visits the records of one kind until `visit` returns false. False then, or if it is damaged. */
bool prof_table_each(const prof_table *table, prof_record_kind kind,
                     bool (*visit)(void *context, const prof_record *record), void *context);

#endif
