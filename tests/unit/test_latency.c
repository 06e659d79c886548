/* event=latency without a server: the figures of known requests, and a list of known length. */
#include "support/unit.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "engines/latency/results.h"
#include "engines/latency/stacks.h"
#include "host/host.h"
#include "support/loop.h"

#define MS PROF_MILLISECOND
#define MANY 20000
#define PATH_SIZE 64

static prof_label label;

static int start(void **state)
{
    (void)state;
    loop_start((size_t)4 << 20);
    label = prof_label_of(&(prof_name){.text = "example.org"}, &(prof_name){.text = "/api/"});
    return 0;
}

static cJSON *ask(const char *path, const char *query)
{
    prof_exchange *exchange = loop_begin("GET", path, query, "", 0);

    loop_answer(exchange);
    const prof_response *response = prof_exchange_response(exchange);
    assert_int_equal(response->status, 200);
    cJSON *document = cJSON_ParseWithLength(response->body, response->body_length);
    prof_exchange_end(exchange);
    return document;
}

static int64_t number(const cJSON *object, const char *name)
{
    assert_true(cJSON_IsNumber(cJSON_GetObjectItem(object, name)));
    return (int64_t)cJSON_GetObjectItem(object, name)->valuedouble;
}

static const cJSON *first(const cJSON *object, const char *name)
{
    return cJSON_GetArrayItem(cJSON_GetObjectItem(object, name), 0);
}

static int64_t total_of(const cJSON *object, const char *list, const char *name)
{
    for (const cJSON *cause = first(object, list); cause != NULL; cause = cause->next) {
        if (strcmp(cJSON_GetObjectItem(cause, "name")->valuestring, name) == 0) {
            return number(cause, "total_ns");
        }
    }
    return 0;
}

static void assert_near(int64_t value, int64_t wanted, int64_t error)
{
    assert_in_range(value, wanted - error, wanted + error);
}

TEST(buckets_are_in_order_and_narrow)
{
    int64_t from = 1024;

    assert_int_equal(prof_duration_bucket(0), 0);
    assert_true(prof_duration_bucket(PROF_MAX_AMOUNT) < PROF_DURATION_BUCKETS);
    for (int64_t ns = from; ns < PROF_MAX_AMOUNT; ns += ns / 500) {
        if (prof_duration_bucket(ns) != prof_duration_bucket(from)) {
            assert_int_equal(prof_duration_bucket(ns), prof_duration_bucket(from) + 1);
            from = ns;
        }
        assert_true(ns - from <= from / 32);
    }
}

/* Returns the results of a new capture, and writes that capture's route to `path`. */
static prof_latency_results *begin_results(char path[PATH_SIZE])
{
    prof_settings settings = {.event = PROF_EVENT_LATENCY,
                              .engine = PROF_ENGINE_REQUESTS,
                              .period = MS,
                              .duration_ns = PROF_SECOND};
    prof_latency_results *results = prof_alloc(1, sizeof(*results));

    results->capture = prof_capture_create(&settings, 16);
    snprintf(path, PATH_SIZE, "/profiles/%" PRIu64, prof_handle_id(results->capture->handle));
    return results;
}

static void end_results(prof_latency_results *results)
{
    prof_capture_unpin(results->capture);
    prof_free(results);
}

static int plain_count;

/* A `cause` of NULL is a request that no look has seen. */
static void add(prof_latency_results *results, int64_t ns, const char *cause, bool is_upgraded)
{
    prof_request_part part = {prof_stack_store(results->capture, NULL, cause, NULL, 0), ns};

    if (cause == NULL && prof_results_add_plain(results, label, ns)) {
        plain_count++;
        return;
    }
    prof_results_add(results, &(prof_request_result){
                                  .request = &(prof_request_info){.work.label = label,
                                                                  .is_upgraded = is_upgraded},
                                  .status = 200,
                                  .duration_ns = ns,
                                  .covered_ns = ns,
                                  .part_count = cause != NULL,
                                  .parts = &part,
                                  .samples = &(uint32_t){1},
                              });
}

TEST(known_requests_give_known_figures)
{
    char path[PATH_SIZE];
    prof_latency_results *results = begin_results(path);

    /* The first ten are never seen, and of the rest but the last twenty, only every tenth. */
    for (int64_t i = 1000; i >= 1; i--) {
        int64_t ns = i <= 10 ? 1000 : i <= 980 ? 100 * MS + i * MS / 10 : i * 5 * MS;
        add(results, ns, i > 980 ? "rare" : i > 10 && i % 10 == 0 ? "usual" : NULL, false);
    }
    add(results, 3600 * PROF_SECOND, "tunnel", true);
    prof_results_write_counts(results);
    prof_results_write_slowest(results);
    cJSON *profile = ask(path, "format=json");
    const cJSON *row = first(profile, "locations");

    assert_int_equal(number(row, "requests"), 1000);
    assert_true(plain_count > 0);
    assert_near(number(row, "p50_ns"), 150 * MS, 150 * MS / 32);
    assert_near(number(row, "p90_ns"), 190 * MS, 190 * MS / 32);
    assert_near(number(row, "p99_ns"), 4950 * MS, 4950 * MS / 32);
    assert_int_equal(number(row, "max_ns"), 5000 * MS);
    assert_near(total_of(row, "causes", "usual"), 970 * (100 * MS + 991 * MS / 20), 1000);
    assert_near(total_of(row, "causes", "rare"), 50 * MS * 1981, 1000);
    assert_int_equal(total_of(row, "causes", "[unsampled]"), 10 * 1000);
    assert_int_equal(total_of(row, "causes", "tunnel"), 0);
    assert_int_equal(total_of(row, "tail_causes", "usual"), 0);
    assert_near(total_of(row, "tail_causes", "rare"), 11 * 4975 * MS, 500 * MS);
    assert_int_equal(total_of(first(profile, "slowest"), "causes", "rare"), 5000 * MS);
    assert_int_equal(number(first(profile, "upgraded"), "connections"), 1);
    cJSON_Delete(profile);
    end_results(results);
}

TEST(a_long_cause_keeps_its_peer_in_the_table)
{
    char path[PATH_SIZE];
    prof_latency_results *results = begin_results(path);

    add(results, MS, "upstream unix:/run/php/php8.2-fpm.sock, first byte, new connection", false);
    prof_results_write_counts(results);
    prof_exchange *exchange = loop_begin("GET", path, "format=text", "", 0);
    loop_answer(exchange);
    const prof_response *response = prof_exchange_response(exchange);
    const char wanted[] = "100% upstream unix:/run/php/php8.2-fpm.sock, first byte\n";

    assert_non_null(memmem(response->body, response->body_length, wanted, strlen(wanted)));
    prof_exchange_end(exchange);
    end_results(results);
}

static bool has_ended[MANY];
static int64_t started_unix_ns;

/* Visits each request twice, and ends every fourth once it has been seen. */
static bool each_request(prof_request_cursor *cursor, prof_request_visitor *visit, void *context)
{
    bool goes_on = true;

    while (goes_on && cursor->index < (size_t)2 * MANY) {
        size_t index = cursor->index++ / 2;
        prof_request_info request = {.work = {.label = label, .request = &has_ended[index]},
                                     .started_unix_ns = started_unix_ns,
                                     .socket = -1};
        prof_request_state state;

        prof_state_init(&state);
        prof_state_add(&state, (prof_state_step){"upstream", "peer and more", 4, 0});
        goes_on = has_ended[index] || visit(context, &request, &state);
        if (!has_ended[index] && index % 4 == 0) {
            has_ended[index] = true;
            prof_latency_end(&request, 200);
        }
    }
    return cursor->index < (size_t)2 * MANY;
}

TEST(each_request_counts_once_whether_it_ends_or_not)
{
    prof_process.host.each_request = each_request;
    started_unix_ns = prof_clock_read(CLOCK_REALTIME) - 60 * PROF_SECOND;
    cJSON *profile = ask("/top", "event=latency&seconds=0.3&format=json");
    const cJSON *row = first(profile, "locations");

    /* A worker has 0.75 s to finish, which a busy machine may not give it. Then it says so. */
    char *text = cJSON_PrintUnformatted(profile);
    bool is_whole = strstr(text, "ran out of time") == NULL && strstr(text, "\"complete\"") != NULL;
    assert_in_range(number(row, "requests"), is_whole ? MANY : 1, MANY);
    assert_true(number(row, "p50_ns") >= 60 * PROF_SECOND);
    assert_in_range(number(row, "total"), 1, MANY * (300 * MS));
    assert_true(total_of(row, "causes", "upstream peer") > 0);
    cJSON_free(text);
    cJSON_Delete(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_are_in_order_and_narrow),
        cmocka_unit_test(known_requests_give_known_figures),
        cmocka_unit_test(a_long_cause_keeps_its_peer_in_the_table),
        cmocka_unit_test(each_request_counts_once_whether_it_ends_or_not),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
