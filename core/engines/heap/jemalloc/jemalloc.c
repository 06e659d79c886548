/* Heap profiles from jemalloc's own sampler, where it is the allocator. Patches nothing. */
#include "engines/engines.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "allocators/allocator.h"
#include "allocators/jemalloc.h"
#include "allocators/setup.h"
#include "base/seccomp.h"
#include "engines/heap/allocator_profile/recorder.h"

#define DEPTH_LIMIT 128

/* A limit on file size applies to a memfd too, and a write beyond it kills the worker. */
#define LEAST_FILE_LIMIT ((rlim_t)1 << 30)

static unsigned running_sessions;
static bool was_sampling;

static bool check_surroundings(prof_error *error)
{
    struct rlimit limit;

    if (access("/proc/self/fd", F_OK) != 0) {
        prof_fail(error, PROF_NOT_POSSIBLE, "jemalloc cannot dump into memory without /proc");
        return prof_hint(error, "Mount /proc for the server, or use engine=builtin.");
    }
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < LEAST_FILE_LIMIT) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "jemalloc's dump could exceed the worker's limit on file size");
        return prof_hint(error, "Raise LimitFSIZE= to at least 1G, or use engine=builtin.");
    }
    return PROF_SECCOMP_CHECK(memfd_create, error);
}

static bool parse_file(int fd, prof_dump *dump, prof_error *error)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char *text = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    bool is_sound = text != MAP_FAILED && prof_jemalloc_parse(text, (size_t)size, dump);

    if (text != MAP_FAILED) {
        munmap(text, (size_t)size);
    }
    return is_sound ||
           prof_fail(error, PROF_NOT_POSSIBLE, "A worker could not read jemalloc's dump: %s.",
                     text == MAP_FAILED || dump->failed ? "out of memory" : "unknown format");
}

static bool read_dump(prof_dump *dump, prof_error *error)
{
    char path[sizeof("/proc/self/fd/-2147483648")];

    if (!check_surroundings(error)) {
        return false;
    }
    int fd = memfd_create("profiler-heap", MFD_CLOEXEC);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    bool succeeded =
        fd >= 0 && prof_jemalloc_dump(path)
            ? parse_file(fd, dump, error)
            : prof_fail(error, PROF_NOT_POSSIBLE,
                        "A worker could not have jemalloc dump its profile: %s.", strerror(errno));
    if (fd >= 0) {
        close(fd);
    }
    return succeeded;
}

const prof_dump_source prof_jemalloc_source = {PROF_ENGINE_JEMALLOC, read_dump, DEPTH_LIMIT,
                                               "lg_prof_sample in MALLOC_CONF"};

static bool check_allocator(const prof_setup *setup, prof_error *error)
{
    const prof_allocator *allocator = prof_allocator_find();

    if (allocator->kind != PROF_ALLOCATOR_JEMALLOC) {
        prof_fail(error, PROF_NOT_POSSIBLE, "the allocator here is %s, not jemalloc",
                  allocator->name);
    } else if (!prof_jemalloc_flag("config.prof")) {
        prof_fail(error, PROF_NOT_POSSIBLE, "this jemalloc was built without --enable-prof");
    } else if (!prof_jemalloc_flag("opt.prof")) {
        prof_fail(error, PROF_NOT_POSSIBLE, "jemalloc was started without prof:true");
    } else if (allocator->sample_period == 0) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "jemalloc samples nothing: prof_thread_active_init is "
                  "false, or lg_prof_sample is over 40");
    } else if (setup == &prof_setup_jemalloc_with_alloc && !allocator->counts_freed) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "jemalloc was started without prof_accum:true, so it forgets what is freed");
    } else {
        return true;
    }
    return prof_setup_hint(error, "engine=builtin needs no restart. For jemalloc:", setup);
}

static bool check(prof_settings *settings, prof_error *error)
{
    bool is_snapshot = settings->duration_ns == 0;
    const prof_setup *setup = is_snapshot ? &prof_setup_jemalloc_from_start
                              : settings->event == PROF_EVENT_ALLOC
                                  ? &prof_setup_jemalloc_with_alloc
                                  : &prof_setup_jemalloc_on_demand;

    if (!check_allocator(setup, error) || !check_surroundings(error)) {
        return false;
    }
    if (is_snapshot && !prof_allocator_find()->samples_from_start) {
        prof_fail(error, PROF_WRONG_STATE,
                  "jemalloc has not been sampling since start: it began with prof_active:false");
        return prof_setup_hint(error,
                               "seconds=60 shows the next minute. To sample from start:", setup);
    }
    return prof_dumps_check(settings, error);
}

static bool start(prof_session *session)
{
    if (!prof_dumps_start(session)) {
        return false;
    }
    if (running_sessions++ == 0) {
        prof_jemalloc_set_sampling(true, &was_sampling);
    }
    return true;
}

static void stop(prof_session *session)
{
    bool unused;

    if (--running_sessions == 0) {
        prof_jemalloc_set_sampling(was_sampling, &unused);
    }
    prof_dumps_stop(session);
}

const prof_engine prof_jemalloc_engine = {
    .name = "jemalloc",
    .events = PROF_EVENT_BIT(PROF_EVENT_HEAP) | PROF_EVENT_BIT(PROF_EVENT_ALLOC),
    .lacks_labels = true,
    .check = check,
    .start = start,
    .stop = stop,
    .add_thread = prof_dumps_add_thread,
    .snapshot = prof_dumps_snapshot,
};
