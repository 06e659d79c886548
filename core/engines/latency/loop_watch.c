#include "engines/latency/loop_watch.h"

#include <poll.h>
#include <stdlib.h>

#include "engines/latency/stacks.h"
#include "store/workers.h"

#define POLL_BATCH 64

/* Polling takes at most this part of the watcher's time. */
#define POLL_COST_DIVISOR 10

static void poll_batch(struct pollfd *fds, prof_flight **flights, size_t count, int64_t ready_ns)
{
    if (count == 0 || poll(fds, count, 0) <= 0) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if ((fds[i].revents & ~POLLNVAL) != 0) {
            flights[i]->ready_ns = ready_ns;
        }
    }
}

/* Marks the requests whose descriptor has become ready while the loop is held up. */
static void poll_awaited(prof_flights *table, int64_t ready_ns)
{
    struct pollfd fds[POLL_BATCH];
    prof_flight *flights[POLL_BATCH];
    size_t count = 0;

    for (uint32_t i = 1, used = table->used; i <= used; i++) {
        int32_t awaited = table->rows[i].awaited;

        if (awaited != 0 && table->rows[i].ready_ns > ready_ns) {
            flights[count] = &table->rows[i];
            fds[count++] = (struct pollfd){abs(awaited) - 1, awaited < 0 ? POLLOUT : POLLIN, 0};
        }
        if (count == POLL_BATCH) {
            poll_batch(fds, flights, count, ready_ns);
            count = 0;
        }
    }
    poll_batch(fds, flights, count, ready_ns);
}

static bool find_loop(prof_loop_watch *watch)
{
    prof_serving_thread thread;

    for (size_t i = 0, span = prof_threads_span(); i < span; i++) {
        if (prof_serving_read(i, &thread) && thread.id == prof_self.pid) {
            watch->thread_index = i;
            return true;
        }
    }
    return false;
}

static void look_at_thread(prof_loop_watch *watch, prof_tracker *tracker, int64_t elapsed_ns)
{
    prof_wait wait;
    int64_t now = prof_now();
    prof_inspect_result result =
        prof_inspect_thread(tracker->inspector, watch->thread_index, watch->wait, &wait);

    if (result == PROF_INSPECT_NEW) {
        watch->wait = wait.id;
        watch->blocked.request.work = wait.trace.work;
        watch->blocked.sample.stack = prof_stack_store(tracker->capture, NULL, PROF_STATE_BLOCKED,
                                                       wait.trace.frames, wait.trace.depth);
    }
    if (result == PROF_INSPECT_NEW || result == PROF_INSPECT_SAME) {
        watch->blocked.at_ns = now;
        watch->blocked.sample.ns += elapsed_ns;

        /* If the queue is full, the time goes with the next sample. */
        if (watch->blocked.request.work.request == NULL ||
            prof_news_add(&tracker->news, &watch->blocked, NULL)) {
            watch->blocked.sample.ns = 0;
        }
    } else if (result == PROF_INSPECT_NOTHING &&
               wait.id.cpu_ns != tracker->inspector->idle_cpu_ns) {
        watch->running_ns += elapsed_ns;
    }
}

int64_t prof_loop_watch_look(prof_loop_watch *watch, prof_tracker *tracker, int64_t elapsed_ns)
{
    int64_t due = tracker->due_ns;

    /* What no signal has claimed within a turn was not one request's. */
    if (due != watch->last_due_ns && watch->running_ns > tracker->pace_ns) {
        watch->running_ns = tracker->pace_ns;
    }
    watch->last_due_ns = due;
    if (find_loop(watch)) {
        look_at_thread(watch, tracker, elapsed_ns);
    }
    int64_t now = prof_now();
    if (now - due > PROF_LEAST_STALL && now >= watch->next_poll_ns) {
        int64_t cpu_before = prof_clock_read(CLOCK_THREAD_CPUTIME_ID);

        poll_awaited(&tracker->flights, now - elapsed_ns / 2);
        watch->next_poll_ns =
            now + (prof_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * POLL_COST_DIVISOR;
    }
    bool is_held_up = now - due > PROF_LEAST_STALL || watch->blocked.at_ns > now - elapsed_ns;
    return is_held_up ? tracker->period : tracker->pace_ns;
}
