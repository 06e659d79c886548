/* What the kernel tells about a thread without disturbing it. Any thread may call these. */
#ifndef PROF_ENGINES_WAIT_TASK_H
#define PROF_ENGINES_WAIT_TASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    long number; /* negative outside a system call, as in a page fault */
    uintptr_t arguments[6];
    uintptr_t sp;
    uintptr_t pc;
} prof_call;

typedef enum {
    PROF_CALL_BLOCKED,
    PROF_CALL_RUNNING,   /* or runnable */
    PROF_CALL_FORBIDDEN, /* the process is not dumpable, or the kernel has no such file */
    PROF_CALL_UNREADABLE,
} prof_call_result;

/* The call that a thread of this process is blocked in. */
prof_call_result prof_task_call(pid_t thread, prof_call *call);

typedef struct {
    char name[64]; /* of the kernel function that it sleeps in; empty if the kernel does not say */
} prof_channel;

/* False unless the thread is asleep. A `pid` of 0 is this process. */
bool prof_task_channel(pid_t pid, pid_t thread, prof_channel *channel);

/* For a capture in which the kernel names no channel. */
#define PROF_NO_CHANNEL_NOTE                                                                       \
    "The kernel gives no wchan in /proc, so a wait whose stack does not tell its kind is "         \
    "[wait: other] or missing, and event=lock misses it."

#endif
