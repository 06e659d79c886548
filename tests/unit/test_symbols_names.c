/* Which name and line an address gets, once the right files are at hand. */
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/memory.h"
#include "support/naming.h"
#include "symbols/sources.h"

#define FULL FIXTURES "plain.full"

static void begin_stripped(void)
{
    naming_shell("cp " FIXTURES "plain.so library.so");
    naming_begin("library.so", "library.so");
}

static const char *name_inside(const char *symbol)
{
    return naming_name(naming_address(FULL, symbol) + 1);
}

static const char *libc_path(void)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    Dl_info info;

    if (libc == NULL || dladdr(dlsym(libc, "gnu_get_libc_version"), &info) == 0) {
        skip();
        return "";
    }
    return info.dli_fname;
}

TEST(a_stripped_function_does_not_borrow_its_neighbours_name)
{
    uint32_t hidden = naming_address(FULL, "hidden_work");

    begin_stripped();
    assert_string_equal(name_inside("exported_work"), "exported_work");
    assert_string_equal(naming_name(hidden), naming_offset(hidden));
    assert_string_equal(naming_name(hidden + 9), naming_offset(hidden));
    assert_int_equal(naming_profile.functions.count, 2);
    assert_int_equal(naming_function(1)->naming, PROF_NAMED_BY_OFFSET);
    assert_string_equal(naming_function(1)->object_name, "library.so");
}

TEST(a_symbol_without_a_size_names_nothing)
{
    uint32_t address = naming_address(FULL, "unsized") + 4;

    naming_begin(FULL, FULL);
    assert_string_equal(naming_name(address), naming_offset(address));
}

TEST(a_role_names_only_what_has_no_symbol)
{
    begin_stripped();
    prof_profile_add_role(&naming_profile, 0, naming_address(FULL, "hidden_work"), "[a: filter]",
                          1);
    prof_profile_add_role(&naming_profile, 0, naming_address(FULL, "exported_work"), "[a: log]", 2);
    assert_string_equal(name_inside("hidden_work"), "[a: filter]");
    assert_int_equal(naming_function(0)->naming, PROF_NAMED_BY_ROLE);
    assert_string_equal(name_inside("exported_work"), "exported_work");
}

TEST(a_function_keeps_the_role_that_was_learnt_first)
{
    begin_stripped();
    uint32_t address = naming_address(FULL, "hidden_work");
    prof_profile_add_role(&naming_profile, 0, address, "[c: second]", 2);
    prof_profile_add_role(&naming_profile, 0, address, "[b: first]", 1);
    prof_profile_add_role(&naming_profile, 0, address, "[a: third]", 3);
    assert_string_equal(name_inside("hidden_work"), "[b: first]");
}

TEST(both_tables_give_the_public_alias)
{
    begin_stripped();
    assert_string_equal(name_inside("pub"), "public_name");
    assert_string_equal(name_inside("current"), "versioned");
    naming_begin(FULL, FULL);
    assert_string_equal(name_inside("pub"), "public_name");
    assert_string_equal(name_inside("current"), "versioned");
}

TEST(a_resolver_is_not_the_function_that_it_resolves)
{
    begin_stripped();
    assert_string_equal(name_inside("resolver"), naming_offset(naming_address(FULL, "resolver")));
    naming_begin(FULL, FULL);
    assert_string_equal(name_inside("resolver"), "resolver");
}

TEST(only_mangled_names_are_demangled)
{
    begin_stripped();
    assert_string_equal(name_inside("_ZN6server6Worker3runEi"), "server::Worker::run(int)");
    assert_string_equal(naming_function(0)->linker_name, "_ZN6server6Worker3runEi");
    assert_string_equal(name_inside("f"), "f");
}

TEST(hostile_names_stay_text)
{
    naming_begin(FIXTURES "hostile.full", FIXTURES "hostile.full");
    assert_string_equal(name_inside("hidden_work"), "</script>&%s\\x1b\\xff");
    assert_memory_equal(name_inside("resolver"), "_Z1fPPPP", 8);
}

/* `listing` has a line "ADDRESS NAME" for each stub. */
static void check_stubs(const char *file, const char *listing, size_t at_least)
{
    char name[256];
    size_t count = 0;
    unsigned address;

    naming_begin(file, file);
    for (int used; sscanf(listing, "%x %255s%n", &address, name, &used) == 2; listing += used) {
        assert_string_equal(naming_name(address), name);
        assert_string_equal(naming_name(address + 5), name);
        count++;
    }
    assert_true(count >= at_least);
}

static void check_stubs_by_objdump(const char *file)
{
    check_stubs(file,
                naming_shell("objdump -d -j .plt -j .plt.got -j .plt.sec '%s' | "
                             "sed -n 's/<\\([a-z_]*@plt\\)>:$/\\1/p'",
                             file),
                2);
}

TEST(stubs_agree_with_objdump)
{
    check_stubs_by_objdump(FIXTURES "plain.so");
    check_stubs_by_objdump(libc_path());
#ifdef __x86_64__
    check_stubs_by_objdump(FIXTURES "ibt.full");
#endif
}

static uint32_t plt_address(const char *file)
{
    return (uint32_t)strtoul(
        naming_shell("readelf -SW '%s' | sed -n 's/.* \\.plt  *PROGBITS *//p'", file), NULL, 16);
}

TEST(aarch64_stubs_are_named)
{
    static const char *const files[] = {FIXTURES "arm.full", FIXTURES "arm-bti.full"};
    static const unsigned stub_sizes[] = {16, 24};

    if (access(files[0], R_OK) != 0) {
        skip(); /* built only where clang and lld are installed */
    }
    for (size_t i = 0; i < PROF_COUNT_OF(files); i++) {
        uint32_t plt = plt_address(files[i]);

        /* lld writes a 32-byte header and then the stubs, in the order of their relocations. */
        check_stubs(
            files[i],
            naming_shell("readelf -rW '%s' | awk '/JUMP_SLOT/ { sub(/@.*/, \"\", $5); "
                         "if ($5 !~ /^_Z/) printf \"%%x %%s@plt\\n\", %u + n * %u, $5; n++ }'",
                         files[i], plt + 32, stub_sizes[i]),
            2);
        assert_null(strstr(naming_name(plt + 8), "@plt"));
    }
}

TEST(the_vdso_is_read_from_memory)
{
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (vdso == NULL) {
        skip();
        return;
    }
    FILE *copy = fopen("vdso", "w");
    fwrite(vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr), 1, copy);
    fclose(copy);
    uint32_t address = strtoul(naming_shell("nm -D vdso | grep _clock_getres"), NULL, 16);

    naming_begin("vdso", "[vdso]");
    assert_non_null(strstr(naming_name(address), "clock_getres"));
    naming_begin(FULL, "[vdso]"); /* another kernel's */
    assert_string_equal(naming_name(address), naming_offset(address));
}

TEST(inlined_code_has_the_line_of_its_call)
{
    const char *inlined = naming_shell("objdump -dl " FULL " | grep -A3 '^inlined()' | grep '^ '");
    uint32_t address = strtoul(inlined, NULL, 16);

    begin_stripped();
    naming_shell("cp " FIXTURES "plain.debug .");
    naming_name(address + 1);
    assert_int_equal(prof_profile_site(&naming_profile, 0)->line, 0);

    naming_options.with_lines = true;
    assert_string_equal(naming_name(address), "hidden_work");
    assert_int_equal(prof_profile_site(&naming_profile, 1)->line, 1000);
    assert_non_null(strstr(prof_profile_site(&naming_profile, 1)->file, "symbols/library.c"));
}

TEST(other_code_has_the_line_that_addr2line_gives)
{
    uint32_t address = naming_address(FULL, "exported_work") + 6;
    const char *truth = naming_shell("addr2line -e " FULL " %x | cut -d: -f2", address);

    naming_options.with_lines = true;
    naming_begin(FULL, FULL);
    naming_name(address);
    assert_true(strtol(truth, NULL, 10) > 0);
    assert_int_equal(prof_profile_site(&naming_profile, 0)->line, strtol(truth, NULL, 10));
}

TEST(lines_stop_at_the_deadline)
{
    prof_lookup lookup = {.profile = &naming_profile};
    bool out_of_memory = false;
    prof_elf elf;

    assert_true(prof_elf_open(&elf, FIXTURES "plain.debug", &out_of_memory));
    assert_int_equal(prof_find_lines(&elf, &lookup, 0), PROF_LINES_OVER_BUDGET);
    assert_int_equal(prof_find_lines(&elf, &lookup, INT64_MAX), PROF_LINES_READ);
    prof_elf_close(&elf);
}

/* Whether nm's listing, "START SIZE TYPE NAME", has this name over this address. */
static bool nm_agrees(const prof_map *symbols, const char *name, uint32_t address)
{
    for (unsigned copy = 0;; copy++) {
        const char *key = prof_profile_printf(&naming_profile, "%s %u", name, copy);
        uint32_t index = prof_map_find(symbols, key, strlen(key));

        if (index == PROF_NO_INDEX) {
            return false;
        }
        const unsigned *range = prof_map_value(symbols, index);
        if (address - range[0] < range[1]) {
            return true;
        }
    }
}

static prof_map read_nm(const char *listing)
{
    prof_map symbols = PROF_MAP_OF(unsigned[2]);
    FILE *lines = fmemopen((void *)listing, strlen(listing), "r");
    unsigned range[2];
    char name[256];

    while (fscanf(lines, "%x %x %255s", &range[0], &range[1], name) == 3) {
        bool added = false;

        for (unsigned copy = 0; !added; copy++) {
            const char *key = prof_profile_printf(&naming_profile, "%s %u", name, copy);
            void *slot = prof_map_slot(&symbols, key, strlen(key), &added);

            if (added) {
                memcpy(slot, range, sizeof(range));
            }
        }
    }
    fclose(lines);
    return symbols;
}

TEST(every_function_of_libc_agrees_with_binutils)
{
    const char *path = libc_path();
    const char *entries =
        naming_shell("readelf -wf -wN '%s' | sed -n 's/.* FDE .*pc=\\(.*\\)\\.\\./\\1 /p'", path);
    prof_buffer starts = {0};
    size_t named = 0;

    naming_begin(path, path);
    const char *id = prof_profile_object(&naming_profile, 0)->build_id;
    prof_map symbols = read_nm(
        naming_shell("{ nm -DS '%s'; nm -S /usr/lib/debug/.build-id/%.2s/%s.debug; } 2>/dev/null | "
                     "awk 'NF == 4 && $3 != \"i\" { sub(/@.*/, \"\", $4); print $1, $2, $4 }'",
                     path, id, id + 2));
    for (char *next = (char *)entries; next[0] != '\0'; next++) {
        uint32_t start = strtoul(next, &next, 16);

        naming_sample(strtoul(next, &next, 16) - 1, 1);
        *PROF_PUSH(&starts, uint32_t) = start;
    }
    naming_symbolize();
    for (uint32_t i = 0; i < PROF_ITEM_COUNT(&starts, uint32_t); i++) {
        const prof_function *function = naming_function(i);
        uint32_t address = prof_profile_site(&naming_profile, i)->address;

        if (function->naming == PROF_NAMED_BY_OFFSET) {
            assert_string_equal(function->name, naming_offset(PROF_ITEMS(&starts, uint32_t)[i]));
        } else if (strstr(function->name, "@plt") == NULL) {
            assert_true(nm_agrees(&symbols, function->linker_name, address));
            named++;
        }
    }
    assert_true(named > 1000);
    prof_map_free(&symbols);
    prof_buffer_free(&starts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NAMING_TEST(a_stripped_function_does_not_borrow_its_neighbours_name),
        NAMING_TEST(a_symbol_without_a_size_names_nothing),
        NAMING_TEST(a_role_names_only_what_has_no_symbol),
        NAMING_TEST(a_function_keeps_the_role_that_was_learnt_first),
        NAMING_TEST(both_tables_give_the_public_alias),
        NAMING_TEST(a_resolver_is_not_the_function_that_it_resolves),
        NAMING_TEST(only_mangled_names_are_demangled),
        NAMING_TEST(hostile_names_stay_text),
        NAMING_TEST(stubs_agree_with_objdump),
        NAMING_TEST(aarch64_stubs_are_named),
        NAMING_TEST(the_vdso_is_read_from_memory),
        NAMING_TEST(inlined_code_has_the_line_of_its_call),
        NAMING_TEST(other_code_has_the_line_that_addr2line_gives),
        NAMING_TEST(lines_stop_at_the_deadline),
        NAMING_TEST(every_function_of_libc_agrees_with_binutils),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
