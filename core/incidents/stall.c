#include "incidents/stall.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "context/threads.h"
#include "host/host.h"
#include "incidents/stall_record.h"
#include "report/saver.h"
#include "store/workers.h"

#define STACK_SIZE ((size_t)512 * 1024)
#define SYNCS_IN_A_LIMIT 10
#define LONGEST_PAUSE (100 * PROF_MILLISECOND)
#define QUIET_ROUNDS 8
#define EXIT_PATIENCE_MS 100

/* A thread's present request, or the event loop's present turn. */
typedef struct {
    int64_t since_ns;  /* 0 if it is not held */
    prof_stall *stall; /* once it has lasted the limit */
} hold;

static _Atomic int64_t limit_ns;
static _Atomic bool is_stopped;
static _Atomic bool is_in_round;

/* Written by the event loop. */
static _Atomic int64_t due_ns;
static _Atomic int64_t late_due_ns; /* the last promise that it broke by the limit */
static _Atomic int64_t late_until_ns;

/*
 * Updates `held` to the request or turn that began at `since_ns`, which ends the stall of an
 * earlier one. Returns when to look again.
 */
static int64_t follow(hold *held, int64_t since_ns, size_t index)
{
    int64_t limit = limit_ns;

    if (held->since_ns != since_ns) {
        prof_stall_end(held->stall, prof_now());
        *held = (hold){since_ns, NULL};
    }
    if (since_ns == 0 || limit == 0) {
        return PROF_NEVER;
    }
    if (prof_now() < held->since_ns + limit) {
        return held->since_ns + limit;
    }
    if (held->stall == NULL && (held->stall = prof_stall_begin(index, held->since_ns)) == NULL) {
        return prof_now() + limit;
    }
    return prof_stall_sample(held->stall);
}

static int64_t watch_loop(hold *held)
{
    static int64_t ended_due_ns;
    int64_t due = due_ns;
    int64_t late_due = late_due_ns;
    prof_serving_thread thread = {0};
    size_t index = 0;

    while (index < prof_threads_span() &&
           !(prof_serving_read(index, &thread) && thread.id == prof_self.pid)) {
        index++;
    }
    /* If the whole process was stopped or starved, this thread has seen nothing of it. */
    if (late_due != ended_due_ns) {
        bool was_seen = held->stall != NULL && held->since_ns == late_due;

        prof_stall_end(was_seen ? held->stall : prof_stall_begin(index, late_due), late_until_ns);
        held->stall = was_seen ? NULL : held->stall;
        ended_due_ns = late_due;
    }
    return follow(held, due != ended_due_ns ? due : 0, index);
}

static int64_t watch_threads(hold *holds)
{
    int64_t next = PROF_NEVER;
    prof_serving_thread thread;

    for (size_t i = 0, span = prof_threads_span(); i < span; i++) {
        int64_t since_ns = prof_serving_read(i, &thread) ? thread.attached_ns : 0;
        next = prof_earlier(next, follow(&holds[i], since_ns, i));
    }
    return next;
}

static void sleep_until(int64_t ns)
{
    struct timespec until = prof_timespec(ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static void *watch(void *holds)
{
    bool has_loop = prof_process.host.has_event_loop;
    unsigned quiet_rounds = 0;
    uint32_t ticket = 0;

    pthread_setname_np(pthread_self(), "profiler-stall");
    for (is_in_round = true; !is_stopped && prof_region_is_intact(); is_in_round = true) {
        int64_t next = has_loop ? watch_loop(holds) : watch_threads(holds);
        int64_t naming = prof_stalls_name();
        int64_t latest = prof_now() + (limit_ns > 0 ? limit_ns : PROF_SECOND);

        if (has_loop && ((hold *)holds)->stall != NULL) {
            prof_saver_sync(); /* the loop may never return, and this may be the only worker */
        }
        is_in_round = false;
        next = prof_earlier(next, naming);

        /* Hundreds of idle prefork children must not wake for every round. */
        quiet_rounds = next == PROF_NEVER && !has_loop ? quiet_rounds + 1 : 0;
        if (quiet_rounds > QUIET_ROUNDS) {
            prof_serving_await(ticket);
            quiet_rounds = 0;
            continue;
        }
        ticket = quiet_rounds == QUIET_ROUNDS ? prof_serving_ticket() : ticket;
        sleep_until(prof_earlier(next, latest));
    }
    is_in_round = false;
    return NULL;
}

static void start_watcher(void)
{
    hold *holds = prof_alloc(prof_process.host.has_event_loop ? 1 : PROF_MAX_THREADS, sizeof(hold));

    if (holds == NULL || !prof_thread_spawn(watch, holds, STACK_SIZE)) {
        prof_free(holds);
        prof_log(PROF_LOG_WARNING, "pthread_create() failed: this worker's stalls go unnoticed");
    }
}

int64_t prof_stall_sync(void)
{
    static bool has_started;
    int64_t limit = prof_self.slot != NULL ? prof_process.config.stall_ns : 0;
    int64_t now = prof_now();
    int64_t due = due_ns;

    if (due != 0 && now - due >= limit_ns) {
        late_until_ns = now;
        late_due_ns = due;
    }
    limit_ns = limit;
    due_ns = limit > 0 && prof_process.host.has_event_loop
                 ? now + prof_earlier(limit / SYNCS_IN_A_LIMIT, LONGEST_PAUSE)
                 : 0;
    if (limit > 0 && !has_started) {
        has_started = prof_stalls_are_watched = true;
        start_watcher();
    }
    return due_ns != 0 ? due_ns : PROF_NEVER;
}

void prof_stall_stop(void)
{
    is_stopped = true;
    for (int i = 0; i < EXIT_PATIENCE_MS && is_in_round; i++) {
        prof_sleep(PROF_MILLISECOND);
    }
}
