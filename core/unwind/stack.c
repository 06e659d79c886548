/*
 * Signals arrive in threads that never called us, so bounds cannot be registered. The top of a
 * stack is known; the pages from there down to the stack pointer are checked once. A stack pointer
 * that belongs to anything else lies beyond a guard page or a hole, where the check fails.
 */
#include "unwind/stack.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "profiler.h"
#include "unwind/machine.h"

/* Less than the gap that Linux leaves between the main stack and other mappings. */
#define MAX_STACK_SIZE ((uintptr_t)64 << 20)
#define MAX_OTHER_STACK ((uintptr_t)128 << 10) /* each walk checks its pages anew */
#define KERNEL_SIGSET_SIZE 8

static bool probe_works;
static bool copy_works; /* emulators lack the call */
static uintptr_t main_top;
static uintptr_t main_thread; /* 0 if unknown */

/* The lowest address that has been checked, or 0. */
static _Atomic uintptr_t main_watermark;
#ifdef __GLIBC__
/* Other TLS models may allocate on first use, and musl refuses this one in a loaded module. */
static _Thread_local _Atomic uintptr_t thread_watermark __attribute__((tls_model("initial-exec")));
#endif

/* The kernel copies the new mask before it rejects the operation, and so changes nothing. */
static bool probe(uintptr_t page)
{
    int saved_errno = errno;
    bool readable = syscall(SYS_rt_sigprocmask, -1L, page, NULL, (long)KERNEL_SIGSET_SIZE) != 0 &&
                    errno == EINVAL;

    errno = saved_errno;
    return readable;
}

bool prof_is_readable(uintptr_t address, size_t size)
{
    uintptr_t end = address + size;

    if (!probe_works || address < PROF_PAGE_SIZE || end < address) {
        return false;
    }
    for (uintptr_t page = address & -PROF_PAGE_SIZE; page < end; page += PROF_PAGE_SIZE) {
        if (!probe(page)) {
            return false;
        }
    }
    return true;
}

size_t prof_copy_memory(uintptr_t address, void *out, size_t size)
{
    struct iovec to = {out, size};
    struct iovec from = {(void *)address, size};
    int saved_errno = errno;
    long copied = syscall(SYS_process_vm_readv, (long)getpid(), &to, 1L, &from, 1L, 0L);

    errno = saved_errno;
    return copied > 0 ? (size_t)copied : 0;
}

/* The bytes may be freed memory, or a sanitizer's red zone. */
__attribute__((no_sanitize("address", "thread"))) void prof_copy_unchecked(uintptr_t address,
                                                                           void *out, size_t size)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    size_t i = 0;

    for (; size - i >= sizeof(any_word); i += sizeof(any_word)) {
        *(any_word *)((uint8_t *)out + i) = *(const volatile any_word *)(address + i);
    }
    for (; i < size; i++) {
        ((uint8_t *)out)[i] = *(const volatile uint8_t *)(address + i);
    }
}

bool prof_copy_if_readable(uintptr_t address, void *out, size_t size)
{
    if (!prof_is_readable(address, size)) {
        return false;
    }
    prof_copy_unchecked(address, out, size);
    return true;
}

/* The kernel compares the word, and then moves no waiter. */
bool prof_memory_holds(uintptr_t address, uint32_t word)
{
    int saved_errno = errno;
    bool holds =
        syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, address, (long)word) == 0;

    errno = saved_errno;
    return holds;
}

static bool is_unfiltered(void)
{
    int saved_errno = errno;
    bool unfiltered = prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) == 0;

    errno = saved_errno;
    return unfiltered;
}

/* A filter can arrive at any time. */
bool prof_copy_is_harmless(void)
{
    return copy_works && is_unfiltered();
}

static bool is_near(uintptr_t sp, uintptr_t top)
{
    return sp < top && top - sp <= MAX_STACK_SIZE;
}

void prof_stack_init(void)
{
    bool copied;

    probe_works = !probe(PROF_PAGE_SIZE);
    copy_works = is_unfiltered() && prof_copy_memory((uintptr_t)&probe_works, &copied, 1) == 1;
    main_top = getauxval(AT_RANDOM); /* the kernel puts these bytes above the first frame */
    if (is_near((uintptr_t)__builtin_frame_address(0), main_top)) {
        main_thread = (uintptr_t)pthread_self();
    }
}

/* Lowers `*watermark` towards `sp`. A race can only make it forget pages. */
static prof_stack check_down_to(uintptr_t sp, uintptr_t top, _Atomic uintptr_t *watermark)
{
    uintptr_t wanted = sp - PROF_RED_ZONE;
    uintptr_t low = atomic_load_explicit(watermark, memory_order_relaxed);

    if (low == 0) {
        low = top;
    }
    while (low > wanted && prof_is_readable(low - 1, 1)) {
        low = (low - 1) & -PROF_PAGE_SIZE;
        atomic_store_explicit(watermark, low, memory_order_relaxed);
    }
    if (low > sp) {
        return (prof_stack){0};
    }
    low = low > wanted ? low : wanted;
    return (prof_stack){.address = low, .bytes = (const uint8_t *)low, .size = top - low};
}

prof_stack prof_stack_between(uintptr_t sp, uintptr_t top)
{
    _Atomic uintptr_t unchecked = 0;

    if (top <= sp) {
        return (prof_stack){0};
    }
    return check_down_to(sp, top - sp < MAX_OTHER_STACK ? top : sp + MAX_OTHER_STACK, &unchecked);
}

prof_stack prof_stack_above(uintptr_t sp)
{
    if (is_near(sp, main_top)) {
        return check_down_to(sp, main_top, &main_watermark);
    }

    /* Every thread but the first has its descriptor at the top of its stack, also after a fork. */
    uintptr_t top = (uintptr_t)pthread_self();
    if (top == main_thread || !is_near(sp, top)) {
        return (prof_stack){0};
    }
#ifdef __GLIBC__
    /* What lies below the first thread's descriptor can be unmapped, so it is never remembered. */
    if (main_thread != 0 || thread_watermark != 0 || syscall(SYS_gettid) != getpid()) {
        return check_down_to(sp, top, &thread_watermark);
    }
#endif
    _Atomic uintptr_t unchecked = 0;
    return check_down_to(sp, top, &unchecked);
}
