#include "engines/wait/sampler.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/record.h"
#include "engines/wait/inspect.h"
#include "engines/wait/stuck.h"
#include "engines/wait/task.h"
#include "host/host.h"
#include "store/workers.h"

/* A thread that has just gone to sleep on a busy core may have no channel for a few ticks. */
#define NAMING_PATIENCE (100 * PROF_MILLISECOND)

/* At most this fraction of a wait passes without asking /proc whether it goes on. */
#define TRUSTED_PART 10

/* So many rounds with the main thread asleep and never named show that the kernel names none. */
#define ROUNDS_WITHOUT_CHANNEL 5

/* The last wait that a thread was seen in. */
typedef struct {
    prof_wait_id id;
    prof_serving_thread thread;
    prof_ref sample;    /* 0 if there was no room for it */
    int64_t unnamed_ns; /* nonzero while it is not recorded, because its kind is unknown */
    int64_t age_ns;
    int64_t trusted_ns; /* how much longer it may go without a look */
} last_wait;

struct prof_wait_sampler {
    prof_inspector inspector;
    prof_stuck_workers stuck;
    bool noted_no_stacks;
    bool has_channels;
    unsigned rounds_without_channel;
    last_wait last[PROF_MAX_THREADS];
};

prof_wait_sampler *prof_wait_sampler_create(bool only_locks)
{
    prof_wait_sampler *sampler = prof_alloc(1, sizeof(*sampler));

    if (sampler != NULL) {
        sampler->inspector.only_locks = only_locks;
    }
    return sampler;
}

static void record_first(prof_capture *capture, last_wait *last, const prof_trace *trace,
                         int64_t ns)
{
    last->thread.work = trace->work;
    last->sample = prof_trace_record(capture, trace, 1, last->unnamed_ns + ns);
    last->unnamed_ns = 0;
}

static void record_more(prof_capture *capture, last_wait *last, int64_t ns)
{
    prof_counter *values = prof_record_counters(last->sample);
    prof_pending_sample more = {.capture = capture->handle, .sample = last->sample, .value = ns};

    last->age_ns += ns;
    atomic_fetch_add(values != NULL ? &values[PROF_SAMPLE_VALUE] : &capture->lost_value, ns);
    prof_pending_keep(&last->thread.work, &more);
}

static void give_up_naming(const prof_wait_sampler *sampler, prof_capture *capture, last_wait *last)
{
    prof_trace trace;

    if (sampler->inspector.only_locks) {
        *last = (last_wait){0};
    } else {
        prof_wait_without_stack(&trace, &last->thread, PROF_FRAME_WAIT_OTHER);
        record_first(capture, last, &trace, 0);
        if (sampler->has_channels) {
            prof_record_note(capture, "[wait: other] includes waits that the kernel did not name, "
                                      "as happens to short ones on a busy core.");
        }
    }
}

/* When a backend hangs, hundreds of threads wait long, and a look at each would fill a core. */
static bool goes_on_trust(last_wait *last, size_t index, int64_t elapsed_ns)
{
    bool is_trusted = last->trusted_ns > elapsed_ns && prof_inspect_has_not_run(index, last->id);

    last->trusted_ns = is_trusted ? last->trusted_ns - elapsed_ns : 0;
    return is_trusted;
}

/* False if the thread is not serving. */
static bool sample_thread(prof_wait_sampler *sampler, prof_capture *capture, size_t index,
                          int64_t elapsed_ns, int64_t fresh_ns)
{
    last_wait *last = &sampler->last[index];

    if (goes_on_trust(last, index, elapsed_ns)) {
        record_more(capture, last, elapsed_ns);
        return true;
    }
    prof_wait_id known = last->unnamed_ns == 0 ? last->id : (prof_wait_id){0};
    prof_wait wait;
    sampler->inspector.capture = capture;
    prof_inspect_result result = prof_inspect_thread(&sampler->inspector, index, known, &wait);
    bool is_waiting = result != PROF_INSPECT_IDLE && result != PROF_INSPECT_NOTHING;
    bool goes_on = is_waiting && prof_wait_is(wait.id, last->id);
    int64_t ns = goes_on ? elapsed_ns : fresh_ns;

    if (!goes_on && last->unnamed_ns != 0) {
        give_up_naming(sampler, capture, last);
    }
    if (!goes_on && is_waiting) {
        if (ns == 0) {
            return true; /* no round has seen this one */
        }
        *last = (last_wait){.id = wait.id, .thread = wait.thread};
    }
    if (result == PROF_INSPECT_NEW) {
        record_first(capture, last, &wait.trace, ns);
    } else if (result == PROF_INSPECT_SAME) {
        record_more(capture, last, ns);
        last->trusted_ns = last->age_ns / TRUSTED_PART;
    } else if (result == PROF_INSPECT_UNNAMED) {
        last->unnamed_ns += ns;
        if (goes_on && last->unnamed_ns > NAMING_PATIENCE) {
            give_up_naming(sampler, capture, last);
        }
    }
    return result != PROF_INSPECT_IDLE;
}

/* The main thread is asked because it sleeps most: in a threaded server, all the time. */
static void check_channels(prof_wait_sampler *sampler, prof_capture *capture)
{
    prof_channel channel;

    if (sampler->has_channels || sampler->rounds_without_channel == ROUNDS_WITHOUT_CHANNEL ||
        !prof_task_channel(0, prof_self.pid, &channel)) {
        return;
    }
    sampler->has_channels = channel.name[0] != '\0';
    if (!sampler->has_channels && ++sampler->rounds_without_channel == ROUNDS_WITHOUT_CHANNEL) {
        prof_record_note(capture, PROF_NO_CHANNEL_NOTE);
    }
}

static void note_limits(prof_wait_sampler *sampler, prof_capture *capture)
{
    const char *remedy = prof_process.host.dumpable_directive;

    if (sampler->inspector.lost_stacks && !sampler->noted_no_stacks) {
        char note[192] = "Some waits have no stack or location: the kernel does not let a "
                         "worker read /proc/self/task/*/syscall.";

        if (remedy != NULL) {
            snprintf(note, sizeof(note),
                     "Some waits have no stack: the kernel hides a thread's call, and its "
                     "stack did not show it beyond doubt. %s reveals it.",
                     remedy);
        }
        sampler->noted_no_stacks = true;
        prof_record_note(capture, note);
    }
    if (sampler->inspector.doubts_stacks && remedy != NULL) {
        char note[192];

        snprintf(note, sizeof(note),
                 "Some stacks were found by elimination. On arm64, a wait in a raw system call "
                 "can then be shown as a finished call. %s avoids the search.",
                 remedy);
        sampler->inspector.doubts_stacks = false;
        prof_record_note(capture, note);
    }
    if (sampler->inspector.missed_some) {
        sampler->inspector.missed_some = false;
        prof_record_note(capture, "Some waits are missing: a worker could not read /proc. It may "
                                  "be out of file descriptors.");
    }
    if (prof_threads_overflowed()) {
        prof_record_note(capture, "Some waits are missing: a worker has too many threads.");
    }
}

prof_wait_round prof_wait_sampler_run(prof_wait_sampler *sampler, prof_capture *capture,
                                      int64_t elapsed_ns, int64_t fresh_ns)
{
    prof_wait_round round = {.is_quiet = true};

    for (size_t i = 0, span = prof_threads_span(); i < span; i++) {
        round.is_quiet &= !sample_thread(sampler, capture, i, elapsed_ns, fresh_ns);
        round.has_unnamed |= sampler->last[i].unnamed_ns != 0;
    }
    if (prof_process.host.has_event_loop) {
        round.is_quiet &=
            !prof_stuck_sample(&sampler->stuck, capture, sampler->inspector.only_locks);
    }
    if (sampler->inspector.calls_are_forbidden) {
        check_channels(sampler, capture);
    }
    note_limits(sampler, capture);
    return round;
}

void prof_wait_sampler_run_one(prof_wait_sampler *sampler, prof_capture *capture, size_t index,
                               int64_t elapsed_ns, bool is_first)
{
    if (is_first) {
        sampler->last[index] = (last_wait){0};
        sampler->noted_no_stacks = sampler->inspector.lost_stacks = false;
    }
    sample_thread(sampler, capture, index, elapsed_ns, elapsed_ns);
    note_limits(sampler, capture);
}

bool prof_wait_sampler_name(prof_wait_sampler *sampler, prof_capture *capture)
{
    bool has_unnamed = false;

    for (size_t i = 0, span = prof_threads_span(); i < span; i++) {
        if (sampler->last[i].unnamed_ns != 0) {
            sample_thread(sampler, capture, i, 0, 0);
            has_unnamed |= sampler->last[i].unnamed_ns != 0;
        }
    }
    return has_unnamed;
}
