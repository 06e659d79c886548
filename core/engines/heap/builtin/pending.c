#include "engines/heap/builtin/pending.h"

#include "base/thread.h"
#include "capture/record.h"
#include "context/labels.h"

/* Samples are numbered, and each overwrites the one this many before it. */
#define RING 2048

typedef struct {
    _Atomic uint64_t link; /* its own number, then the next one's or 0; all 0 unless it waits */
    _Atomic uint64_t connection;
    _Atomic prof_handle capture;
    _Atomic prof_live_ticket ticket;
    _Atomic int64_t count;
    _Atomic int64_t value;
    _Atomic prof_ref sample;
} chained;

#define SET(field, value) atomic_store_explicit(&(field), (value), memory_order_release)

static chained ring[RING];
static _Atomic uint32_t last_number;
static PROF_THREAD_LOCAL uint32_t chain_ends[PROF_SESSIONS];

/*
 * A free that came first was credited to the old record, and moves along; a later one finds the
 * new record in the live table. Amounts since start never fall, so they stay where they are.
 */
static void move_one(prof_capture *capture, const prof_waiting_sample *pending, prof_label label)
{
    bool stays = prof_capture_is_continuous_heap(capture);
    int64_t count = stays ? 0 : pending->count;
    int64_t value = stays ? 0 : pending->value;
    prof_ref moved = prof_record_relabel(capture, pending->sample, label, count, value);

    if (moved != pending->sample && capture->settings.event == PROF_EVENT_HEAP &&
        !prof_live_move(pending->token, moved)) {
        prof_record_free(capture, moved, count, value);
        prof_record_free(capture, pending->sample, -count, -value);
    }
}

static void move_chain(prof_capture *capture, const prof_waiting_sample *first, prof_label label)
{
    for (uint32_t number = (uint32_t)first->token; number != 0;) {
        chained *next = &ring[number % RING];
        uint64_t link = next->link;
        prof_waiting_sample copy = {.capture = next->capture,
                                    .sample = next->sample,
                                    .count = next->count,
                                    .value = next->value,
                                    .token = next->ticket};

        if (link >> 32 != number || copy.capture != first->capture) {
            return;
        }
        if (atomic_compare_exchange_strong(&next->link, &link, 0)) {
            move_one(capture, &copy, label);
            number = (uint32_t)link;
        }
    }
}

/* False if that chain is another connection's, or has been claimed or overwritten. */
static bool extend(uint32_t end, uint64_t connection, prof_handle capture, uint32_t number)
{
    chained *last = &ring[end % RING];
    uint64_t open = (uint64_t)end << 32;

    return end != 0 && last->connection == connection && last->capture == capture &&
           atomic_compare_exchange_strong(&last->link, &open, open | number);
}

void prof_pending_add(unsigned session, uint64_t connection, const prof_live_item *item,
                      prof_live_ticket ticket)
{
    uint32_t number = ++last_number;
    chained *added = &ring[number % RING];

    SET(added->link, 0);
    SET(added->connection, connection);
    SET(added->capture, item->capture);
    SET(added->ticket, ticket);
    SET(added->count, item->count);
    SET(added->value, item->value);
    SET(added->sample, item->sample);
    SET(added->link, (uint64_t)number << 32);

    if (!extend(chain_ends[session], connection, item->capture, number)) {
        prof_waiting_sample first = {.capture = item->capture, .move = move_chain, .token = number};
        prof_label_keep_waiting(connection, &first);
    }
    chain_ends[session] = number;
}
