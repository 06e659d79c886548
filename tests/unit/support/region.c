#include "support/region.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/participants.h"
#include "profiler.h"
#include "store/dictionary.h"
#include "store/workers.h"

#define BLACKBOARD_SIZE 4096
#define MOST_WORKERS 64
#define DEPTHS 24

static prof_memory memory;
static void *blackboard;
static uint32_t object;
static pid_t workers[MOST_WORKERS];

int region_setup(void **state)
{
    prof_config config = {.memory = REGION_SIZE};

    (void)state;
    memory = (prof_memory){0};
    prof_memory_map(&memory, &config);
    assert_non_null(memory.base);
    prof_region_attach(memory.base, memory.size, memory.wake_fd);
    prof_region.header->history = REGION_HISTORY;
    assert_true(prof_workers_join());
    object = prof_dictionary_add_object(&(prof_object_identity){.text_end = UINT32_MAX}, "/a.so");
    blackboard =
        mmap(NULL, BLACKBOARD_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return blackboard == MAP_FAILED;
}

int region_teardown(void **state)
{
    (void)state;
    for (size_t i = 0; i < MOST_WORKERS; i++) {
        if (workers[i] != 0) {
            kill(workers[i], SIGKILL);
            waitpid(workers[i], NULL, 0);
            workers[i] = 0;
        }
    }
    return munmap(memory.base, memory.size) | munmap(blackboard, BLACKBOARD_SIZE);
}

void *region_blackboard(void)
{
    return blackboard;
}

prof_settings region_settings(prof_capture_kind kind)
{
    return (prof_settings){
        .event = PROF_EVENT_PAGE_FAULTS,
        .kind = kind,
        .period = 1,
        .duration_ns = 3600 * PROF_SECOND,
    };
}

prof_capture *region_begin(prof_capture_kind kind)
{
    prof_settings settings = region_settings(kind);
    prof_capture *capture;

    assert_int_equal(prof_capture_begin(&settings, &capture), PROF_BEGAN);
    return capture;
}

prof_handle region_finish(prof_capture *capture)
{
    prof_handle handle = capture->handle;

    prof_participant_end(capture, PROF_PARTICIPANT_FINISHED);
    prof_capture_stop(capture);
    prof_capture_unpin(capture);
    return handle;
}

static uint32_t address_in(uint32_t number, size_t level)
{
    return number * DEPTHS + (uint32_t)level;
}

prof_ref region_record(prof_capture *capture, uint32_t number, int64_t value)
{
    prof_frame frames[DEPTHS];
    prof_observation seen = {frames, 1 + number % DEPTHS, .count = 1, .value = value};

    for (size_t i = 0; i < seen.depth; i++) {
        frames[i] = prof_frame_make(object, address_in(number, i));
    }
    return prof_record_sample(capture, &seen);
}

int64_t region_stack_number(const prof_profile *profile, const prof_sample *sample)
{
    uint32_t number = prof_profile_site(profile, sample->sites[0])->address / DEPTHS;

    for (size_t i = 0; i < sample->depth; i++) {
        const prof_site *site = prof_profile_site(profile, sample->sites[i]);
        if (site->object == PROF_NO_INDEX || site->address != address_in(number, i)) {
            return -1;
        }
    }
    return sample->depth == 1 + number % DEPTHS ? (int64_t)number : -1;
}

static pid_t *entry_of(pid_t worker)
{
    size_t i = 0;

    while (workers[i] != worker) {
        assert_true(++i < MOST_WORKERS);
    }
    return &workers[i];
}

pid_t region_fork(bool (*run)(void *argument), void *argument)
{
    pid_t *entry = entry_of(0);
    pid_t worker = fork();

    assert_true(worker >= 0);
    if (worker == 0) {
        /* cmocka's handlers would go on with the remaining tests after a crash. */
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(!(prof_workers_join() && run(argument)));
    }
    return *entry = worker;
}

void region_join(pid_t worker)
{
    int status = -1;

    *entry_of(worker) = 0;
    assert_int_equal(waitpid(worker, &status, 0), worker);
    assert_int_equal(status, 0);
}

static void await(pid_t worker, int wanted_code)
{
    siginfo_t info = {0};
    int changes = WEXITED | (wanted_code == CLD_STOPPED ? WSTOPPED : 0);

    assert_int_equal(waitid(P_PID, (id_t)worker, &info, changes | WNOWAIT), 0);
    assert_int_equal(info.si_code, wanted_code);
}

void region_await_frozen(pid_t worker)
{
    await(worker, CLD_STOPPED);
}

void region_kill(pid_t worker)
{
    assert_int_equal(kill(worker, SIGKILL), 0);
    await(worker, CLD_KILLED);
}
