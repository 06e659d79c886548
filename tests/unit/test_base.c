#include "support/unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/copier.h"
#include "base/json.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/text.h"
#include "profiler.h"

TEST(buffer_keeps_its_contents_while_it_grows)
{
    prof_buffer buffer = {0};
    for (int i = 0; i < 100000; i++) {
        prof_buffer_printf(&buffer, "%06d", i);
    }
    assert_int_equal(buffer.length, 600000);
    assert_memory_equal(buffer.data, "000000000001", 12);
    assert_string_equal(buffer.data + 599994, "099999");
    prof_buffer_printf(&buffer, "%2000000s", "end");
    assert_string_equal(buffer.data + 2599997, "end");
    prof_buffer_free(&buffer);
}

TEST(buffer_failure_is_sticky)
{
    prof_buffer buffer = {0};
    prof_buffer_puts(&buffer, "kept");
    assert_null(prof_buffer_extend(&buffer, SIZE_MAX - 2));
    prof_buffer_puts(&buffer, "dropped");
    assert_true(buffer.failed);
    assert_string_equal(prof_buffer_text(&buffer), "kept");
    prof_buffer_free(&buffer);
}

TEST(allocation_refuses_an_overflowing_size)
{
    assert_null(prof_alloc(SIZE_MAX / 2, 4));
}

TEST(map_numbers_keys_in_order_and_never_moves_them)
{
    prof_map map = PROF_MAP_OF(int);
    assert_int_equal(prof_map_find(&map, "", 0), PROF_NO_INDEX);
    assert_int_equal(prof_map_put(&map, "first", 5, NULL), 0);
    const char *first = prof_map_key(&map, 0);

    for (int i = 1; i < 50000; i++) {
        bool added;
        *(int *)prof_map_slot(&map, &i, sizeof(i), &added) = -i;
        assert_true(added);
    }
    for (int i = 1; i < 50000; i++) {
        assert_int_equal(prof_map_put(&map, &i, sizeof(i), NULL), i);
        assert_int_equal(*(int *)prof_map_value(&map, i), -i);
    }
    assert_ptr_equal(prof_map_key(&map, 0), first);
    assert_string_equal(first, "first");
    assert_int_equal(prof_map_find(&map, "firs", 4), PROF_NO_INDEX);
    prof_map_free(&map);
}

TEST(cleaning_spells_out_what_is_not_printable)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x94\xa5", "caf\xc3\xa9 \xf0\x9f\x94\xa5"},
        {"a\xff\n\x1b[0m", "a\\xff\\x0a\\x1b[0m"},
        {"\xc0\xaf", "\\xc0\\xaf"},            /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},   /* surrogate */
        {"\xe2\x80\xa8!", "\\xe2\\x80\\xa8!"}, /* line separator */
        {"cut \xe2\x82", "cut \\xe2\\x82"},
    };
    for (size_t i = 0; i < PROF_COUNT_OF(cases); i++) {
        prof_buffer out = {0};
        prof_text_clean(&out, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(prof_buffer_text(&out), cases[i][1]);
        prof_buffer_free(&out);
    }
}

TEST(json_keeps_integers_exact_and_strings_valid)
{
    prof_buffer out = {0};
    prof_json array = prof_json_begin_array(&out);
    prof_json_integer(array, NULL, 9007199254740993);
    prof_json_text(array, NULL, "\"\xff\n");
    prof_json_decimal(array, NULL, 1.23456, 2);
    assert_true(prof_json_finish(array));
    assert_string_equal(out.data, "[9007199254740993, \"\\\"\\\\xff\\n\", 1.23]\n");
    prof_buffer_free(&out);
}

/* A request is known by its start, to which freenginx's adapter adds this. */
TEST(unix_offset_is_right_and_steady)
{
    int64_t offset = 0;
    int changes = 0;

    for (int i = 0; i < 10000; i++) {
        int64_t before = prof_clock_read(CLOCK_REALTIME);
        int64_t next = prof_unix_offset_ns();
        int64_t unix_ns = prof_now() + next;

        assert_true(unix_ns > before - PROF_MILLISECOND);
        assert_true(unix_ns < prof_clock_read(CLOCK_REALTIME) + PROF_MILLISECOND);
        changes += next != offset;
        offset = next;
    }
    assert_in_range(changes, 1, 5); /* a first reading that was preempted is corrected */
}

TEST(stat_fields_are_counted_from_the_end_of_the_name)
{
    const char *stat = "7 (a) Z 9 (b) S 41 7 7 0 -1 4194560";

    assert_int_equal(*prof_proc_stat_field(stat, PROF_PROC_STATE), 'S');
    assert_int_equal(prof_proc_stat_number(stat, PROF_PROC_PARENT), 41);
    assert_int_equal(prof_proc_stat_number(stat, PROF_PROC_FLAGS), 4194560);
    assert_string_equal(prof_proc_stat_field(stat, PROF_PROC_START_TIME), "");
    assert_string_equal(prof_proc_stat_field("7 (cut", PROF_PROC_STATE), "");
}

TEST(copier_fails_where_a_read_would_fault_and_stays_usable)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *copy = prof_alloc(3, page);
    prof_copier copier;

    for (size_t i = 0; i < 2 * page; i++) {
        pages[i] = (char)(i % 251);
    }
    assert_int_equal(mprotect(pages + 2 * page, page, PROT_NONE), 0);
    assert_true(prof_copier_open(&copier));
    assert_false(prof_copier_read(&copier, (uintptr_t)pages + 1, copy, 2 * page));
    assert_true(prof_copier_read(&copier, (uintptr_t)pages, copy, 2 * page));
    assert_memory_equal(copy, pages, 2 * page);
    prof_copier_close(&copier);
    prof_free(copy);
    munmap(pages, 3 * page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffer_keeps_its_contents_while_it_grows),
        cmocka_unit_test(buffer_failure_is_sticky),
        cmocka_unit_test(unix_offset_is_right_and_steady),
        cmocka_unit_test(allocation_refuses_an_overflowing_size),
        cmocka_unit_test(map_numbers_keys_in_order_and_never_moves_them),
        cmocka_unit_test(cleaning_spells_out_what_is_not_printable),
        cmocka_unit_test(json_keeps_integers_exact_and_strings_valid),
        cmocka_unit_test(stat_fields_are_counted_from_the_end_of_the_name),
        cmocka_unit_test(copier_fails_where_a_read_would_fault_and_stays_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
