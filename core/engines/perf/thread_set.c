#include "engines/perf/thread_set.h"

#include <string.h>

#include "base/clock.h"
#include "base/proc.h"
#include "store/workers.h"

#define OWN_NAME "profiler"

typedef struct {
    const prof_roster *roster;
    prof_lane *lane;
    bool seated_all;
} listing;

static bool is_our_own(pid_t thread)
{
    char name[sizeof(OWN_NAME)];
    return thread != prof_self.pid && prof_proc_read(0, thread, "comm", name, sizeof(name)) &&
           strcmp(name, OWN_NAME) == 0;
}

static bool is_taken(const prof_seats *seats, size_t seat, const prof_lane *lane)
{
    return seats->at[seat].thread != 0 && seats->at[seat].lane == lane->index;
}

bool prof_roster_add(const prof_roster *roster, prof_lane *lane, pid_t thread)
{
    prof_seats *seats = roster->seats;
    size_t used = seats->used;
    size_t free_seat = used;

    for (size_t seat = used; seat-- > 0;) {
        if (seats->at[seat].thread == 0) {
            free_seat = seat;
        } else if (seats->at[seat].thread == thread && is_taken(seats, seat, lane)) {
            return true;
        }
    }
    if (free_seat == PROF_SEATS) {
        return false;
    }
    seats->used += free_seat == used;
    seats->at[free_seat].thread = thread;
    seats->at[free_seat].lane = (uint8_t)lane->index;
    seats->at[free_seat].is_followed = !is_our_own(thread);
    if (seats->at[free_seat].is_followed) {
        roster->join(lane, free_seat, thread);
    }
    return true;
}

static void vacate(const prof_roster *roster, prof_lane *lane, bool only_ended)
{
    prof_seats *seats = roster->seats;

    for (size_t seat = 0; seat < seats->used; seat++) {
        pid_t thread = seats->at[seat].thread;
        if (!is_taken(seats, seat, lane) ||
            (only_ended && prof_clock_read(prof_thread_tick_clock(thread)) >= 0)) {
            continue;
        }
        if (seats->at[seat].is_followed) {
            roster->leave(lane, seat, thread);
        }
        seats->at[seat].thread = 0;
    }
}

static void add_listed(void *context, pid_t thread)
{
    listing *with = context;
    with->seated_all &= prof_roster_add(with->roster, with->lane, thread);
}

bool prof_roster_update(const prof_roster *roster, prof_lane *lane)
{
    listing with = {roster, lane, true};

    vacate(roster, lane, true);
    add_listed(&with, prof_self.pid); /* the main thread is known without /proc */
    return prof_proc_each_thread(add_listed, &with) && with.seated_all;
}

void prof_roster_each(const prof_roster *roster, prof_lane *lane, prof_seat_visitor *visit)
{
    const prof_seats *seats = roster->seats;

    for (size_t seat = 0; seat < seats->used; seat++) {
        if (is_taken(seats, seat, lane) && seats->at[seat].is_followed) {
            visit(lane, seat, seats->at[seat].thread);
        }
    }
}

void prof_roster_clear(const prof_roster *roster, prof_lane *lane)
{
    vacate(roster, lane, false);
}
