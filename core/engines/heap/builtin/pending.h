/*
 * Samples taken before a request's location is known. A handshake makes more of them than a
 * connection has room for in context/labels.h, so those that a thread takes in a row are chained
 * here, and wait there as one. Signal-safe.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_PENDING_H
#define PROF_ENGINES_HEAP_BUILTIN_PENDING_H

#include "engines/heap/builtin/live.h"

/* An item that `session` has been charged for. The ticket is 0 if it is not followed. */
void prof_pending_add(unsigned session, uint64_t connection, const prof_live_item *item,
                      prof_live_ticket ticket);

#endif
