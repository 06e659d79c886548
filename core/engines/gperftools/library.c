#include "engines/gperftools/library.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "host/host.h"

#define LIBRARY "libprofiler.so.0"
#define USE_TIMER "Leave engine out: the default, timer, works here."

static bool refuse(prof_error *error, const char *reason, const char *hint)
{
    prof_fail(error, PROF_NOT_POSSIBLE, "engine gperftools cannot run here: %s", reason);
    return prof_hint(error, "%s", hint);
}

/* The name of the file that holds SIGPROF's handler, or NULL if there is no handler. */
static const char *signal_owner(void)
{
    struct sigaction action = {0};
    Dl_info found;

    sigaction(SIGPROF, NULL, &action);
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        return NULL;
    }
    return dladdr((void *)action.sa_handler, &found) != 0 && found.dli_fname != NULL
               ? prof_text_file_name(found.dli_fname)
               : "other code";
}

bool prof_libprofiler_has_signal(void)
{
    const char *owner = signal_owner();
    return owner != NULL && strncmp(owner, LIBRARY, strlen("libprofiler.so")) == 0;
}

static bool check_server(prof_error *error)
{
    if (prof_process.host.has_event_loop) {
        return true;
    }
    /* PHP takes the signal only while a script runs. */
    if (dlsym(RTLD_DEFAULT, "zend_set_timeout") != NULL) {
        return refuse(error,
                      "mod_php uses SIGPROF for its time limit, so a sample would end a script",
                      USE_TIMER);
    }
    return refuse(error,
                  "httpd's children have several threads, and libprofiler can deadlock when one "
                  "stops it while another takes its SIGPROF",
                  USE_TIMER);
}

static bool check_signal(prof_error *error)
{
    struct itimerval timer = {0};
    const char *owner = signal_owner();

    if (owner != NULL && !prof_libprofiler_has_signal()) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "engine gperftools cannot run here: %.200s handles SIGPROF", owner);
        return prof_hint(error, USE_TIMER);
    }
    getitimer(ITIMER_PROF, &timer);
    return !timerisset(&timer.it_value) ||
           refuse(error, "other code is using ITIMER_PROF and SIGPROF", USE_TIMER);
}

static bool check_process(prof_error *error)
{
    /* With any of these, loading it would start a timer, or take one of the server's signals. */
    static const char *const variables[] = {"CPUPROFILE", "CPUPROFILE_REALTIME",
                                            "CPUPROFILE_PER_THREAD_TIMERS",
                                            "CPUPROFILE_TIMER_SIGNAL"};
    struct rlimit file_size;

    for (size_t i = 0; i < PROF_COUNT_OF(variables); i++) {
        if (getenv(variables[i]) != NULL) {
            prof_fail(error, PROF_NOT_POSSIBLE,
                      "engine gperftools cannot run here: %s is set in the worker", variables[i]);
            return prof_hint(error, "Remove its env directive and reload. Or: " USE_TIMER);
        }
    }
    if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur != RLIM_INFINITY) {
        return refuse(
            error, "the worker's file size is limited, and libprofiler aborts when a write fails",
            "Lift the limit (LimitFSIZE= in systemd). Or: " USE_TIMER);
    }
    return access("/proc/self/fd", X_OK) == 0 ||
           refuse(error, "libprofiler needs /proc to write to memory",
                  "Mount /proc. Or: " USE_TIMER);
}

static bool refuse_loading(prof_error *error, const char *reason)
{
    return refuse(error, reason != NULL ? reason : LIBRARY " lacks a function",
                  "Install gperftools (libgoogle-perftools4 on Debian); no restart is needed.");
}

/* With RTLD_NOLOAD the loader searches as usual. glibc has no complaint if it finds the file. */
static bool check_installed(prof_error *error)
{
    dlerror();
    void *loaded = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    const char *complaint = dlerror();

    if (loaded != NULL) {
        dlclose(loaded);
        return true;
    }
    return complaint == NULL || strstr(complaint, "not already loaded") != NULL ||
           refuse_loading(error, complaint);
}

bool prof_libprofiler_check(prof_error *error)
{
    return check_server(error) && check_signal(error) && check_process(error) &&
           check_installed(error);
}

/*
 * Its handler holds a spin lock, so nothing may interrupt it. This also keeps that handler out of
 * the stacks of the profiler's own timers, which expire on the same ticks.
 */
static void shield_handler(void)
{
    struct sigaction action;

    if (sigaction(SIGPROF, NULL, &action) == 0) {
        sigfillset(&action.sa_mask);
        sigaction(SIGPROF, &action, NULL);
    }
}

/* The first walk sets the unwinder up, which must not happen in a signal handler. */
static void warm_unwinder(void *handle)
{
    int (*walk)(void **, int, int, const void *) = dlsym(handle, "ProfilerGetStackTrace");
    void *addresses[8];

    if (walk != NULL) {
        walk(addresses, PROF_COUNT_OF(addresses), 0, NULL);
    }
}

/*
 * Loaded as its dependencies, the C++ runtime would be bound to libunwind for good, and modules
 * that are loaded later would abort at their first exception. So it goes first, where it exists.
 */
static void *load(void)
{
    const int for_good = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;

    dlopen("libgcc_s.so.1", for_good);
    dlopen("libstdc++.so.6", for_good);
    return dlopen(LIBRARY, for_good);
}

bool prof_libprofiler_open(prof_libprofiler *library, prof_error *error)
{
    static void *handle;

    if (!prof_libprofiler_check(error)) {
        return false;
    }
    if (handle == NULL) {
        handle = load();
    }
    if (handle == NULL || (library->start = dlsym(handle, "ProfilerStart")) == NULL ||
        (library->stop = dlsym(handle, "ProfilerStop")) == NULL) {
        return refuse_loading(error, dlerror());
    }
    /* ProfilerStart would report success all the same. */
    if (!prof_libprofiler_has_signal()) {
        return refuse(error, "libprofiler does not have SIGPROF", USE_TIMER);
    }
    shield_handler();
    warm_unwinder(handle);
    return true;
}
