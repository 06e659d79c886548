/*
 * Samples that were taken on a connection before its request's location was known. They are
 * recorded at once, and moved when the request arrives. Samples wait for their request's tags in
 * the same way, under its serial in place of a connection. Any thread may call these. Signal-safe.
 */
#ifndef PROF_CONTEXT_PENDING_H
#define PROF_CONTEXT_PENDING_H

#include <stdatomic.h>

#include "base/hash.h"
#include "profiler.h"
#include "store/layout.h"

#define PROF_PENDING_BUCKET_BITS 10

typedef struct prof_pending_sample {
    prof_handle capture;
    prof_ref sample;
    int64_t count;
    int64_t value;
    uint64_t serial; /* of the request whose tags it waits for once it has a location, or 0 */

    /* Unless NULL, moves the sample in place of prof_record_move. `token` is for its use. */
    void (*move)(prof_capture *capture, const struct prof_pending_sample *sample, prof_ref to);
    uint64_t token;
} prof_pending_sample;

/*
 * Keeps `sample` if the location or the tags of `work` are still to come. A few thousand are kept;
 * older ones stay where they were recorded.
 */
void prof_pending_keep(const prof_work *work, prof_pending_sample *sample);

/* Makes the samples of `connection` that are of no request wait for the tags of `serial` too. */
void prof_pending_claim(uint64_t connection, uint64_t serial);

/* Moves the samples of the request `serial` to `tags`, also those still pending on `connection`. */
void prof_pending_tag(uint64_t connection, uint64_t serial, const prof_tags *tags);

/* Tells whether that would move any. */
bool prof_pending_has_request(uint64_t connection, uint64_t serial);

/* Moves the samples of `connection` to `label`. */
void prof_pending_resolve(uint64_t connection, prof_label label);

/* Gives the samples of connection `from` to connection `to`, and to `label` meanwhile if not 0. */
void prof_pending_transfer(uint64_t from, uint64_t to, prof_label label);

extern PROF_INTERNAL _Atomic uint32_t prof_pending_buckets[1 << PROF_PENDING_BUCKET_BITS];

/* False if `connection` certainly has no samples. Cheap enough for every request. */
static inline bool prof_pending_may_exist(uint64_t connection)
{
    return prof_pending_buckets[prof_hash_index(connection, PROF_PENDING_BUCKET_BITS)] != 0;
}

#endif
