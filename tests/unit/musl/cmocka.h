/* Stands in for cmocka, which Debian does not build for musl. The first failure ends the run. */
#ifndef TESTS_MUSL_CMOCKA_H
#define TESTS_MUSL_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
    int (*setup)(void **state);
};

#define fail_msg(...)                                                                              \
    (fprintf(stderr, "%s:%d: FAILED: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__),         \
     fputc('\n', stderr), _Exit(1))

#define assert_true(condition) ((condition) ? (void)0 : fail_msg("%s", #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) assert_true((uintmax_t)(a) != (uintmax_t)(b))
#define assert_ptr_equal(a, b) assert_true((uintptr_t)(a) == (uintptr_t)(b))
#define assert_ptr_not_equal(a, b) assert_true((uintptr_t)(a) != (uintptr_t)(b))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)

#define cmocka_unit_test(test) ((struct CMUnitTest){#test, test, NULL})
#define cmocka_unit_test_setup(test, setup) ((struct CMUnitTest){#test, test, setup})
#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    run_tests(tests, sizeof(tests) / sizeof((tests)[0]), setup)

static inline int run_tests(const struct CMUnitTest *tests, size_t count, int (*setup)(void **))
{
    void *state = NULL;

    assert_true(setup == NULL || setup(&state) == 0);
    for (size_t i = 0; i < count; i++) {
        assert_true(tests[i].setup == NULL || tests[i].setup(&state) == 0);
        tests[i].run(&state);
        fprintf(stderr, "[       OK ] %s\n", tests[i].name);
    }
    return 0;
}

#endif
