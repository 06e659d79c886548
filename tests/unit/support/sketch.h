/* Symbolized profiles, built from text. */
#ifndef TESTS_SUPPORT_SKETCH_H
#define TESTS_SUPPORT_SKETCH_H

#include "render/render.h"

#define SKETCH_PERIOD INT64_C(10000000)

/* Everything that some format must escape, and a byte that is not UTF-8. */
#define SKETCH_HOSTILE_NAME "</script>&\"'\\n\xff"

/* An empty 10 s CPU capture at 100 Hz, with id 7. Free it with prof_profile_free. */
void sketch_init(prof_profile *profile);

/* NULL stands for PROF_NO_LABEL. The thread is the pid. */
prof_labels sketch_labels(prof_profile *profile, const char *server, const char *location,
                          int32_t pid);

/*
 * Adds `count` samples of one period each, and returns them for the caller to adjust (`base`, say).
 * `stack` is "main;a;libz.so.1!deflate;[jit]", root first. A function is in the program "nginx"
 * unless it names an object, and one in brackets is a marker. A script's frame is
 * "lua|FILE|NAME|FIRST LINE|LINE", or the same with "php". Adds the worker if it is new.
 */
prof_sample *sketch_add_labelled(prof_profile *profile, const char *stack, int64_t count,
                                 prof_labels labels);

/* The same for server "example.org", location "/" and pid 101. */
prof_sample *sketch_add(prof_profile *profile, const char *stack, int64_t count);

/* Adds a stack to both sides, and makes the profile a difference from capture 6. */
void sketch_add_change(prof_profile *profile, const char *stack, int64_t before, int64_t after);

/* Counts requests to a location of "example.org" in worker 101. */
void sketch_add_requests(prof_profile *profile, const char *location, int64_t count);

/* Adds `count` stacks over a few functions, labels and workers, the same for the same seed. */
void sketch_add_random(prof_profile *profile, unsigned seed, size_t count);

/* Filters and renders, or fails the test. The caller frees the result. */
prof_buffer sketch_render(prof_renderer *render, prof_profile *profile, const prof_view *view);

/* Fails the test, showing the whole of `text`, unless it has `part`. */
void sketch_assert_contains(const char *text, const char *part);

/* For a test file: a fresh `profile` and an empty `out` around each test. */
typedef struct {
    prof_profile profile;
    prof_buffer out;
} sketch_fixture;

int sketch_setup(void **state);
int sketch_teardown(void **state);

/* Like sketch_render, into the fixture's `out`, which it returns. */
const char *sketch_show(sketch_fixture *sketch, prof_renderer *render, prof_view view);

#define SKETCH_CASE(name) cmocka_unit_test_setup_teardown(name, sketch_setup, sketch_teardown)

/* Defines a test whose body has `sketch` and `profile`. */
#define SKETCH_TEST(name)                                                                          \
    static void name##_body(sketch_fixture *sketch, prof_profile *profile);                        \
    static void name(void **state)                                                                 \
    {                                                                                              \
        name##_body(*state, &((sketch_fixture *)*state)->profile);                                 \
    }                                                                                              \
    static void name##_body(sketch_fixture *sketch __attribute__((unused)), prof_profile *profile)

#endif
