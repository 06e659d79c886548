/*
 * Times one sample of a stack of 30 frames, by this profiler and by gperftools, against the same
 * signal with an empty handler. Prints lines of: how, whose, nanoseconds, those of the signal
 * alone.
 *
 * "timer" is how long a spinning thread stands still for a real timer's signal, with the kernel's
 * tick and cold caches. "repeated" sends that same signal again and again.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "sampling/signals.h"
#include "store/region.h"
#include "support/loop.h"
#include "unwind/unwind.h"

#define FRAMES 30
#define REPEATS 2000

static struct sigaction profiler;
static siginfo_t last_signal;
static volatile sig_atomic_t is_forwarding;
static volatile sig_atomic_t signals;
static long rounds;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench/sample: %s\n", what);
        exit(1);
    }
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    last_signal = *info;
    signals++;
    if (is_forwarding) {
        profiler.sa_sigaction(number, info, context);
    }
}

static void intercept(int number)
{
    struct sigaction ours;

    sigaction(number, NULL, &profiler);
    ours = profiler;
    ours.sa_sigaction = on_signal;
    sigaction(number, &ours, NULL);
}

/* The signal may come between any two of these lines, so the pause spans two turns. */
static inline __attribute__((always_inline)) double time_next_signal(void)
{
    int64_t before = prof_now();
    int64_t last = before;

    for (sig_atomic_t seen = signals; signals == seen; last = prof_now()) {
        before = last;
    }
    return (double)(prof_now() - before);
}

static inline __attribute__((always_inline)) double time_repeated_signal(void)
{
    siginfo_t info = last_signal;
    pid_t pid = getpid();
    int64_t began = prof_clock_read(CLOCK_THREAD_CPUTIME_ID);

    for (int i = 0; i < REPEATS; i++) {
        syscall(SYS_rt_tgsigqueueinfo, pid, pid, info.si_signo, &info);
    }
    return (double)(prof_clock_read(CLOCK_THREAD_CPUTIME_ID) - began) / REPEATS;
}

static __attribute__((noinline)) void measure(const char *whose)
{
    prof_frame frames[PROF_MAX_DEPTH];
    double ns[2];

    /* The function that a signal interrupts is one more. */
    require(prof_unwind_here(0, frames, NULL, NULL) + 1 >= FRAMES, "the stack is too shallow");
    for (long round = 0; round < 10 * rounds; round++) {
        for (is_forwarding = 0; is_forwarding < 2; is_forwarding++) {
            ns[is_forwarding] = time_next_signal();
        }
        printf("timer %s %.0f %.0f\n", whose, ns[1], ns[0]);
    }
    do {
        time_next_signal();
    } while (last_signal.si_code == SI_TIMER && last_signal.si_value.sival_ptr == NULL);
    for (long round = 0; round < rounds; round++) {
        for (is_forwarding = 0; is_forwarding < 2; is_forwarding++) {
            ns[is_forwarding] = time_repeated_signal();
        }
        printf("repeated %s %.0f %.0f\n", whose, ns[1], ns[0]);
    }
}

/* Different functions, since a recursion would need only one unwinding rule. */
#define LEVEL(name, next)                                                                          \
    static __attribute__((noinline)) void name(const char *whose)                                  \
    {                                                                                              \
        next(whose);                                                                               \
        __asm__ volatile("");                                                                      \
    }
#define SIX_LEVELS(name, next)                                                                     \
    LEVEL(name##5, next)                                                                           \
    LEVEL(name##4, name##5)                                                                        \
    LEVEL(name##3, name##4) LEVEL(name##2, name##3) LEVEL(name##1, name##2) LEVEL(name, name##1)

SIX_LEVELS(fourth, measure)
SIX_LEVELS(third, fourth)
SIX_LEVELS(second, third)
SIX_LEVELS(first, second)

static void ask(const char *path, const char *query)
{
    prof_exchange *exchange = loop_begin("GET", path, query, NULL, 0);

    loop_answer(exchange);
    require(prof_exchange_response(exchange)->status == 200, "the profiler refused");
    prof_exchange_end(exchange);
    prof_worker_sync();
}

int main(int argc, char **argv)
{
    void *gperftools = dlopen("libprofiler.so.0", RTLD_NOW);
    int (*start_gperftools)(const char *path);

    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    require(rounds > 0, "give the number of rounds");
    require(gperftools != NULL, "libprofiler.so.0 is not installed");

    loop_start((size_t)16 << 20);
    ask("/start", "hz=100");
    int number = prof_signal_number();
    intercept(number);
    first("profiler");
    require(prof_region.header->statistics.timer_samples >= rounds * REPEATS, "samples were lost");
    signal(number, SIG_IGN);

    *(void **)&start_gperftools = dlsym(gperftools, "ProfilerStart");
    require(start_gperftools("/dev/null"), "gperftools did not start");
    intercept(SIGPROF);
    first("gperftools");
    return 0;
}
