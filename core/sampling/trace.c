#include "sampling/trace.h"

#include "base/thread.h"
#include "capture/record.h"
#include "context/labels.h"
#include "context/tags.h"
#include "context/threads.h"
#include "host/host.h"
#include "scripts/walk.h"
#include "store/workers.h"
#include "unwind/unwind.h"

/* The most that lie between `return_address` and the unwinder, even without inlining. */
#define OWN_FRAMES 14

/* A walk with script frames takes about 12 kB, and more without optimisation. */
#define WALK_ROOM ((size_t)32 * 1024)

/* A runtime puts its frames before the native frame that runs them, or in its place. */
static bool is_from_runtime(prof_frame frame)
{
    return prof_frame_kind_of(frame) == PROF_SCRIPT_FRAME ||
           (frame >= PROF_FRAME_JIT_PCRE && frame < PROF_FRAME_MARKER_END);
}

static size_t walk_from_caller(uintptr_t return_address, prof_frame *frames, prof_held *held,
                               prof_walk_hook *hook)
{
    prof_frame first = prof_unwind_locate(return_address - 1);
    size_t depth = prof_unwind_here(0, frames, held, hook);

    for (size_t own = 0; own < depth && own <= OWN_FRAMES; own++) {
        if (frames[own] == first || is_from_runtime(frames[own])) {
            memmove(frames, frames + own, (depth - own) * sizeof(*frames));
            return depth - own;
        }
    }
    frames[0] = first;
    frames[1] = PROF_FRAME_UNWIND_STOPPED;
    return 2;
}

static size_t walk_with(prof_walk_hook *hook, const prof_trace_source *source, prof_frame *frames,
                        prof_held *held)
{
    const prof_blocked_thread *blocked = source->blocked;

    if (source->signal_context != NULL) {
        return prof_unwind_signal(source->signal_context, frames, held, hook);
    }
    if (source->return_address != 0) {
        return walk_from_caller(source->return_address, frames, held, hook);
    }
    if (blocked != NULL && blocked->pc != 0) {
        return prof_unwind_copy(blocked->pc, blocked->copy.address, blocked->fp,
                                blocked->copy.bytes, blocked->copy.size, frames, held, hook);
    }
    frames[0] = PROF_FRAME_UNWIND_STOPPED;
    return 1;
}

/* Not inlined, so that a worker without scripts needs no stack for them. */
__attribute__((noinline)) static size_t walk_with_scripts(prof_capture *capture, pid_t thread,
                                                          const prof_trace_source *source,
                                                          prof_frame *frames, prof_held *held)
{
    prof_scripts_hook scripts;

    prof_scripts_hook_init(&scripts, &capture->table, thread, source->blocked != NULL);
    return walk_with(&scripts.hook, source, frames, held);
}

/* Tells whether `sp` is in the thread's own stack, and close to its guard page. */
static bool is_near_guard(uintptr_t sp)
{
    return prof_stack_above(sp).size > 0 && prof_stack_above(sp - WALK_ROOM).size == 0;
}

static void walk(prof_trace *trace, prof_capture *capture, const prof_trace_source *source,
                 prof_held *held)
{
    prof_frame *frames = trace->frames + trace->depth;

    trace->is_for_one_capture = prof_runtimes.readable_count > 0 && capture != NULL &&
                                !is_near_guard((uintptr_t)__builtin_frame_address(0));
    trace->depth += trace->is_for_one_capture
                        ? walk_with_scripts(capture, trace->thread, source, frames, held)
                        : walk_with(NULL, source, frames, held);
}

/* A server without an event loop frees a request in the thread that serves it. */
static prof_holder holder_of(const prof_trace *trace, const prof_trace_source *source)
{
    return prof_process.host.has_event_loop && trace->thread != prof_self.pid ? PROF_HELD_BY_THREAD
           : source->blocked != NULL ? PROF_HELD_BY_BLOCKED_LOOP
                                     : PROF_HELD_BY_LOOP;
}

static void take_tags(prof_trace *trace, const prof_trace_source *source)
{
    prof_tags_peek(holder_of(trace, source), &trace->work, &trace->tags);

    /* If the thread has woken and ended the request, they may be any memory. */
    if (trace->work.serial != 0 && source->blocked != NULL && !prof_process.host.has_event_loop &&
        !prof_serving_has(trace->work.request)) {
        trace->work.serial = 0;
    }
}

/* An event loop does not say whose work it does: the adapter reads that from the stack. */
__attribute__((noinline)) static void walk_event_loop(prof_trace *trace, prof_capture *capture,
                                                      const prof_trace_source *source)
{
    prof_held held;

    held.count = 0;
    held.call_result = 0;
    held.holder = holder_of(trace, source);
    walk(trace, capture, source, &held);
    trace->work = (prof_work){0};
    trace->holds_work = prof_process.host.find_work(&held, &trace->work);
    if (trace->work.connection != 0) {
        trace->work.label = prof_label_last_on(trace->work.connection);
    }
}

bool prof_trace_has_room(void)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);

    return prof_stack_above(sp).size > 0 ? !is_near_guard(sp)
                                         : prof_runtimes_stack_room(sp) >= WALK_ROOM;
}

void prof_trace_take(prof_trace *trace, prof_capture *capture, const prof_trace_source *source)
{
    const prof_blocked_thread *blocked = source->blocked;

    trace->thread = blocked != NULL ? blocked->id : prof_thread_id();
    trace->holds_work = false;
    trace->follow = NULL;
    trace->frames[0] = source->leaf;
    trace->depth = source->leaf != 0;

    if (prof_process.host.find_work != NULL) {
        walk_event_loop(trace, capture, source);
    } else {
        walk(trace, capture, source, NULL);
        if (source->signal_context != NULL) {
            prof_label_recognize_listener(trace->frames, trace->depth);
        }
        trace->work = blocked != NULL ? blocked->work : prof_work_of(&prof_own_thread);
    }
    take_tags(trace, source);
    if (trace->depth > PROF_MAX_DEPTH) {
        trace->depth = PROF_MAX_DEPTH;
        trace->frames[PROF_MAX_DEPTH - 1] = PROF_FRAME_TRUNCATED;
    }
}

prof_ref prof_trace_record(prof_capture *capture, const prof_trace *trace, int64_t count,
                           int64_t value)
{
    prof_observation seen = {
        trace->frames,
        trace->depth,
        trace->work.label,
        trace->thread,
        count,
        value,
        trace->work.serial != 0 ? &trace->tags : NULL,
    };
    prof_pending_sample recorded = {.capture = capture->handle, .count = count, .value = value};

    if (trace->follow != NULL) {
        recorded.sample = prof_record_allocation(capture, &seen);
        trace->follow(trace, &recorded);
    } else {
        recorded.sample = prof_record_sample(capture, &seen);
    }
    prof_pending_keep(&trace->work, &recorded);
    return recorded.sample;
}

__attribute__((noinline)) void prof_trace_signal(prof_capture *capture, const void *context,
                                                 int64_t value)
{
    prof_trace trace;

    prof_trace_take(&trace, capture, &(prof_trace_source){.signal_context = context});
    prof_trace_record(capture, &trace, 1, value);
}

size_t prof_call_find(const prof_blocked_call *call, uintptr_t function)
{
    prof_frame entry = function != 0 ? prof_unwind_locate(function) : PROF_FRAME_JIT;

    for (size_t i = 0; i < call->depth && entry != PROF_FRAME_JIT; i++) {
        if (prof_frame_object(call->frames[i]) == prof_frame_object(entry) &&
            call->frames[i] >= entry && prof_unwind_function_holds(function, call->frames[i])) {
            return i + 1;
        }
    }
    return 0;
}

bool prof_is_event_function(uintptr_t return_address)
{
    return prof_unwind_function_holds(prof_process.host.event_function,
                                      prof_unwind_locate(return_address - 1));
}
