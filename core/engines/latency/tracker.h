/*
 * Divides each request's time among its states, for one capture in one worker. One thread uses a
 * tracker: the event loop, or without one the watcher. Other threads only add to its `news`.
 *
 * Between two looks at a request, its time goes first to the samples of its own thread, then to
 * being ready while the event loop was held up, and the rest in halves to the two states.
 */
#ifndef PROF_ENGINES_LATENCY_TRACKER_H
#define PROF_ENGINES_LATENCY_TRACKER_H

#include "base/clock.h"
#include "engines/latency/flights.h"
#include "engines/latency/queue.h"
#include "engines/latency/results.h"

/* An event loop that is later than this for a turn is held up. */
#define PROF_LEAST_STALL (4 * PROF_MILLISECOND)

#define PROF_STALLS_KEPT 16
#define PROF_LOOKED_BITS 10
#define PROF_KNOWN_STATE_BITS 8

typedef struct {
    prof_capture *capture; /* pinned */
    int64_t period;
    bool is_snapshot;
    int64_t began_ns;
    _Atomic int64_t unix_offset_ns; /* Unix time minus prof_now */
    prof_ref ready_stack;
    prof_ref unsampled_stack;

    prof_news_queue news;
    prof_flights flights;
    prof_inspector *inspector; /* the watcher's */

    /* A pass looks at every request, in slices. */
    struct {
        uint32_t number;
        bool is_open;
        bool is_listed; /* it has only to sweep the table */
        bool is_last;   /* it counts the requests that it finds */
        prof_request_cursor cursor;
        uint32_t swept;
        int64_t cpu_ns;
        int64_t not_before_ns; /* for the next */
        int64_t interval_ns;   /* between the last two, if their cost set it; or else 0 */
    } pass;
    _Atomic int64_t pace_ns; /* the period, or more while nothing is slow or nothing happens */
    unsigned quiet_turns;
    unsigned ends; /* since the last turn */
    int64_t last_turn_ns;
    int64_t last_slow_ns; /* when a request last took two periods or more, or the loop did */
    int64_t next_slowest_ns;

    /* When the next turn is due. An event loop is held up from then until it takes that turn. */
    _Atomic int64_t due_ns;
    struct {
        int64_t from_ns;
        int64_t until_ns;
    } stalls[PROF_STALLS_KEPT];
    size_t stall_count;
    int64_t queued_until_ns;  /* requests that began earlier may have waited in the kernel */
    unsigned prompt_requests; /* in a row, that were found not to have */
    bool probes_arrival;

    struct {
        uint64_t hash;
        prof_ref stack;
    } known_states[1 << PROF_KNOWN_STATE_BITS];

    /* Without an event loop: when a request was last looked at, by a hash of its id. */
    _Atomic int64_t looked_ns[1 << PROF_LOOKED_BITS];
    prof_latency_results results;
} prof_tracker;

/* Sets up a zeroed `tracker`. False when out of memory; free it either way. */
bool prof_tracker_init(prof_tracker *tracker, prof_capture *capture, const prof_settings *settings);
void prof_tracker_free(prof_tracker *tracker);

/*
 * Reads the news, and looks at a slice of the requests if that is due. Once the capture `is_over`,
 * it counts those in flight. Returns when the next turn is due, or 0 after the last.
 */
int64_t prof_tracker_turn(prof_tracker *tracker, bool is_over);

/* Begins a turn: notes whether the event loop was held up until `now`, and reads the news. */
void prof_tracker_catch_up(prof_tracker *tracker, int64_t now);

/* Charges the time since the last look at `request`. The last pass also counts it as in flight. */
void prof_tracker_visit(prof_tracker *tracker, const prof_request_info *request,
                        const prof_request_state *state, int64_t now);

/* Reads the news, and writes out all that has been counted. It lists no requests. */
void prof_tracker_deliver(prof_tracker *tracker);

/* For the event loop: counts `request`, which ends now. */
void prof_tracker_end(prof_tracker *tracker, const prof_request_info *request, int status);

/* Tells whether the `end` of a request should come with its tags. Any thread. */
bool prof_tracker_wants_tags(const prof_tracker *tracker, const prof_request_news *end);

/* Returns a time by which the last data had arrived on `socket`, or PROF_NEVER. Any thread. */
int64_t prof_socket_arrival(int socket, int64_t now);

#endif
