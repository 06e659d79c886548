#include "engines/latency/tracker.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "engines/latency/stacks.h"
#include "engines/latency/states.h"
#include "host/host.h"

/* The kernel times a socket's data in ticks, so a shorter wait in it may be none. */
#define LEAST_QUEUEING (12 * PROF_MILLISECOND)
#define QUEUE_DRAINING (50 * PROF_MILLISECOND)

/* So many requests in a row that have not waited show that the queue is gone. */
#define QUEUE_IS_EMPTY 3

/* A server's start time is cut to milliseconds, and was read a little before the request. */
#define START_ROUNDING (PROF_MILLISECOND * 5 / 4)

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

int64_t prof_socket_arrival(int socket, int64_t now)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);

    return socket >= 0 && getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0
               ? now - info.tcpi_last_data_recv * PROF_MILLISECOND
               : PROF_NEVER;
}

static int64_t start_of(const prof_tracker *tracker, const prof_request_info *request)
{
    bool is_exact =
        prof_process.host.has_event_loop &&
        (uint64_t)(request->entered_unix_ns - request->started_unix_ns) < START_ROUNDING;

    return (is_exact ? request->entered_unix_ns : request->started_unix_ns) -
           tracker->unix_offset_ns;
}

/* Returns `now`, or the end of the capture if that is past. The region may hold any number. */
static int64_t within_capture(const prof_tracker *tracker, int64_t now)
{
    return tracker->is_snapshot ? now : least(now, most(0, tracker->capture->stop_ns));
}

/* Returns how much of the time `from` to `until` the event loop was held up. */
static int64_t stalled(const prof_tracker *tracker, int64_t from, int64_t until)
{
    int64_t due = tracker->due_ns;
    int64_t sum = until - due > PROF_LEAST_STALL ? most(0, until - most(from, due)) : 0;

    for (size_t i = 0; i < tracker->stall_count && i < PROF_STALLS_KEPT; i++) {
        sum += most(0, least(until, tracker->stalls[i].until_ns) -
                           most(from, tracker->stalls[i].from_ns));
    }
    return sum;
}

/* Returns the row of `request`, or NULL. It drops one that an earlier request with its id left. */
static prof_flight *find(prof_tracker *tracker, const prof_request_info *request)
{
    prof_flight *flight = prof_flights_find(&tracker->flights, request->work.request);

    if (flight == NULL || flight->started_unix_ns == request->started_unix_ns) {
        return flight;
    }
    if (flight->started_unix_ns == 0 &&
        flight->sampled_ns + tracker->unix_offset_ns >=
            most(request->started_unix_ns, request->entered_unix_ns)) {
        flight->started_unix_ns = request->started_unix_ns;
        return flight;
    }
    prof_flights_remove(&tracker->flights, flight);
    return NULL;
}

static prof_flight *add(prof_tracker *tracker, const void *id, int64_t started_unix_ns)
{
    prof_flight *flight = prof_flights_add(&tracker->flights, id);

    if (flight != NULL) {
        flight->started_unix_ns = started_unix_ns;
        flight->pass = tracker->pass.number;
    }
    return flight;
}

/*
 * Charges the time before `until` that `flight` spent queued or ready behind a held-up loop.
 * Returns what is left for its states.
 */
static int64_t divide(prof_tracker *tracker, prof_flight *flight, const prof_request_info *request,
                      int64_t until, bool ends)
{
    bool is_first = flight->divided_until_ns == 0;
    int64_t from = !is_first              ? flight->divided_until_ns
                   : tracker->is_snapshot ? start_of(tracker, request)
                                          : most(start_of(tracker, request), tracker->began_ns);
    int64_t ready = 0;

    if (!prof_process.host.has_event_loop) {
        int64_t queued = least(until, request->entered_unix_ns - tracker->unix_offset_ns) - from;
        ready = request->entered_unix_ns != 0 && queued > PROF_LEAST_STALL ? queued : 0;
    } else if (!is_first) {
        ready =
            flight->ready_ns < until ? stalled(tracker, most(from, flight->ready_ns), until) : 0;
    } else if (ends) {
        ready = stalled(tracker, from, until);
    } else if (request->entered_unix_ns != 0) {
        ready = stalled(tracker, from, request->entered_unix_ns - tracker->unix_offset_ns);
    }
    /* A stall of its own is measured twice, each time to within a period or so. */
    if (flight->own_ns > 0 && (ends || !is_first)) {
        ready = ready - flight->own_ns > 2 * tracker->period ? ready - flight->own_ns : 0;
    }
    prof_flights_charge(&tracker->flights, flight, tracker->ready_stack, ready, ready > 0);

    int64_t rest = most(0, until - from - flight->own_ns - ready);
    flight->divided_until_ns = most(until, from);
    flight->own_ns = 0;
    return rest;
}

/* Tells whether to keep a short request that only a sample of its thread has seen. */
static bool is_fair_sample(const prof_tracker *tracker, int64_t own_ns, int64_t rest_ns,
                           int64_t now)
{
    uint64_t interval = (uint64_t)tracker->pass.interval_ns;

    /* Where looks are rarer than such samples, to keep them all would outweigh the states. */
    return own_ns > 2 * tracker->period || interval == 0 ||
           (rest_ns <= 2 * tracker->period &&
            prof_hash_word(0, (uint64_t)now) % interval < (uint64_t)tracker->period);
}

/*
 * A sample of its thread stands for a period, which a short request did not take. Cuts that down to
 * the time since the loop turned to `request`: from the turn's start until then, it was ready.
 */
static void shrink_own_time(prof_tracker *tracker, prof_flight *flight,
                            const prof_request_info *request, int64_t until)
{
    int64_t start = start_of(tracker, request);
    int64_t entered = most(start, request->entered_unix_ns - tracker->unix_offset_ns);

    if (flight->own_ns > until - start && flight->part_count == 1 &&
        until - start < 2 * tracker->period && until > entered) {
        prof_flights_set_only_part(&tracker->flights, flight, until - entered);
        prof_flights_charge(&tracker->flights, flight, tracker->ready_stack, entered - start, 0);
        flight->own_ns = until - start;
    }
}

PROF_SELDOM static void count_with_parts(prof_tracker *tracker, prof_flight *flight,
                                         prof_request_result result, int64_t until,
                                         int64_t queued_ns)
{
    prof_request_part parts[PROF_MAX_PARTS];
    uint32_t samples[PROF_MAX_PARTS];
    bool was_looked_at = flight->divided_until_ns != 0;
    int64_t own_ns = flight->own_ns;
    bool keeps_parts = true;

    if (!was_looked_at) {
        shrink_own_time(tracker, flight, result.request, until);
    }
    int64_t rest = divide(tracker, flight, result.request, until, true);
    prof_flights_charge(&tracker->flights, flight, tracker->ready_stack, queued_ns, queued_ns > 0);
    if (was_looked_at) {
        /* The last state was over by then if the request has held the loop up since. */
        prof_flights_charge(&tracker->flights, flight, flight->state, own_ns > 2 * rest ? 0 : rest,
                            0);
    } else if (own_ns > 0 && queued_ns == 0 && !is_fair_sample(tracker, own_ns, rest, until)) {
        keeps_parts = false;
    } else if (rest > 2 * tracker->period && flight->part_count > 0) {
        prof_flights_charge(&tracker->flights, flight, tracker->unsampled_stack, rest, 0);
    }
    result.parts = parts;
    result.samples = samples;
    result.part_count = keeps_parts ? prof_flights_parts(&tracker->flights, flight,
                                                         result.covered_ns, parts, samples)
                                    : 0;
    prof_results_add(&tracker->results, &result);
}

/* Counts a request that ends, or with a `status` of 0 is left in flight. `flight` may be NULL. */
static inline prof_flight *count(prof_tracker *tracker, prof_flight *flight,
                                 const prof_request_info *request, int status, int64_t now,
                                 int64_t arrived_ns, const prof_tags *tags)
{
    int64_t start = start_of(tracker, request);
    int64_t first = arrived_ns < start - LEAST_QUEUEING ? arrived_ns : start;
    int64_t from = tracker->is_snapshot ? first : most(first, tracker->began_ns);
    int64_t until = within_capture(tracker, now);
    prof_request_result result = {
        .request = request,
        .status = status,
        .tags = tags,
        .started_unix_ns = first + tracker->unix_offset_ns,
        .duration_ns = least(most(0, now - first), PROF_MAX_AMOUNT),
    };

    result.covered_ns = least(most(0, until - from), result.duration_ns);
    if (!tracker->is_snapshot && first > until && until < now) {
        return flight; /* it came after the capture */
    }
    if (result.duration_ns > 2 * tracker->period) {
        tracker->last_slow_ns = now;
    }
    if (flight == NULL && (first < start || now - start > PROF_LEAST_STALL)) {
        flight = add(tracker, request->work.request, request->started_unix_ns);
    }
    if (flight != NULL) {
        count_with_parts(tracker, flight, result, until, most(0, least(start, until) - from));
    } else {
        prof_results_add(&tracker->results, &result);
    }
    return flight;
}

static inline void end(prof_tracker *tracker, const prof_request_info *request, int status,
                       int64_t now, int64_t arrived_ns, const prof_tags *tags)
{
    prof_flight *flight = tracker->flights.count > 0 ? find(tracker, request) : NULL;

    tracker->ends++;

    /* A snapshot is of those in flight. */
    if ((flight == NULL || !flight->is_counted) && !tracker->is_snapshot) {
        flight = count(tracker, flight, request, status > 0 ? status : -1, now, arrived_ns, tags);
    }
    if (flight != NULL) {
        prof_flights_remove(&tracker->flights, flight);
    }
}

static void add_sample(prof_tracker *tracker, const prof_request_news *news)
{
    const void *id = news->request.work.request;
    prof_flight *flight = prof_flights_find(&tracker->flights, id);

    if (!prof_process.host.has_event_loop) {
        /* The looks weigh such a request's time, and need only the stack. */
        if (flight != NULL) {
            flight->cpu_stack = news->sample.stack;
        }
    } else if (flight != NULL || (flight = add(tracker, id, 0)) != NULL) {
        prof_flights_charge(&tracker->flights, flight, news->sample.stack, news->sample.ns, 1);
        flight->own_ns += news->sample.ns;
        flight->sampled_ns = news->at_ns;
    }
}

PROF_SELDOM static void read_news(prof_tracker *tracker)
{
    prof_request_news news;
    prof_tags tags;

    for (uint32_t i = 0; i < tracker->news.size && prof_news_take(&tracker->news, &news, &tags);
         i++) {
        tracker->quiet_turns = 0;
        if (news.is_end) {
            end(tracker, &news.request, news.end.status, news.at_ns, news.end.arrived_ns, &tags);
        } else {
            add_sample(tracker, &news);
        }
    }
}

/* A request waits in the kernel while the loop is held up, and for as long as that queue lasts. */
PROF_SELDOM static int64_t ask_arrival(prof_tracker *tracker, const prof_request_info *request,
                                       int64_t now)
{
    int64_t start = start_of(tracker, request);
    int64_t arrived = prof_socket_arrival(request->socket, now);

    tracker->probes_arrival = false;
    if (arrived < start - LEAST_QUEUEING) {
        tracker->queued_until_ns = most(tracker->queued_until_ns, start + QUEUE_DRAINING);
        tracker->prompt_requests = 0;
    } else if (now - start < START_ROUNDING && ++tracker->prompt_requests >= QUEUE_IS_EMPTY) {
        tracker->queued_until_ns = least(tracker->queued_until_ns, start);
    }
    return arrived;
}

PROF_SELDOM static void end_in_full(prof_tracker *tracker, const prof_request_info *request,
                                    int status, int64_t now, bool may_have_queued)
{
    read_news(tracker);
    end(tracker, request, status, now,
        may_have_queued ? ask_arrival(tracker, request, now) : PROF_NEVER, NULL);
}

void prof_tracker_end(prof_tracker *tracker, const prof_request_info *request, int status)
{
    int64_t now = prof_now();
    int64_t start = start_of(tracker, request);
    bool may_have_queued = tracker->probes_arrival || now - tracker->due_ns > PROF_LEAST_STALL ||
                           start < tracker->queued_until_ns;

    /* Most are short, lie within the capture and were never seen. They need only a count. */
    if (!may_have_queued && (uint64_t)(now - start) <= PROF_LEAST_STALL &&
        now - start <= 2 * tracker->period && start >= tracker->began_ns &&
        now < tracker->capture->stop_ns && !request->is_upgraded &&
        tracker->news.added == tracker->news.taken &&
        (tracker->flights.count == 0 ||
         prof_flights_find(&tracker->flights, request->work.request) == NULL) &&
        prof_results_add_plain(&tracker->results, request->work.label, now - start)) {
        tracker->ends++;
    } else {
        end_in_full(tracker, request, status, now, may_have_queued);
    }
}

bool prof_tracker_wants_tags(const prof_tracker *tracker, const prof_request_news *end)
{
    size_t index = prof_hash_index((uintptr_t)end->request.work.request, PROF_LOOKED_BITS);
    int64_t start = start_of(tracker, &end->request);

    return tracker->news.tags != NULL && (tracker->looked_ns[index] >= start - PROF_MILLISECOND ||
                                          end->end.arrived_ns < start - LEAST_QUEUEING ||
                                          end->at_ns - start > tracker->results.least_slow_ns);
}

static void look(prof_tracker *tracker, prof_flight *flight, const prof_request_info *request,
                 const prof_request_state *state, int64_t now)
{
    prof_ref stack = prof_state_stack(tracker, flight, state);
    prof_ref before = flight->divided_until_ns != 0 ? flight->state : stack;
    int64_t until = within_capture(tracker, now);
    int64_t rest = divide(tracker, flight, request, until, false);
    int32_t awaited = state->awaited_fd < 0 ? 0 : state->awaited_fd + 1;

    prof_flights_charge(&tracker->flights, flight, before, rest / 2, 0);
    prof_flights_charge(&tracker->flights, flight, stack, rest - rest / 2, 1);
    flight->state = stack;
    if (tracker->news.tags != NULL) {
        tracker->looked_ns[prof_hash_index((uintptr_t)flight->id, PROF_LOOKED_BITS)] = now;
    }
    atomic_store_explicit(&flight->awaited, state->awaits_writing ? -awaited : awaited,
                          memory_order_relaxed);
    atomic_store_explicit(&flight->ready_ns,
                          state->due_in_ns != 0 ? now + most(0, state->due_in_ns) : PROF_NEVER,
                          memory_order_relaxed);
}

void prof_tracker_visit(prof_tracker *tracker, const prof_request_info *request,
                        const prof_request_state *state, int64_t now)
{
    prof_flight *flight = find(tracker, request);

    tracker->quiet_turns = 0;
    if (request->is_upgraded && !tracker->pass.is_last) {
        return;
    }
    flight =
        flight != NULL ? flight : add(tracker, request->work.request, request->started_unix_ns);
    if (flight == NULL) {
        prof_record_note(tracker->capture, "A worker had more requests in flight than it can "
                                           "follow. The time of the others is [unsampled].");
    } else if (flight->is_counted) {
        return;
    } else if (!request->is_upgraded) {
        flight->pass = tracker->pass.number;
        if (now - start_of(tracker, request) > 2 * tracker->period) {
            tracker->last_slow_ns = now;
        }
        look(tracker, flight, request, state, now);
    }
    if (tracker->pass.is_last) {
        flight = count(tracker, flight, request, 0, now, PROF_NEVER, NULL);
    }
    if (tracker->pass.is_last && flight != NULL) {
        flight->is_counted = true;
    }
}

static void note_stall(prof_tracker *tracker, int64_t now)
{
    if (now - tracker->due_ns > PROF_LEAST_STALL) {
        size_t index = tracker->stall_count++ % PROF_STALLS_KEPT;

        tracker->stalls[index].from_ns = tracker->due_ns;
        tracker->stalls[index].until_ns = now;
        tracker->queued_until_ns = now + QUEUE_DRAINING;
        tracker->prompt_requests = 0;
    }
    if (now - tracker->due_ns > 2 * tracker->period) {
        tracker->last_slow_ns = now;
    }
    tracker->due_ns = PROF_NEVER;
    tracker->probes_arrival = true;
}

void prof_tracker_catch_up(prof_tracker *tracker, int64_t now)
{
    note_stall(tracker, now);
    read_news(tracker);
}

void prof_tracker_deliver(prof_tracker *tracker)
{
    read_news(tracker);
    prof_results_write_counts(&tracker->results);
    prof_results_write_slowest(&tracker->results);
}

bool prof_tracker_init(prof_tracker *tracker, prof_capture *capture, const prof_settings *settings)
{
    const prof_host *host = &prof_process.host;

    tracker->capture = tracker->results.capture = capture;
    tracker->results.slower_ns = settings->slower_ns;
    tracker->pace_ns = tracker->period = settings->period;
    tracker->is_snapshot = settings->duration_ns == 0;
    tracker->due_ns = tracker->last_slow_ns = tracker->began_ns = prof_now();
    tracker->unix_offset_ns = prof_clock_read(CLOCK_REALTIME) - tracker->began_ns;
    tracker->queued_until_ns = tracker->began_ns + QUEUE_DRAINING;
    tracker->ready_stack = prof_stack_store(capture, NULL, PROF_STATE_READY, NULL, 0);
    tracker->unsampled_stack = prof_stack_store(capture, NULL, NULL, NULL, 0);
    tracker->news.size = host->main_thread_awaits_signal ? 8192 : 2048;
    tracker->news.cells = prof_alloc(tracker->news.size, sizeof(*tracker->news.cells));
    if (!host->has_event_loop && prof_process.config.label_count > 0 &&
        (tracker->news.tags = prof_alloc(tracker->news.size, sizeof(prof_tags))) == NULL) {
        return false;
    }
    tracker->inspector = prof_alloc(1, sizeof(*tracker->inspector));
    if (tracker->inspector != NULL) {
        tracker->inspector->capture = capture;
    }
    return prof_flights_init(&tracker->flights, host->has_event_loop ? 17 : 14) &&
           tracker->news.cells != NULL && tracker->inspector != NULL;
}

void prof_tracker_free(prof_tracker *tracker)
{
    prof_flights_free(&tracker->flights);
    prof_free(tracker->news.cells);
    prof_free(tracker->news.tags);
    prof_free(tracker->inspector);
}
