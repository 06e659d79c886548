/*
 * The two signals that the profiler uses. A thread gets them only for what it does itself, and on
 * its way back to user space, so they interrupt no call. For older kernels, see shield.h.
 *
 * A free real-time signal comes from timers on the thread's CPU clock. PROF_OVERFLOW_SIGNAL comes
 * from perf events that count in user space. It is a standard signal because those do not queue:
 * when a real-time one finds its queue full, the kernel sends SIGIO instead, which kills.
 */
#ifndef PROF_SAMPLING_SIGNALS_H
#define PROF_SAMPLING_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* Linux defines it and never sends it. */
#define PROF_OVERFLOW_SIGNAL SIGSTKFLT

typedef void prof_signal_handler(int number, siginfo_t *info, void *context);

/* Takes each signal if nobody handles it. Handlers stay for good: one may always be pending. */
void prof_signal_install(prof_signal_handler *for_timers, prof_signal_handler *for_overflows);

/* The timers' signal; 0 if there is none. */
int prof_signal_number(void);

/* Whether PROF_OVERFLOW_SIGNAL is ours. */
bool prof_signal_takes_overflows(void);

/* Lets the calling thread, and threads that it creates, take the signals. */
void prof_signal_unblock(void);

/* Gives the calling thread a signal stack until it ends, unless it has one. False on failure. */
bool prof_signal_provide_stack(void);

#define PROF_NO_TIMER (-1)

/* Starts a timer that sends `thread` signal `number` with `value`, or gives PROF_NO_TIMER. */
int prof_signal_timer_start(int number, pid_t thread, uint64_t value, int64_t first_ns,
                            int64_t period_ns);
void prof_signal_timer_delete(int timer);

/* Makes `timer`, which may have been started with times of 0, fire once at its thread's next tick.
 */
void prof_signal_timer_fire_soon(int timer);

#endif
