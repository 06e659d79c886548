/* Hooks go into libraries however these are bound, and leave no trace when they come out. */
#include "support/unit.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "engines/heap/builtin/hooks.h"
#include "engines/heap/builtin/install.h"
#include "engines/heap/builtin/live.h"
#include "engines/heap/builtin/poisson.h"
#include "unwind/stack.h"

#define PLUGIN_PAGE 65536

static const char *const bindings[] = {"lazy", "now", "noplt", "sysv"};

static void need_hooks(void)
{
    prof_error error;

    prof_stack_init();
    if (!prof_hooks_are_possible(&error)) {
        fail_msg("%s", error.message);
    }
}

static void install(void)
{
    assert_int_equal(prof_hooks_install(), PROF_INSTALLED);
}

static void *load(const char *binding)
{
    char path[1024];

    snprintf(path, sizeof(path), BUILD_DIR "/fixtures/libheap_%s.so", binding);
    void *library = dlopen(path, RTLD_LAZY);
    assert_non_null(library);
    return library;
}

/* The hook for malloc spends the way to the next sample, and that for free removes an item. */
static void assert_hooked(void *library, bool expected)
{
    void *(*allocate)(size_t) = dlsym(library, "plugin_allocate");
    void (*release)(void *) = dlsym(library, "plugin_free");

    prof_poisson_rate = 1;
    prof_poisson_distance = 1e6;
    void *block = allocate(1000);
    prof_poisson_rate = 0;
    assert_int_equal(1e6 - prof_poisson_distance, expected ? 1000 : 0);

    assert_true(prof_live_open());
    prof_live_item item = {.address = (uintptr_t)block};
    prof_live_ticket ticket = prof_live_add(item.address, &item);
    release(block);
    assert_int_equal(prof_live_remove(ticket, &item), !expected);
}

TEST(libraries_are_hooked_whenever_they_are_loaded_and_bound)
{
    need_hooks();
    for (size_t i = 0; i < 3 * PROF_COUNT_OF(bindings); i++) {
        enum {
            BOUND_BEFORE,
            LOADED_BEFORE,
            LOADED_AFTER
        } when = i % 3;
        void *library = when != LOADED_AFTER ? load(bindings[i / 3]) : NULL;

        if (when == BOUND_BEFORE) {
            assert_hooked(library, false);
        }
        install();
        library = library != NULL ? library : load(bindings[i / 3]);
        assert_hooked(library, true);
        prof_hooks_remove();
        assert_hooked(library, false);
        dlclose(library);
    }
}

TEST(pointers_in_data_follow)
{
    need_hooks();
    void *library = load("now");
    uintptr_t *variable = dlsym(library, "plugin_variable");
    const uintptr_t *constant = dlsym(library, "plugin_constant");

    ((void (*)(void))dlsym(library, "plugin_store"))();
    install();
    assert_int_equal(*variable, prof_hook_address(PROF_HOOK_valloc));
    assert_int_equal(*constant, prof_hook_address(PROF_HOOK_realloc));
    void *(*kept)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    assert_int_equal(kept, prof_hook_address(PROF_HOOK_malloc));

    prof_hooks_remove();
    assert_int_equal(*variable, dlsym(RTLD_DEFAULT, "valloc"));
    assert_int_equal(*constant, dlsym(RTLD_DEFAULT, "realloc"));
    assert_int_equal(prof_originals.functions[PROF_HOOK_malloc], dlsym(RTLD_DEFAULT, "malloc"));
    void *block = kept(100);
    assert_true(malloc_usable_size(block) >= 100);
    free(block);
    dlclose(library);
}

TEST(pages_that_a_library_has_protected_are_left_alone)
{
    need_hooks();
    void *library = load("now");
    void **read_only = dlsym(library, "plugin_pages");
    void **forbidden = read_only + PLUGIN_PAGE / sizeof(void *);
    void *original = dlsym(RTLD_DEFAULT, "free");

    *read_only = *forbidden = original;
    assert_int_equal(mprotect(read_only, PLUGIN_PAGE, PROT_READ), 0);
    assert_int_equal(mprotect(forbidden, PLUGIN_PAGE, PROT_NONE), 0);
    install();
    assert_ptr_equal(*read_only, original);
    prof_hooks_remove();
    dlclose(library);
}

/* The bytes of files that are mapped writable, and executable. */
static void measure_protections(size_t bytes[2])
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[1024];

    assert_non_null(maps);
    while (fgets(line, sizeof(line), maps) != NULL) {
        char *rest;
        size_t start = strtoull(line, &rest, 16);
        size_t size = strtoull(rest + 1, &rest, 16) - start;
        if (strchr(line, '/') != NULL) {
            bytes[0] += rest[2] == 'w' ? size : 0;
            bytes[1] += rest[3] == 'x' ? size : 0;
        }
    }
    fclose(maps);
}

TEST(protections_are_as_before)
{
    size_t before[2] = {0};
    size_t during[2] = {0};

    need_hooks();
    void *library = load("noplt");
    measure_protections(before);
    install();
    measure_protections(during);
    prof_hooks_remove();
    assert_memory_equal(before, during, sizeof(before));
    dlclose(library);
}

TEST(errno_and_failures_are_the_originals)
{
    need_hooks();
    install();
    void *(*volatile allocate)(size_t) = malloc;
    void *(*volatile resize)(void *, size_t, size_t) = reallocarray;

    prof_poisson_rate = 1;
    errno = EDOM;
    void *block = allocate(1 << 12);
    assert_int_equal(errno, EDOM);
    assert_null(resize(block, SIZE_MAX / 2, 3));
    assert_int_equal(errno, ENOMEM);
    assert_ptr_equal(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MAP_FAILED);
    assert_int_equal(errno, EINVAL);
    prof_poisson_rate = 0;
    free(block);
    prof_hooks_remove();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libraries_are_hooked_whenever_they_are_loaded_and_bound),
        cmocka_unit_test(pointers_in_data_follow),
        cmocka_unit_test(pages_that_a_library_has_protected_are_left_alone),
        cmocka_unit_test(protections_are_as_before),
        cmocka_unit_test(errno_and_failures_are_the_originals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
