#include "engines/wait/stuck.h"

#include <string.h>

#include "base/clock.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "engines/wait/kind.h"
#include "profiler.h"
#include "store/workers.h"

/* Workers without an edge-triggered event method look for captures every 50 ms. */
#define TIME_TO_WAKE (120 * PROF_MILLISECOND)

/* The figure that all samplers share for one stuck worker. */
enum {
    LAST_LOOK_NS,
    LAST_WAIT, /* one more than the worker's CPU time during it */
};

static bool list_participant(void *context, const prof_record *record)
{
    prof_stuck_workers *stuck = context;

    if (record->key_size == sizeof(pid_t) && stuck->count < PROF_MAX_STUCK_WORKERS &&
        record->values[PROF_PARTICIPANT_STATE] == PROF_PARTICIPANT_EXPECTED) {
        memcpy(&stuck->workers[stuck->count].pid, record->key, sizeof(pid_t));
        stuck->workers[stuck->count++].participant = record->ref;
    }
    return true;
}

static bool is_expected(prof_ref participant)
{
    prof_counter *values = prof_record_counters(participant);
    return values != NULL && values[PROF_PARTICIPANT_STATE] == PROF_PARTICIPANT_EXPECTED;
}

static prof_counter *counters_of(prof_capture *capture, prof_record_kind kind, const void *key,
                                 size_t key_size)
{
    prof_record_spec spec = {kind, key, key_size, PROF_SAMPLE_VALUES, true};
    return prof_record_counters(prof_table_put(&capture->table, &spec));
}

/* It is recorded under the stuck worker's pid, which prof_record_sample cannot do. */
static void record(prof_capture *capture, pid_t pid, prof_frame kind, bool is_new, int64_t ns)
{
    prof_name unknown = {.text = "[unknown]"};
    prof_sample_key key = {
        .leaf = kind, .label = prof_label_of(&unknown, &unknown), .pid = pid, .thread = pid};
    prof_counter *values = counters_of(capture, PROF_RECORD_SAMPLE, &key, sizeof(key));

    if (values != NULL) {
        values[PROF_SAMPLE_COUNT] += is_new;
        values[PROF_SAMPLE_VALUE] += ns;
    }
    prof_record_note(capture, "Location [unknown] is a worker that was already blocked when the "
                              "capture began. Other workers measured it, so it has no stack.");
}

static void sample_worker(prof_capture *capture, pid_t pid, prof_ref participant, bool only_locks)
{
    prof_stat_key key = {.pid = pid};
    prof_counter *shared = counters_of(capture, PROF_RECORD_STAT, &key, sizeof(key));
    prof_channel channel;

    if (shared == NULL) {
        return;
    }
    int64_t last = shared[LAST_LOOK_NS];
    bool is_blocked = prof_task_channel(pid, pid, &channel) && is_expected(participant);
    int64_t cpu_ns = prof_participant_usage(participant, pid).cpu_ns;
    int64_t now = prof_now();

    /* Whoever moves the time forward accounts for the difference. */
    if (now <= last || !atomic_compare_exchange_strong(&shared[LAST_LOOK_NS], &last, now) ||
        !is_blocked) {
        return;
    }
    if (last == 0) {
        /* If it has used no CPU, it has been in this call all along. */
        last = cpu_ns == 0 ? capture->started_ns : now;
    }
    if (channel.name[0] == '\0' && cpu_ns == 0) {
        prof_record_note(capture, PROF_NO_CHANNEL_NOTE);
    }
    prof_frame kind = prof_kind_of_channel(&channel);
    if (last > 0 && last < now && (!only_locks || kind == PROF_FRAME_WAIT_LOCK)) {
        bool is_new = atomic_exchange(&shared[LAST_WAIT], cpu_ns + 1) != cpu_ns + 1;
        record(capture, pid, kind, is_new, now - last);
    }
}

bool prof_stuck_sample(prof_stuck_workers *stuck, prof_capture *capture, bool only_locks)
{
    if (!stuck->is_listed && capture->started_ns < prof_now() - TIME_TO_WAKE) {
        stuck->is_listed = true;
        prof_table_each(&capture->table, PROF_RECORD_PARTICIPANT, list_participant, stuck);
    }
    for (size_t i = stuck->count; i-- > 0;) {
        pid_t pid = stuck->workers[i].pid;

        if (is_expected(stuck->workers[i].participant) && prof_worker_is_alive(pid)) {
            sample_worker(capture, pid, stuck->workers[i].participant, only_locks);
        } else {
            stuck->workers[i] = stuck->workers[--stuck->count];
        }
    }
    return !stuck->is_listed || stuck->count > 0;
}
