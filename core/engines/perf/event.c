#include "engines/perf/event.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/event.h"

static _Atomic rlim_t held;

struct perf_event_attr prof_perf_attributes(prof_perf_kind kind)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = kind.type,
        .config = kind.config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
}

static int call(const struct perf_event_attr *attributes, pid_t target, int cpu, int group,
                unsigned long flags)
{
    /* The kernel writes to it if it dislikes the size. */
    struct perf_event_attr copy = *attributes;
    long descriptor =
        syscall(SYS_perf_event_open, &copy, target, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);
    return descriptor >= 0 ? (int)descriptor : -errno;
}

/* PHP and others call select(), which needs the low numbers. */
static int move_up(int descriptor)
{
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, FD_SETSIZE);
    if (moved < 0) {
        return descriptor;
    }
    close(descriptor);
    return moved;
}

static int open_within_limit(const struct perf_event_attr *attributes, pid_t target, int cpu,
                             unsigned long flags)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || held >= limit.rlim_cur / 4) {
        return -EMFILE;
    }
    int descriptor = call(attributes, target, cpu, -1, flags);
    if (descriptor < 0) {
        return descriptor;
    }
    /* The kernel gives out the lowest free number. */
    if ((rlim_t)descriptor >= limit.rlim_cur / 4 * 3) {
        close(descriptor);
        return -EMFILE;
    }
    return ++held > FD_SETSIZE / 4 && descriptor < FD_SETSIZE ? move_up(descriptor) : descriptor;
}

int prof_perf_open(const struct perf_event_attr *attributes, pid_t thread)
{
    return open_within_limit(attributes, thread, -1, 0);
}

int prof_perf_open_cgroup(const struct perf_event_attr *attributes, int directory, int cpu)
{
    return open_within_limit(attributes, directory, cpu, PERF_FLAG_PID_CGROUP);
}

void prof_perf_close(int descriptor)
{
    if (descriptor >= 0) {
        close(descriptor);
        held--;
    }
}

bool prof_perf_read(int descriptor, prof_perf_count *count)
{
    return read(descriptor, count, sizeof(*count)) == sizeof(*count);
}

int64_t prof_perf_scale(uint64_t amount, const prof_perf_count *count)
{
    double scaled = (double)amount;

    if (count->running_ns > 0 && count->running_ns < count->enabled_ns) {
        scaled *= (double)count->enabled_ns / (double)count->running_ns;
    }
    return scaled < (double)PROF_MAX_AMOUNT ? (int64_t)scaled : PROF_MAX_AMOUNT;
}

/* The kernel looks at the group's descriptor after it has checked the caller's rights. */
int prof_perf_try_call(void)
{
    struct perf_event_attr attributes = prof_perf_attributes(PROF_PERF_DUMMY);
    int failure = -call(&attributes, 0, -1, INT_MAX, 0);
    return failure == EBADF || failure == EMFILE ? 0 : failure;
}
