/* A search tells the call that a thread is blocked in from those that it has finished. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engines/wait/kind.h"
#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/search.h"

#define COPY_SIZE ((size_t)65536)

/* A sanitizer would move the arrays off the stack. */
#define FRAME NOT_INLINED __attribute__((no_sanitize("address", "thread")))

#ifdef __aarch64__
#define IS_ARM64 true
/* Gives the function a frame pointer, as distributions' code has there. */
#define KEEP_RECORD() __asm__ volatile("" : : "r"(__builtin_frame_address(0)) : "memory")
#else
#define IS_ARM64 false
#define KEEP_RECORD() KEEP_FRAME()
#endif

static int gate[2];
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER; /* while the stack is copied */
static _Atomic uint32_t is_copied;
static uintptr_t sought;
static prof_found_call found;
static _Atomic pid_t thread_id;
static uintptr_t top;
static uint64_t copy[COPY_SIZE / sizeof(uint64_t)];
static test_stack stack;
static int (*libc_poll)(struct pollfd *, nfds_t, int);

/* Its frame is so large that no later call overwrites the return address below it. */
FRAME static void finished(void)
{
    char room[16384];

    __asm__ volatile("" : : "r"(room) : "memory");
    libc_poll(NULL, 0, 0);
    KEEP_FRAME();
}

static void ignore(int number)
{
    (void)number;
}

/* The signal's frame keeps the registers that the call had while it waited. */
FRAME static void interrupted(void)
{
    char room[16384];
    sigset_t all;
    sigset_t mask;

    __asm__ volatile("" : : "r"(room) : "memory");
    signal(SIGUSR1, ignore);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    raise(SIGUSR1);
    assert_int_equal(ppoll(NULL, 0, NULL, &mask), -1);
    KEEP_FRAME();
}

FRAME static void locked_at_once(void)
{
    char room[16384];

    __asm__ volatile("" : : "r"(room) : "memory");
    pthread_mutex_lock(&(pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER);
    KEEP_RECORD();
}

/* The call is to libc's own function, past any sanitizer's. */
FRAME static void blocked_on_a_mutex(void)
{
    ((int (*)(pthread_mutex_t *))sought)(&held);
    pthread_mutex_unlock(&held);
    KEEP_FRAME();
}

FRAME static void blocked(void)
{
    libc_poll(&(struct pollfd){.fd = gate[0], .events = POLLIN}, 1, -1);
    KEEP_FRAME();
}

FRAME static void blocked_elsewhere(void)
{
    char byte;

    assert_int_equal(read(gate[0], &byte, 1), 0);
    KEEP_RECORD();
}

FRAME static void finished_reading(void)
{
    char room[16384];

    assert_int_equal(read(gate[0], room, 0), 0);
    KEEP_RECORD();
}

FRAME static void reading_through_a_pointer(void)
{
    char byte;

    ((ssize_t(*)(int, void *, size_t))sought)(gate[0], &byte, 1);
    KEEP_FRAME();
}

FRAME static void after_a_finished_read(void)
{
    finished_reading();
    reading_through_a_pointer();
    KEEP_FRAME();
}

/* On arm64 `syscall`, like `flock`, writes nothing to the stack. */
FRAME static void blocked_in_a_leaf(void)
{
    syscall(SYS_futex, &is_copied, FUTEX_WAIT_PRIVATE, 0, NULL);
    KEEP_FRAME();
}

FRAME static void tail_call(void)
{
    blocked();
}

FRAME static void after_a_finished_call(void)
{
    finished();
    blocked();
    KEEP_FRAME();
}

FRAME static void through_a_tail_call(void)
{
    finished();
    tail_call();
    KEEP_FRAME();
}

FRAME static void in_another_function(void)
{
    finished();
    blocked_elsewhere();
    KEEP_FRAME();
}

FRAME static void after_an_interrupted_call(void)
{
    interrupted();
    blocked_in_a_leaf();
    KEEP_FRAME();
}

FRAME static void after_a_free_lock(void)
{
    locked_at_once();
    blocked_in_a_leaf();
    KEEP_FRAME();
}

FRAME static void in_a_leaf(void)
{
    finished();
    blocked_in_a_leaf();
    KEEP_FRAME();
}

FRAME static void both_through_pointers(void)
{
    static void (*volatile calls[])(void) = {finished, blocked};

    calls[0]();
    calls[1]();
    KEEP_FRAME();
}

/* libc gives a new thread the stack of the last one, with its finished calls. */
FRAME static void wipe_stack(void)
{
    char room[COPY_SIZE];

    explicit_bzero(room, sizeof(room));
}

FRAME static void *run(void *scenario)
{
    prof_stack own = prof_stack_above((uintptr_t)&scenario);

    top = own.address + own.size;
    wipe_stack();
    thread_id = gettid();
    (*(void (**)(void))scenario)();
    return NULL;
}

static bool search_copy(uintptr_t address)
{
    prof_stack whole = {address, (const uint8_t *)copy, COPY_SIZE};

    return prof_search_call(&whole, &sought, 1, &found);
}

/* Searches a thread that blocks in `scenario` for libc's `name`, and walks from what it finds. */
static bool search_for(const char *name, void (*scenario)(void))
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    pthread_t thread;
    prof_channel channel;

    libc_poll = (int (*)(struct pollfd *, nfds_t, int))dlsym(libc, "poll");
    sought = (uintptr_t)dlsym(libc, name);
    is_copied = 0;
    pthread_mutex_lock(&held);
    thread_id = 0;
    assert_int_equal(pipe(gate), 0);
    assert_int_equal(pthread_create(&thread, NULL, run, &scenario), 0);
    while (thread_id == 0 || !prof_task_channel(0, thread_id, &channel)) {
        usleep(1000);
    }
    prof_copy_unchecked(top - COPY_SIZE, copy, COPY_SIZE);
    is_copied = 1;
    syscall(SYS_futex, &is_copied, FUTEX_WAKE_PRIVATE, 1);
    pthread_mutex_unlock(&held);
    close(gate[1]);
    pthread_join(thread, NULL);
    close(gate[0]);

    if (!search_copy(top - COPY_SIZE)) {
        return false;
    }
    size_t size = top - found.sp;
    stack.depth = prof_unwind_copy(found.pc, found.sp, found.fp, (uint8_t *)copy + COPY_SIZE - size,
                                   size, stack.frames, NULL, NULL);
    assert_true(stacks_is_complete(&stack));
    return true;
}

static bool search(void (*scenario)(void))
{
    return search_for("poll", scenario);
}

TEST(passes_over_a_finished_call)
{
    assert_true(search(after_a_finished_call));
    assert_true(stacks_frame_is_in(stack.frames[1], blocked));
    assert_true(stacks_frame_is_in(stack.frames[2], after_a_finished_call));
    assert_false(found.is_by_elimination);
}

TEST(follows_a_tail_call)
{
    assert_true(search(through_a_tail_call));
    assert_true(stacks_frame_is_in(stack.frames[1], blocked));
}

TEST(takes_no_finished_call_for_want_of_another)
{
    assert_false(search(in_another_function));
    assert_false(search(in_a_leaf));
    assert_false(search_for("ppoll", after_an_interrupted_call));
    assert_false(search_for("pthread_mutex_lock", after_a_free_lock));
}

/* From glibc 2.41 on, `read` has no frame, and this call is not found. */
TEST(takes_no_finished_read_for_one_through_a_pointer)
{
    assert_true(search_for("read", blocked_elsewhere));
    if (search_for("read", after_a_finished_read)) {
        assert_true(stacks_frame_is_in(stack.frames[1], reading_through_a_pointer));
    }
}

TEST(finds_a_wait_for_a_mutex)
{
    assert_true(search_for("pthread_mutex_lock", blocked_on_a_mutex));
    assert_true(stacks_frame_is_in(stack.frames[1], blocked_on_a_mutex));
    assert_int_equal(found.is_by_elimination, IS_ARM64);
}

TEST(eliminates_only_where_the_live_call_leaves_a_frame)
{
    assert_true(prof_channel_leaves_frame(&(prof_channel){"futex_wait_queue"}));
    assert_true(prof_channel_leaves_frame(&(prof_channel){"do_sys_poll"}));
    assert_false(prof_channel_leaves_frame(&(prof_channel){"locks_lock_inode_wait"}));
    assert_false(prof_channel_leaves_frame(&(prof_channel){"do_semtimedop"}));
    assert_false(prof_channel_leaves_frame(&(prof_channel){"folio_wait_bit_common"}));
    assert_false(prof_channel_leaves_frame(&(prof_channel){""}));
}

TEST(takes_one_of_two_only_on_a_witness)
{
    assert_int_equal(search(both_through_pointers), IS_ARM64);
    assert_true(!IS_ARM64 || stacks_frame_is_in(stack.frames[1], blocked));
}

TEST(ends_on_a_stack_of_shuffled_words)
{
    const size_t words = COPY_SIZE / sizeof(copy[0]);

    assert_true(search(after_a_finished_call));
    for (uint64_t i = 0; i < 50 * words; i++) {
        copy[i % words] = copy[prof_hash_bytes(0, &i, sizeof(i)) % words];
        if (i % words == 0 && search_copy(top - COPY_SIZE)) {
            assert_in_range(found.sp, top - COPY_SIZE, top);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_over_a_finished_call),
        cmocka_unit_test(follows_a_tail_call),
        cmocka_unit_test(takes_no_finished_call_for_want_of_another),
        cmocka_unit_test(takes_no_finished_read_for_one_through_a_pointer),
        cmocka_unit_test(finds_a_wait_for_a_mutex),
        cmocka_unit_test(eliminates_only_where_the_live_call_leaves_a_frame),
        cmocka_unit_test(takes_one_of_two_only_on_a_witness),
        cmocka_unit_test(ends_on_a_stack_of_shuffled_words),
    };
    return cmocka_run_group_tests(tests, stacks_setup, NULL);
}
