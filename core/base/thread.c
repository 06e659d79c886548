#include "base/thread.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

typedef struct {
    void *(*run)(void *);
    void *argument;
} task;

PROF_THREAD_LOCAL volatile unsigned prof_own_work;
void (*_Atomic prof_thread_prepare)(void);

static PROF_THREAD_LOCAL pid_t own_id;

extern const char __start_prof_own_code[] __attribute__((visibility("hidden")));
extern const char __stop_prof_own_code[] __attribute__((visibility("hidden")));

bool prof_is_own_work(uintptr_t address)
{
    return address >= (uintptr_t)__start_prof_own_code && address < (uintptr_t)__stop_prof_own_code;
}

PROF_OWN_WORK static void *prof_thread_main(void *allocated)
{
    task given = *(task *)allocated;
    void (*prepare)(void) = prof_thread_prepare;

    prof_own_work_begin();
    if (prepare != NULL) {
        prepare();
    }
    prof_free(allocated);
    void *volatile result = given.run(given.argument); /* no tail call: this frame stays */
    return result;
}

bool prof_thread_spawn(void *(*run)(void *), void *argument, size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    prof_reserve_release_if_short();
    task *given = prof_alloc(1, sizeof(*given));
    if (given == NULL || pthread_attr_init(&attributes) != 0) {
        prof_free(given);
        return false;
    }
    *given = (task){run, argument};
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, stack_size);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, &attributes, prof_thread_main, given) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (!started) {
        prof_free(given);
    }
    return started;
}

pid_t prof_thread_id(void)
{
    if (own_id == 0) {
        own_id = (pid_t)syscall(SYS_gettid);
    }
    return own_id;
}

void prof_thread_forget_id(void)
{
    own_id = 0;
}
