/*
 * The one real-time signal that the profiler uses. A process sends it only to itself, from timers
 * on a thread's own CPU clock, which fire on the way back to user space and interrupt no call.
 */
#ifndef PROF_ENGINES_SIGNALS_H
#define PROF_ENGINES_SIGNALS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* Takes a signal that nobody handles. The handler stays for good: one may always be pending. */
bool prof_signal_install(void);

/* 0 if there is none. */
int prof_signal_number(void);

/* Lets the calling thread, and threads that it creates, take the signal. */
void prof_signal_unblock(void);

/*
 * For an event loop. A worker that spins never returns to its loop, so every 100 ms of the calling
 * thread's CPU time the handler looks whether a capture has begun.
 */
bool prof_signal_watch_for_captures(void);

#define PROF_NO_TIMER (-1)

/* A timer that signals `thread` with `value`, or PROF_NO_TIMER. These two are signal-safe. */
int prof_signal_timer_start(pid_t thread, uint64_t value, int64_t first_ns, int64_t period_ns);
void prof_signal_timer_delete(int timer);

#endif
