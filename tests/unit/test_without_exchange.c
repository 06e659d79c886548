/* A capture is started, awaited and rendered with no request at hand. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/host.h"
#include "report/job.h"
#include "report/report.h"
#include "store/region.h"
#include "support/loop.h"
#include "support/unit.h"
#include "worker/start.h"

#define PATIENCE (20 * PROF_SECOND)
#define LONG_TIME (600 * PROF_SECOND)

typedef struct {
    prof_report report;
    prof_buffer out;
    prof_error error;
    bool is_destroyed;
} rendering;

static int start(void **state)
{
    (void)state;
    loop_start((size_t)4 << 20);
    return 0;
}

static prof_capture *start_cpu(void)
{
    prof_settings settings = {
        .event = PROF_EVENT_CPU, .kind = PROF_KIND_PROFILE, .duration_ns = LONG_TIME};
    prof_capture *capture;
    prof_error error;
    bool is_new;

    assert_true(prof_choose_engine(&settings, NULL, &error));
    assert_true(prof_start_capture(&settings, &capture, &is_new, &error));
    assert_true(is_new);
    prof_worker_sync();
    return capture;
}

static void finish(prof_capture *capture)
{
    int64_t now = prof_now();
    prof_error error;

    for (int64_t wait_ns = 1; wait_ns > 0; usleep((useconds_t)(wait_ns / 1000))) {
        assert_true(prof_now() < now + PATIENCE);
        assert_true(prof_finish_capture(capture, now, false, &wait_ns, &error));
        prof_worker_sync();
    }
}

__attribute__((noinline)) static void spin_for_a_third_of_a_second(void)
{
    int64_t until = prof_clock_read(CLOCK_THREAD_CPUTIME_ID) + PROF_SECOND / 3;

    while (prof_clock_read(CLOCK_THREAD_CPUTIME_ID) < until) {
        for (volatile int i = 0; i < 100000; i++) {
        }
    }
}

static bool write_report(void *context)
{
    rendering *work = context;
    return prof_report_write(&work->report, &work->out, &work->error);
}

static void destroy(void *context)
{
    rendering *work = context;

    prof_buffer_free(&work->out);
    prof_capture_unpin(work->report.capture);
    work->is_destroyed = true;
}

TEST(a_capture_becomes_a_profile)
{
    rendering work = {.report = {.capture = start_cpu(), .format = PROF_FORMAT_COLLAPSED}};
    prof_job job = {.run = write_report, .destroy = destroy, .context = &work};

    spin_for_a_third_of_a_second();
    finish(work.report.capture);

    assert_true(prof_report_prepare(&work.report, PROF_EVENT_CPU, NULL, &work.error));
    prof_host_name_functions();
    assert_true(prof_job_submit(&job, &work.error));
    for (int64_t wait_ns = 1; wait_ns > 0; usleep((useconds_t)(wait_ns / 1000))) {
        assert_true(prof_job_poll(&job, &wait_ns, &work.error));
    }
    assert_non_null(strstr(prof_buffer_text(&work.out), ";spin_for_a_third_of_a_second"));
    assert_int_equal(work.report.id, prof_handle_id(work.report.capture->handle));
    assert_int_equal(work.report.workers_delivered, 1);
    prof_job_release(&job);
    assert_true(work.is_destroyed);
}

TEST(only_the_deadline_stops_it)
{
    prof_capture *capture = start_cpu();
    prof_error error;
    int64_t wait_ns;

    assert_true(prof_finish_capture(capture, prof_now() + LONG_TIME, false, &wait_ns, &error));
    assert_in_range(wait_ns, 1, PROF_SECOND);
    assert_false(prof_capture_is_settled(capture));
    assert_true(prof_capture_is_running(capture));
    finish(capture);
    assert_false(prof_capture_is_running(capture));
    prof_capture_unpin(capture);
}

TEST(a_wait_says_why_it_fails)
{
    prof_capture *capture = start_cpu();
    uint64_t magic = prof_region.header->magic;
    prof_error error;
    int64_t wait_ns;

    prof_region.header->magic = 0;
    assert_false(prof_finish_capture(capture, 0, false, &wait_ns, &error));
    assert_int_equal(error.cause, PROF_DAMAGED);
    prof_region.header->magic = magic;
    finish(capture);
    prof_capture_unpin(capture);
}

TEST(a_deleted_capture_is_awaited_until_it_settles)
{
    prof_capture *capture = start_cpu();
    prof_error error;
    int64_t wait_ns;

    prof_capture_delete(capture);
    assert_true(prof_finish_capture(capture, prof_now() + LONG_TIME, false, &wait_ns, &error));
    assert_false(prof_capture_is_running(capture));
    finish(capture);
    assert_true(prof_capture_is_settled(capture));
    prof_capture_unpin(capture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_capture_becomes_a_profile),
        cmocka_unit_test(only_the_deadline_stops_it),
        cmocka_unit_test(a_wait_says_why_it_fails),
        cmocka_unit_test(a_deleted_capture_is_awaited_until_it_settles),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
