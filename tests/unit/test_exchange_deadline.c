/* A request that waits keeps its own time, since the shared memory may be overwritten. */
#include <unistd.h>

#include "capture/captures.h"
#include "support/loop.h"
#include "support/unit.h"

#define PATIENCE_MS 20000

static int start(void **state)
{
    (void)state;
    loop_start((size_t)4 << 20);
    return 0;
}

static void answers_though_the_end_is_moved(const char *path)
{
    prof_exchange *exchange = loop_begin("GET", path, "seconds=300ms&format=json", "", 0);

    while (exchange->capture == NULL) {
        assert_true(prof_exchange_poll(exchange) > 0);
    }
    exchange->capture->stop_ns = PROF_FOR_EVER;
    for (int waited = 0; !loop_step(exchange); waited++) {
        assert_true(waited < PATIENCE_MS);
        prof_worker_sync();
        usleep(1000);
    }
    assert_int_equal(prof_exchange_response(exchange)->status, 200);
    assert_false(prof_capture_is_running(exchange->capture));
    prof_exchange_end(exchange);
}

TEST(a_profile)
{
    answers_though_the_end_is_moved("/profile");
}

TEST(a_measurement)
{
    answers_though_the_end_is_moved("/sched");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile),
        cmocka_unit_test(a_measurement),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
