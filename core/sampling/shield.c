#include "sampling/shield.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "sampling/patch.h"
#include "sampling/signals.h"

/* The first Linux 5 that defers the signal. */
#ifdef __x86_64__
#define FIRST_MINOR 9
#else
#define FIRST_MINOR 16
#endif

static sigset_t timer_signal;
static prof_call_hook poll_call = {.name = "poll"};

/* The signal stays pending until ppoll returns. Any other interrupts it as before. */
PROF_TRANSPARENT static int poll_without_signal(struct pollfd *polled, nfds_t count, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * PROF_MILLISECOND};
    sigset_t mask = {0};

    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    sigorset(&mask, &mask, &timer_signal);
    return ppoll(polled, count, timeout_ms >= 0 ? &timeout : NULL, &mask);
}

static bool kernel_defers_signal(void)
{
    struct utsname system;
    char *rest;

    if (uname(&system) != 0) {
        return true;
    }
    long major = strtol(system.release, &rest, 10);
    return major > 5 || (major == 5 && *rest == '.' && strtol(rest + 1, NULL, 10) >= FIRST_MINOR);
}

void prof_shield_poll(void)
{
    if (!kernel_defers_signal() && sigaddset(&timer_signal, prof_signal_number()) == 0) {
        poll_call.hook = (uintptr_t)poll_without_signal;
        prof_hook_call_everywhere(&poll_call);
    }
}

uintptr_t prof_shielded_poll(void)
{
    return poll_call.is_on ? poll_call.hook : 0;
}
