/*
 * Samples are numbered, and each overwrites the one RING before it. Those whose connections hash
 * alike form a chain from the newest to the oldest, which ends where a number no longer matches.
 * Whoever swaps an entry's connection for HELD may touch its sample.
 */
#include "context/pending.h"

#include "capture/captures.h"
#include "capture/record.h"

#define RING 4096
#define HELD UINT64_MAX

/* In place of a serial: the sample has its tags, and no later request may claim it. */
#define TAGGED 1

/* How many of a chain's newest entries a sample may be merged with. */
#define MERGE_REACH 4

typedef struct {
    _Atomic uint64_t connection; /* 0 once it is resolved */
    _Atomic uint32_t number;
    _Atomic uint32_t older;
    prof_pending_sample sample;
} entry;

_Atomic uint32_t prof_pending_buckets[1 << PROF_PENDING_BUCKET_BITS];
static entry ring[RING];
static _Atomic uint32_t last_number;

static _Atomic uint32_t *bucket_of(uint64_t connection)
{
    return &prof_pending_buckets[prof_hash_index(connection, PROF_PENDING_BUCKET_BITS)];
}

static entry *entry_at(uint32_t number)
{
    return number != 0 && ring[number % RING].number == number ? &ring[number % RING] : NULL;
}

static bool hold(entry *each, uint64_t connection)
{
    return each->connection == connection &&
           atomic_compare_exchange_strong(&each->connection, &connection, HELD);
}

/* A long wait is sampled again and again, and would fill the ring. */
static bool merge(uint64_t connection, const prof_pending_sample *sample)
{
    entry *each = sample->move == NULL ? entry_at(*bucket_of(connection)) : NULL;
    bool is_merged = false;

    for (int i = 0; i < MERGE_REACH && each != NULL && !is_merged; i++) {
        if (hold(each, connection)) {
            is_merged = each->sample.capture == sample->capture &&
                        each->sample.sample == sample->sample &&
                        each->sample.serial == sample->serial && each->sample.move == NULL;
            if (is_merged) {
                each->sample.count += sample->count;
                each->sample.value += sample->value;
            }
            each->connection = connection;
        }
        each = entry_at(each->older);
    }
    return is_merged;
}

static void add(uint64_t connection, const prof_pending_sample *sample)
{
    if (merge(connection, sample)) {
        return;
    }
    uint32_t number = ++last_number;
    entry *added = &ring[number % RING];

    if (atomic_exchange(&added->connection, HELD) != HELD) {
        uint32_t older = *bucket_of(connection);

        added->number = number;
        added->sample = *sample;
        added->connection = connection;
        do {
            added->older = older;
        } while (!atomic_compare_exchange_weak(bucket_of(connection), &older, number));
    }
}

void prof_pending_keep(const prof_work *work, prof_pending_sample *sample)
{
    sample->serial = work->serial;
    if (sample->sample != 0 && (work->connection != 0 || work->serial != 0)) {
        add(work->connection != 0 ? work->connection : work->serial, sample);
    }
}

void prof_pending_claim(uint64_t connection, uint64_t serial)
{
    entry *each = entry_at(*bucket_of(connection));

    for (int i = 0; i < RING && each != NULL; i++, each = entry_at(each->older)) {
        if (hold(each, connection)) {
            each->sample.serial = each->sample.serial != 0 ? each->sample.serial : serial;
            each->connection = connection;
        }
    }
}

static bool chain_has(uint64_t key, uint64_t serial)
{
    entry *each = entry_at(*bucket_of(key));

    for (int i = 0; i < RING && each != NULL; i++, each = entry_at(each->older)) {
        if (each->connection == key && each->sample.serial == serial) {
            return true;
        }
    }
    return false;
}

bool prof_pending_has_request(uint64_t connection, uint64_t serial)
{
    return chain_has(serial, serial) || chain_has(connection, serial);
}

/* Moves `pending` to `tags`, or to `label` if that is NULL. */
static void move(prof_pending_sample *pending, prof_label label, const prof_tags *tags)
{
    prof_capture *capture = prof_capture_pin_running(pending->capture);

    if (capture != NULL) {
        prof_ref to = tags != NULL
                          ? prof_record_with_tags(capture, pending->sample, tags, pending->value)
                          : prof_record_with_label(capture, pending->sample, label);

        if (pending->move != NULL) {
            pending->move(capture, pending, to);
        } else {
            prof_record_move(pending->sample, to, pending->count, pending->value);
        }
        pending->sample = to;
    }
    prof_capture_unpin(capture);
}

/* `to` is 0 if `label` or `tags` are final. */
static void take_all(uint64_t from, uint64_t to, prof_label label, const prof_tags *tags)
{
    uint32_t newest = *bucket_of(from);
    uint32_t newest_left = 0;
    entry *each = entry_at(newest);

    for (int i = 0; i < RING && each != NULL; i++) {
        uint32_t older = each->older;

        if (hold(each, from)) {
            prof_pending_sample pending = each->sample;

            each->connection = 0;
            if (to == 0 || (label != 0 && pending.move == NULL)) {
                move(&pending, label, tags);
            }
            if (to != 0) {
                add(to, &pending);
            } else if (tags == NULL && pending.serial > TAGGED) {
                add(pending.serial, &pending);
            }
        } else if (newest_left == 0 && each->connection != 0) {
            newest_left = each->number;
        }
        each = entry_at(older);
    }
    atomic_compare_exchange_strong(bucket_of(from), &newest, newest_left);
}

PROF_SELDOM void prof_pending_resolve(uint64_t connection, prof_label label)
{
    take_all(connection, 0, label, NULL);
}

void prof_pending_tag(uint64_t connection, uint64_t serial, const prof_tags *tags)
{
    entry *each = entry_at(*bucket_of(connection));

    for (int i = 0; i < RING && each != NULL; i++, each = entry_at(each->older)) {
        if (hold(each, connection)) {
            if (each->sample.serial == serial) {
                move(&each->sample, 0, tags);
                each->sample.serial = TAGGED;
            }
            each->connection = connection;
        }
    }
    take_all(serial, 0, 0, tags);
}

void prof_pending_transfer(uint64_t from, uint64_t to, prof_label label)
{
    take_all(from, to, label, NULL);
}
