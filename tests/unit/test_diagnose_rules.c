/* Where the rules on waits, workers and memory draw their lines, on evidence that is written out.
 */
#include "support/unit.h"

#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "capture/durations.h"
#include "diagnose/diagnosis.h"
#include "host/host.h"
#include "profile/processes.h"
#include "store/workers.h"
#include "support/sketch.h"

#define MS PROF_MILLISECOND
#define MIB (INT64_C(1) << 20)
#define STARTED (1700000000 * PROF_SECOND)
#define ANSWER "[upstream 10.0.0.1:80];[first byte];[kept alive]"

static prof_recordings recordings;
static prof_diagnosis diagnosis;
static prof_evidence *const evidence = &diagnosis.evidence;
static prof_profile *const cpu = &diagnosis.evidence.profiles[PROF_SOURCE_CPU];
static prof_profile *const latency = &diagnosis.evidence.profiles[PROF_SOURCE_LATENCY];
static prof_profile *const heap = &diagnosis.evidence.profiles[PROF_SOURCE_HEAP];
static prof_profile *const waits = &diagnosis.evidence.profiles[PROF_SOURCE_BLOCK];
static prof_worker workers[2];

/* Ten seconds of an idle nginx with two workers. The first is this process, which has CPUs. */
static void begin(void)
{
    prof_diagnosis_free(&diagnosis);
    prof_trend_free(&recordings.trend);
    recordings = (prof_recordings){.trend = {.count = PROF_TREND_READINGS}};
    recordings.trend.workers = PROF_MAP_OF(int64_t[PROF_TREND_READINGS]);
    for (int i = 0; i < PROF_TREND_READINGS; i++) {
        recordings.trend.taken_ns[i] = 2500 * MS * i;
    }
    diagnosis = (prof_diagnosis){
        .base_url = "",
        .evidence = {.recordings = &recordings,
                     .sources = (1U << PROF_SOURCE_END) - 1,
                     .is_nginx = true,
                     .started_unix_ns = STARTED,
                     .duration_ns = 10 * PROF_SECOND,
                     .workers = 2,
                     .sched = {.worker_count = 2,
                               .workers = prof_alloc(2, sizeof(prof_worker_stats))}},
    };
    prof_profile_init(&diagnosis.texts);
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        sketch_init(prof_evidence_profile(evidence, source));
    }
    for (int i = 0; i < 2; i++) {
        workers[i] = (prof_worker){.pid = i == 0 ? getpid() : -1, .delivered = true};
        evidence->sched.workers[i].is = &workers[i];
    }
    prof_process.host.drain_limit_ns = 0;
}

/* Returns the summary and advice of the finding of `rule`, or NULL if there is none. */
static const char *found(const char *rule)
{
    assert_true(prof_assign_activities(heap) && prof_assign_activities(waits));
    assert_true(prof_latency_build(&evidence->latency, latency));
    assert_true(prof_diagnosis_judge(&diagnosis));
    for (size_t i = 0; i < PROF_ITEM_COUNT(&diagnosis.findings, prof_finding); i++) {
        const prof_finding *each = &PROF_ITEMS(&diagnosis.findings, prof_finding)[i];

        if (strcmp(each->rule->name, rule) == 0) {
            assert_true(each->score >= 0 && each->score <= 1);
            return prof_diagnosis_printf(&diagnosis, "%s %s", each->summary, each->advice);
        }
    }
    return NULL;
}

static void says(const char *answer, const char *part)
{
    assert_non_null(answer);
    sketch_assert_contains(answer, part);
}

/* Adds requests that took `ms` each, all of it in one state. Its frames are given as markers. */
static void add_requests(const char *stack, int64_t count, int64_t ms, int64_t in_flight)
{
    int64_t covered_ns = count * prof_earlier(ms * MS, evidence->duration_ns);
    prof_sample *sample = sketch_add(latency, stack, covered_ns / SKETCH_PERIOD);
    prof_durations row = {.labels = sample->labels,
                          .bucket = prof_duration_bucket(ms * MS),
                          .count = count,
                          .in_flight = in_flight,
                          .total_ns = count * ms * MS,
                          .covered_ns = covered_ns};

    sample->duration_class = row.bucket / PROF_BUCKETS_IN_CLASS;
    for (uint32_t i = 0; i < sample->depth; i++) {
        prof_function *state =
            prof_profile_function(latency, prof_profile_site(latency, sample->sites[i])->function);

        if (state->name[0] == '[') {
            state->name =
                prof_profile_printf(latency, "%.*s", (int)strlen(state->name) - 2, state->name + 1);
        }
    }
    prof_buffer_append(&latency->latency.durations, &row, sizeof(row));
}

static const char *upstream(const char *stack, int64_t count, int64_t ms, int64_t in_flight)
{
    begin();
    add_requests(stack, count, ms, in_flight);
    return found("slow-upstream");
}

TEST(an_upstream_is_slow_from_half_a_second_and_ten_requests)
{
    says(upstream(ANSWER, 40, 800, 0), "answer from upstream 10.0.0.1:80 in / takes 100% of the "
                                       "time of 40 slow requests, 800 ms each.");
    says(upstream("[auth_request /auth];" ANSWER, 40, 800, 0), "upstream 10.0.0.1:80");
    assert_null(upstream(ANSWER, 4000, 300, 0));
    assert_null(upstream(ANSWER, 9, 800, 0));

    begin();
    add_requests(ANSWER, 40, 800, 0);
    add_requests(ANSWER, 4000, 10, 0);
    assert_null(found("slow-upstream"));
}

TEST(long_polls_and_streams_are_not_slow_but_a_connection_that_hangs_is)
{
    assert_null(upstream(ANSWER, 100, 3000, 100));
    assert_null(upstream("[upstream 10.0.0.1:80];[body]", 100, 3000, 0));
    assert_null(upstream(ANSWER, 100, 25000, 60));
    assert_string_equal(diagnosis.status, "partial");

    begin();
    add_requests(ANSWER, 60, 2000, 0); /* the polls that had news early */
    add_requests(ANSWER, 40, 25000, 30);
    assert_null(found("slow-upstream"));

    begin();
    add_requests(ANSWER, 100, 25000, 60);
    for (int i = 0; i < 3; i++) {
        *PROF_PUSH(&latency->latency.slowest, prof_slow_request) =
            (prof_slow_request){.labels = prof_profile_sample(latency, 0)->labels,
                                .duration_ns = 25000 * MS,
                                .status = 504};
    }
    says(found("slow-upstream"), "and some fail.");

    says(upstream("[upstream 10.0.0.1:80];[connecting]", 100, 25000, 100), "proxy_connect_timeout");
}

static const char *connections(const char *stack, int64_t count)
{
    begin();
    add_requests(stack, count, 20, 0);
    add_requests("[on the CPU]", 50000, 1, 0); /* hits in a cache */
    return found("upstream-connections");
}

TEST(new_connections_count_if_they_are_many_and_over_tcp)
{
    says(connections("[upstream 10.0.0.1:80];[first byte];[new connection]", 2000),
         "happens for 100% of the requests to it, at least 1");
    assert_null(connections("[upstream 10.0.0.1:80];[first byte];[new connection]", 200));
    assert_null(connections("[upstream unix:/a];[first byte];[new connection]", 2000));
    assert_null(connections(ANSWER, 2000));
}

static const char *connecting(int64_t samples, int64_t others)
{
    begin();
    evidence->is_nginx = false;
    add_requests("[upstream 10.0.0.1:80];[first byte]", 2000, 1, 0);
    sketch_add(cpu, "main;ap_proxy_connect_backend;apr_socket_connect", samples);
    evidence->summaries[PROF_SOURCE_CPU].total = (samples + others) * SKETCH_PERIOD;
    return found("upstream-connections");
}

TEST(in_httpd_new_connections_show_by_their_cpu)
{
    says(connecting(50, 450), "takes 10% of the CPU");
    assert_null(connecting(20, 980));
    assert_null(connecting(5, 45));
}

static const char *threads(const char *served, int64_t ms, int64_t queued_ms)
{
    begin();
    evidence->is_nginx = false;
    add_requests(served, 100, ms, 0);
    add_requests("[" PROF_STATE_READY "]", 100, queued_ms, 0);
    prof_profile_sample(latency, 1)->amount.count = 100;
    return found("thread-pool");
}

TEST(more_threads_are_advised_only_if_they_are_not_on_the_cpu)
{
    says(threads("[" PROF_STATE_BLOCKED "]", 200, 600), "75% of the requests' time");
    says(threads("[" PROF_STATE_ON_CPU "]", 1, 3000), "KeepAliveTimeout");
    assert_null(threads("[" PROF_STATE_ON_CPU "]", 200, 600));
    assert_null(threads("[" PROF_STATE_BLOCKED "]", 200, 20));
}

static const char *blocked(const char *stack, int64_t ms, int64_t count)
{
    begin();
    sketch_add(waits, stack, ms * MS / SKETCH_PERIOD)->amount.count = count;
    return found("blocking-call");
}

TEST(a_blocking_call_gets_the_advice_for_its_kind)
{
    says(blocked("main;ngx_read_file;libc.so.6!pread;[wait: disk]", 3000, 50),
         "A blocking call (disk) from ngx_read_file in / holds up a worker, and all its requests, "
         "for 30% of the time. Read files in a thread pool");
    says(blocked("main;ngx_http_log_handler;libc.so.6!write;[wait: disk]", 3000, 50), "buffer=");
    says(blocked("main;ngx_shmtx_lock;[wait: lock]", 3000, 50), "lua_shared_dict");
    says(blocked("main;lua|/srv/auth.lua|check|3|5;lua|/lib/resty/core/shdict.lua|get|9|12;"
                 "ngx_shmtx_lock;[wait: lock]",
                 3000, 50),
         "A blocking call (lock) from check (");
    assert_null(blocked("main;ngx_read_file;[wait: disk]", 900, 50));
}

static int64_t *schedule(int64_t used_ms, int64_t waited_ms, int64_t turns)
{
    int64_t *stats = evidence->sched.workers[0].of;

    stats[PROF_STAT_CPU_NS] = used_ms * MS;
    stats[PROF_STAT_RUNQUEUE_WAIT_NS] = waited_ms * MS;
    stats[PROF_STAT_INVOLUNTARY_SWITCHES] = turns;
    memcpy(evidence->sched.total.of, stats, sizeof(evidence->sched.total.of));
    return stats;
}

static const char *starved(int64_t used_ms, int64_t waited_ms, int64_t turns)
{
    begin();
    schedule(used_ms, waited_ms, turns);
    return found("starvation");
}

TEST(starvation_is_losing_whole_slices_to_others)
{
    says(starved(5000, 5000, 3000), "leaves the workers 0.50 of the 1.00 cores that they want");
    assert_null(starved(9500, 500, 300));     /* the others have gone */
    assert_null(starved(5000, 5000, 100000)); /* a client on the same host */
    assert_null(starved(100, 400, 100));      /* nearly idle */

    /* Threads that fill every CPU wait only for each other. */
    int64_t all_ms = 10000 * sysconf(_SC_NPROCESSORS_CONF);
    assert_null(starved(all_ms, 10 * all_ms, 3000));
}

static const char *throttled(int64_t used_ms, int64_t periods, const char *rule)
{
    begin();
    int64_t *stats = schedule(used_ms, used_ms, 3000);
    stats[PROF_STAT_CGROUP_VERSION] = 2;
    stats[PROF_STAT_LIMIT_MILLICPUS] = 500;
    stats[PROF_STAT_PERIODS] = 100;
    stats[PROF_STAT_THROTTLED_PERIODS] = periods;
    stats[PROF_STAT_THROTTLED_NS] = periods * 50 * MS;
    return found(rule);
}

TEST(throttling_is_found_in_place_of_starvation)
{
    says(throttled(5000, 90, "throttling"),
         "limit of 0.5 CPUs stops the workers in 90 of 100 periods, for 4.50 s in all. Raise");
    assert_null(throttled(5000, 90, "starvation"));
    assert_null(throttled(5000, 3, "throttling"));
    assert_null(throttled(10, 90, "throttling")); /* an idle server beside a busy neighbour */
}

static const char *uneven(int64_t used_ms, int64_t other_ms, int64_t requests, int64_t turns)
{
    begin();
    schedule(used_ms, 0, turns);
    evidence->sched.workers[1].of[PROF_STAT_CPU_NS] = other_ms * MS;
    prof_labels labels = sketch_labels(cpu, "example.org", "/", getpid());
    prof_profile_add_requests(cpu, &labels)->count = requests;
    evidence->requests = 2 * requests;
    return found("one-worker");
}

TEST(one_worker_is_found_only_if_it_is_full_and_has_a_queue_or_spins)
{
    says(uneven(9900, 100, 400000, 5000), "uses 99% of the CPU of all 2 workers, 0.99 cores");
    says(uneven(9900, 5000, 0, 5000), "takes no new request");
    assert_null(uneven(9900, 100, 400000, 400000)); /* one client */
    assert_null(uneven(3000, 100, 400000, 5000));
    assert_null(uneven(9900, 3000, 400000, 5000));

    begin();
    schedule(200, 9000, 1000); /* idle, and starved */
    assert_null(found("one-worker"));
}

static const char *full(int64_t used_ms, int64_t measured_ms, int64_t other_waited_ms)
{
    begin();
    schedule(used_ms, 0, 100)[PROF_STAT_ELAPSED_NS] = measured_ms * MS;
    evidence->sched.workers[1].of[PROF_STAT_CPU_NS] = 500 * MS;
    evidence->sched.workers[1].of[PROF_STAT_RUNQUEUE_WAIT_NS] = other_waited_ms * MS;
    prof_labels labels = sketch_labels(cpu, "example.org", "/", getpid());
    evidence->requests = prof_profile_add_requests(cpu, &labels)->count = 1000;
    return found("one-worker");
}

TEST(one_worker_may_join_late_and_the_others_must_have_room)
{
    says(full(7000, 7000, 0), "its requests queue");
    assert_null(full(7000, 10000, 0));
    assert_null(full(1000, 1000, 0));
    assert_null(full(10000, 10000, 9000));
}

static const char *draining(int64_t seconds, int32_t upgraded, int64_t limit_seconds)
{
    prof_draining_worker row = {.drain = {.since_unix_ns = STARTED + (10 - seconds) * PROF_SECOND,
                                          .requests = 1,
                                          .upgraded = upgraded,
                                          .pid = 99}};
    begin();
    prof_process.host.drain_limit_ns = limit_seconds * PROF_SECOND;
    prof_buffer_append(&cpu->draining, &row, sizeof(row));
    return found("draining");
}

TEST(a_worker_may_drain_for_a_minute_or_for_its_timeout)
{
    says(draining(90, 0, 0), "old worker 99 from exiting for 90.0 s");
    says(draining(20, 1, 0), "Set worker_shutdown_timeout");
    says(draining(400, 1, 300), "outlasted worker_shutdown_timeout");
    assert_null(draining(50, 0, 0));
    assert_null(draining(5, 1, 0));
    assert_null(draining(200, 1, 300));

    prof_self.pid = 99; /* the worker that answers */
    assert_null(draining(90, 0, 0));
    says(draining(20, 1, 0), "tunnel has kept the old worker 99");
    prof_self.pid = 0;
}

/* One tunnel, and two requests in /download. */
static const char *tunnel(bool is_recorded)
{
    prof_draining_worker row = {
        .drain = {.since_unix_ns = STARTED, .requests = 3, .upgraded = 1, .pid = 99},
        .server = "example.org",
        .location = "/download"};

    begin();
    prof_buffer_append(&cpu->draining, &row, sizeof(row));
    if (is_recorded) {
        *PROF_PUSH(&latency->latency.durations, prof_durations) =
            (prof_durations){.labels = sketch_labels(latency, "example.org", "/chat", 99),
                             .is_upgraded = true,
                             .count = 1,
                             .in_flight = 1};
    }
    return found("draining");
}

TEST(a_tunnel_is_not_placed_where_the_other_requests_are)
{
    says(tunnel(true), "tunnel in /chat has kept");
    says(tunnel(false), "tunnel has kept");
}

static const char *backend(const char *name, int64_t used_ms, const char *stack)
{
    prof_process_usage row = {.count = 8, .role = PROF_ROLE_OTHER, .cpu_ns = used_ms * MS};

    begin();
    memcpy(row.name, name, strlen(name));
    cpu->processes.span_ns = evidence->duration_ns;
    prof_buffer_append(&cpu->processes.rows, &row, sizeof(row));
    add_requests(stack, 200, 100, 0);
    return found("backend");
}

TEST(a_backend_is_an_application_server_that_requests_wait_for)
{
    says(backend("php-fpm8.2", 15000, "[upstream unix:/a];[first byte]"), "uses 1.50 cores");
    assert_null(backend("php-fpm8.2", 500, "[upstream unix:/a];[first byte]"));
    assert_null(backend("php-fpm8.2", 15000, ANSWER));
    assert_null(backend("cc1", 15000, "[upstream unix:/a];[first byte]"));
}

static const char *leak(const char *stack, int64_t blocks, int64_t in_flight, const int *mebibytes)
{
    begin();
    int64_t *series = prof_map_slot(&recordings.trend.workers, "pid", 4, NULL);
    for (int i = 0; i < PROF_TREND_READINGS; i++) {
        series[i] = mebibytes[i] * MIB;
    }
    sketch_add(heap, stack, 1)->amount = (prof_amount){blocks, 8 * MIB};
    add_requests("[on the CPU]", 1000, 10, in_flight);
    return found("leak");
}

TEST(a_leak_is_steady_and_not_of_connections_or_threads)
{
    static const int steady[] = {10, 12, 14, 16, 18};

    says(leak("main;remember", 1000, 0, steady),
         "allocated by remember in / is not freed: about 48.0 MiB a minute");
    says(leak("main;my_module.so!remember;ngx_alloc", 1000, 0, steady), "by remember in /");
    assert_null(leak("main;remember", 1000, 0, (int[]){10, 13, 16, 18, 18}));
    assert_null(leak("main;remember", 1000, 0, (int[]){10, 10, 10, 10, 18}));
    assert_null(leak("main;remember", 4, 0, steady));
    assert_null(leak("main;remember", 1000, 500, steady));
    assert_null(leak("main;ngx_create_pool;ngx_memalign", 1000, 0, steady));
    assert_null(leak("main;ngx_ssl_handshake;libcrypto.so.3!CRYPTO_zalloc", 1000, 0, steady));
}

static const char *zone(size_t first, size_t step, size_t failures)
{
    begin();
    for (size_t i = 0; i < PROF_TREND_READINGS; i++) {
        prof_zone_copy copy = {.size = 100 * MIB,
                               .used = (first * 1024 + i * step) * 1024,
                               .failures = 1000 + i * failures,
                               .name = "keys"};
        prof_buffer_append(&recordings.trend.zones[i], &copy, sizeof(copy));
    }
    return found("shared-zone");
}

TEST(a_zone_is_found_if_it_is_soon_full_or_has_no_room_now)
{
    says(zone(59, 256, 0), "zone keys, of 100 MiB, is 60% used, and at this rate is full in 400 s");
    says(zone(100, 0, 25), "it had no room 100 times");
    assert_null(zone(1, 512, 0)); /* a cache that warms up */
    assert_null(zone(60, 16, 0));
    assert_null(zone(100, 0, 0));
}

/* Begins with a worker that has served requests, and whose memory can be read. */
static void begin_sound(int64_t requests)
{
    begin();
    prof_map_slot(&recordings.trend.workers, "pid", 4, NULL);
    if (requests > 0) {
        add_requests("[on the CPU]", requests, 1, 0);
        evidence->summaries[PROF_SOURCE_LATENCY].workers_delivered = 1;
    }
}

static void concludes(const char *status, const char *note)
{
    assert_null(found(""));
    assert_string_equal(diagnosis.status, status);
    assert_int_equal(PROF_ITEM_COUNT(&diagnosis.texts.notes, const char *), note != NULL);
    if (note != NULL) {
        says(PROF_ITEMS(&diagnosis.texts.notes, const char *)[0], note);
    }
}

TEST(a_server_is_not_healthy_if_it_is_full_fails_or_was_not_seen)
{
    begin_sound(1000);
    schedule(5000, 0, 100);
    concludes("healthy", NULL);

    begin_sound(1000);
    schedule(9800, 0, 100);
    evidence->sched.worker_count = 1;
    concludes("busy", "0.98 ");
    assert_int_equal(diagnosis.cited, PROF_SOURCE_BIT(CPU));

    begin_sound(1000);
    for (int i = 0; i < 4; i++) {
        *PROF_PUSH(&latency->latency.slowest, prof_slow_request) = (prof_slow_request){
            .labels = prof_profile_sample(latency, 0)->labels, .status = i == 0 ? 404 : 502};
    }
    concludes("partial", "3 of the 4 slowest requests failed, the slowest of them with status 502");

    begin_sound(1000);
    evidence->sched.total.of[PROF_STAT_RUNQUEUE_WAIT_NS] = PROF_UNKNOWN;
    concludes("partial", "Starvation was not checked");

    begin_sound(1000);
    evidence->sched.workers[0].of[PROF_STAT_CGROUP_VERSION] = PROF_UNKNOWN;
    evidence->sched.workers[1].of[PROF_STAT_CGROUP_VERSION] = PROF_UNKNOWN;
    evidence->sched.total.of[PROF_STAT_CGROUP_VERSION] = PROF_UNKNOWN;
    concludes("partial", "Throttling was not checked");

    begin_sound(1000);
    evidence->summaries[PROF_SOURCE_LATENCY].total = 100;
    evidence->summaries[PROF_SOURCE_LATENCY].lost_total = 60;
    concludes("partial", NULL);
}

static void use_cpu(size_t worker_count, const char *label, int64_t ms)
{
    begin_sound(0);
    evidence->workers = worker_count;
    sketch_add_labelled(cpu, "main;work", ms * MS / SKETCH_PERIOD,
                        sketch_labels(cpu, label, label, 101));
    assert_true(prof_summary_build(&evidence->summaries[PROF_SOURCE_CPU], cpu, &(prof_view){0}));
}

TEST(what_recording_costs_many_workers_leaves_them_idle)
{
    use_cpu(32, PROF_NO_LABEL, 3000);
    evidence->summaries[PROF_SOURCE_CPU].unsampled_total = 2500 * MS;
    concludes("idle", NULL);

    use_cpu(2, PROF_NO_LABEL, 3000);
    concludes("healthy", NULL);

    use_cpu(32, "stream", 3000);
    concludes("healthy", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_upstream_is_slow_from_half_a_second_and_ten_requests),
        cmocka_unit_test(long_polls_and_streams_are_not_slow_but_a_connection_that_hangs_is),
        cmocka_unit_test(new_connections_count_if_they_are_many_and_over_tcp),
        cmocka_unit_test(in_httpd_new_connections_show_by_their_cpu),
        cmocka_unit_test(more_threads_are_advised_only_if_they_are_not_on_the_cpu),
        cmocka_unit_test(a_blocking_call_gets_the_advice_for_its_kind),
        cmocka_unit_test(starvation_is_losing_whole_slices_to_others),
        cmocka_unit_test(throttling_is_found_in_place_of_starvation),
        cmocka_unit_test(one_worker_is_found_only_if_it_is_full_and_has_a_queue_or_spins),
        cmocka_unit_test(one_worker_may_join_late_and_the_others_must_have_room),
        cmocka_unit_test(a_worker_may_drain_for_a_minute_or_for_its_timeout),
        cmocka_unit_test(a_tunnel_is_not_placed_where_the_other_requests_are),
        cmocka_unit_test(a_backend_is_an_application_server_that_requests_wait_for),
        cmocka_unit_test(a_leak_is_steady_and_not_of_connections_or_threads),
        cmocka_unit_test(a_zone_is_found_if_it_is_soon_full_or_has_no_room_now),
        cmocka_unit_test(a_server_is_not_healthy_if_it_is_full_fails_or_was_not_seen),
        cmocka_unit_test(what_recording_costs_many_workers_leaves_them_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
