/*
 * The label, the call and the stack are read one after the other. They belong together only if the
 * thread's CPU clock stood still from before the first until after the last.
 */
#include "engines/wait/inspect.h"

#include "base/clock.h"
#include "base/loader.h"
#include "engines/wait/kind.h"
#include "unwind/stack.h"
#include "unwind/unwind.h"

/* For a stack whose top is unknown, such as a fiber's. */
#define BLIND_COPY_SIZE ((size_t)32 * 1024)
#define LARGEST_STACK ((size_t)64 << 20)

typedef struct {
    prof_wait *wait;
    prof_call call;
    const uint8_t *copy;
    size_t copy_size;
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

/* Runs under the loader's lock. If the thread is still in its call, its libraries are loaded. */
static int walk_copy(struct dl_phdr_info *object, size_t size, void *data)
{
    walk *job = data;
    prof_wait *wait = job->wait;

    (void)object;
    (void)size;
    if (cpu_of(wait->id.thread) == wait->id.cpu_ns) {
        wait->depth = 1 + prof_unwind_copy(job->call.pc, job->call.sp, job->copy, job->copy_size,
                                           wait->frames + 1);
    }
    return 1;
}

static prof_inspect_result look_at_call(prof_inspector *inspector, size_t index,
                                        const prof_call *call, prof_wait *wait)
{
    walk job = {.wait = wait, .call = *call, .copy = inspector->stack};

    wait->frames[0] = prof_kind_of_call(wait->id.thread, call);
    if ((inspector->only_locks && wait->frames[0] != PROF_FRAME_WAIT_LOCK) ||
        !stood_still(index, wait)) {
        return PROF_INSPECT_NOTHING;
    }
    /* If it wakes from here on, only the stack is lost. */
    wait->frames[wait->depth++] = PROF_FRAME_UNWIND_STOPPED;
    job.copy_size = prof_copy_memory(call->sp, inspector->stack,
                                     size_to_copy(call->sp, wait->thread.stack_top));
    prof_loader_each(walk_copy, &job);

    if (wait->depth > PROF_MAX_DEPTH) {
        wait->depth = PROF_MAX_DEPTH;
        wait->frames[PROF_MAX_DEPTH - 1] = PROF_FRAME_TRUNCATED;
    }
    return PROF_INSPECT_NEW;
}

static prof_inspect_result look_at_channel(const prof_inspector *inspector, size_t index,
                                           bool is_known, prof_wait *wait)
{
    prof_channel channel;

    if (!prof_task_channel(0, wait->id.thread, &channel) || !stood_still(index, wait)) {
        return PROF_INSPECT_NOTHING;
    }
    if (is_known) {
        return PROF_INSPECT_SAME;
    }
    wait->frames[0] = prof_kind_of_channel(&channel);
    if (channel.name[0] == '\0') {
        return PROF_INSPECT_UNNAMED;
    }
    return !inspector->only_locks || wait->frames[0] == PROF_FRAME_WAIT_LOCK ? PROF_INSPECT_NEW
                                                                             : PROF_INSPECT_NOTHING;
}

prof_inspect_result prof_inspect_thread(prof_inspector *inspector, size_t index, prof_wait_id known,
                                        prof_wait *wait)
{
    prof_call call;

    if (!prof_serving_read(index, &wait->thread)) {
        return PROF_INSPECT_IDLE;
    }
    wait->id = (prof_wait_id){wait->thread.id, cpu_of(wait->thread.id)};
    wait->depth = 1;
    if (wait->id.cpu_ns < 0) {
        return PROF_INSPECT_NOTHING;
    }
    bool is_known = prof_wait_is(wait->id, known);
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
