/*
 * The table of requests that have been seen in flight, each with its time by stack. One thread
 * owns it. Another may read `used`, and a row's `awaited` and `ready_ns`, since rows never move.
 */
#ifndef PROF_ENGINES_LATENCY_FLIGHTS_H
#define PROF_ENGINES_LATENCY_FLIGHTS_H

#include "capture/durations.h"
#include "engines/wait/inspect.h"

typedef struct {
    const void *id;          /* NULL if the row is free */
    int64_t started_unix_ns; /* tells requests with one id apart; 0 if only its thread was seen */
    uint32_t next;           /* in its chain, or among the free */
    uint32_t first_part;
    uint32_t part_count;
    uint32_t pass; /* the last that saw it */

    int64_t divided_until_ns; /* its time before this is in its parts; 0 until the first look */
    int64_t own_ns;           /* what samples of its thread have added since */
    int64_t sampled_ns;       /* when the last of them was taken */
    uint64_t state_hash;
    prof_ref state; /* at the last look */
    bool is_counted;

    /* In an event loop. */
    _Atomic int32_t awaited;  /* 0, or one more than a descriptor, negated if it is for writing */
    _Atomic int64_t ready_ns; /* when what it waited for happened or will, or PROF_NEVER */

    /* With a thread of its own. */
    prof_wait_id wait; /* that `state` shows */
    uint32_t thread_index;
    prof_ref cpu_stack; /* the last that was sampled */
} prof_flight;

/* Index 0 of `rows` and of `parts` stands for none. */
typedef struct {
    uint32_t capacity;
    uint32_t count;
    _Atomic uint32_t used; /* no row beyond this one has been */
    uint32_t free_row;
    uint32_t used_parts;
    uint32_t busy_parts;
    uint32_t free_part;
    unsigned bits;
    uint32_t *chains;
    prof_flight *rows;
    struct prof_flight_part *parts;
} prof_flights;

/* Makes room for 2^`bits` requests, which is touched only as it fills. False when out of memory. */
bool prof_flights_init(prof_flights *flights, unsigned bits);
void prof_flights_free(prof_flights *flights);

/* Return the row of `id`, or NULL. The second is for an `id` that has none: NULL if it is full. */
prof_flight *prof_flights_find(prof_flights *flights, const void *id);
prof_flight *prof_flights_add(prof_flights *flights, const void *id);

void prof_flights_remove(prof_flights *flights, prof_flight *flight);

/* Adds `ns` and `samples` to the part of `flight` that has `stack`. */
void prof_flights_charge(prof_flights *flights, prof_flight *flight, prof_ref stack, int64_t ns,
                         uint32_t samples);

/* Sets the time of `flight`, which has one part, to `ns`. */
void prof_flights_set_only_part(prof_flights *flights, const prof_flight *flight, int64_t ns);

/* Copies the parts of `flight`, scaled to add up to `total_ns`, and returns how many they are. */
size_t prof_flights_parts(const prof_flights *flights, const prof_flight *flight, int64_t total_ns,
                          prof_request_part parts[PROF_MAX_PARTS],
                          uint32_t samples[PROF_MAX_PARTS]);

#endif
