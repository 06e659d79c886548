#include "stats/draining.h"

#include <string.h>

#include "base/clock.h"
#include "context/threads.h"
#include "host/host.h"
#include "store/workers.h"

#define REPORT_PERIOD PROF_SECOND

/* PROF_RECORD_DRAINING: the key is a worker's pid, as an int32_t. */
enum {
    SINCE,
    LABEL,
    CONNECTIONS,
    REQUESTS,
    UPGRADED,
    VALUES,
};

typedef struct {
    prof_drain drain;
    int32_t lead; /* of `drain.label`, in Boyer and Moore's majority vote */
} tally;

/* Does nothing if the slot has changed hands, or is draining already. */
static bool mark(prof_worker_slot *slot, int64_t generation)
{
    return generation > 0 && atomic_compare_exchange_strong(&slot->generation, &generation,
                                                            -prof_clock_read(CLOCK_REALTIME));
}

bool prof_draining_has_successor(void)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        if (prof_workers_pid(i) != 0 &&
            prof_region.workers[i].generation > prof_process.configured_ns) {
            return true;
        }
    }
    return false;
}

/* A blocked worker cannot say that it was replaced, and prefork does not tell a busy child. */
static void compare_generations(prof_worker_slot *own)
{
    int64_t generation = prof_process.configured_ns;
    bool has_marked = false;

    own->holders.connections = own->holders.requests = own->holders.upgraded = -1;
    own->holders.label = 0;
    own->generation = generation;
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        int64_t other = prof_workers_pid(i) != 0 ? prof_region.workers[i].generation : 0;
        if (other < generation) {
            has_marked |= mark(&prof_region.workers[i], other);
        } else if (other > generation) {
            mark(own, generation);
        }
    }
    if (has_marked) {
        prof_region_announce();
    }
}

void prof_worker_drain(void)
{
    if (prof_self.slot != NULL && mark(prof_self.slot, prof_process.configured_ns)) {
        prof_region_announce();
    }
}

static void count_request(tally *sum, prof_label label)
{
    sum->drain.requests++;
    sum->drain.label = sum->lead == 0 ? label : sum->drain.label;
    sum->lead += sum->drain.label == label ? 1 : -1;
}

static void count_connection(void *context, const prof_connection *connection)
{
    tally *sum = context;

    sum->drain.connections++;
    sum->drain.upgraded += connection->is_upgraded;
    if (connection->has_request) {
        count_request(sum, connection->label);
    }
}

static void publish_holders(prof_worker_slot *own)
{
    tally sum = {0};
    prof_serving_thread thread;

    if (prof_process.host.each_connection != NULL) {
        prof_process.host.each_connection(count_connection, &sum);
    } else {
        sum.drain.connections = sum.drain.upgraded = -1;
        for (size_t i = 0; i < prof_threads_span(); i++) {
            if (prof_serving_read(i, &thread)) {
                count_request(&sum, thread.work.connection == 0 ? thread.work.label : 0);
            }
        }
    }
    own->holders.label = sum.drain.label;
    own->holders.connections = sum.drain.connections;
    own->holders.requests = sum.drain.requests;
    own->holders.upgraded = sum.drain.upgraded;
}

int64_t prof_draining_sync(void)
{
    static prof_worker_slot *compared;
    static int64_t next_ns;
    prof_worker_slot *own = prof_self.slot;

    if (own == NULL) {
        return PROF_NEVER;
    }
    if (own != compared) {
        compared = own;
        compare_generations(own);
    }
    if (own->generation >= 0) {
        return PROF_NEVER;
    }
    if (prof_now() >= next_ns) {
        publish_holders(own);
        next_ns = prof_now() + REPORT_PERIOD;
    }
    return next_ns;
}

bool prof_draining_read(uint32_t index, prof_drain *drain)
{
    prof_worker_slot *slot = &prof_region.workers[index];
    int64_t generation = slot->generation;

    *drain = (prof_drain){
        .since_unix_ns = generation < 0 && generation != INT64_MIN ? -generation : 0,
        .label = slot->holders.label,
        .connections = slot->holders.connections,
        .requests = slot->holders.requests,
        .upgraded = slot->holders.upgraded,
        .pid = prof_workers_pid(index),
    };
    return drain->pid != 0 && drain->since_unix_ns != 0;
}

void prof_draining_record(prof_capture *capture)
{
    prof_drain drain;
    prof_record_spec spec = {.kind = PROF_RECORD_DRAINING,
                             .key = &drain.pid,
                             .key_size = sizeof(drain.pid),
                             .value_count = VALUES};

    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        prof_counter *values = prof_draining_read(i, &drain) && prof_worker_is_alive(drain.pid)
                                   ? prof_record_counters(prof_table_put(&capture->table, &spec))
                                   : NULL;
        if (values != NULL) {
            values[LABEL] = (int64_t)drain.label;
            values[CONNECTIONS] = drain.connections;
            values[REQUESTS] = drain.requests;
            values[UPGRADED] = drain.upgraded;
            values[SINCE] = drain.since_unix_ns;
        }
    }
}

bool prof_drain_of_record(const prof_record *record, prof_drain *drain)
{
    *drain = (prof_drain){
        .since_unix_ns = record->values[SINCE],
        .label = (uint64_t)record->values[LABEL],
        .connections = (int32_t)record->values[CONNECTIONS],
        .requests = (int32_t)record->values[REQUESTS],
        .upgraded = (int32_t)record->values[UPGRADED],
    };
    memcpy(&drain->pid, record->key, sizeof(drain->pid));
    return record->key_size == sizeof(drain->pid) && drain->since_unix_ns > 0;
}
