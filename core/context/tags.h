/* Reads a request's tags through the adapter. */
#ifndef PROF_CONTEXT_TAGS_H
#define PROF_CONTEXT_TAGS_H

#include "profiler.h"

/*
 * Fills `tags` with what can be read of the unfinished request of `work`, and sets the serial of
 * `work`. Without a label or a request, there are no tags. `holder` is the caller. Signal-safe.
 */
void prof_tags_peek(prof_holder holder, prof_work *work, prof_tags *tags);

/* Fills `tags` with all the values of `request`. Call it only as the adapter ends that request. */
void prof_tags_evaluate(const void *request, prof_tags *tags);

#endif
