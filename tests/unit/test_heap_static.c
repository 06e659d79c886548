/* A program that has its own malloc calls it directly, where no hook can go. */
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>

#include "engines/engines.h"

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) &&       \
    !defined(__clang__)
#define HAS_OWN_MALLOC true
void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    return __libc_malloc(size);
}
#else
#define HAS_OWN_MALLOC false /* it would clash with a sanitizer's */
#endif

TEST(a_static_allocator_is_refused_with_the_fix)
{
    prof_settings settings = {.event = PROF_EVENT_HEAP, .duration_ns = 1};
    prof_error error;

    if (!HAS_OWN_MALLOC) {
        skip();
    }
    assert_false(prof_builtin_engine.check(&settings, &error));
    assert_int_equal(error.cause, PROF_NOT_POSSIBLE);
    assert_non_null(strstr(error.message, "statically"));
    assert_non_null(strstr(error.hint, "shared library"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_static_allocator_is_refused_with_the_fix)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
