/*
 * Preloaded into nginx, it times each turn of the event loop, from one epoll_wait to the next. The
 * longest turns of all workers go to the file that PAUSES_FILE names, which the reader may zero.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"

typedef struct {
    _Atomic int64_t cpu_ns;  /* running */
    _Atomic int64_t own_ns;  /* running or blocked */
    _Atomic int64_t wall_ns; /* waiting for a core too */
} longest_turns;

typedef struct {
    int64_t wall_ns;
    int64_t cpu_ns;
    int64_t queued_ns;
    long blocks;
} reading;

static longest_turns *longest;
static int (*real_epoll_wait)(int, struct epoll_event *, int, int);

__attribute__((constructor)) static void map_file(void)
{
    const char *path = getenv("PAUSES_FILE");
    int file = path != NULL ? open(path, O_RDWR | O_CLOEXEC) : -1;

    longest = mmap(NULL, sizeof(*longest), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (longest == MAP_FAILED) {
        abort();
    }
    close(file);
    real_epoll_wait = dlsym(RTLD_NEXT, "epoll_wait");
}

static int64_t read_queued_ns(void)
{
    static int file = -1;
    char text[96] = "";

    if (file < 0) {
        file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    }
    const char *second = pread(file, text, sizeof(text) - 1, 0) > 0 ? strchr(text, ' ') : NULL;
    if (second == NULL) {
        abort();
    }
    return strtoll(second, NULL, 10);
}

/* Tries again if the thread lost its core meanwhile, since the clocks would disagree. */
static reading read_stat(void)
{
    struct rusage usage;
    reading now;

    do {
        now.queued_ns = read_queued_ns();
        now.cpu_ns = prof_clock_read(CLOCK_THREAD_CPUTIME_ID);
        now.wall_ns = prof_now();
        getrusage(RUSAGE_THREAD, &usage);
        now.blocks = usage.ru_nvcsw;
    } while (now.queued_ns != read_queued_ns());
    return now;
}

static void raise_to(_Atomic int64_t *most, int64_t value)
{
    for (int64_t seen = *most; seen < value && !atomic_compare_exchange_weak(most, &seen, value);) {
    }
}

static void record_turn(reading began, reading ended)
{
    int64_t wall_ns = ended.wall_ns - began.wall_ns;
    int64_t cpu_ns = ended.cpu_ns - began.cpu_ns;
    int64_t queued_ns = ended.queued_ns - began.queued_ns;

    raise_to(&longest->cpu_ns, cpu_ns);
    /* CPU time is the better figure where it is the whole: it leaves out a hypervisor's share. */
    raise_to(&longest->own_ns, ended.blocks == began.blocks ? cpu_ns : wall_ns - queued_ns);
    raise_to(&longest->wall_ns, wall_ns);
}

int epoll_wait(int epoll, struct epoll_event *events, int most, int timeout)
{
    static reading began;

    if (began.wall_ns != 0) {
        record_turn(began, read_stat());
    }
    int count = real_epoll_wait(epoll, events, most, timeout);
    int error = errno;
    began = read_stat();
    errno = error;
    return count;
}
