#include "support/unit.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/parse.h"

#define REFUSED INT64_MIN
#define MINUTE (60 * PROF_SECOND)
#define NEW_YEAR (INT64_C(1767225600) * PROF_SECOND) /* 2026-01-01T00:00:00Z */

typedef struct {
    const char *text;
    int64_t value;
} example;

static void check(bool (*parse)(const char *, int64_t *), const example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t value;
        if (!parse(examples[i].text, &value)) {
            value = REFUSED;
        }
        if (value != examples[i].value) {
            fail_msg("\"%s\" gave %" PRId64 ", not %" PRId64, examples[i].text, value,
                     examples[i].value);
        }
    }
}

TEST(integers)
{
    static const example examples[] = {
        {"0", 0},
        {" 007\r\n", 7},
        {"9223372036854775807", INT64_MAX},
        {"9223372036854775808", REFUSED},
        {"18446744073709551617", REFUSED},
        {"", REFUSED},
        {" ", REFUSED},
        {"-1", REFUSED},
        {"+1", REFUSED},
        {"1.0", REFUSED},
        {"1 2", REFUSED},
        {"0x10", REFUSED},
    };
    check(prof_parse_integer, examples, PROF_COUNT_OF(examples));
}

TEST(durations)
{
    static const example examples[] = {
        {"30", 30 * PROF_SECOND},
        {"0", 0},
        {"0.5", PROF_SECOND / 2},
        {".1", PROF_SECOND / 10},
        {"0.001", PROF_MILLISECOND},
        {"500ms", PROF_SECOND / 2},
        {"5m", 5 * MINUTE},
        {" 5 MINS ", 5 * MINUTE},
        {"1h30m", 90 * MINUTE},
        {"1d 1s 1ms", 1440 * MINUTE + PROF_SECOND + PROF_MILLISECOND},
        {"30m1h", REFUSED},
        {"1s1s", REFUSED},
        {"1m30", REFUSED},
        {"", REFUSED},
        {".", REFUSED},
        {"s", REFUSED},
        {"-1", REFUSED},
        {"1,5", REFUSED},
        {"1e3", REFUSED},
        {"1.2.3", REFUSED},
        {"5mi", REFUSED},
        {"nan", REFUSED},
        {"inf", REFUSED},
    };
    check(prof_parse_duration, examples, PROF_COUNT_OF(examples));
}

TEST(sizes)
{
    static const example examples[] = {
        {"4096", 4096},   {"512k", 524288},  {"64M", 67108864}, {"1.5GiB", 1610612736},
        {"1 byte", 1},    {"1m1k", 1049600}, {"1t", REFUSED},   {"k", REFUSED},
        {"-1k", REFUSED}, {"1s", REFUSED},   {"0.5", REFUSED},  {"1.5 bytes", REFUSED},
        {"0.5k", 512},    {"4096.0", 4096},
    };
    check(prof_parse_size, examples, PROF_COUNT_OF(examples));
}

TEST(huge_amounts_stay_huge)
{
    char digits[1000] = "";
    int64_t value;

    for (size_t length = 0; length + 1 < sizeof(digits); length++) {
        digits[length] = '9';
        assert_true(prof_parse_duration(digits, &value));
        assert_true(length < 10 || value > INT64_MAX / 2);
        assert_true(prof_parse_size(digits, &value));
        assert_true(length < 19 || value > INT64_MAX / 2);
        assert_int_equal(prof_parse_time(digits, &value), length < 9);
    }
}

TEST(times)
{
    static const example examples[] = {
        {"1767225600", NEW_YEAR},
        {"1767225600.25", NEW_YEAR + PROF_SECOND / 4},
        {"2026-01-01T00:00:00Z", NEW_YEAR},
        {"2026-01-01 00:00:00.5z", NEW_YEAR + PROF_SECOND / 2},
        {"2026-01-01T01:00:00+01:00", NEW_YEAR},
        {"2026-01-01T01:00:00 01:00", NEW_YEAR}, /* a plus sign in a query */
        {"2025-12-31T18:30:00-0530", NEW_YEAR},
        {"2024-02-29T00:00:00Z", INT64_C(1709164800) * PROF_SECOND},
        {"2026-02-29T00:00:00Z", REFUSED},
        {"2026-00-10T00:00:00Z", REFUSED},
        {"2026-13-01T00:00:00Z", REFUSED},
        {"2026-01-00T00:00:00Z", REFUSED},
        {"2026-01-01T24:00:00Z", REFUSED},
        {"2026-01-01 00:00:00 UTC", NEW_YEAR},
        {"2026-01-01T01:00+01:00", NEW_YEAR},
        {"2026-01-01T00:00:00 UTC+1", REFUSED},
        {"2026-01-01T00:00:00 CST", REFUSED},
        {"2026-01-01T00:00:Z", REFUSED},
        {"2026-01-01T00:00", REFUSED},
        {"2026-01-01T00:00:00", REFUSED},
        {"2026-01-01T00:00:00+01", REFUSED},
        {"2026-01-01T00:00:00Zulu", REFUSED},
        {"2026-01-01", REFUSED},
        {"1969-12-31T23:59:59Z", REFUSED},
        {"9999-01-01T00:00:00Z", REFUSED},
        {"1767225600000", REFUSED}, /* milliseconds */
        {"", REFUSED},
    };
    check(prof_parse_time, examples, PROF_COUNT_OF(examples));
}

TEST(a_written_duration_reads_back)
{
    assert_string_equal(prof_format_duration(0).text, "0s");
    assert_string_equal(prof_format_duration(90 * PROF_SECOND).text, "90s");
    assert_string_equal(prof_format_duration(5 * MINUTE).text, "5m");
    assert_string_equal(prof_format_duration(1440 * MINUTE).text, "24h");
    for (int64_t written = 0; written < 200 * MINUTE; written += 125 * PROF_MILLISECOND) {
        int64_t read;
        assert_true(prof_parse_duration(prof_format_duration(written).text, &read));
        assert_int_equal(read, written);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers), cmocka_unit_test(durations),
        cmocka_unit_test(sizes),    cmocka_unit_test(huge_amounts_stay_huge),
        cmocka_unit_test(times),    cmocka_unit_test(a_written_duration_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
