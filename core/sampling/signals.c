#include "sampling/signals.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* SIGRTMIN and its neighbours are popular, and valgrind and qemu take the last ones. */
#define SKIPPED_AT_EACH_END 4

/* As large as a main stack: PHP's handlers move there too, and prefork exits from inside them. */
#define STACK_SIZE ((size_t)8 << 20)
#define GUARD_SIZE ((size_t)64 << 10)

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

static int signal_number;
static prof_signal_handler *on_signal;
static prof_signal_handler *on_overflow;
static pthread_key_t stack_key;
static bool has_stack_key;

static bool take_if_free(int number, const struct sigaction *action)
{
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_DFL &&
           sigaction(number, action, NULL) == 0;
}

static bool is_handled_by(int number, prof_signal_handler *handler)
{
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_sigaction == handler;
}

void prof_signal_install(prof_signal_handler *for_timers, prof_signal_handler *for_overflows)
{
    on_signal = for_timers;
    on_overflow = for_overflows;

    /* SA_ONSTACK: Go code and PHP's fibers run on stacks too small for any handler. */
    struct sigaction action = {
        .sa_sigaction = on_signal,
        .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
    };

    /* Prefork exits from inside its own handlers, which must not cut ours short. */
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGSEGV);
    sigdelset(&action.sa_mask, SIGBUS);

    for (int number = SIGRTMAX - SKIPPED_AT_EACH_END;
         signal_number == 0 && number >= SIGRTMIN + SKIPPED_AT_EACH_END; number--) {
        if (take_if_free(number, &action)) {
            signal_number = number;
        }
    }
    action.sa_sigaction = on_overflow;
    take_if_free(PROF_OVERFLOW_SIGNAL, &action);
}

int prof_signal_number(void)
{
    return signal_number != 0 && is_handled_by(signal_number, on_signal) ? signal_number : 0;
}

bool prof_signal_takes_overflows(void)
{
    return is_handled_by(PROF_OVERFLOW_SIGNAL, on_overflow);
}

void prof_signal_unblock(void)
{
    sigset_t ours;

    sigemptyset(&ours);
    if (signal_number != 0) {
        sigaddset(&ours, signal_number);
    }
    if (prof_signal_takes_overflows()) {
        sigaddset(&ours, PROF_OVERFLOW_SIGNAL);
    }
    pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
}

static void free_stack(void *mapping)
{
    if (sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0) {
        munmap(mapping, GUARD_SIZE + STACK_SIZE);
    }
}

static void create_stack_key(void)
{
    has_stack_key = pthread_key_create(&stack_key, free_stack) == 0;
}

bool prof_signal_provide_stack(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    stack_t stack;

    if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE)) {
        return true;
    }
    char *mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    stack = (stack_t){.ss_sp = mapping + GUARD_SIZE, .ss_size = STACK_SIZE};
    madvise(stack.ss_sp, STACK_SIZE, MADV_NOHUGEPAGE); /* or the first signal could commit 2 MB */
    if (mprotect(stack.ss_sp, STACK_SIZE, PROT_READ | PROT_WRITE) != 0 ||
        sigaltstack(&stack, NULL) != 0) {
        munmap(mapping, GUARD_SIZE + STACK_SIZE);
        return false;
    }
    pthread_once(&once, create_stack_key);
    if (has_stack_key) {
        pthread_setspecific(stack_key, mapping);
    }
    return true;
}

/* System calls, since libc's wrappers may allocate. */
int prof_signal_timer_start(int number, pid_t thread, uint64_t value, int64_t first_ns,
                            int64_t period_ns)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number};
    struct itimerspec schedule = {prof_timespec(period_ns), prof_timespec(first_ns)};
    int timer = PROF_NO_TIMER;

    event.sigev_value.sival_ptr = (void *)(uintptr_t)value;
    event.sigev_notify_thread_id = thread;

    /* The scheduler's finer clock misses most threads that run for less than a tick at a time. */
    if (syscall(SYS_timer_create, prof_thread_tick_clock(thread), &event, &timer) != 0) {
        return PROF_NO_TIMER;
    }
    if (syscall(SYS_timer_settime, timer, 0, &schedule, NULL) != 0) {
        prof_signal_timer_delete(timer);
        return PROF_NO_TIMER;
    }
    return timer;
}

void prof_signal_timer_delete(int timer)
{
    if (timer != PROF_NO_TIMER) {
        syscall(SYS_timer_delete, timer);
    }
}

void prof_signal_timer_fire_soon(int timer)
{
    if (timer != PROF_NO_TIMER) {
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    }
}
