/* Whole exchanges in which the Nth allocation fails, for every N. */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "store/workers.h"
#include "support/failing.h"
#include "support/loop.h"
#include "support/naming.h"

#define LIBRARY FIXTURES "plain.full"
#define PATIENCE_MS 20000

typedef struct {
    const char *method;
    const char *path;
    const char *query;
    const char *body;
    bool is_repeatable; /* the answer is the same every time */
} question;

static prof_handle heap;
static prof_handle latency;
static prof_handle cpu; /* the last that the tests keep */

static int start(void **state)
{
    (void)state;
    loop_start((size_t)4 << 20);
    heap = loop_make_capture(PROF_EVENT_HEAP, LIBRARY);
    latency = loop_make_capture(PROF_EVENT_LATENCY, LIBRARY);
    cpu = loop_make_capture(PROF_EVENT_CPU, LIBRARY);
    return 0;
}

static prof_exchange *ask(const question *asked)
{
    const char *body = asked->body != NULL ? asked->body : "";
    prof_exchange *exchange =
        loop_begin(asked->method, asked->path, asked->query, body, strlen(body));

    if (exchange != NULL) {
        loop_answer(exchange);
    }
    return exchange;
}

static void drop_new_captures(void)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        prof_capture *capture = handle > cpu ? prof_capture_pin(handle) : NULL;
        if (capture != NULL) {
            prof_capture_delete(capture);
            prof_capture_unpin(capture);
        }
    }
    prof_region.header->started[PROF_EVENT_HEAP] = heap;
    prof_region.header->started[PROF_EVENT_CPU] = cpu;
    prof_worker_sync();
}

static void end(prof_exchange *exchange)
{
    if (exchange != NULL) {
        prof_exchange_end(exchange);
    }
    drop_new_captures();
}

/* Blocks, pins and descriptors. */
static long count_holdings(void)
{
    long count = failing_live_blocks();
    DIR *descriptors = opendir("/proc/self/fd");

    assert_non_null(descriptors);
    while (readdir(descriptors) != NULL) {
        count++;
    }
    closedir(descriptors);
    for (size_t i = 0; i < PROF_PIN_CLASSES; i++) {
        count += prof_self.slot->pins[i];
    }
    return count;
}

/* An engine's thread may still be on its way out. */
static bool holds_no_more_than(long before)
{
    for (int waited = 0; waited < PATIENCE_MS && count_holdings() > before; waited++) {
        usleep(1000);
    }
    return count_holdings() <= before;
}

static const char *find_fault(const question *asked, const prof_response *got,
                              const prof_response *whole)
{
    if (got->status == 503) {
        return NULL;
    }
    if (got->status != whole->status) {
        return "another status";
    }
    if (got->status < 300 && got->header_count != whole->header_count) {
        return "other headers";
    }
    bool is_same = got->body_length == whole->body_length &&
                   memcmp(got->body, whole->body, got->body_length) == 0;
    return asked->is_repeatable && !is_same ? "another body" : NULL;
}

/* The OpenAPI document makes the same few calls thousands of times, and all would take minutes. */
static long stride(const question *asked, long allowed)
{
    return allowed > 300 && strcmp(asked->path, "/openapi.json") == 0 ? 31 : 1;
}

/* Returns the status that it has with enough memory. */
static int sweep(question asked)
{
    prof_exchange *reference = ask(&asked);
    const prof_response *whole = prof_exchange_response(reference);
    int status = whole->status;

    drop_new_captures();
    long before = count_holdings();
    for (failing_mode mode = FAILING_ONCE; mode <= FAILING_FOR_GOOD; mode++) {
        long allowed = 0;
        for (bool has_failed = true; has_failed; allowed += stride(&asked, allowed)) {
            failing_begin(allowed, mode);
            prof_exchange *exchange = ask(&asked);
            has_failed = failing_end();

            const prof_response none = {.status = 503, .body = ""};
            const prof_response *got = exchange != NULL ? prof_exchange_response(exchange) : &none;
            const char *fault = find_fault(&asked, got, whole);
            if (fault != NULL || (!has_failed && got->status != status)) {
                fail_msg("%s %s?%s with allocation %ld failing: %s: %d\n%.2000s", asked.method,
                         asked.path, asked.query, allowed, fault, got->status, got->body);
            }
            end(exchange);
            if (!holds_no_more_than(before)) {
                fail_msg("%s %s?%s with allocation %ld failing leaks", asked.method, asked.path,
                         asked.query, allowed);
            }
        }
        assert_true(allowed > 3);
    }
    end(reference);
    return status;
}

static int sweep_capture(prof_handle capture, const char *query)
{
    char path[64];

    snprintf(path, sizeof(path), "/profiles/%" PRIu64, prof_handle_id(capture));
    return sweep((question){"GET", path, query, .is_repeatable = true});
}

TEST(every_format)
{
    char query[64];

    for (prof_format format = 0; format < PROF_FORMAT_END; format++) {
        snprintf(query, sizeof(query), "format=%s", prof_formats[format].name);
        assert_int_equal(sweep_capture(cpu, query), 200);
    }
}

TEST(a_heap_profile)
{
    assert_int_equal(sweep_capture(heap, "format=text"), 200);
    assert_int_equal(sweep_capture(heap, "format=raw"), 200);
}

TEST(a_latency_profile)
{
    assert_int_equal(sweep_capture(latency, "format=text"), 200);
    assert_int_equal(sweep_capture(latency, "format=json"), 200);
}

TEST(a_filtered_and_grouped_difference)
{
    char query[128];

    snprintf(query, sizeof(query),
             "format=text&base=%" PRIu64 "&group=location,thread&focus=work&ignore=jit&reverse=1",
             prof_handle_id(cpu));
    assert_int_equal(sweep_capture(cpu, query), 200);
}

TEST(every_route)
{
    const prof_route *route;
    char addresses[64];

    snprintf(addresses, sizeof(addresses), "0x%" PRIx64 "+0x1", loop_address_in(LIBRARY));
    for (size_t i = 0; (route = prof_route_at(i)) != NULL; i++) {
        question asked = {
            .method = route->has_own_body ? "POST" : "GET",
            .path = strchr(route->path, '{') != NULL ? "/profiles/latest" : route->path,
            .query = route->params & PROF_PARAM(SECONDS) ? "seconds=1ms" : "",
            .body = route->has_own_body ? addresses : NULL,
            .is_repeatable = route->is_static || route->has_own_body,
        };
        int status = sweep(asked);
        /* The others need a setting, an allocator or a permission that this process may lack. */
        if (status != 200 && status != 501 && status != 409) {
            fail_msg("%s answers %d", route->path, status);
        }
    }
}

TEST(a_diagnosis_as_a_page)
{
    assert_int_equal(sweep((question){"GET", "/diagnose", "seconds=1ms&format=html", NULL, false}),
                     200);
}

TEST(other_methods_and_refusals)
{
    assert_int_equal(sweep((question){"POST", "/stop", "", "event=cpu&format=collapsed", true}),
                     200);
    assert_int_equal(sweep((question){"HEAD", "/profile", "", NULL, true}), 200);
    assert_int_equal(sweep((question){"OPTIONS", "/profile", "", NULL, true}), 204);
    assert_int_equal(sweep((question){"PUT", "/profile", "", NULL, false}), 405);
    assert_int_equal(sweep((question){"GET", "/nothing", "", NULL, false}), 404);
    assert_int_equal(sweep((question){"DELETE", "/profiles/1", "", NULL, false}), 404);
    assert_int_equal(sweep((question){"GET", "/start", "hz=0&typo=1", NULL, false}), 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format),
        cmocka_unit_test(a_heap_profile),
        cmocka_unit_test(a_latency_profile),
        cmocka_unit_test(a_filtered_and_grouped_difference),
        cmocka_unit_test(every_route),
        cmocka_unit_test(a_diagnosis_as_a_page),
        cmocka_unit_test(other_methods_and_refusals),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
