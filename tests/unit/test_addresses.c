#include "support/unit.h"

#include <string.h>

#include "base/memory.h"
#include "http/addresses.h"

static void assert_parses(const char *text, const uint64_t *expected, uint32_t count)
{
    prof_map addresses = {0};
    prof_error error;

    assert_true(prof_addresses_parse(text, strlen(text), &addresses, &error));
    assert_int_equal(addresses.count, count);
    for (uint32_t i = 0; i < count; i++) {
        assert_int_equal(*(const uint64_t *)prof_map_key(&addresses, i), expected[i]);
    }
    prof_map_free(&addresses);
}

TEST(addresses_come_once_each_in_order)
{
    assert_parses("0x0000000000000aB+0Xc+171+0xab", (uint64_t[]){0xab, 0xc}, 2);
    assert_parses("++0x1 2\t0\r\n", (uint64_t[]){1, 2, 0}, 3);
    assert_parses("0xffffffffffffffff+18446744073709551615", (uint64_t[]){UINT64_MAX}, 1);
    assert_parses("+\n", NULL, 0);
}

TEST(what_is_no_address_is_named)
{
    static const char *const words[] = {
        "0x",   "ab", "-1", "0x1g", "0x1%2B0x2", "0x10000000000000000", "18446744073709551616",
        "\x11",
    };

    for (size_t i = 0; i < PROF_COUNT_OF(words); i++) {
        prof_buffer text = {0};
        prof_map addresses = {0};
        prof_error error;

        prof_buffer_printf(&text, "0x1+%s+0x2", words[i]);
        assert_false(prof_addresses_parse(text.data, text.length, &addresses, &error));
        assert_int_equal(error.cause, PROF_BAD_PARAMETER);
        assert_non_null(strstr(error.message, words[i]));
        assert_non_null(strstr(error.message, "byte 4"));
        prof_buffer_free(&text);
        prof_map_free(&addresses);
    }
}

TEST(the_length_ends_the_text_and_a_nul_does_not)
{
    const char text[] = {'0', 'x', '1', '\0', '2'};
    prof_map addresses = {0};
    prof_error error;

    assert_true(prof_addresses_parse(NULL, 0, &addresses, &error));
    assert_true(prof_addresses_parse(text, 3, &addresses, &error));
    assert_int_equal(addresses.count, 1);
    assert_false(prof_addresses_parse(text, sizeof(text), &addresses, &error));
    prof_map_free(&addresses);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_come_once_each_in_order),
        cmocka_unit_test(what_is_no_address_is_named),
        cmocka_unit_test(the_length_ends_the_text_and_a_nul_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
