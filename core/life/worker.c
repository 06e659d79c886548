/* A worker's life: its start and end, its signal handlers, and without an event loop, a thread. */
#include "host/host.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "engines/engines.h"
#include "incidents/recorder.h"
#include "incidents/stall.h"
#include "report/saver.h"
#include "sampling/shield.h"
#include "sampling/signals.h"
#include "scripts/runtimes.h"
#include "stats/draining.h"
#include "store/dictionary.h"
#include "store/names.h"
#include "store/workers.h"
#include "unwind/unwind.h"
#include "worker/continuous.h"
#include "worker/sessions.h"

/* A worker that spins never returns to its loop, so a timer's handler looks for new captures. */
#define WATCH_PERIOD (100 * PROF_MILLISECOND)
#define WATCH_VALUE 0

#define HANDLER_STACK_NEED 12288
#define HELPER_STACK_SIZE ((size_t)512 * 1024)
#define EXIT_PATIENCE_MS 500
#define STUCK_MS 200

/* Too large for glibc's caches, so that freeing it takes its arena's lock. */
#define PROBE_SIZE 1100

static _Atomic bool is_exiting;
static _Atomic bool helper_is_running;
static _Atomic pid_t helper_id;
static PROF_THREAD_LOCAL bool has_entered;
static volatile pid_t watching_thread;

/* Some runtimes give their threads a signal stack, which may be small. */
static bool has_stack_room(const ucontext_t *context)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t left = here - (uintptr_t)context->uc_stack.ss_sp;
    return left >= context->uc_stack.ss_size || left >= HANDLER_STACK_NEED;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    uint64_t value = (uintptr_t)info->si_value.sival_ptr;
    bool has_room = has_stack_room(context);

    (void)number;
    if (info->si_code == SI_TIMER && value != WATCH_VALUE &&
        !prof_latency_on_signal(value, has_room ? context : NULL)) {
        prof_timer_on_signal(value, 1 + (int64_t)info->si_overrun, has_room ? context : NULL);
    }
    if (has_room && watching_thread == prof_thread_id() && prof_sessions_are_stale()) {
        prof_sessions_sync(true);
    }
    errno = saved_errno;
}

static void on_overflow(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;

    (void)number;
    (void)info;
    prof_perf_on_signal(has_stack_room(context) ? context : NULL);
    errno = saved_errno;
}

/* Does all that is due in the event loop or the helper thread. Returns when to call it again. */
PROF_OWN_WORK static int64_t sync_worker(void)
{
    prof_own_work_begin();
    int64_t next = prof_stall_sync();
    next = prof_earlier(next, prof_sessions_maintain());
    next = prof_earlier(next, prof_recorder_sync());
    next = prof_earlier(next, prof_saver_sync());
    prof_own_work_end();
    return next;
}

/* `probe` is from the main thread's arena. */
static void *run_helper(void *probe)
{
    helper_id = prof_thread_id();
    pthread_setname_np(pthread_self(), "profiler");
    prof_signal_unblock(); /* its own cost belongs in the profile */

    while (!is_exiting) {
        uint32_t version = prof_region.header->version;
        prof_region_wait(version, sync_worker());
    }
    while (!prof_sessions_close()) {
        prof_sleep(PROF_MILLISECOND);
    }
    prof_free(probe);
    prof_saver_finish();
    helper_is_running = false;
    return NULL;
}

static bool watch_for_captures(void)
{
    watching_thread = prof_thread_id();
    return prof_signal_timer_start(prof_signal_number(), watching_thread, WATCH_VALUE, WATCH_PERIOD,
                                   WATCH_PERIOD) != PROF_NO_TIMER;
}

static void after_fork_in_child(void)
{
    prof_thread_forget_id();
    prof_self.is_waiting = false;
    prof_sessions_forget();
    prof_latency_forget();
}

void prof_worker_reconfigure(const prof_config *config)
{
    static char symbol_path[PATH_MAX];
    static char directory[PATH_MAX];

    prof_process.config = *config;
    if (config->symbol_path != NULL) {
        /* The render thread can outlive the server's configuration. */
        snprintf(symbol_path, sizeof(symbol_path), "%s", config->symbol_path);
        prof_process.config.symbol_path = symbol_path;
    }
    for (size_t i = 0; i < config->label_count; i++) {
        prof_dictionary_add_label(config->labels[i]);
    }
    if (config->directory.path != NULL) {
        snprintf(directory, sizeof(directory), "%s", config->directory.path);
        prof_process.config.directory.path = directory;
    }
    if (prof_region.header != NULL && !prof_draining_has_successor()) {
        /* The newest configuration holds for workers that are draining, or were slow to start. */
        prof_region.header->history = config->history;
        prof_continuous_configure(config->continuous);
    }
}

static void start_helper(void)
{
    /* A child that is born during a capture must not serve before it has joined. */
    sync_worker();
    helper_is_running = true;
    void *probe = prof_alloc(1, PROBE_SIZE);
    if (!prof_thread_spawn(run_helper, probe, HELPER_STACK_SIZE)) {
        prof_free(probe);
        helper_is_running = false;
        prof_sessions_close();
        prof_log(PROF_LOG_WARNING, "pthread_create() failed: this child will not be profiled");
    }
}

/* A location that a reload has kept goes on with its totals, even if it gets no request. */
static void hold_names(const prof_config *config)
{
    for (const prof_name *name = config->names; name != NULL; name = name->next) {
        if (name->text != NULL) {
            prof_names_hold(name->text);
        }
    }
}

PROF_OWN_WORK void prof_worker_start(const prof_memory *memory, const prof_config *config)
{
    prof_process.config = *config;
    prof_process.server_started_unix_ns = memory->mapped_unix_ns;
    if (memory->base == NULL) {
        return;
    }
    prof_region_attach(memory->base, memory->size, memory->wake_fd);
    prof_worker_reconfigure(config);
    prof_configuration_stamp = (uint32_t)(config->read_unix_ns / 1000);
    uint32_t configuration = prof_newest_configuration();
    if (!prof_workers_join()) {
        prof_log(PROF_LOG_WARNING,
                 "this worker will not be profiled until another exits: %s has room for %u",
                 prof_directive_name(PROF_DIRECTIVE_MEMORY), prof_region.worker_capacity);
    } else if (prof_self.configuration != configuration) {
        hold_names(config);
    }
    prof_reserve_take();
    pthread_atfork(NULL, NULL, after_fork_in_child);
    prof_unwind_init(prof_dictionary_add_object);
    prof_unwind_hold_up_to(prof_process.host.event_function);
    prof_runtimes_detect();
    prof_signal_install(on_signal, on_overflow);
    prof_shield_poll();

    /* Threads inherit this one's signal mask, even those that run no hook of ours. */
    prof_thread_enter();
    if (prof_process.host.event_function != 0) {
        /* Only its stack tells whether an event loop is idle. */
        prof_request_attach(&prof_self);
    }
    if (!prof_process.host.has_event_loop) {
        start_helper();
    } else if (!watch_for_captures()) {
        prof_log(PROF_LOG_WARNING,
                 "timer_create() failed: the profiler cannot sample this worker while it spins");
    }
}

int prof_worker_sync(void)
{
    int64_t next = sync_worker();
    if (next == PROF_NEVER) {
        return -1;
    }
    int64_t wait = next - prof_now();
    return wait > 0 ? (int)(wait / PROF_MILLISECOND) + 1 : 1;
}

static void begin_exit(void)
{
    if (prof_self.slot != NULL) {
        prof_self.slot->is_exiting = true;
    }
    prof_stall_stop();
}

void prof_thread_enter(void)
{
    if (!has_entered && prof_is_worker()) {
        prof_signal_unblock();
        has_entered = prof_sessions_add_thread();
    }
    if (prof_runtimes.readable_count > 0) {
        prof_runtimes_enter_thread();
    }
}

static int exit_patience_ms(void)
{
    return EXIT_PATIENCE_MS +
           (prof_process.config.directory.path != NULL ? PROF_SAVER_PATIENCE_MS : 0);
}

void prof_worker_stop(void)
{
    bool saves = prof_process.config.directory.path != NULL;

    if (!prof_is_worker()) {
        return;
    }
    begin_exit();
    if (prof_process.host.has_event_loop) {
        prof_sessions_close();
        prof_saver_finish();
        return;
    }
    /* This may be a signal handler, which cannot stop every engine. The helper can. */
    is_exiting = true;
    for (int i = 0;
         i < exit_patience_ms() && helper_is_running && (saves || !prof_sessions_are_idle()); i++) {
        prof_region_nudge();
        prof_sleep(PROF_MILLISECOND);
    }
}

bool prof_worker_stop_interrupted(void)
{
    int64_t used_ns = 0;
    int still_ms = 0;

    if (!prof_is_worker()) {
        return true;
    }
    begin_exit();
    is_exiting = true;
    for (int i = 0; i < exit_patience_ms() && helper_is_running && still_ms < STUCK_MS; i++) {
        int64_t before_ns = used_ns;

        prof_region_nudge();
        prof_sleep(PROF_MILLISECOND);
        used_ns = prof_clock_read(prof_thread_cpu_clock(helper_id));
        still_ms = used_ns == before_ns ? still_ms + 1 : 0;
    }
    return still_ms < STUCK_MS;
}
