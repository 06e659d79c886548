#include "support/stacks.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include "unwind/objects.h"

#define MAX_OBJECTS 2048
#define SAMPLE_GAP_NS 50000

static test_object objects[MAX_OBJECTS];
static _Atomic uint32_t object_count;

static _Thread_local struct {
    timer_t timer;
    void (*check)(const test_stack *);
    volatile unsigned wanted;
} sampler;

uint32_t stacks_register(const prof_object_identity *identity, const char *path)
{
    uint32_t id = ++object_count;

    errno = ENOSPC;
    if (id >= MAX_OBJECTS) {
        return 0;
    }
    objects[id].identity = *identity;
    memcpy(objects[id].path, path, strnlen(path, PROF_MAX_OBJECT_PATH - 1));
    return id;
}

const test_object *stacks_object_of(prof_frame frame)
{
    return &objects[prof_frame_object(frame)];
}

int stacks_setup(void **state)
{
    (void)state;
    prof_unwind_init(stacks_register);
    return 0;
}

bool stacks_is_complete(const test_stack *stack)
{
    return prof_frame_object(stack->frames[stack->depth - 1]) != 0;
}

/* Threads that meet an object at the same moment may each get an id for it. */
static bool is_same_object(prof_frame a, prof_frame b)
{
    return memcmp(&stacks_object_of(a)->identity, &stacks_object_of(b)->identity,
                  sizeof(prof_object_identity)) == 0;
}

bool stacks_frame_is_in(prof_frame frame, void (*function)(void))
{
    prof_frame entry = prof_unwind_locate((uintptr_t)function);
    prof_loaded_object object;
    uint64_t start;
    uint64_t end;

    return is_same_object(frame, entry) && prof_objects_find((uintptr_t)function, &object) &&
           prof_find_function(&object.tables, prof_frame_address(frame), &start, &end) &&
           start == prof_frame_address(entry);
}

void stacks_print(const test_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        const char *name = strrchr(stacks_object_of(stack->frames[i])->path, '/');

        fprintf(stderr, "%s+%#x ", name != NULL ? name + 1 : "",
                prof_frame_address(stack->frames[i]));
    }
    fputc('\n', stderr);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    test_stack *stack = argument;
    int interrupted = 0;
    uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);

    if (pc == 0 || stack->depth == PROF_MAX_DEPTH) {
        return _URC_END_OF_STACK;
    }
    stack->frames[stack->depth++] = prof_unwind_locate(pc - !interrupted);
    return _URC_NO_REASON;
}

static bool is_same_frame(prof_frame a, prof_frame b)
{
    return is_same_object(a, b) && prof_frame_address(a) == prof_frame_address(b);
}

bool stacks_agree_with_libgcc(const test_stack *stack, size_t first)
{
    test_stack theirs = {0};

    _Unwind_Backtrace(add_frame, &theirs);
    bool agree = stack->depth > first && theirs.depth >= stack->depth;
    for (size_t i = first; agree && i < stack->depth; i++) {
        agree = is_same_frame(stack->frames[i], theirs.frames[theirs.depth - stack->depth + i]);
    }
    return agree;
}

bool stacks_libgcc_stops_at(prof_frame frame)
{
    test_stack theirs = {0};

    _Unwind_Backtrace(add_frame, &theirs);
    return theirs.depth > 0 && is_same_frame(frame, theirs.frames[theirs.depth - 1]);
}

/* One shot at a time, so that the work advances however slow the check is. */
static void arm_timer(void)
{
    struct itimerspec next = {.it_value.tv_nsec = SAMPLE_GAP_NS + sampler.wanted % 64 * 500};

    timer_settime(sampler.timer, 0, &next, NULL);
}

static void take_sample(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    test_stack stack;

    (void)number;
    (void)info;
    stack.depth = prof_unwind_signal(context, stack.frames, NULL, NULL);
    sampler.check(&stack);
    if (--sampler.wanted > 0) {
        arm_timer();
    }
    errno = saved_errno;
}

void stacks_sample(void (*work)(void), void (*check)(const test_stack *), unsigned count)
{
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};

#ifdef sigev_notify_thread_id
    event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
#else
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
#endif
#ifdef __GLIBC__                                   /* Debian's libgcc links with no other */
    stacks_agree_with_libgcc(&(test_stack){0}, 0); /* libgcc's first call is not signal-safe */
#endif
    sampler.check = check;
    sampler.wanted = count;
    if (sigaction(SIGPROF, &action, NULL) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &sampler.timer) != 0) {
        abort();
    }
    arm_timer();
    while (sampler.wanted > 0) {
        work();
    }
    timer_delete(sampler.timer);
}
