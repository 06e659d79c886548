/* Runs gperftools' CPU profiler, at its default 100 Hz, in each worker of an unchanged server. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef int mask_function(int, const sigset_t *, sigset_t *);

static int (*start_profiler)(const char *path);
static void (*stop_profiler)(void);
static mask_function *real_mask;

/* Its timer does not survive a fork. */
static void start_in_child(void)
{
    start_profiler("/dev/null");
}

__attribute__((constructor)) static void load(void)
{
    void *library = dlopen("libprofiler.so.0", RTLD_NOW);

    if (library == NULL) {
        abort();
    }
    *(void **)&start_profiler = dlsym(library, "ProfilerStart");
    *(void **)&stop_profiler = dlsym(library, "ProfilerStop");
    pthread_atfork(NULL, NULL, start_in_child);
}

/* httpd's children skip the destructor that stops it, and so logs how many samples it took. */
void _exit(int status)
{
    stop_profiler();
    _Exit(status);
}

/* httpd's threads block every signal, which would leave it with no samples and no cost. */
int pthread_sigmask(int how, const sigset_t *newmask, sigset_t *oldmask)
{
    sigset_t without_ours;

    if (real_mask == NULL) {
        *(void **)&real_mask = dlsym(RTLD_NEXT, "pthread_sigmask");
    }
    if (newmask != NULL && how != SIG_UNBLOCK) {
        without_ours = *newmask;
        sigdelset(&without_ours, SIGPROF);
        newmask = &without_ours;
    }
    return real_mask(how, newmask, oldmask);
}
