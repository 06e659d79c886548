/*
 * Which threads are serving a request, for a sampler in another thread. A thread is listed from its
 * first prof_serving_begin until it exits. These never block, and any thread may call them.
 */
#ifndef PROF_CAPTURE_SERVING_H
#define PROF_CAPTURE_SERVING_H

#include <sys/types.h>

#include "profiler.h"

#define PROF_MAX_SERVING_THREADS 4096

typedef struct {
    pid_t id;
    uintptr_t stack_top; /* 0 if unknown */
    prof_label label;
    uint64_t connection; /* what the label awaits, or 0 */
} prof_serving_thread;

/* Every listed thread has an index below this, which it keeps. */
size_t prof_serving_span(void);

/* False unless the thread at this index is serving. Exact only if it stands still meanwhile. */
bool prof_serving_read(size_t index, prof_serving_thread *thread);

/* Whether some thread found no room in the list. */
bool prof_serving_is_incomplete(void);

#endif
