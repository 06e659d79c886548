/* Clocks, in nanoseconds. Signal-safe. */
#ifndef PROF_BASE_CLOCK_H
#define PROF_BASE_CLOCK_H

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define PROF_MILLISECOND INT64_C(1000000)
#define PROF_SECOND INT64_C(1000000000)
#define PROF_MINUTE (60 * PROF_SECOND)
#define PROF_NEVER INT64_MAX

/* Returns the time of `clock`, or -1 if its thread or process has exited. */
static inline int64_t prof_clock_read(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 ? now.tv_sec * PROF_SECOND + now.tv_nsec : -1;
}

/* Returns the monotonic time, which is the same in every worker. */
static inline int64_t prof_now(void)
{
    return prof_clock_read(CLOCK_MONOTONIC);
}

static inline int64_t prof_earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline struct timespec prof_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / PROF_SECOND, .tv_nsec = ns % PROF_SECOND};
}

/* Sleeps for `ns`, or until a signal is handled. */
static inline void prof_sleep(int64_t ns)
{
    struct timespec pause = prof_timespec(ns);
    nanosleep(&pause, NULL);
}

/* Returns the clock of process `pid`'s exact CPU time. It needs neither /proc nor privilege. */
static inline clockid_t prof_process_cpu_clock(pid_t pid)
{
    return (clockid_t)(~(unsigned)pid << 3 | 2);
}

/* Returns the clock of process `pid`'s CPU time as the kernel's tick charges it. */
static inline clockid_t prof_process_tick_clock(pid_t pid)
{
    return (clockid_t)(~(unsigned)pid << 3);
}

/* Returns the clock of the exact CPU time of `thread`, which is in this process. */
static inline clockid_t prof_thread_cpu_clock(pid_t thread)
{
    return (clockid_t)(~(unsigned)thread << 3 | 6);
}

/* Returns the clock of `thread`'s CPU time as the kernel's tick charges it. */
static inline clockid_t prof_thread_tick_clock(pid_t thread)
{
    return (clockid_t)(~(unsigned)thread << 3 | 4);
}

#endif
