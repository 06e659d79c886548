/* The answers of /sched and /counters for made-up stats, which no one machine would all produce. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "capture/participants.h"
#include "host/host.h"
#include "report/stats/report.h"
#include "stats/collect.h"
#include "stats/histogram.h"
#include "store/workers.h"
#include "support/region.h"

#define MS PROF_MILLISECOND
#define OTHER_PID 4000000

static prof_session session;
static int32_t own_pid;
static prof_buffer out;

static void set(prof_stat stat, int64_t amount)
{
    prof_stat_set(&session, stat, amount);
}

/* Ends this worker's part, after a second in which it ran and waited for so many milliseconds. */
static void deliver(int64_t ran, int64_t waited)
{
    prof_participant_begin(session.capture);
    set(PROF_STAT_ELAPSED_NS, PROF_SECOND);
    set(PROF_STAT_CPU_NS, ran * MS);
    set(PROF_STAT_RUNQUEUE_WAIT_NS, waited * MS);
    prof_participant_end(session.capture, PROF_PARTICIPANT_FINISHED);
}

/* Begins a capture, which only the test records into. */
static void begin(prof_event event)
{
    prof_settings settings = {
        .event = event,
        .engine = PROF_ENGINE_END,
        .kind = PROF_KIND_STATS,
        .duration_ns = 3600 * PROF_SECOND,
    };

    own_pid = prof_self.pid;
    prof_process.host.software = "test";
    prof_process.host.has_event_loop = true;
    assert_int_equal(prof_capture_begin(&settings, &session.capture), PROF_BEGAN);
}

/* Ends the capture, as if after one second, and returns its answer as text. */
static const char *answer(void)
{
    prof_stats_report report = {.capture = session.capture, .is_text = true, .out = &out};
    prof_error error;

    prof_self.pid = own_pid;
    prof_capture_stop(session.capture);
    session.capture->started_ns = session.capture->stop_ns - PROF_SECOND;
    out.length = 0;
    assert_true(prof_stats_report_write(&report, &error));
    prof_capture_unpin(session.capture);
    return prof_buffer_text(&out);
}

static void expect(const char *text, const char *part)
{
    if (strstr(text, part) == NULL) {
        fail_msg("\"%s\" is not in:\n%s", part, text);
    }
}

TEST(the_verdict_follows_the_time_that_workers_ran_and_waited)
{
    static const struct {
        int64_t ran, waited, other_ran, other_waited;
        const char *verdict;
    } cases[] = {
        {100, 20, 100, 20, "Not starved: workers ran for 200 ms and waited 40.0 ms for a CPU.\n"},
        {300, 100, 300, 100, "Starved: workers waited 200 ms for a CPU, 25% of the time"},
        {800, 0, 100, 100, "Starved: worker 4000000 waited 100 ms for a CPU, 50% of the time"},
        {100, 0, 950, 0, "Busy: worker 4000000 used 95% of a CPU."},
        {100, 0, 100, PROF_UNKNOWN, "Unknown: how long workers waited"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        begin(PROF_EVENT_SCHED);
        deliver(cases[i].ran, cases[i].waited);
        prof_self.pid = OTHER_PID;
        deliver(cases[i].other_ran, cases[i].other_waited);
        expect(answer(), cases[i].verdict);
    }
}

TEST(a_long_handler_comes_before_a_busy_worker)
{
    begin(PROF_EVENT_SCHED);
    prof_histogram_record(session.capture, PROF_STATS_HANDLERS, 0, 30 * MS);
    deliver(950, 0);
    expect(answer(), "Stalled: one handler held the event loop for 30.0 ms, outside any location.");
}

static void count(prof_perf_counter counter, int64_t value, int64_t millionths)
{
    prof_stat first = PROF_STAT_COUNTERS + counter * PROF_COUNT_STATS;

    set(first + PROF_COUNT_REFUSAL, value == PROF_UNKNOWN ? EMFILE : 0);
    set(first + PROF_COUNT_MILLIONTHS, millionths);
    set(first + PROF_COUNT_VALUE, value);
}

TEST(hardware_counters_are_summed_only_if_every_worker_has_them)
{
    begin(PROF_EVENT_COUNTERS);
    count(PROF_COUNTER_CYCLES, 100, 1000000);
    count(PROF_COUNTER_INSTRUCTIONS, 200, 1000000);
    count(PROF_COUNTER_BRANCHES, 50, 1000000);
    deliver(100, 0);
    prof_self.pid = OTHER_PID;
    count(PROF_COUNTER_CYCLES, 300, 250000);
    count(PROF_COUNTER_INSTRUCTIONS, 400, 1000000);
    count(PROF_COUNTER_BRANCHES, PROF_UNKNOWN, 0);
    deliver(100, 0);

    const char *text = answer();
    expect(text, " 400  cycles  (scaled from 25% of the time)\n");
    expect(text, " 600  instructions\n");
    expect(text, " 1.50  instructions per cycle\n");
    expect(text, " unavailable  branches\n");
    expect(text, "descriptors");
    expect(text, " 200 ms  task-clock  (from clock_gettime)\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(the_verdict_follows_the_time_that_workers_ran_and_waited),
        REGION_TEST(a_long_handler_comes_before_a_busy_worker),
        REGION_TEST(hardware_counters_are_summed_only_if_every_worker_has_them),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    prof_buffer_free(&out);
    return failed;
}
