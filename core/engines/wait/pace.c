#include "engines/wait/pace.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"

#define SHORT_SLICE (PROF_MILLISECOND / 10)

int64_t prof_wait_pause(int64_t period, int64_t seed)
{
    uint64_t random = prof_hash_word(prof_hash_word((uint64_t)seed, prof_thread_id()), 0);
    return period / 2 + 1 + (int64_t)(random % (uint64_t)period);
}

bool prof_wait_sleep(_Atomic uint32_t *word, uint32_t value, int64_t due_ns)
{
    struct timespec due = prof_timespec(due_ns);

    while (*word == value && prof_now() < due_ns) {
        syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, &due, NULL,
                FUTEX_BITSET_MATCH_ANY);
    }
    return *word == value;
}

void prof_wait_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void prof_wait_ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {0};

    /* Hardened services answer these calls with SIGSYS. */
    if (prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) == 0 &&
        syscall(SYS_sched_getattr, 0L, &attributes, sizeof(attributes), 0L) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.slice_ns = SHORT_SLICE;
        syscall(SYS_sched_setattr, 0L, &attributes, 0L);
    }
}
