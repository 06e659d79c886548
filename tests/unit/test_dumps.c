#include "support/unit.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "engines/heap/allocator_profile/dump.h"

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) <= 1e-4 * (expected))

static const char jemalloc_text[] = "heap_v2/4096\n"
                                    "  t*: 3: 1056768 [5: 1064960]\n"
                                    "  t0: 3: 1056768 [5: 1064960] a thread's @ name\n"
                                    "@ 0x7f00000000af 0x20\n"
                                    "  t*: 2: 8192 [4: 16384]\n"
                                    "  t0: 2: 8192 [4: 16384]\n"
                                    "@ 0x30\n"
                                    "  t*: 1: 1048576 [1: 1048576]\n"
                                    "  t0: 1: 1048576 [1: 1048576]\n"
                                    "\n"
                                    "MAPPED_LIBRARIES:\n"
                                    "@ anything\n";

/* An object as large as the period is sampled with a chance of 1 - 1/e. */
#define WEIGHT 1.5819767

static const prof_dump_entry *entry_at(const prof_dump *dump, uint32_t index)
{
    return prof_map_value(dump, index);
}

/* From a block of exactly that length, so that a sanitizer sees any read beyond it. */
static bool jemalloc_accepts(const char *text, size_t length)
{
    prof_dump dump = PROF_EMPTY_DUMP;
    char *copy = prof_alloc(length, 1);

    memcpy(copy, text, length);
    bool is_sound = prof_jemalloc_parse(copy, length, &dump);
    prof_free(copy);
    prof_map_free(&dump);
    return is_sound;
}

TEST(jemalloc_stacks_are_unbiased_one_by_one)
{
    prof_dump dump = PROF_EMPTY_DUMP;

    assert_true(prof_jemalloc_parse(jemalloc_text, strlen(jemalloc_text), &dump));
    assert_int_equal(dump.count, 2);
    assert_int_equal(prof_dump_depth(&dump, 0), 2);
    assert_int_equal(prof_dump_addresses(&dump, 0)[0], 0x7f00000000af);
    assert_near(entry_at(&dump, 0)->live.objects, 2 * WEIGHT);
    assert_near(entry_at(&dump, 0)->live.bytes, 8192 * WEIGHT);
    assert_near(entry_at(&dump, 0)->allocated.bytes, 16384 * WEIGHT);
    assert_near(entry_at(&dump, 1)->live.bytes, 1048576);
    prof_map_free(&dump);
}

TEST(malformed_jemalloc_text_is_refused)
{
    static const char *const texts[] = {
        "",
        "heap_v3/4096\n",
        "heap_v2/0\n",
        "heap_v2/99999999999999999999\n",
        "heap_v2/1\n@ 0x10\n",
        "heap_v2/1\n@ 0x\n  t*: 1: 1 [0: 0]\n",
        "heap_v2/1\n@ 0x10000000000000000\n  t*: 1: 1 [0: 0]\n",
        "heap_v2/1\n@ 0x10\n  t*: -1: 1 [0: 0]\n",
        "heap_v2/1\nsomething else\n",
    };

    for (size_t i = 0; i < PROF_COUNT_OF(texts); i++) {
        assert_false(jemalloc_accepts(texts[i], strlen(texts[i])));
    }
}

TEST(jemalloc_text_that_ends_inside_a_line_is_refused)
{
    size_t end = (size_t)(strstr(jemalloc_text, "\nMAPPED") - jemalloc_text);

    assert_true(jemalloc_accepts(jemalloc_text, end)); /* as it is without /proc/self/maps */
    for (size_t length = 1; length < end; length++) {
        assert_true(jemalloc_text[length - 1] == '\n' || !jemalloc_accepts(jemalloc_text, length));
    }
}

TEST(a_stack_that_is_too_deep_keeps_its_leaf_end)
{
    prof_dump dump = PROF_EMPTY_DUMP;
    uintptr_t words[1004] = {1, 8, 1000};
    prof_buffer text = {0};

    prof_buffer_puts(&text, "heap_v2/1\n@");
    for (unsigned i = 0; i < 1000; i++) {
        prof_buffer_printf(&text, " %#x", i + 1);
        words[3 + i] = i + 1;
    }
    prof_buffer_puts(&text, "\n  t*: 1: 8 [0: 0]\n");
    assert_true(prof_jemalloc_parse(text.data, text.length, &dump));
    assert_true(prof_tcmalloc_parse(words, PROF_COUNT_OF(words), 1, &dump));
    for (uint32_t i = 0; i < 2; i++) {
        assert_int_equal(prof_dump_depth(&dump, i), PROF_DUMP_MAX_DEPTH);
        assert_int_equal(prof_dump_addresses(&dump, i)[0], 1);
    }
    prof_buffer_free(&text);
    prof_map_free(&dump);
}

TEST(tcmalloc_objects_are_unbiased_by_their_own_size)
{
    static const uintptr_t words[] = {1, 4096, 1, 0x10, 1, 1 << 20, 1, 0x10, 1, 4096, 1, 0x10, 0};
    prof_dump dump = PROF_EMPTY_DUMP;

    assert_true(prof_tcmalloc_parse(words, PROF_COUNT_OF(words), 4096, &dump));
    assert_int_equal(dump.count, 2);
    assert_near(entry_at(&dump, 0)->live.bytes, 8192 * WEIGHT);
    assert_near(entry_at(&dump, 1)->live.bytes, 1 << 20);
    for (size_t length = 0; length < PROF_COUNT_OF(words); length++) {
        assert_false(prof_tcmalloc_parse(words, length, 4096, &dump));
    }
    assert_false(prof_tcmalloc_parse((uintptr_t[]){1, 1, UINTPTR_MAX - 2, 0}, 4, 1, &dump));
    prof_map_free(&dump);
}

static void add_live(prof_dump *dump, uintptr_t address, double objects, double bytes)
{
    prof_dump_key key = {.addresses = {address}};
    assert_true(prof_dump_add(dump, &key, 1, (prof_dump_entry){.live = {objects, bytes}}));
}

TEST(growth_is_by_stack_and_never_negative)
{
    prof_dump before = PROF_EMPTY_DUMP;
    prof_dump after = PROF_EMPTY_DUMP;

    add_live(&before, 1, 10, 1000);
    add_live(&before, 2, 10, 1000);
    add_live(&after, 1, 1, 100);
    add_live(&after, 2, 1, 5000);
    add_live(&after, 3, 7, 700);
    assert_near(prof_dump_growth(&after, 0, &before).live.bytes, 0);
    assert_near(prof_dump_growth(&after, 1, &before).live.bytes, 4000);
    assert_near(prof_dump_growth(&after, 1, &before).live.objects, 1);
    assert_near(prof_dump_growth(&after, 2, &before).live.bytes, 700);
    prof_map_free(&before);
    prof_map_free(&after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jemalloc_stacks_are_unbiased_one_by_one),
        cmocka_unit_test(malformed_jemalloc_text_is_refused),
        cmocka_unit_test(jemalloc_text_that_ends_inside_a_line_is_refused),
        cmocka_unit_test(a_stack_that_is_too_deep_keeps_its_leaf_end),
        cmocka_unit_test(tcmalloc_objects_are_unbiased_by_their_own_size),
        cmocka_unit_test(growth_is_by_stack_and_never_negative),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
