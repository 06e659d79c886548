/*
 * The server's threads that each lane follows; the profiler's own are left out. A thread gets a
 * seat, whose number indexes its owner's arrays. Signal-safe; for an engine's callbacks only.
 */
#ifndef PROF_ENGINES_PERF_THREAD_SET_H
#define PROF_ENGINES_PERF_THREAD_SET_H

#include <sys/types.h>

#include "worker/sessions.h"

#define PROF_SEATS 4096

typedef struct {
    struct {
        pid_t thread; /* 0 if the seat is free */
        uint8_t lane;
        bool is_followed;
    } at[PROF_SEATS];
    _Atomic size_t used;
} prof_seats;

typedef void prof_seat_visitor(prof_lane *lane, size_t seat, pid_t thread);

typedef struct {
    prof_seats *seats;
    prof_seat_visitor *join;
    prof_seat_visitor *leave; /* the thread has ended, or the roster is cleared */
} prof_roster;

/* Catches up with threads that came and went. False if it cannot list them, or seat them all. */
bool prof_roster_update(const prof_roster *roster, prof_lane *lane);

/* False if no seat is free. A thread that has one keeps it. */
bool prof_roster_add(const prof_roster *roster, prof_lane *lane, pid_t thread);

void prof_roster_each(const prof_roster *roster, prof_lane *lane, prof_seat_visitor *visit);
void prof_roster_clear(const prof_roster *roster, prof_lane *lane);

#endif
