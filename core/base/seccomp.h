/*
 * systemd's filters kill whoever makes a call that they forbid. Ask here before any call that a
 * hardened web server may have no use for. Not signal-safe.
 */
#ifndef PROF_BASE_SECCOMP_H
#define PROF_BASE_SECCOMP_H

#include <sys/syscall.h>

#include "base/error.h"

typedef enum {
    PROF_SECCOMP_UNTRIED, /* there was no room for a child to try it in */
    PROF_SECCOMP_KILLS,
    PROF_SECCOMP_RETURNS, /* though perhaps with an error */
} prof_seccomp_verdict;

/* Tells whether system call `number` would kill us. Under a filter, a child tries it once. */
prof_seccomp_verdict prof_seccomp_try(long number);

/* Fails, with the cause and the fix, unless the system call is known to return. */
#define PROF_SECCOMP_CHECK(call, error) prof_seccomp_check(SYS_##call, #call, error)
bool prof_seccomp_check(long number, const char *name, prof_error *error);

#endif
