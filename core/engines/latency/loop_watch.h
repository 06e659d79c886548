/*
 * What an event loop cannot see of itself: the request that it runs or is blocked for, and those
 * that become ready meanwhile. Another thread watches it, and tells the loop's tracker.
 */
#ifndef PROF_ENGINES_LATENCY_LOOP_WATCH_H
#define PROF_ENGINES_LATENCY_LOOP_WATCH_H

#include "engines/latency/tracker.h"

/* Zero it. */
typedef struct {
    /* Wall time for which the loop was found running. Its next CPU signal says for whom. */
    _Atomic int64_t running_ns;

    size_t thread_index;
    prof_wait_id wait;         /* the last that it was blocked in */
    prof_request_news blocked; /* the sample of that wait */
    int64_t last_due_ns;
    int64_t next_poll_ns;
} prof_loop_watch;

/*
 * Looks at the loop of `tracker` once, from another thread. The look stands for `elapsed_ns`.
 * Returns the mean time until the next.
 */
int64_t prof_loop_watch_look(prof_loop_watch *watch, prof_tracker *tracker, int64_t elapsed_ns);

#endif
