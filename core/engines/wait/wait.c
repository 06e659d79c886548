/*
 * Samples what threads wait for while they serve, from another thread and with no signal.
 *
 * Each capture has a thread in each worker. The thread owns all that it uses and pins the capture
 * for itself, so stopping only tells it to go, and waits for nothing.
 */
#include "engines/engines.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/seccomp.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "context/threads.h"
#include "engines/wait/pace.h"
#include "engines/wait/sampler.h"
#include "unwind/stack.h"

#define DEFAULT_PERIOD (10 * PROF_MILLISECOND)
#define STACK_SIZE ((size_t)256 * 1024)

/* A round that is later than this follows a freeze, and says nothing about the time between. */
#define LONGEST_DELAY (200 * PROF_MILLISECOND)

/* Hundreds of idle prefork children must not wake for every round. */
#define QUIET_ROUNDS 8

#define NAMING_TRIES 4
#define NAMING_PAUSE (PROF_MILLISECOND / 2)

typedef struct {
    prof_wait_sampler *sampler;
    prof_handle handle;
    int64_t period;
    int64_t started_ns;
    _Atomic uint32_t *stops;
    uint32_t stops_at_start;
} assignment;

/* How often each session has stopped; also a futex. */
static _Atomic uint32_t stops[PROF_SESSIONS];

/* False if the session stops first. */
static bool sleep_until(const assignment *job, int64_t due_ns)
{
    return prof_wait_sleep(job->stops, job->stops_at_start, due_ns);
}

static prof_wait_round sample_once(const assignment *job, int64_t elapsed, int64_t pause)
{
    prof_capture *capture = prof_capture_pin_running(job->handle);
    prof_wait_round round = {0};

    if (capture != NULL) {
        round = prof_wait_sampler_run(job->sampler, capture, elapsed,
                                      elapsed - pause > LONGEST_DELAY ? pause : elapsed);
    }
    prof_capture_unpin(capture);
    return round;
}

static void name_waits(const assignment *job, int64_t until_ns)
{
    bool has_unnamed = true;

    for (int i = 0; i < NAMING_TRIES && has_unnamed; i++) {
        int64_t due = prof_now() + NAMING_PAUSE;
        if (due >= until_ns || !sleep_until(job, due)) {
            return;
        }
        prof_capture *capture = prof_capture_pin_running(job->handle);
        has_unnamed = capture != NULL && prof_wait_sampler_name(job->sampler, capture);
        prof_capture_unpin(capture);
    }
}

/*
 * Sleeps until a thread serves, and returns when the last skipped round would have been. Starting
 * afresh instead would miss the beginning of every request that ends a rest.
 */
static int64_t rest(const assignment *job, uint32_t ticket, int64_t last)
{
    int64_t roused = prof_serving_await(ticket);
    int64_t recent = roused - QUIET_ROUNDS * job->period;

    last = last > recent ? last : recent;
    while (last + prof_wait_pause(job->period, last) < roused) {
        last += prof_wait_pause(job->period, last);
    }
    return last;
}

static void sample_until_stopped(const assignment *job)
{
    int64_t last = job->started_ns;
    unsigned quiet_rounds = 0;
    uint32_t ticket = 0;

    while (sleep_until(job, last + prof_wait_pause(job->period, last))) {
        int64_t now = prof_now();
        prof_wait_round round = sample_once(job, now - last, prof_wait_pause(job->period, last));

        last = now;
        quiet_rounds = round.is_quiet ? quiet_rounds + 1 : 0;
        if (round.has_unnamed) {
            name_waits(job, last + prof_wait_pause(job->period, last));
        } else if (quiet_rounds == QUIET_ROUNDS) {
            ticket = prof_serving_ticket();
        } else if (quiet_rounds > QUIET_ROUNDS) {
            last = rest(job, ticket, last);
            quiet_rounds = 0;
        }
    }
}

static void *run(void *data)
{
    assignment *job = data;

    pthread_setname_np(pthread_self(), "profiler-wait");
    prof_wait_ask_for_short_slices();
    sample_until_stopped(job);
    prof_free(job->sampler);
    prof_free(job);
    return NULL;
}

static void note_if_stacks_are_refused(prof_capture *capture)
{
    char byte = 0;

    if (prof_copy_memory((uintptr_t)&byte, &byte, 1) == 0) {
        prof_record_note(capture,
                         "These waits have no stack beyond their innermost function: the "
                         "kernel refuses process_vm_readv. Allow it in the seccomp filter.");
    }
}

static bool start(prof_session *session)
{
    assignment *job = prof_alloc(1, sizeof(*job));
    prof_wait_sampler *sampler =
        prof_wait_sampler_create(session->settings.event == PROF_EVENT_LOCK);

    note_if_stacks_are_refused(session->capture);
    if (job != NULL && sampler != NULL) {
        *job = (assignment){
            .sampler = sampler,
            .handle = session->handle,
            .period = session->settings.period,
            .started_ns = prof_now(),
            .stops = &stops[session->index],
            .stops_at_start = stops[session->index],
        };
        if (prof_thread_spawn(run, job, STACK_SIZE)) {
            return true;
        }
    }
    prof_free(sampler);
    prof_free(job);
    prof_record_note(session->capture,
                     "A worker was not sampled: it could not start a thread. Raise "
                     "its limit on memory or tasks (TasksMax= in systemd).");
    return false;
}

static void stop(prof_session *session)
{
    stops[session->index]++;
    prof_wait_wake(&stops[session->index]);
    prof_serving_rouse();
}

static bool check(prof_settings *settings, prof_error *error)
{
    char text[16];

    if (settings->period == 0) {
        settings->period = DEFAULT_PERIOD;
    }
    if (!prof_proc_read(0, prof_thread_id(), "stat", text, sizeof(text))) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "waits are sampled through /proc/self/task, which this worker cannot read");
        return prof_hint(error, "Mount /proc where the workers run, inside their chroot or "
                                "container too. event=cpu works without it.");
    }
    return PROF_SECCOMP_CHECK(process_vm_readv, error);
}

const prof_engine prof_wait_engine = {
    .name = "wait",
    .events = PROF_EVENT_BIT(PROF_EVENT_BLOCK) | PROF_EVENT_BIT(PROF_EVENT_LOCK),
    .is_default = true,
    .check = check,
    .start = start,
    .stop = stop,
};
