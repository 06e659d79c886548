/* Which files are believed, and what the notes say when there are none. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "support/naming.h"
#include "symbols/packages.h"
#include "unwind/unwind.h"

static uint32_t hidden;
static uint32_t exported;

/* Installs a stripped build as library.so, and starts a profile of it. */
static void install(const char *build)
{
    const char *full = naming_shell("printf %%s " FIXTURES "%s.full", build);

    hidden = naming_address(full, "hidden_work");
    exported = naming_address(full, "exported_work");
    naming_shell("rm -rf ./* .[a-z]*; cp " FIXTURES "%s.so library.so", build);
    naming_begin("library.so", "library.so");
}

/* `place` is a shell word that may use $id and $short, which is "ab/cdef". */
static void put(const char *fixture, const char *place)
{
    const char *id = prof_profile_object(&naming_profile, 0)->build_id;

    naming_shell("id=%s short=%.2s/%s; install -D " FIXTURES "%s \"%s\"", id, id,
                 id[0] != '\0' ? id + 2 : "", fixture, place);
}

static const char *const PLACES[] = {
    "plain.debug",
    ".debug/plain.debug",
    "symbols/.build-id/$short.debug",
    "symbols/usr/lib/debug/.build-id/$short.debug",
    "symbols/$id/debuginfo",
    "symbols/buildid/$id/debuginfo",
    "symbols/plain.debug",
    "symbols/$PWD/plain.debug",
    "symbols/library.so.debug",
    "symbols/library.so",
    "cache/$id/debuginfo",
    "xdg/debuginfod_client/$id/debuginfo",
    ".cache/debuginfod_client/$id/debuginfo",
    ".debuginfod_client_cache/$id/debuginfo",
};

TEST(each_place_is_searched_and_a_wrong_file_there_is_refused)
{
    naming_options.symbol_path = "symbols";
    setenv("DEBUGINFOD_CACHE_PATH", "cache", 1);
    setenv("XDG_CACHE_HOME", "xdg", 1);
    for (size_t i = 0; i < PROF_COUNT_OF(PLACES); i++) {
        install("plain");
        put("renamed.debug", PLACES[i]);
        assert_string_equal(naming_name(hidden + 1), naming_offset(hidden));
        put("plain.debug", PLACES[i]);
        assert_string_equal(naming_name(hidden + 2), "hidden_work");
    }
}

TEST(without_a_build_id_a_debug_file_needs_its_checksum)
{
    install("anonymous");
    put("anonymous-renamed.debug", "anonymous.debug");
    assert_string_equal(naming_name(hidden + 1), naming_offset(hidden));
    put("anonymous.debug", "anonymous.debug");
    assert_string_equal(naming_name(hidden + 2), "hidden_work");
}

TEST(mini_debug_info_is_read)
{
    install("plain");
    put("mini.so", "library.so");
    assert_string_equal(naming_name(hidden + 1), "hidden_work");
    assert_string_equal(naming_name(exported + 1), "exported_work");
}

TEST(a_replaced_binary_gives_offsets_and_a_note)
{
    install("plain");
    put("renamed.full", "library.so");
    assert_string_equal(naming_name(hidden + 1), naming_offset(hidden + 1));
    assert_string_equal(naming_name(exported + 1), naming_offset(exported + 1));
    assert_true(naming_noted("Replaced or removed"));
    assert_true(naming_noted("library.so"));
}

TEST(the_old_build_in_the_symbol_path_stands_in)
{
    install("plain");
    put("renamed.full", "library.so");
    put("plain.so", "symbols/library.so");
    naming_options.symbol_path = "symbols";
    assert_string_equal(naming_name(hidden + 1), naming_offset(hidden));
    put("plain.debug", "symbols/.build-id/$short.debug");
    assert_string_equal(naming_name(hidden + 2), "hidden_work");
}

TEST(without_a_build_id_a_file_must_be_older_than_the_server)
{
    install("anonymous");
    put("anonymous-renamed.full", "library.so");
    naming_options.server_started_unix_ns = prof_clock_read(CLOCK_REALTIME) - 60 * PROF_SECOND;
    assert_string_equal(naming_name(hidden + 1), naming_offset(hidden + 1));

    put("anonymous.full", "library.so");
    naming_options.server_started_unix_ns = prof_clock_read(CLOCK_REALTIME) + PROF_SECOND;
    assert_string_equal(naming_name(hidden + 2), "hidden_work");

    prof_profile_object(&naming_profile, 0)->identity.fingerprint ^= 1;
    assert_string_equal(naming_name(hidden + 3), naming_offset(hidden + 3));
}

TEST(a_deleted_library_is_read_from_memory)
{
    static const char *const builds[] = {"plain", "anonymous"};

    for (size_t i = 0; i < PROF_COUNT_OF(builds); i++) {
        install(builds[i]);
        void *library = dlopen("./library.so", RTLD_LAZY);
        assert_non_null(library);
        assert_int_equal(unlink("library.so"), 0);
        assert_string_equal(naming_name(exported + 1), "exported_work");
        assert_string_equal(naming_name(hidden + 1), naming_offset(hidden));
        dlclose(library);
        assert_string_equal(naming_name(exported + 2), naming_offset(exported + 2));
    }
}

static uint32_t register_object(const prof_object_identity *identity, const char *path)
{
    return prof_profile_add_object(&naming_profile, identity, path) + 1;
}

TEST(the_identity_that_the_unwinder_records_matches_the_file)
{
    static const char *const builds[] = {"plain", "anonymous"};

    for (size_t i = 0; i < PROF_COUNT_OF(builds); i++) {
        install(builds[i]);
        put(naming_shell("printf %s.full", builds[i]), "library.so");
        prof_profile_free(&naming_profile);
        prof_profile_init(&naming_profile);
        void *library = dlopen(naming_shell("printf %%s \"$PWD/library.so\""), RTLD_LAZY);
        prof_unwind_init(register_object);
        prof_frame frame = prof_unwind_locate((uintptr_t)dlsym(library, "exported_work"));
        dlclose(library);
        assert_int_equal(frame, prof_frame_make(1, exported));
        assert_string_equal(naming_name(hidden), "hidden_work");
    }
}

TEST(a_deleted_program_is_read_through_proc)
{
    const char *self = BUILD_DIR "/tests/unit/test_symbols_files";

    naming_begin(self, "deleted");
    prof_profile_object(&naming_profile, 0)->identity.is_main = true;
    assert_string_equal(naming_name(naming_address(self, "naming_setup")), "naming_setup");
    assert_int_equal(naming_profile.notes.length, 0);
}

TEST(only_regular_files_are_opened)
{
    install("plain");
    naming_shell("mkfifo plain.debug; mkdir -p .debug/plain.debug");
    assert_string_equal(naming_name(hidden + 1), naming_offset(hidden));
    naming_shell("mv plain.debug library.so");
    assert_string_equal(naming_name(exported + 1), naming_offset(exported + 1));
}

TEST(the_note_appears_only_when_many_samples_are_unnamed)
{
    install("plain");
    naming_sample(exported, 95);
    naming_sample(hidden, 5);
    naming_symbolize();
    assert_int_equal(naming_profile.notes.length, 0);

    install("plain");
    naming_sample(exported, 60);
    naming_sample(hidden, 40);
    naming_symbolize();
    assert_true(naming_noted("40% of frames have no name. For library.so, install debug symbols"));
    assert_false(naming_noted("dbgsym"));
}

TEST(the_note_names_the_package_that_dpkg_names)
{
    const char *path =
        naming_shell("dpkg -L zlib1g 2>/dev/null | grep -m1 'libz.so.1$' | tr -d '\n'");

    if (path[0] == '\0') {
        skip();
    }
    naming_begin(path, path);
    const char *id = prof_profile_object(&naming_profile, 0)->build_id;
    if (access(naming_shell("printf /usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2), F_OK) ==
        0) {
        skip();
    }
    naming_name(1);
    assert_true(naming_noted("Install zlib1g-dbgsym "));
}

TEST(a_package_is_named_only_if_its_list_has_the_file)
{
    prof_buffer name = {0};

    naming_shell(
        "mkdir lists; touch libfoo.so.1.2; ln -s libfoo.so.1.2 libfoo.so;"
        "printf '%%s\\n' \"$PWD/libfoo.so\" \"$PWD/libfoo.so.1.2.3\" \"/x$PWD/libfoo.so.1.2\""
        " > lists/libfoo-dev.list");
    assert_false(prof_find_package("lists", "libfoo.so", PROF_NEVER, &name));
    naming_shell("echo \"$(pwd -P)/libfoo.so.1.2\" > lists/other1.2:amd64.list");
    assert_false(prof_find_package("lists", "libfoo.so", 0, &name));
    assert_true(prof_find_package("lists", "libfoo.so", PROF_NEVER, &name));
    assert_string_equal(name.data, "other1.2");
    prof_buffer_free(&name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NAMING_TEST(each_place_is_searched_and_a_wrong_file_there_is_refused),
        NAMING_TEST(without_a_build_id_a_debug_file_needs_its_checksum),
        NAMING_TEST(mini_debug_info_is_read),
        NAMING_TEST(a_replaced_binary_gives_offsets_and_a_note),
        NAMING_TEST(the_old_build_in_the_symbol_path_stands_in),
        NAMING_TEST(without_a_build_id_a_file_must_be_older_than_the_server),
        NAMING_TEST(a_deleted_library_is_read_from_memory),
        NAMING_TEST(the_identity_that_the_unwinder_records_matches_the_file),
        NAMING_TEST(a_deleted_program_is_read_through_proc),
        NAMING_TEST(only_regular_files_are_opened),
        NAMING_TEST(the_note_appears_only_when_many_samples_are_unnamed),
        NAMING_TEST(the_note_names_the_package_that_dpkg_names),
        NAMING_TEST(a_package_is_named_only_if_its_list_has_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
