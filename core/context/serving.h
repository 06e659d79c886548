/*
 * Which threads are serving a request, for a sampler in another thread. A thread is listed from its
 * first prof_serving_begin until it exits. Any thread may call these; only one of them blocks.
 */
#ifndef PROF_CONTEXT_SERVING_H
#define PROF_CONTEXT_SERVING_H

#include <sys/types.h>

#include "profiler.h"

#define PROF_MAX_SERVING_THREADS 4096

typedef struct {
    pid_t id;
    uintptr_t stack_top; /* 0 if unknown */
    prof_work work;
} prof_serving_thread;

/* Every listed thread has an index below this, which it keeps. */
size_t prof_serving_span(void);

/* False unless the thread at this index is serving. Exact only if it stands still meanwhile. */
bool prof_serving_read(size_t index, prof_serving_thread *thread);

/*
 * Lets a sampler rest while nothing is served: take a ticket, make sure a little later that no
 * thread serves, then await. That returns the time of the first prof_serving_begin or
 * prof_serving_rouse since the ticket was taken, or of a later one.
 */
uint32_t prof_serving_ticket(void);
int64_t prof_serving_await(uint32_t ticket);
void prof_serving_rouse(void);

/* Whether some thread found no room in the list. */
bool prof_serving_is_incomplete(void);

#endif
