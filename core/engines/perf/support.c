#include "engines/perf/support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "base/seccomp.h"
#include "base/thread.h"
#include "host/host.h"

#define DEFAULT_PARANOIA 2
#define WARM_UP_STACK_SIZE ((size_t)256 * 1024)

/* The kernel stays ready for a second after its last event has closed. */
#define STAYS_WARM (500 * PROF_MILLISECOND)

static _Atomic uint32_t working_hardware; /* a bit for each config */
static _Atomic int64_t warm_until_ns;
static atomic_flag is_warming = ATOMIC_FLAG_INIT;

int prof_perf_refusal(void)
{
    prof_seccomp_verdict verdict = prof_seccomp_try(SYS_perf_event_open);

    return verdict == PROF_SECCOMP_RETURNS ? prof_perf_try_call()
           : verdict == PROF_SECCOMP_KILLS ? PROF_PERF_DEADLY
                                           : EAGAIN;
}

int prof_perf_refusal_of(prof_perf_kind kind)
{
    int refusal = prof_perf_refusal();

    /* An open that succeeds can be slow, and /status asks often. */
    if (refusal != 0 || kind.type != PERF_TYPE_HARDWARE || (working_hardware >> kind.config & 1)) {
        return refusal;
    }
    struct perf_event_attr attributes = prof_perf_attributes(kind);
    attributes.disabled = 1;
    attributes.sample_period = INT32_MAX;
    int descriptor = prof_perf_open(&attributes, 0);
    if (descriptor < 0) {
        return -descriptor;
    }
    prof_perf_close(descriptor);
    working_hardware |= 1U << kind.config;
    return 0;
}

int prof_perf_paranoia(void)
{
    char text[16];
    int file = open("/proc/sys/kernel/perf_event_paranoid", O_RDONLY | O_CLOEXEC);

    return prof_read_and_close(file, text, sizeof(text)) ? (int)strtol(text, NULL, 10)
                                                         : DEFAULT_PARANOIA;
}

static bool say(prof_error *error, const char *cause, const char *fix)
{
    prof_fail(error, PROF_NOT_POSSIBLE, "%s", cause);
    return prof_hint(error, "%s", fix);
}

#define ALLOW_THE_CALL                                                                             \
    "Allow it there (SystemCallFilter=perf_event_open in systemd, --cap-add PERFMON in Docker) "   \
    "and keep kernel.perf_event_paranoid at 2 or less."

static bool explain_denial(prof_error *error)
{
    int paranoia = prof_perf_paranoia();

    if (paranoia <= DEFAULT_PARANOIA) {
        return say(error, "a seccomp filter or security module denies perf_event_open",
                   ALLOW_THE_CALL);
    }
    prof_fail(error, PROF_NOT_POSSIBLE,
              "perf_event_open is denied, and kernel.perf_event_paranoid is %d", paranoia);
    return prof_hint(error, "Run sysctl kernel.perf_event_paranoid=2, and allow the call in any "
                            "seccomp filter.");
}

bool prof_perf_explain(int64_t refusal, prof_error *error)
{
    switch (refusal) {
    case EACCES:
    case EPERM:
        return explain_denial(error);
    case PROF_PERF_DEADLY:
        return say(error, "a seccomp filter kills whoever calls perf_event_open", ALLOW_THE_CALL);
    case ENOSYS:
        return say(error, "the kernel lacks perf_event_open, or a seccomp filter hides it",
                   "It needs CONFIG_PERF_EVENTS, and a filter that allows the call.");
    case ENOENT:
    case ENODEV:
    case EOPNOTSUPP:
    case EINVAL:
        return say(error, "this machine has no such hardware counter",
                   "A virtual machine needs its hypervisor's virtual PMU turned on.");
    case EMFILE:
    case ENFILE:
        prof_fail(error, PROF_NOT_POSSIBLE, "the worker has too few file descriptors to spare");
        return prof_hint(error, "Raise %s.", prof_process.host.words.descriptor_limit);
    case PROF_PERF_NO_LOCKED_MEMORY:
        return say(error, "the worker may lock no more memory",
                   "Raise ulimit -l (LimitMEMLOCK=) or kernel.perf_event_mlock_kb.");
    case EBUSY:
    case PROF_PERF_NEVER_COUNTED:
        return say(error, "every hardware counter was taken",
                   "Stop other profilers, or set kernel.nmi_watchdog=0.");
    case PROF_PERF_KERNEL_ONLY:
        return say(error, "it happens only in the kernel, whose events the worker may not count",
                   "Run sysctl kernel.perf_event_paranoid=1, or give the workers CAP_PERFMON.");
    case PROF_PERF_NO_THREAD_LIST:
        return say(error, "the worker cannot list its threads", "Mount /proc where it runs.");
    case PROF_PERF_INCLUDES_IDLE:
        return say(error, "the root cgroup's clock runs while CPUs are idle too",
                   "Run the server in a cgroup of its own.");
    default:
        prof_fail(error, PROF_NOT_POSSIBLE, "perf_event_open could not be used (errno %d)",
                  (int)refusal);
        return prof_hint(error, "Check the worker's limits on memory and processes.");
    }
}

static void finish_warming(void)
{
    warm_until_ns = prof_now() + STAYS_WARM;
    atomic_flag_clear(&is_warming);
}

static void *warm(void *unused)
{
    struct perf_event_attr attributes = prof_perf_attributes(PROF_PERF_DUMMY);

    pthread_setname_np(pthread_self(), "profiler-perf");
    prof_perf_close(prof_perf_open(&attributes, 0));
    finish_warming();
    return unused;
}

bool prof_perf_warm_up(void)
{
    if (prof_now() < warm_until_ns || prof_perf_refusal() != 0) {
        return true;
    }
    if (!atomic_flag_test_and_set(&is_warming) &&
        !prof_thread_spawn(warm, NULL, WARM_UP_STACK_SIZE)) {
        finish_warming();
    }
    return false;
}
