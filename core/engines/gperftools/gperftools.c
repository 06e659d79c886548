/*
 * Records CPU in nginx's event loop thread with gperftools' libprofiler.
 *
 * libprofiler handles SIGPROF, walks the stacks and counts them. Only its timer is replaced: that
 * one counts the whole process, so the CPU of threads that block SIGPROF (thread pools, the render
 * thread) would interrupt the event loop's system calls and be charged to them.
 */
#include "engines/engines.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/loader.h"
#include "base/seccomp.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "engines/gperftools/cpu_file.h"
#include "engines/gperftools/library.h"
#include "sampling/signals.h"
#include "scripts/luajit/luajit.h"
#include "scripts/runtimes.h"
#include "unwind/unwind.h"

#define HZ 100
#define PERIOD (PROF_SECOND / HZ)

/* The one capture that runs in this worker. */
static struct {
    bool is_running;
    prof_libprofiler library;
    int file; /* a memfd */
    off_t read_up_to;
    prof_cpu_file_state file_state;
    int timer;
    int64_t others_cpu_ns; /* these two at the start */
    uint64_t unloads;
} profiler;

static int64_t cpu_of_other_threads(void)
{
    return prof_clock_read(CLOCK_PROCESS_CPUTIME_ID) - prof_clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static void record_stack(void *capture, const prof_cpu_file_stack *stack)
{
    prof_frame frames[PROF_CPU_FILE_DEPTH + 1];
    prof_observation seen = {
        frames, stack->depth, 0, prof_thread_id(), stack->count, stack->count * PERIOD, NULL,
    };

    for (size_t i = 0; i < stack->depth; i++) {
        frames[i] = prof_unwind_locate(stack->addresses[i] - (i > 0));
    }
    /* One less, because it drops the leaf's duplicate after cutting. */
    if (stack->depth >= PROF_CPU_FILE_DEPTH - 1) {
        frames[seen.depth++] = PROF_FRAME_TRUNCATED;
    } else if (stack->depth > 0 && frames[stack->depth - 1] == PROF_FRAME_JIT) {
        frames[seen.depth++] = PROF_FRAME_UNWIND_STOPPED;
    }
    prof_record_sample(capture, &seen);
}

/* libprofiler writes whenever its table overflows. Taking that at once bounds memory and `stop`. */
static void drain(prof_capture *capture)
{
    char piece[16384];
    size_t used;

    do {
        ssize_t size = pread(profiler.file, piece, sizeof(piece), profiler.read_up_to);
        used = prof_cpu_file_read(&profiler.file_state, piece, size > 0 ? (size_t)size : 0,
                                  record_stack, capture);
        profiler.read_up_to += (off_t)used;
    } while (used > 0);
    if (profiler.read_up_to > 0) {
        fallocate(profiler.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  profiler.read_up_to);
    }
}

static void stop_timer(void)
{
    prof_signal_timer_delete(profiler.timer);
    profiler.timer = PROF_NO_TIMER;
}

static bool replace_timer(void)
{
    static const struct itimerval off;
    pid_t thread = prof_thread_id();
    int64_t first = 1 + (int64_t)(prof_hash_word(prof_now(), thread) % PERIOD);

    setitimer(ITIMER_PROF, &off, NULL);
    profiler.timer = prof_signal_timer_start(SIGPROF, thread, 0, first, PERIOD);
    return profiler.timer != PROF_NO_TIMER;
}

static bool fail_call(prof_error *error, const char *call)
{
    return prof_fail(error, PROF_NOT_POSSIBLE, "%s failed: %s", call, strerror(errno));
}

static bool start_library(prof_error *error)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", profiler.file);
    if (!profiler.library.start(path)) {
        return fail_call(error, "ProfilerStart");
    }
    if (!replace_timer()) {
        fail_call(error, "timer_create");
        profiler.library.stop();
        return false;
    }
    return true;
}

static bool begin_session(prof_error *error)
{
    if (profiler.is_running) {
        return prof_fail(error, PROF_WRONG_STATE, "libprofiler was busy with an earlier capture");
    }
    if (!prof_libprofiler_open(&profiler.library, error)) {
        return false;
    }
    profiler.read_up_to = 0;
    profiler.file_state = PROF_CPU_FILE_AT_START;
    profiler.others_cpu_ns = cpu_of_other_threads();
    profiler.unloads = prof_loader_unloads();
    profiler.file = memfd_create("profiler-gperftools", MFD_CLOEXEC);
    if (profiler.file < 0) {
        return fail_call(error, "memfd_create");
    }
    profiler.is_running = start_library(error);
    if (!profiler.is_running) {
        close(profiler.file);
    }
    return profiler.is_running;
}

static bool start(prof_session *session)
{
    prof_error error;
    char note[sizeof(error.message) + 32];

    if (!begin_session(&error)) {
        snprintf(note, sizeof(note), "A worker was not sampled: %s.", error.message);
        prof_record_note(session->capture, note);
        return false;
    }
    prof_record_note(session->capture, "Engine gperftools records no labels: every server and "
                                       "location is [none]. The default engine has them.");
    return true;
}

static void tick(prof_session *session)
{
    if (profiler.timer != PROF_NO_TIMER && !prof_libprofiler_has_signal()) {
        stop_timer();
        prof_record_note(session->capture, "Other code took SIGPROF during the capture: a worker's "
                                           "later samples are missing.");
    }
    if (prof_capture_accepts_records(session->capture)) {
        drain(session->capture);
    }
}

static void deliver(prof_capture *capture)
{
    static const prof_frame unsampled = PROF_FRAME_UNSAMPLED;
    prof_observation others = {
        .frames = &unsampled, .depth = 1, .value = cpu_of_other_threads() - profiler.others_cpu_ns};

    drain(capture);
    if (others.value >= PERIOD) {
        prof_record_sample(capture, &others);
    }
    if (prof_loader_unloads() != profiler.unloads) {
        prof_record_note(capture, "A library was unloaded during the capture: its frames may be "
                                  "[jit] or misnamed. The default engine has them right.");
    }
    if (profiler.file_state != PROF_CPU_FILE_ENDED) {
        prof_record_note(capture, "libprofiler's output was damaged: some of a worker's samples "
                                  "are missing.");
    }
}

static void stop(prof_session *session)
{
    tick(session);
    stop_timer();
    profiler.library.stop();
    if (prof_capture_accepts_records(session->capture)) {
        deliver(session->capture);
    }
    close(profiler.file);
    profiler.is_running = false;
}

/* In code without unwinding rules, libunwind follows stale pointers into pages that are gone. */
static bool check_luajit(prof_error *error)
{
    for (size_t i = 0; i < prof_runtimes.count; i++) {
        if (prof_runtimes.found[i].runtime == &prof_luajit_runtime) {
            prof_fail(error, PROF_NOT_POSSIBLE,
                      "gperftools' unwinder can crash a worker that runs LuaJIT");
            return prof_hint(error, "Use engine=timer, which also names Lua functions.");
        }
    }
    return true;
}

static bool check(prof_settings *settings, prof_error *error)
{
    if (settings->period != 0 && settings->period != PERIOD) {
        prof_fail(error, PROF_BAD_PARAMETER, "engine gperftools samples only at hz=%d", HZ);
        return prof_hint(error, "Leave hz out, or use engine=timer, which takes any rate.");
    }
    settings->period = PERIOD;
    settings->is_exclusive = true;
    settings->delivers_at_stop = true;
    return prof_libprofiler_check(error) && check_luajit(error) &&
           PROF_SECCOMP_CHECK(memfd_create, error);
}

const prof_engine prof_gperftools_engine = {
    .name = "gperftools",
    .events = PROF_EVENT_BIT(PROF_EVENT_CPU),
    .lacks_labels = true,
    .check = check,
    .start = start,
    .stop = stop,
    .tick = tick,
};
