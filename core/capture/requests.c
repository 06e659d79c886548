#include "capture/requests.h"

#include "base/hash.h"
#include "capture/lanes.h"
#include "profiler.h"

#define TALLY_BITS 10

/* It belongs for ever to the first label that wants it. Others are always counted at once. */
typedef struct {
    _Atomic uint64_t owner; /* the label's complement, since 0 is a label too */
    _Atomic int64_t count;
} tally;

static tally tallies[1 << TALLY_BITS];
static _Atomic int counted_at_once;

static void deliver(tally *pending)
{
    int64_t count = atomic_exchange(&pending->count, 0);

    if (count > 0) {
        prof_lanes_count_requests(~pending->owner, count);
    }
}

void prof_requests_deliver(void)
{
    counted_at_once = 0;
    for (size_t i = 0; i < sizeof(tallies) / sizeof(tallies[0]); i++) {
        if (atomic_load_explicit(&tallies[i].count, memory_order_relaxed) != 0) {
            deliver(&tallies[i]);
        }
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
    prof_lanes_count_requests(label, 1);
}

void prof_label_count_request(prof_label label)
{
    tally *pending = &tallies[prof_hash_index(label, TALLY_BITS)];

    if (pending->owner != ~label || counted_at_once < PROF_REQUEST_BATCH) {
        count_at_once(pending, label);
    } else if (atomic_fetch_add(&pending->count, 1) >= PROF_REQUEST_BATCH) {
        deliver(pending);
    }
}
