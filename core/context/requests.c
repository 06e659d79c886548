#include "context/requests.h"

#include "base/clock.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "context/labels.h"
#include "context/pending.h"
#include "host/host.h"

#define TALLY_BITS 10

/* It belongs for ever to the first label that wants it. Others are always counted at once. */
typedef struct {
    _Atomic uint64_t owner; /* the label's complement, since 0 is a label too */
    _Atomic uint32_t counted;
    _Atomic uint32_t delivered;
} tally;

volatile bool prof_requests_skip_entering;

static tally tallies[1 << TALLY_BITS];
static _Atomic prof_handle captures[PROF_SESSIONS];

/* How many more are counted at once until the next delivery. */
static _Atomic int allowance;
static _Atomic uint32_t batched;
static int64_t busy_until_ns;

void prof_requests_count_in(unsigned index, prof_handle handle)
{
    captures[index] = handle;
}

static void record(prof_label label, int64_t count)
{
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        prof_capture *capture = captures[i] != 0 ? prof_capture_pin(captures[i]) : NULL;

        /* A worker that was held up delivers late, when its segment is in the totals already. */
        if (i == PROF_ACTIVE_SEGMENT && captures[i] != 0 && (capture == NULL || capture->settled)) {
            prof_capture_unpin(capture);
            capture = prof_capture_pin(prof_region.header->active[i]);
        }
        if (capture != NULL) {
            prof_record_requests(capture, label, count);
            prof_capture_unpin(capture);
        }
    }
}

PROF_SELDOM static void deliver(tally *pending)
{
    uint32_t delivered = pending->delivered;
    uint32_t counted;

    while ((counted = pending->counted) != delivered) {
        if (atomic_compare_exchange_strong(&pending->delivered, &delivered, counted)) {
            record(~pending->owner, counted - delivered);
            batched += counted - delivered;
            return;
        }
    }
}

void prof_requests_deliver(void)
{
    for (tally *each = tallies; each < tallies + (1 << TALLY_BITS); each++) {
        if (each->counted != each->delivered) {
            deliver(each);
        }
    }
    /* A worker that stays busy goes on with batches, also if it syncs twice in a row. */
    if (atomic_exchange(&batched, 0) >= PROF_REQUEST_BATCH / 2) {
        busy_until_ns = prof_now() + PROF_SECOND / 2;
    }
    allowance = prof_now() < busy_until_ns ? 0 : PROF_REQUEST_BATCH;
}

PROF_SELDOM static void count_at_once(tally *wanted, prof_label label)
{
    uint64_t nobody = 0;

    if (wanted->owner == nobody) {
        atomic_compare_exchange_strong(&wanted->owner, &nobody, ~label);
    }
    if (allowance > 0) {
        allowance--;
    }
    record(label, 1);
}

/* A locked addition waits for every store before it, which doubles the cost of a label. */
static uint32_t add_one(_Atomic uint32_t *counter)
{
    if (!prof_process.host.has_event_loop) {
        return ++*counter;
    }
    uint32_t sum = atomic_load_explicit(counter, memory_order_relaxed) + 1;
    atomic_store_explicit(counter, sum, memory_order_relaxed);
    return sum;
}

static inline void count(prof_label label)
{
    tally *pending = &tallies[prof_hash_index(label, TALLY_BITS)];

    if (pending->owner != ~label || allowance > 0) {
        count_at_once(pending, label);
    } else if (add_one(&pending->counted) % PROF_REQUEST_BATCH == 0) {
        deliver(pending);
    }
}

static inline void enter(prof_request *request, prof_label label)
{
    if (request->label != label) {
        request->label = label;
        count(label);
    }
}

PROF_SELDOM static void resolve_and_enter(prof_request *request, uint64_t connection,
                                          prof_label label)
{
    prof_pending_resolve(connection, label);
    enter(request, label);
}

/* Every call is a tail call, so that the usual path saves no register. */
void prof_request_enter(prof_request *request, uint64_t connection, prof_label label)
{
    if (prof_requests_skip_entering) {
        request->label = label;
        return;
    }
    prof_label_set(label);
    if (connection != 0) {
        prof_label_remember(connection, label);
    }
    if (connection != 0 && prof_pending_may_exist(connection)) {
        resolve_and_enter(request, connection, label);
    } else {
        enter(request, label);
    }
}

void prof_request_end(prof_request *request, uint64_t connection, prof_label label)
{
    if (request->label == 0 && connection == 0) {
        count(label);
    } else if (request->label == 0) {
        prof_request_enter(request, connection, label);
    }
    if (connection != 0) {
        prof_label_set_pending(connection);
    }
}
