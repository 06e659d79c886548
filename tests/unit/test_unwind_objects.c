/* Libraries that come and go, with _dl_find_object and with a snapshot. */
#include <dlfcn.h>

#include "support/stacks.h"
#include "support/unit.h"
#include "unwind/objects.h"

#define PLUGIN(name) BUILD_DIR "/tests/unit/unwind_plugin_" name ".so"

static test_stack last;
static bool agreed;

static void walk(void)
{
    last.depth = prof_unwind_here(0, last.frames, NULL, NULL);
    agreed = stacks_is_complete(&last) && stacks_agree_with_libgcc(&last, 1);
}

static uintptr_t walk_through(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*call)(void (*)(void));

    assert_non_null(library);
    *(void **)&call = dlsym(library, "plugin_call");
    prof_unwind_refresh();
    call(walk);
    assert_string_equal(stacks_object_of(last.frames[1])->path, path);
    dlclose(library);
    assert_int_equal(prof_unwind_locate((uintptr_t)call), PROF_FRAME_JIT);
    return (uintptr_t)call;
}

static void swap_libraries(const char *first, const char *second)
{
    uintptr_t previous = 0;
    unsigned reused = 0;

    for (unsigned round = 0; round < 8; round++) {
        uintptr_t address = walk_through(round % 2 == 0 ? first : second);

        assert_true(agreed);
        reused += address == previous;
        previous = address;
    }
    if (reused == 0) {
        skip(); /* emulators do not reuse addresses */
    }
}

TEST(a_reused_address_gets_its_own_id_and_rules)
{
    swap_libraries(PLUGIN("small"), PLUGIN("large"));
    assert_int_equal(stacks_object_of(last.frames[1])->identity.build_id_length, 20);
    assert_false(stacks_object_of(last.frames[1])->identity.is_main);
    assert_true(stacks_object_of(last.frames[0])->identity.is_main);
}

TEST(the_same_without_build_ids)
{
    swap_libraries(PLUGIN("small_anonymous"), PLUGIN("large_anonymous"));
    assert_int_equal(stacks_object_of(last.frames[1])->identity.build_id_length, 0);
}

TEST(a_library_without_an_index_is_still_located)
{
    walk_through(PLUGIN("unindexed"));
    assert_int_not_equal(prof_frame_address(last.frames[1]), 0);
}

static int use_snapshot(void **state)
{
    stacks_setup(state);
    prof_objects_init(stacks_register, false);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reused_address_gets_its_own_id_and_rules),
        cmocka_unit_test(the_same_without_build_ids),
        cmocka_unit_test(a_library_without_an_index_is_still_located),
    };
    return cmocka_run_group_tests_name("loader", tests, stacks_setup, NULL) +
           cmocka_run_group_tests_name("snapshot", tests, use_snapshot, NULL);
}
