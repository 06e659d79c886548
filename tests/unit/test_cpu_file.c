#include "support/unit.h"

#include "base/memory.h"
#include "engines/gperftools/cpu_file.h"

#define HEADING 0, 3, 0, 10000, 0
#define ENDING 0, 1, 0

typedef struct {
    prof_cpu_file_state state;
    uint64_t count;
    uintptr_t address_sum;
} reading;

static void add(void *context, const prof_cpu_file_stack *stack)
{
    reading *so_far = context;

    so_far->count += stack->count;
    for (size_t i = 0; i < stack->depth; i++) {
        so_far->address_sum += stack->addresses[i];
    }
}

TEST(a_file_reads_the_same_wherever_it_is_cut)
{
    static const uintptr_t words[] = {HEADING, 5, 2, 0x100, 0x20, 7, 1, 0x3, ENDING, 9, 1, 0x4000};

    for (size_t cut = 0; cut <= sizeof(words); cut++) {
        reading so_far = {0};
        size_t used = prof_cpu_file_read(&so_far.state, words, cut, add, &so_far);

        assert_true(used <= cut);
        prof_cpu_file_read(&so_far.state, (const char *)words + used, sizeof(words) - used, add,
                           &so_far);
        assert_int_equal(so_far.state, PROF_CPU_FILE_ENDED);
        assert_int_equal(so_far.count, 12);
        assert_int_equal(so_far.address_sum, 0x123);
    }
}

TEST(damage_ends_the_reading_and_keeps_what_came_before)
{
    static const struct {
        uint64_t count;
        uintptr_t words[16];
    } files[] = {
        {0, {1, 1, 0x10}},
        {0, {0, 3, 1, 10000, 0, 1, 1, 0x10}},
        {0, {ENDING}},
        {2, {HEADING, 2, 1, 0x10, 1, 0}},
        {2, {HEADING, 2, 1, 0x10, 1, PROF_CPU_FILE_DEPTH + 1}},
        {2, {HEADING, 2, 1, 0x10, 1, UINTPTR_MAX / sizeof(uintptr_t) + 2}},
        {2, {HEADING, 2, 1, 0x10, HEADING}},
        {2, {HEADING, 2, 1, 0x10, 0, 1, 0x10}},
    };

    for (size_t i = 0; i < PROF_COUNT_OF(files); i++) {
        reading so_far = {0};

        prof_cpu_file_read(&so_far.state, files[i].words, sizeof(files[i].words), add, &so_far);
        assert_int_equal(so_far.state, PROF_CPU_FILE_DAMAGED);
        assert_int_equal(so_far.count, files[i].count);
    }
}

TEST(the_deepest_stack_fits)
{
    uintptr_t words[7 + PROF_CPU_FILE_DEPTH] = {HEADING, 1, PROF_CPU_FILE_DEPTH};
    reading so_far = {0};

    words[PROF_COUNT_OF(words) - 1] = 0x10;
    assert_int_equal(prof_cpu_file_read(&so_far.state, words, sizeof(words), add, &so_far),
                     sizeof(words));
    assert_int_equal(so_far.state, PROF_CPU_FILE_IN_STACKS);
    assert_int_equal(so_far.address_sum, 0x10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_the_same_wherever_it_is_cut),
        cmocka_unit_test(damage_ends_the_reading_and_keeps_what_came_before),
        cmocka_unit_test(the_deepest_stack_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
