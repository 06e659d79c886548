/* A worker's sessions, with fake engines and a clock that the test moves. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/participants.h"
#include "capture/segments.h"
#include "host/host.h"
#include "profile/load.h"
#include "stats/stats.h"
#include "store/workers.h"
#include "support/region.h"
#include "worker/continuous.h"
#include "worker/engines.h"
#include "worker/sessions.h"

#define IN_LOOP false
#define IN_HANDLER true
#define SAFE PROF_ENGINE_TIMER
#define UNSAFE PROF_ENGINE_BUILTIN
#define REFUSES_TO_START 1U

static int64_t skipped_ns;
static unsigned proc_files_opened;

/* A letter for each call: b(egin), t(ick), e(nd), s(napshot). Capitals are the unsafe engine's. */
static char calls[4096];

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (clock == CLOCK_MONOTONIC) {
        *now = prof_timespec(now->tv_sec * PROF_SECOND + now->tv_nsec + skipped_ns);
    } else if (clock == CLOCK_REALTIME) {
        *now = prof_timespec(skipped_ns / PROF_SEGMENT * PROF_SEGMENT); /* segments are whole */
    }
    return result;
}

int open(const char *path, int flags, ...)
{
    proc_files_opened += strncmp(path, "/proc/", 6) == 0;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0644);
}

static void log_call(const prof_session *session, const char *letters)
{
    calls[strlen(calls)] = letters[!session->engine->is_signal_safe];
}

static bool start(prof_session *session)
{
    prof_handle *state = session->state;

    log_call(session, "bB");
    assert_int_equal(*state, 0);
    *state = session->capture->handle;
    return session->settings.flags != REFUSES_TO_START;
}

static void tick(prof_session *session)
{
    log_call(session, "tT");
}

static void stop(prof_session *session)
{
    log_call(session, "eE");
    assert_int_equal(*(prof_handle *)session->state, session->capture->handle);
}

static bool snapshot(prof_session *session)
{
    log_call(session, "sS");
    return true;
}

/* These three stand in for worker/engines.c. */
const prof_engine *prof_engine_at(uint32_t id)
{
    static prof_engine engines[PROF_ENGINE_END];

    if (id >= PROF_ENGINE_END) {
        return NULL;
    }
    engines[id] = (prof_engine){
        .name = "fake",
        .events = PROF_EVENT_BIT(PROF_EVENT_CPU),
        .is_signal_safe = id == SAFE,
        .start = start,
        .tick = tick,
        .stop = stop,
        .snapshot = snapshot,
    };
    return &engines[id];
}

const char *prof_engine_name(uint32_t id)
{
    return id < PROF_ENGINE_END ? "fake" : "none";
}

prof_engine_id prof_engine_default(prof_event event)
{
    return event == PROF_EVENT_CPU ? SAFE : UNSAFE;
}

static void expect_sync(bool in_signal_handler, const char *expected)
{
    memset(calls, 0, sizeof(calls));
    prof_sessions_sync(in_signal_handler);
    assert_string_equal(calls, expected);
}

static prof_capture *begin_with(prof_engine_id engine, int64_t seconds, uint32_t flags)
{
    prof_settings settings = {
        .event = PROF_EVENT_CPU,
        .engine = engine,
        .kind = PROF_KIND_PROFILE,
        .flags = flags,
        .period = PROF_SECOND,
        .duration_ns = seconds * PROF_SECOND,
    };
    prof_capture *capture;

    assert_int_equal(prof_capture_begin(&settings, &capture), PROF_BEGAN);
    return capture;
}

static prof_capture *begin(prof_engine_id engine)
{
    return begin_with(engine, 60, 0);
}

/* The capture has one worker, in this state. */
static void expect_worker(prof_capture *capture, prof_worker_state state)
{
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    assert_true(prof_load_description(&profile, capture, &error));
    assert_int_equal(PROF_ITEM_COUNT(&profile.workers, prof_worker), 1);
    assert_int_equal(PROF_ITEMS(&profile.workers, prof_worker)->state, state);
    prof_profile_free(&profile);
}

static int setup(void **state)
{
    static uint64_t first_id;
    int result = region_setup(state);

    prof_process.host.software = "test";
    prof_region.header->next_id = first_id += 10000; /* a session joins no handle twice */
    return result;
}

static int teardown(void **state)
{
    prof_continuous_configure(0);
    skipped_ns += 3600 * PROF_SECOND;
    prof_sessions_sync(IN_LOOP);
    skipped_ns += PROF_SECOND;
    return region_teardown(state) != 0 || !prof_sessions_are_idle();
}

TEST(a_session_begins_ticks_once_a_second_and_ends_at_the_deadline)
{
    assert_int_equal(prof_sessions_sync(IN_LOOP), PROF_NEVER);
    prof_capture *capture = begin(UNSAFE);
    assert_true(prof_sessions_are_stale());
    expect_sync(IN_LOOP, "B");
    expect_sync(IN_LOOP, "");
    assert_in_range(prof_sessions_sync(IN_LOOP), prof_now() - PROF_SECOND,
                    prof_now() + PROF_SECOND);

    skipped_ns += PROF_SECOND;
    expect_sync(IN_LOOP, "T");
    expect_sync(IN_LOOP, "");

    skipped_ns += capture->stop_ns - prof_now();
    expect_sync(IN_LOOP, "E");
    assert_true(prof_capture_is_settled(capture));
    expect_worker(capture, PROF_WORKER_COMPLETE);
    assert_int_equal(prof_sessions_sync(IN_LOOP), PROF_NEVER);
}

TEST(a_signal_handler_begins_and_ends_only_safe_engines)
{
    prof_capture *safe = begin(SAFE);
    prof_capture *unsafe = begin(UNSAFE);

    expect_sync(IN_HANDLER, "b");
    assert_false(prof_sessions_are_stale());
    expect_sync(IN_LOOP, "B");
    prof_capture_stop(safe);
    prof_capture_stop(unsafe);
    expect_sync(IN_HANDLER, "e");
    expect_sync(IN_LOOP, "E");
}

static prof_capture *begin_stats(prof_event event, int64_t seconds)
{
    prof_settings settings = {
        .event = event,
        .engine = PROF_ENGINE_END,
        .kind = PROF_KIND_STATS,
        .duration_ns = seconds * PROF_SECOND,
        .perf_refusal = EPERM,
    };
    prof_capture *capture;

    assert_int_equal(prof_capture_begin(&settings, &capture), PROF_BEGAN);
    return capture;
}

static int64_t stat_of(const prof_capture *capture, prof_stat stat)
{
    int64_t stats[PROF_STAT_END];

    prof_stats_read(capture, prof_self.pid, stats);
    return stats[stat];
}

TEST(stats_need_no_engine_and_only_their_snapshot_waits_for_the_loop)
{
    prof_capture *memory = begin_stats(PROF_EVENT_MEMORY, 0);
    prof_capture *sched = begin_stats(PROF_EVENT_SCHED, 60);

    expect_sync(IN_HANDLER, "");
    assert_true(prof_handlers_are_timed);
    assert_int_equal(stat_of(memory, PROF_STAT_RSS), PROF_UNKNOWN);
    expect_sync(IN_LOOP, "");
    assert_true(stat_of(memory, PROF_STAT_RSS) > 0);
    expect_worker(memory, PROF_WORKER_COMPLETE);

    skipped_ns += 2 * PROF_SECOND;
    expect_sync(IN_HANDLER, "");
    assert_in_range(stat_of(sched, PROF_STAT_ELAPSED_NS), 2 * PROF_SECOND, 30 * PROF_SECOND);
    assert_int_equal(stat_of(sched, PROF_STAT_WATCHED_THREADS), 0);
    assert_int_equal(stat_of(sched, PROF_STAT_WATCH_REFUSAL), EPERM);
    assert_int_equal(stat_of(sched, PROF_STAT_RSS), PROF_UNKNOWN);
}

TEST(a_tick_in_a_signal_handler_leaves_the_loop_its_part)
{
    begin(SAFE);
    begin(UNSAFE);
    expect_sync(IN_LOOP, "bB");
    for (int second = 0; second < 3; second++) {
        skipped_ns += PROF_SECOND;
        expect_sync(IN_HANDLER, "t");
        assert_false(prof_sessions_are_stale());
        expect_sync(IN_HANDLER, "");
        expect_sync(IN_LOOP, "T");
        expect_sync(IN_LOOP, "");
    }
}

TEST(a_snapshot_is_taken_once)
{
    prof_capture *capture = begin_with(UNSAFE, 0, 0);

    expect_sync(IN_HANDLER, "");
    expect_sync(IN_LOOP, "S");
    expect_sync(IN_LOOP, "");
    expect_worker(capture, PROF_WORKER_COMPLETE);
}

TEST(an_engine_that_fails_is_neither_tried_again_nor_stopped)
{
    prof_capture *capture = begin_with(SAFE, 60, REFUSES_TO_START);

    expect_sync(IN_LOOP, "b");
    skipped_ns += PROF_SECOND;
    expect_sync(IN_LOOP, "");
    expect_worker(capture, PROF_WORKER_UNRESPONSIVE);
}

TEST(a_deleted_capture_hands_its_session_to_the_next)
{
    prof_capture *first = begin(SAFE);

    expect_sync(IN_LOOP, "b");
    prof_capture_delete(first);
    begin(UNSAFE);
    expect_sync(IN_LOOP, "eB");
}

TEST(an_engine_is_not_given_an_event_that_it_does_not_record)
{
    begin(SAFE)->settings.event = PROF_EVENT_HEAP;
    expect_sync(IN_LOOP, "");
}

static bool freeze(void *unused)
{
    (void)unused;
    return raise(SIGSTOP) == 0;
}

static prof_capture *current_segment(void)
{
    prof_capture *segment = prof_capture_continue(PROF_ACTIVE_SEGMENT, NULL, 0);

    assert_non_null(segment);
    prof_capture_unpin(segment);
    return segment;
}

TEST(a_signal_handler_begins_the_next_segment_without_tidying_or_reading_proc)
{
    region_await_frozen(region_fork(freeze, NULL));
    prof_continuous_configure(PROF_EVENT_BIT(PROF_EVENT_CPU));
    proc_files_opened = 0;
    expect_sync(IN_LOOP, "b");
    assert_int_not_equal(proc_files_opened, 0);
    prof_capture *first = current_segment();

    proc_files_opened = 0;
    for (int i = 0; i < 3; i++) {
        skipped_ns += PROF_SEGMENT;
        expect_sync(IN_HANDLER, "eb");
    }
    assert_int_equal(current_segment()->participants, 2);
    assert_int_equal(proc_files_opened, 0);
    assert_false(first->is_in_totals);

    expect_sync(IN_LOOP, "");
    assert_true(first->is_in_totals);
}

TEST(the_recording_goes_on_while_the_only_worker_spins_for_hours)
{
    prof_continuous_configure(PROF_EVENT_BIT(PROF_EVENT_CPU));
    expect_sync(IN_LOOP, "b");
    for (unsigned i = 0; i < 2 * PROF_CAPTURE_SLOTS; i++) {
        skipped_ns += PROF_SEGMENT;
        expect_sync(IN_HANDLER, "eb");
    }
}

TEST(a_final_state_stays)
{
    prof_capture *capture = begin(SAFE);

    prof_participant_end(capture, PROF_PARTICIPANT_SILENT);
    prof_participant_begin(capture);
    prof_participant_end(capture, PROF_PARTICIPANT_FINISHED);
    expect_worker(capture, PROF_WORKER_UNRESPONSIVE);
}

static bool lead_a_group(void *unused)
{
    return setpgid(0, 0) == 0 && freeze(unused);
}

/* The slot gets an earlier start time, as if its worker had died and left its pid to this process.
 */
static void check_reused_pid(bool (*run)(void *))
{
    pid_t pid = region_fork(run, NULL);

    region_await_frozen(pid);
    assert_true(prof_worker_is_alive(pid));
    assert_int_equal(prof_workers_pid(1), pid);
    prof_region.workers[1].owner -= UINT64_C(1) << 32;
    assert_false(prof_worker_is_alive(pid));

    prof_capture *capture = begin(SAFE);
    expect_sync(IN_LOOP, "b");
    expect_worker(capture, PROF_WORKER_COMPLETE);
}

TEST(a_pid_that_the_server_reuses_is_no_worker)
{
    check_reused_pid(freeze);
}

TEST(a_pid_that_a_group_leader_reuses_is_no_worker)
{
    check_reused_pid(lead_a_group);
}

/* Last, since it closes this process's sessions for good. */
TEST(a_worker_that_exits_delivers_and_joins_nothing_more)
{
    prof_capture *capture = begin(UNSAFE);

    expect_sync(IN_LOOP, "B");
    assert_true(prof_sessions_close());
    assert_string_equal(calls, "BE");
    expect_worker(capture, PROF_WORKER_EXITED);
    begin(SAFE);
    expect_sync(IN_LOOP, "");
}

#define SESSION_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_session_begins_ticks_once_a_second_and_ends_at_the_deadline),
        SESSION_TEST(a_signal_handler_begins_and_ends_only_safe_engines),
        SESSION_TEST(stats_need_no_engine_and_only_their_snapshot_waits_for_the_loop),
        SESSION_TEST(a_tick_in_a_signal_handler_leaves_the_loop_its_part),
        SESSION_TEST(a_snapshot_is_taken_once),
        SESSION_TEST(an_engine_that_fails_is_neither_tried_again_nor_stopped),
        SESSION_TEST(a_deleted_capture_hands_its_session_to_the_next),
        SESSION_TEST(an_engine_is_not_given_an_event_that_it_does_not_record),
        SESSION_TEST(a_signal_handler_begins_the_next_segment_without_tidying_or_reading_proc),
        SESSION_TEST(the_recording_goes_on_while_the_only_worker_spins_for_hours),
        SESSION_TEST(a_final_state_stays),
        SESSION_TEST(a_pid_that_the_server_reuses_is_no_worker),
        SESSION_TEST(a_pid_that_a_group_leader_reuses_is_no_worker),
        SESSION_TEST(a_worker_that_exits_delivers_and_joins_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
