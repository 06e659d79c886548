/* One look at a serving thread, which may wake, move on or exit at any moment. */
#ifndef PROF_ENGINES_WAIT_INSPECT_H
#define PROF_ENGINES_WAIT_INSPECT_H

#include <poll.h>

#include "context/threads.h"
#include "sampling/trace.h"

#define PROF_STACK_COPY_SIZE ((size_t)256 * 1024)

/* One sampler's memory. Zero it, and set `only_locks`. */
typedef struct {
    bool only_locks;
    prof_capture *capture;    /* pinned, for which a look is made */
    bool calls_are_forbidden; /* so stacks are searched for */
    bool lost_stacks;         /* a search found none, or several */
    bool doubts_stacks;       /* a search found one by elimination */
    bool missed_some;         /* /proc could not be read */
    int64_t idle_cpu_ns;      /* an event loop's CPU time when it was last seen waiting for work */
    _Alignas(16) uint8_t stack[PROF_STACK_COPY_SIZE];
} prof_inspector;

/* Tells one wait from every other: a thread cannot leave a wait without using CPU. */
typedef struct {
    pid_t thread;
    int64_t cpu_ns;
} prof_wait_id;

typedef struct {
    prof_wait_id id;
    prof_serving_thread thread;
    struct pollfd polled; /* see prof_blocked_call; of a new wait */
    prof_trace trace;     /* the kind, then the stack */
} prof_wait;

typedef enum {
    PROF_INSPECT_IDLE,
    PROF_INSPECT_NOTHING, /* it is runnable, it moved meanwhile, or it is an idle event loop */
    PROF_INSPECT_NEW,
    PROF_INSPECT_SAME,    /* the wait that is `known`; no frames are written */
    PROF_INSPECT_UNNAMED, /* a later look at this wait may find its kind */
} prof_inspect_result;

/* `index` is below prof_threads_span. Takes the loader's lock for a moment. */
prof_inspect_result prof_inspect_thread(prof_inspector *inspector, size_t index, prof_wait_id known,
                                        prof_wait *wait);

/* Much cheaper than a look, but also true of a thread that has woken and has no core yet. */
bool prof_inspect_has_not_run(size_t index, prof_wait_id known);

/* Makes `trace` a wait of `thread` of which only the kind is known. */
void prof_wait_without_stack(prof_trace *trace, const prof_serving_thread *thread, prof_frame kind);

static inline bool prof_wait_is(prof_wait_id a, prof_wait_id b)
{
    return a.thread == b.thread && a.cpu_ns == b.cpu_ns;
}

#endif
