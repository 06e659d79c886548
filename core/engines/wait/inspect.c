/*
 * The label, the call and the stack are read one after the other. They belong together only if the
 * thread's CPU clock stood still from before the first until after the last.
 */
#include "engines/wait/inspect.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/loader.h"
#include "base/seccomp.h"
#include "engines/wait/kind.h"
#include "host/host.h"
#include "store/workers.h"
#include "unwind/search.h"

/* For a stack whose top is unknown, such as a fiber's. */
#define BLIND_COPY_SIZE ((size_t)32 * 1024)
#define LARGEST_STACK ((size_t)64 << 20)

#define POLL_FRAME_WORDS 8

typedef struct {
    prof_wait *wait;
    prof_capture *capture;
    prof_blocked_thread thread;
    prof_frame kind;
    prof_blocking_calls calls; /* what a search looks for */
    bool may_eliminate;        /* whether it may find it by elimination */
    bool has_eliminated;
} walk;

static int64_t cpu_of(pid_t thread)
{
    return prof_clock_read(prof_thread_cpu_clock(thread));
}

/* Reads the label last, since the first reading came before that of the clock. */
static bool stood_still(size_t index, prof_wait *wait)
{
    return prof_serving_read(index, &wait->thread) && wait->thread.id == wait->id.thread &&
           cpu_of(wait->id.thread) == wait->id.cpu_ns;
}

bool prof_inspect_has_not_run(size_t index, prof_wait_id known)
{
    prof_serving_thread thread;

    return prof_serving_read(index, &thread) && thread.id == known.thread &&
           cpu_of(known.thread) == known.cpu_ns;
}

static size_t size_to_copy(uintptr_t sp, uintptr_t top)
{
    if (top <= sp || top - sp > LARGEST_STACK) {
        return BLIND_COPY_SIZE;
    }
    return top - sp < PROF_STACK_COPY_SIZE ? top - sp : PROF_STACK_COPY_SIZE;
}

static bool is_event_loop(const prof_wait *wait)
{
    return prof_process.host.event_function != 0 && wait->id.thread == prof_self.pid;
}

static void take_trace(walk *job)
{
    prof_trace_take(&job->wait->trace, job->capture,
                    &(prof_trace_source){.blocked = &job->thread, .leaf = job->kind});
}

/* Runs under the loader's lock. If the thread is still in its call, its libraries are loaded. */
static int walk_copy(struct dl_phdr_info *object, size_t size, void *data)
{
    walk *job = data;

    (void)object;
    (void)size;
    if (cpu_of(job->thread.id) == job->wait->id.cpu_ns) {
        take_trace(job);
    }
    return 1;
}

/* Returns what looks like the first entry for poll in the frame at `sp`, where callers keep it. */
static struct pollfd guess_polled(const prof_stack *copy, uintptr_t sp)
{
    uint64_t word;
    struct pollfd entry;

    for (size_t i = 0; i < POLL_FRAME_WORDS && prof_stack_read(copy, sp + i * sizeof(word), &word);
         i++) {
        memcpy(&entry, &word, sizeof(entry));
        if (entry.fd >= 0 && entry.events != 0 && (entry.events & ~(POLLIN | POLLOUT)) == 0) {
            return entry;
        }
    }
    return (struct pollfd){.fd = -1};
}

/* The same for a copy of all that the stack may hold, in which the thread's place is unknown. */
static int search_copy(struct dl_phdr_info *object, size_t size, void *data)
{
    walk *job = data;
    prof_stack *copy = &job->thread.copy;
    prof_found_call found;

    if (cpu_of(job->thread.id) != job->wait->id.cpu_ns ||
        !prof_search_call(copy, job->calls.functions, job->calls.count, &found) ||
        job->calls.kinds[found.index] == 0 || (found.is_by_elimination && !job->may_eliminate)) {
        return 1;
    }
    job->has_eliminated = found.is_by_elimination;
    size_t unused = found.sp - copy->address;
    *copy = (prof_stack){found.sp, copy->bytes + unused, copy->size - unused};
    job->thread.pc = found.pc;
    job->thread.fp = found.fp;
    job->kind = job->calls.kinds[found.index];
    if (job->kind == PROF_FRAME_WAIT_POLL) {
        job->wait->polled = guess_polled(copy, found.caller_sp);
    }
    return walk_copy(object, size, job);
}

/* Returns where to start copying the stack below `top`. Pages never touched hold no frame. */
static uintptr_t lowest_used(uintptr_t top)
{
    unsigned char is_resident[PROF_STACK_COPY_SIZE / PROF_PAGE_SIZE];
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = (top - PROF_STACK_COPY_SIZE + page_size - 1) & -page_size;

    if (prof_seccomp_try(SYS_mincore) == PROF_SECCOMP_RETURNS &&
        mincore((void *)start, top - start, is_resident) == 0) {
        for (size_t i = 0; start < top && (is_resident[i] & 1) == 0; i++) {
            start += page_size;
        }
    }
    return start;
}

/* Copies the stack below `top`. A short one begins after its guard page. */
static prof_stack copy_below(uintptr_t top, uint8_t *out)
{
    uintptr_t start = top > PROF_STACK_COPY_SIZE ? lowest_used(top) : top;

    while (start < top) {
        size_t size = prof_copy_memory(start, out, top - start);
        if (size == top - start) {
            return (prof_stack){start, out, size};
        }
        start += size + PROF_PAGE_SIZE;
    }
    return (prof_stack){0};
}

/* Gives `wait` the stack that a search finds. False if it has only `kind`, which may be 0. */
static bool search_stack(prof_inspector *inspector, const prof_channel *channel, prof_frame kind,
                         prof_wait *wait)
{
    walk job = {.wait = wait,
                .capture = inspector->capture,
                .thread = {.id = wait->id.thread, .work = wait->thread.work},
                .may_eliminate = prof_channel_leaves_frame(channel)};

    prof_wait_without_stack(&wait->trace, &wait->thread, kind);
    prof_list_blocking_calls(kind, &job.calls);
    job.thread.copy = copy_below(wait->thread.stack_top, inspector->stack);
    prof_loader_each(search_copy, &job);
    inspector->doubts_stacks |= job.has_eliminated && wait->trace.depth > 1;
    return wait->trace.depth > 1;
}

/* For an event loop that polls. Only a whole stack can show that a timer's handler does so. */
static bool waits_for_events(const prof_trace *trace)
{
    bool is_idle = trace->frames[trace->depth - 1] == PROF_FRAME_UNWIND_STOPPED;

    for (size_t i = 0; i < trace->depth && !is_idle; i++) {
        is_idle = prof_unwind_function_holds(prof_process.host.event_function, trace->frames[i]);
    }
    return is_idle && !trace->holds_work;
}

static prof_inspect_result look_at_call(prof_inspector *inspector, size_t index,
                                        const prof_call *call, prof_wait *wait)
{
    walk job = {.wait = wait,
                .capture = inspector->capture,
                .kind = prof_kind_of_call(wait->id.thread, call)};

    prof_call_polled(call, &wait->polled);
    if ((inspector->only_locks && job.kind != PROF_FRAME_WAIT_LOCK) || !stood_still(index, wait)) {
        return PROF_INSPECT_NOTHING;
    }
    /* If it wakes from here on, only the stack is lost, and what was to be read from it. */
    job.thread = (prof_blocked_thread){.id = wait->id.thread, .work = wait->thread.work};
    take_trace(&job);
    size_t size = size_to_copy(call->sp, wait->thread.stack_top);
    job.thread.pc = call->pc;
    job.thread.copy = (prof_stack){call->sp, inspector->stack,
                                   prof_copy_memory(call->sp, inspector->stack, size)};
    prof_loader_each(walk_copy, &job);

    if (is_event_loop(wait)) {
        if (prof_call_polls(call) && waits_for_events(&wait->trace)) {
            inspector->idle_cpu_ns = wait->id.cpu_ns;
            return PROF_INSPECT_NOTHING;
        }
        if (cpu_of(wait->id.thread) != wait->id.cpu_ns) {
            wait->trace.work = (prof_work){0};
        }
    }
    return PROF_INSPECT_NEW;
}

static prof_inspect_result look_at_channel(prof_inspector *inspector, size_t index, bool is_known,
                                           prof_wait *wait)
{
    prof_channel channel;

    if (!prof_task_channel(0, wait->id.thread, &channel) || !stood_still(index, wait)) {
        return PROF_INSPECT_NOTHING;
    }
    if (is_known) {
        return PROF_INSPECT_SAME;
    }
    prof_frame kind = prof_kind_of_channel(&channel);
    bool is_unnamed = channel.name[0] == '\0';

    if (is_event_loop(wait) &&
        (is_unnamed || kind == PROF_FRAME_WAIT_POLL || kind == PROF_FRAME_WAIT_SELECT)) {
        return PROF_INSPECT_NOTHING;
    }
    if (!is_unnamed && inspector->only_locks && kind != PROF_FRAME_WAIT_LOCK) {
        return PROF_INSPECT_NOTHING;
    }
    if (!search_stack(inspector, &channel, is_unnamed ? 0 : kind, wait)) {
        if (is_unnamed) {
            return PROF_INSPECT_UNNAMED;
        }
        inspector->lost_stacks |= cpu_of(wait->id.thread) == wait->id.cpu_ns;
    }
    if (inspector->only_locks && wait->trace.frames[0] != PROF_FRAME_WAIT_LOCK) {
        return PROF_INSPECT_NOTHING;
    }
    if (is_event_loop(wait) && cpu_of(wait->id.thread) != wait->id.cpu_ns) {
        wait->trace.work = (prof_work){0};
    }
    return PROF_INSPECT_NEW;
}

void prof_wait_without_stack(prof_trace *trace, const prof_serving_thread *thread, prof_frame kind)
{
    prof_blocked_thread blocked = {.id = thread->id, .work = thread->work};

    prof_trace_take(trace, NULL, &(prof_trace_source){.blocked = &blocked, .leaf = kind});
    trace->depth = 1;
}

prof_inspect_result prof_inspect_thread(prof_inspector *inspector, size_t index, prof_wait_id known,
                                        prof_wait *wait)
{
    prof_call call;

    if (!prof_serving_read(index, &wait->thread)) {
        return PROF_INSPECT_IDLE;
    }
    wait->id = (prof_wait_id){wait->thread.id, cpu_of(wait->thread.id)};
    if (wait->id.cpu_ns < 0 || (is_event_loop(wait) && wait->id.cpu_ns == inspector->idle_cpu_ns)) {
        return PROF_INSPECT_NOTHING;
    }
    bool is_known = prof_wait_is(wait->id, known);
    wait->polled = (struct pollfd){.fd = -1};
    if (inspector->calls_are_forbidden) {
        return look_at_channel(inspector, index, is_known, wait);
    }
    switch (prof_task_call(wait->id.thread, &call)) {
    case PROF_CALL_BLOCKED:
        if (is_known) {
            return stood_still(index, wait) ? PROF_INSPECT_SAME : PROF_INSPECT_NOTHING;
        }
        return look_at_call(inspector, index, &call, wait);
    case PROF_CALL_FORBIDDEN:
        /* A thread that has exited has no files either. */
        inspector->calls_are_forbidden = cpu_of(wait->id.thread) == wait->id.cpu_ns;
        return look_at_channel(inspector, index, is_known, wait);
    case PROF_CALL_UNREADABLE:
        inspector->missed_some |= cpu_of(wait->id.thread) == wait->id.cpu_ns;
        return PROF_INSPECT_NOTHING;
    default:
        return PROF_INSPECT_NOTHING;
    }
}
