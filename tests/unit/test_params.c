#include "support/unit.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "http/params.h"
#include "support/sketch.h"

#define ALL (PROF_PARAM(END) - 1)

static prof_params params;
static prof_error error;

static bool parse(const char *query, prof_param_set accepted)
{
    prof_params_free(&params);
    params = (prof_params){0};
    return prof_params_parse(&params, query, strlen(query), accepted, &error);
}

static void assert_refused(const char *query, const char *message, const char *hint)
{
    assert_false(parse(query, ALL));
    assert_int_equal(error.cause, PROF_BAD_PARAMETER);
    sketch_assert_contains(error.message, message);
    sketch_assert_contains(error.hint, hint);
}

TEST(each_value_reaches_its_field)
{
    assert_true(parse("id=7&event=alloc&seconds=90s&hz=99&interval=2k&engine=timer&format=svg"
                      "&server=a&location=b&pid=12&focus=c&ignore=d&base=6&value=count&reverse=1"
                      "&from=10&until=20&detail=full&scope=cgroup&debug=2",
                      ALL));
    assert_true(params.id == 7 && params.base == 6 && params.debug == 2);
    assert_true(params.event == PROF_EVENT_ALLOC && params.format == PROF_FORMAT_SVG);
    assert_true(params.duration_ns == 90 * PROF_SECOND && params.hz == 99);
    assert_true(params.interval == 2048 && params.view.pid == 12);
    assert_true(params.from_unix_ns == 10 * PROF_SECOND &&
                params.until_unix_ns == 20 * PROF_SECOND);
    assert_true(params.view.by_count && params.view.reverse);
    assert_true(params.full_detail && params.whole_cgroup);
    assert_string_equal(params.engine, "timer");
    assert_string_equal(params.view.server, "a");
    assert_string_equal(params.view.location, "b");
    assert_string_equal(params.view.focus, "c");
    assert_string_equal(params.view.ignore, "d");
}

TEST(names_and_keywords_ignore_case_but_text_is_kept)
{
    assert_true(parse("&OUTPUT=Json&&Duration=+5M+&focus=%3d+A%26b=%2B%C3%A9&reverse\r\n", ALL));
    assert_int_equal(params.given, PROF_PARAM(FORMAT) | PROF_PARAM(SECONDS) | PROF_PARAM(FOCUS) |
                                       PROF_PARAM(REVERSE));
    assert_int_equal(params.format, PROF_FORMAT_JSON);
    assert_int_equal(params.duration_ns, 300 * PROF_SECOND);
    assert_string_equal(params.view.focus, "= A&b=+\xc3\xa9");
    assert_true(params.view.reverse);
}

TEST(groups_keep_their_order_and_count_once)
{
    assert_true(parse("group=pid,+Server,pid&group=thread,location,server,", ALL));
    assert_int_equal(params.view.group_count, 4);
    assert_int_equal(params.view.groups[0], PROF_GROUP_PID);
    assert_int_equal(params.view.groups[1], PROF_GROUP_SERVER);
    assert_int_equal(params.view.groups[2], PROF_GROUP_THREAD);
    assert_refused("group=pid,host", "\"pid,host\"", "server, location, pid, thread");
    assert_refused("group=,", "\",\"", "server, location, pid, thread");
}

TEST(a_refusal_names_the_fault_and_what_is_accepted)
{
    assert_refused("secnods=1", "unknown parameter \"secnods\"", "event, seconds, hz");
    assert_refused("=1", "unknown parameter \"\"", "event, seconds, hz");
    assert_refused("hz=0", "bad value \"0\" for parameter \"hz\"", "1 to 1000");
    assert_refused("hz=1001", "\"1001\"", "1 to 1000");
    assert_refused("seconds=0.0001", "\"0.0001\"", "500ms");
    assert_refused("pid=4294967297", "\"4294967297\"", "process id");
    assert_refused("output=tex", "\"tex\" for parameter \"output\"", "pprof, text, json");
    assert_refused("event=sched", "\"sched\"", "cpu, heap, alloc");
    assert_false(parse("hz=1", PROF_PARAM(ID) | PROF_PARAM(FORMAT)));
    assert_string_equal(error.message, "parameter \"hz\" does not apply to this route");
    assert_string_equal(error.hint, "This route accepts id, format.");
}

TEST(no_parameter_takes_an_empty_value_and_each_keyword_is_taken)
{
    char query[100];

    for (const prof_param_info *info = prof_param_table; info < prof_param_table + PROF_PARAM_END;
         info++) {
        snprintf(query, sizeof(query), "%s=", info->name);
        assert_refused(query, "bad value \"\"", info->name);
        for (size_t i = 0; info->keyword != NULL && info->keyword(i) != NULL; i++) {
            snprintf(query, sizeof(query), "%s=%s", info->name, info->keyword(i));
            assert_true(parse(query, ALL));
        }
    }
}

TEST(a_repeat_must_agree)
{
    assert_true(parse("hz=5&hz=5", ALL));
    assert_refused("seconds=1&duration=2", "given twice: \"1\" and \"2\"", "once");
}

TEST(broken_escapes_and_nul_are_refused)
{
    static const char *const queries[] = {"focus=%", "focus=%4", "focus=%4g", "focus=a%00", "%=1"};

    for (size_t i = 0; i < PROF_COUNT_OF(queries); i++) {
        assert_refused(queries[i], "is not URL-encoded text", "%25");
    }
    assert_false(prof_params_parse(&params, "focus=a\0b", 9, ALL, &error));
}

TEST(the_first_fault_is_reported_and_a_later_format_still_counts)
{
    assert_refused("hz=x&pid=y&format=json", "\"hz\"", "1 to 1000");
    assert_int_equal(params.format, PROF_FORMAT_JSON);
}

TEST(length_and_number_are_limited)
{
    prof_buffer query = {0};

    prof_buffer_printf(&query, "focus=%04090d", 1);
    assert_true(parse(query.data, ALL));
    assert_int_equal(strlen(params.view.focus), 4090);
    prof_buffer_putc(&query, '1');
    assert_refused(query.data, "is too long", "4096 bytes");

    prof_buffer_truncate(&query, 0);
    for (int i = 0; i < 64; i++) {
        prof_buffer_puts(&query, "hz=1&");
    }
    assert_true(parse(query.data, ALL));
    prof_buffer_puts(&query, "hz=1");
    assert_refused(query.data, "more than 64 parameters", "once");
    prof_buffer_free(&query);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_value_reaches_its_field),
        cmocka_unit_test(names_and_keywords_ignore_case_but_text_is_kept),
        cmocka_unit_test(groups_keep_their_order_and_count_once),
        cmocka_unit_test(a_refusal_names_the_fault_and_what_is_accepted),
        cmocka_unit_test(no_parameter_takes_an_empty_value_and_each_keyword_is_taken),
        cmocka_unit_test(a_repeat_must_agree),
        cmocka_unit_test(broken_escapes_and_nul_are_refused),
        cmocka_unit_test(the_first_fault_is_reported_and_a_later_format_still_counts),
        cmocka_unit_test(length_and_number_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
