/* prof_tracker_turn: when a tracker looks at the requests in flight, and for how long at a time. */
#include "capture/captures.h"
#include "capture/record.h"
#include "engines/latency/tracker.h"
#include "engines/wait/pace.h"
#include "host/host.h"

#define SLICE (PROF_MILLISECOND * 2 / 5)
#define VISITS_PER_CLOCK_READ 8

/* Passes are so far apart that they take at most this part of a core. */
#define COST_DIVISOR 64

/* Hundreds of idle prefork children must not wake for every period. */
#define QUIET_TURNS 8
#define QUIET_PERIOD (40 * PROF_MILLISECOND)

/* A worker that ends a flood of requests, and none slow for a while, is looked at less often. */
#define FLOOD_INTERVAL (PROF_MILLISECOND / 5)
#define CALM PROF_SECOND
#define CALM_FACTOR 4

typedef struct {
    prof_tracker *tracker;
    int64_t now;
    int64_t deadline_ns;
    unsigned visits;
} slice;

static bool has_time(slice *part)
{
    if (++part->visits % VISITS_PER_CLOCK_READ == 0 || !prof_process.host.has_event_loop) {
        part->now = prof_now();
    }
    return part->now < part->deadline_ns;
}

static bool visit(void *context, const prof_request_info *request, const prof_request_state *state)
{
    slice *part = context;

    prof_tracker_visit(part->tracker, request, state, part->now);
    return has_time(part);
}

/* Drops rows that a sample made after its request's end, or whose end was never told. */
static bool sweep(prof_tracker *tracker, slice *part)
{
    prof_flights *flights = &tracker->flights;

    while (tracker->pass.swept < flights->used && flights->count > 0 && !tracker->pass.is_last) {
        prof_flight *flight = &flights->rows[++tracker->pass.swept];

        if (flight->id != NULL && tracker->pass.number - flight->pass > 2) {
            prof_flights_remove(flights, flight);
        }
        if (tracker->pass.swept % 64 == 0 && !has_time(part)) {
            return false;
        }
    }
    return true;
}

static void open_pass(prof_tracker *tracker, bool is_last)
{
    tracker->pass.number++;
    tracker->pass.is_open = true;
    tracker->pass.is_listed = false;
    tracker->pass.is_last = is_last;
    tracker->pass.cursor = (prof_request_cursor){0};
    tracker->pass.swept = 0;
    tracker->pass.cpu_ns = 0;
}

static void run_slice(prof_tracker *tracker, int64_t now)
{
    /* Only an event loop has to go on with other work. The last slices must beat the grace. */
    int64_t length = !prof_process.host.has_event_loop ? 20 * SLICE
                     : tracker->pass.is_last           ? 2 * SLICE
                                                       : SLICE;
    slice part = {.tracker = tracker, .now = now, .deadline_ns = now + length};
    int64_t cpu_before = prof_clock_read(CLOCK_THREAD_CPUTIME_ID);

    while (!tracker->pass.is_listed && part.now < part.deadline_ns) {
        tracker->pass.is_listed =
            !prof_process.host.each_request(&tracker->pass.cursor, visit, &part);
        part.now = prof_now();
    }
    tracker->pass.is_open = !tracker->pass.is_listed || !sweep(tracker, &part);
    tracker->pass.cpu_ns += prof_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;

    if (!tracker->pass.is_open && !tracker->pass.is_last) {
        int64_t interval = tracker->pass.cpu_ns * COST_DIVISOR;
        bool is_costly = interval > 2 * tracker->period;

        /* One costly pass says little: the first touches the table's pages. */
        if (is_costly && tracker->pass.interval_ns != 0) {
            prof_capture_report_period(tracker->capture,
                                       prof_earlier(interval, tracker->pass.interval_ns));
        }
        tracker->pass.not_before_ns =
            is_costly && tracker->pass.interval_ns != 0
                ? now + prof_wait_pause(prof_earlier(interval, tracker->pass.interval_ns), now)
                : 0;
        tracker->pass.interval_ns = is_costly ? interval : 0;
    }
}

static int64_t choose_pace(prof_tracker *tracker, int64_t now)
{
    bool is_flood = tracker->ends * FLOOD_INTERVAL > now - tracker->last_turn_ns;

    tracker->ends = 0;
    tracker->last_turn_ns = now;
    if (!prof_process.host.has_event_loop) {
        return tracker->quiet_turns > QUIET_TURNS && tracker->period < QUIET_PERIOD
                   ? QUIET_PERIOD
                   : tracker->period;
    }
    if (!is_flood || now - tracker->last_slow_ns < CALM) {
        return tracker->period;
    }
    prof_capture_report_period(tracker->capture, CALM_FACTOR * tracker->period);
    return CALM_FACTOR * tracker->period;
}

int64_t prof_tracker_turn(prof_tracker *tracker, bool is_over)
{
    int64_t now = prof_now();

    if (now < tracker->due_ns && is_over == tracker->pass.is_last) {
        return tracker->due_ns;
    }
    tracker->unix_offset_ns = prof_clock_read(CLOCK_REALTIME) - now;
    tracker->quiet_turns++;
    prof_tracker_catch_up(tracker, now);
    if (is_over ? !tracker->pass.is_last
                : !tracker->pass.is_open && now >= tracker->pass.not_before_ns) {
        open_pass(tracker, is_over);
    }
    if (tracker->pass.is_open) {
        run_slice(tracker, now);
    }
    prof_results_write_counts(&tracker->results);
    if (now >= tracker->next_slowest_ns) {
        tracker->next_slowest_ns = now + PROF_SECOND;
        prof_results_write_slowest(&tracker->results);
    }
    if (is_over && !tracker->pass.is_open) {
        prof_tracker_deliver(tracker);
        return 0;
    }
    tracker->pace_ns = choose_pace(tracker, now);
    tracker->due_ns =
        tracker->pass.is_open ? prof_now() : now + prof_wait_pause(tracker->pace_ns, now);
    return tracker->due_ns;
}
