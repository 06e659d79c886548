/* Walks a stack, finds whose work it is, and records it: the path of every engine. Signal-safe. */
#ifndef PROF_SAMPLING_TRACE_H
#define PROF_SAMPLING_TRACE_H

#include <sys/types.h>

#include "context/pending.h"
#include "unwind/frame.h"
#include "unwind/stack.h"

/* Another thread of this process, while it is blocked. */
typedef struct {
    pid_t id;
    prof_work work; /* as the thread has set it */
    uintptr_t pc;
    uintptr_t fp;    /* 0 if unknown */
    prof_stack copy; /* of its stack, from the stack pointer upwards; see prof_unwind_copy */
} prof_blocked_thread;

/* Where a walk starts. With none of the first three, there is no stack to walk. */
typedef struct {
    const void *signal_context;
    uintptr_t return_address; /* into the first frame wanted, a few calls above the caller */
    const prof_blocked_thread *blocked;
    prof_frame leaf; /* a marker to put before the stack, or 0 */
} prof_trace_source;

typedef struct prof_trace {
    pid_t thread;
    prof_work work;
    prof_tags tags;  /* they count only if `work` has a serial */
    bool holds_work; /* an event loop's stack held a connection or a request */

    bool is_for_one_capture; /* it may have script frames, which refer to that capture's table */

    /*
     * Set it to record allocations whose frees are known. It gets each one once it is recorded,
     * and fills in `move` and `token`.
     */
    void (*follow)(const struct prof_trace *trace, prof_pending_sample *recorded);

    size_t depth;
    prof_frame frames[PROF_MAX_DEPTH + 1]; /* leaf first */
} prof_trace;

/* Tells whether the caller's stack is its thread's or a runtime's, and has room for a walk. */
bool prof_trace_has_room(void);

/*
 * Fills `trace` with the stack of `source`, and with whose work that is. The names of script frames
 * go into the pinned `capture`; if it is NULL, the stack is native.
 */
void prof_trace_take(prof_trace *trace, prof_capture *capture, const prof_trace_source *source);

/*
 * Adds `count` and `value` to the trace's stack and label in the pinned `capture`, and keeps the
 * sample for its request if that is still to come. Returns what prof_record_sample does.
 */
prof_ref prof_trace_record(prof_capture *capture, const prof_trace *trace, int64_t count,
                           int64_t value);

/* Takes and records one sample of the thread that a signal interrupted. `context` may be NULL. */
void prof_trace_signal(prof_capture *capture, const void *context, int64_t value);

#endif
