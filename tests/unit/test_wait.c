/* The wait sampler's parts, against real threads in real calls. */
#include "support/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "engines/wait/inspect.h"
#include "engines/wait/kind.h"
#include "store/workers.h"
#include "unwind/unwind.h"

#define LABEL 77

static prof_inspector inspector;
static int pipe_ends[2];
static int socket_ends[2];
static _Atomic bool is_over;

static uint32_t register_object(const prof_object_identity *identity, const char *path)
{
    (void)path;
    return 1 + identity->is_main;
}

static int set_up(void **state)
{
    static prof_worker_slot slot;

    (void)state;
    prof_self.slot = &slot;
    prof_unwind_init(register_object);
    return pipe(pipe_ends) != 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) != 0;
}

static prof_frame kind_of(long number, uintptr_t first, uintptr_t second)
{
    return prof_kind_of_call(gettid(), &(prof_call){number, {first, second}, 0, 0});
}

TEST(a_descriptor_tells_what_a_read_waits_for)
{
    int file = open("/proc/self/exe", O_RDONLY);

    assert_int_equal(kind_of(SYS_read, file, 0), PROF_FRAME_WAIT_DISK);
    assert_int_equal(kind_of(SYS_read, pipe_ends[0], 0), PROF_FRAME_WAIT_PIPE);
    assert_int_equal(kind_of(SYS_writev, socket_ends[0], 0), PROF_FRAME_WAIT_SOCKET);
    assert_int_equal(kind_of(SYS_fsync, file, 0), PROF_FRAME_WAIT_DISK);
    assert_int_equal(kind_of(SYS_fcntl, file, F_SETLKW), PROF_FRAME_WAIT_LOCK);
    assert_int_equal(kind_of(SYS_fcntl, file, F_GETFL), PROF_FRAME_WAIT_OTHER);
    close(file);
    assert_int_equal(kind_of(SYS_read, file, 0), PROF_FRAME_WAIT_OTHER);
}

TEST(a_poll_is_what_its_descriptors_are)
{
    struct pollfd polled[] = {{.fd = -1}, {.fd = socket_ends[0]}, {.fd = pipe_ends[0]}};
    fd_set set = {0};

    assert_int_equal(kind_of(SYS_ppoll, 0, 0), PROF_FRAME_WAIT_SLEEP);
    assert_int_equal(kind_of(SYS_ppoll, (uintptr_t)polled, 2), PROF_FRAME_WAIT_SOCKET);
    assert_int_equal(kind_of(SYS_ppoll, (uintptr_t)polled, 3), PROF_FRAME_WAIT_POLL);
    assert_int_equal(kind_of(SYS_ppoll, 8, 1), PROF_FRAME_WAIT_POLL);
    assert_int_equal(kind_of(SYS_pselect6, 20, (uintptr_t)&set), PROF_FRAME_WAIT_SLEEP);
    FD_SET(pipe_ends[0], &set);
    assert_int_equal(kind_of(SYS_pselect6, pipe_ends[0] + 1, (uintptr_t)&set),
                     PROF_FRAME_WAIT_PIPE);
    assert_int_equal(kind_of(SYS_pselect6, 20, 8), PROF_FRAME_WAIT_SELECT);
    assert_int_equal(kind_of(SYS_pselect6, 1 << 20, (uintptr_t)&set), PROF_FRAME_WAIT_SELECT);
}

TEST(channels_of_other_kernels)
{
    static const struct {
        prof_channel channel;
        prof_frame kind;
    } cases[] = {
        {{"futex_wait_queue_me"}, PROF_FRAME_WAIT_LOCK},
        {{"do_semtimedop"}, PROF_FRAME_WAIT_LOCK},
        {{"poll_schedule_timeout.constprop.0"}, PROF_FRAME_WAIT_SELECT},
        {{"folio_wait_bit_common"}, PROF_FRAME_WAIT_DISK},
        {{"rpc_wait_bit_killable"}, PROF_FRAME_WAIT_DISK},
        {{"sk_wait_data"}, PROF_FRAME_WAIT_SOCKET},
        {{"task_work_run"}, PROF_FRAME_WAIT_OTHER},
        {{"do_wait_intr"}, PROF_FRAME_WAIT_OTHER},
        {{""}, PROF_FRAME_WAIT_OTHER},
    };
    for (size_t i = 0; i < PROF_COUNT_OF(cases); i++) {
        assert_int_equal(prof_kind_of_channel(&cases[i].channel), cases[i].kind);
    }
}

static void *read_twice(void *unused)
{
    char byte;

    prof_label_set(LABEL);
    prof_request_attach(&byte);
    bool has_read = read(pipe_ends[0], &byte, 1) == 1;
    prof_request_detach(&byte);
    return has_read && read(pipe_ends[0], &byte, 1) == 1 ? unused : &inspector;
}

static void look_until(prof_inspect_result wanted, prof_wait_id known, prof_wait *wait)
{
    for (int tries = 0; prof_inspect_thread(&inspector, 0, known, wait) != wanted; tries++) {
        assert_true(tries < 30000);
        usleep(1000);
    }
}

TEST(a_thread_is_seen_only_while_it_serves)
{
    pthread_t thread;
    prof_wait wait;
    void *failure;

    assert_int_equal(pthread_create(&thread, NULL, read_twice, NULL), 0);
    do {
        look_until(PROF_INSPECT_NEW, (prof_wait_id){0}, &wait);
    } while (wait.trace.frames[0] != PROF_FRAME_WAIT_PIPE);
    assert_int_equal(wait.trace.work.label, LABEL);
    assert_true(wait.trace.depth > 3 &&
                prof_frame_object(wait.trace.frames[wait.trace.depth - 1]) != 0);
    look_until(PROF_INSPECT_SAME, wait.id, &wait);

    assert_int_equal(write(pipe_ends[1], "x", 1), 1);
    look_until(PROF_INSPECT_IDLE, wait.id, &wait);
    assert_int_equal(write(pipe_ends[1], "x", 1), 1);
    assert_int_equal(pthread_join(thread, &failure), 0);
    assert_null(failure);
}

/* It exits while it serves, and its stack is too large for libc to keep mapped. */
static void *wait_briefly(void *id)
{
    *(pid_t *)id = gettid();
    prof_label_set(LABEL);
    prof_request_attach(&inspector);
    usleep(20);
    return NULL;
}

static void *make_threads(void *unused)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pid_t id;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)64 << 20);
    while (!is_over && pthread_create(&thread, &attributes, wait_briefly, &id) == 0) {
        pthread_join(thread, NULL);
        /* The join returns before the kernel has ended the thread, which frees its row. */
        while (prof_clock_read(prof_thread_cpu_clock(id)) >= 0) {
            usleep(20);
        }
    }
    pthread_attr_destroy(&attributes);
    return unused;
}

static void look_during(void *(*run)(void *))
{
    int64_t deadline = prof_now() + 60 * PROF_SECOND;
    pthread_t thread;
    prof_wait wait;

    is_over = false;
    assert_int_equal(pthread_create(&thread, NULL, run, NULL), 0);
    for (int seen = 0; seen < 500;) {
        assert_true(prof_now() < deadline);
        if (prof_inspect_thread(&inspector, 0, (prof_wait_id){0}, &wait) == PROF_INSPECT_NEW) {
            assert_int_equal(wait.trace.work.label, LABEL);
            seen++;
        }
    }
    is_over = true;
    pthread_join(thread, NULL);
    assert_false(inspector.calls_are_forbidden);
    assert_false(inspector.missed_some);
    assert_int_equal(prof_threads_span(), 1);
    assert_int_equal(prof_inspect_thread(&inspector, 0, (prof_wait_id){0}, &wait),
                     PROF_INSPECT_IDLE);
}

TEST(threads_may_exit_during_a_look)
{
    look_during(make_threads);
}

static void nap(void)
{
    usleep(20);
}

static void *wait_in_a_library(void *unused)
{
    prof_label_set(LABEL);
    prof_request_attach(&inspector);
    while (!is_over) {
        void *library = dlopen(BUILD_DIR "/tests/unit/unwind_plugin_small.so", RTLD_NOW);
        void (*call)(void (*)(void));

        *(void **)&call = dlsym(library, "plugin_call");
        call(nap);
        dlclose(library);
    }
    return unused;
}

TEST(libraries_may_be_unloaded_during_a_look)
{
    look_during(wait_in_a_library);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_tells_what_a_read_waits_for),
        cmocka_unit_test(a_poll_is_what_its_descriptors_are),
        cmocka_unit_test(channels_of_other_kernels),
        cmocka_unit_test(a_thread_is_seen_only_while_it_serves),
        cmocka_unit_test(threads_may_exit_during_a_look),
        cmocka_unit_test(libraries_may_be_unloaded_during_a_look),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
