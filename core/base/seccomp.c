#include "base/seccomp.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL_NUMBERS 512

static _Atomic unsigned char verdicts[CALL_NUMBERS];

/*
 * The child shares our descriptor table, which keeps no socket open, runs no fork handler, and ends
 * without a signal or a core dump. Its arguments make the call fail, so that it leaves nothing.
 */
static prof_seccomp_verdict try_in_child(long number)
{
    sigset_t all;
    sigset_t before;
    int status;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    long child = syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(number, -1L, -1L, -1L, -1L, -1L, -1L);
        syscall(SYS_exit, 0);
    }
    bool has_ended = child > 0 && waitpid((pid_t)child, &status, (int)__WCLONE) == child;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !has_ended          ? PROF_SECCOMP_UNTRIED
           : WIFEXITED(status) ? PROF_SECCOMP_RETURNS
                               : PROF_SECCOMP_KILLS;
}

prof_seccomp_verdict prof_seccomp_try(long number)
{
    _Atomic unsigned char *verdict = &verdicts[number % CALL_NUMBERS];

    if (*verdict == PROF_SECCOMP_UNTRIED) {
        *verdict = prctl(PR_GET_SECCOMP) > 0 ? try_in_child(number) : PROF_SECCOMP_RETURNS;
    }
    return *verdict;
}

bool prof_seccomp_check(long number, const char *name, prof_error *error)
{
    switch (prof_seccomp_try(number)) {
    case PROF_SECCOMP_RETURNS:
        return true;
    case PROF_SECCOMP_KILLS:
        prof_fail(error, PROF_NOT_POSSIBLE, "a seccomp filter kills whoever calls %s", name);
        return prof_hint(error, "Allow it there (SystemCallFilter=%s in systemd).", name);
    default:
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "the worker could not start a child to try %s under its seccomp filter", name);
        return prof_hint(error, "Raise its limit on processes (TasksMax= in systemd) or memory.");
    }
}
