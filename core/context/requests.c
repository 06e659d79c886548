#include "context/requests.h"

#include "base/hash.h"
#include "profiler.h"
#include "worker/sessions.h"

#define TALLY_BITS 10

/* It belongs for ever to the first label that wants it. Others are always counted at once. */
typedef struct {
    _Atomic uint64_t owner; /* the label's complement, since 0 is a label too */
    _Atomic uint32_t counted;
    _Atomic uint32_t delivered;
} tally;

static tally tallies[1 << TALLY_BITS];
static _Atomic int counted_at_once;
static bool has_one_thread;

void prof_requests_init(bool one_thread_serves)
{
    has_one_thread = one_thread_serves;
}

static void deliver(tally *pending)
{
    uint32_t delivered = pending->delivered;
    uint32_t counted;

    while ((counted = pending->counted) != delivered) {
        if (atomic_compare_exchange_strong(&pending->delivered, &delivered, counted)) {
            prof_sessions_count_requests(~pending->owner, counted - delivered);
            return;
        }
    }
}

void prof_requests_deliver(void)
{
    counted_at_once = 0;
    for (size_t i = 0; i < sizeof(tallies) / sizeof(tallies[0]); i++) {
        deliver(&tallies[i]);
    }
}

PROF_SELDOM static void count_at_once(tally *wanted, prof_label label)
{
    uint64_t nobody = 0;

    if (wanted->owner == nobody) {
        atomic_compare_exchange_strong(&wanted->owner, &nobody, ~label);
    }
    if (counted_at_once < PROF_REQUEST_BATCH) {
        counted_at_once++;
    }
    prof_sessions_count_requests(label, 1);
}

/* A locked addition waits for every store before it, which doubles the cost of a label. */
static uint32_t add_one(_Atomic uint32_t *counter)
{
    if (!has_one_thread) {
        return ++*counter;
    }
    uint32_t sum = atomic_load_explicit(counter, memory_order_relaxed) + 1;
    atomic_store_explicit(counter, sum, memory_order_relaxed);
    return sum;
}

void prof_label_count_request(prof_label label)
{
    tally *pending = &tallies[prof_hash_index(label, TALLY_BITS)];

    if (pending->owner != ~label || counted_at_once < PROF_REQUEST_BATCH) {
        count_at_once(pending, label);
    } else if (add_one(&pending->counted) % PROF_REQUEST_BATCH == 0) {
        deliver(pending);
    }
}
