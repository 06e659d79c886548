#include "support/naming.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "symbols/identity.h"

prof_profile naming_profile;
prof_symbol_options naming_options;

static char folder[PATH_MAX];
static prof_map outputs;
static int descriptors_before;

static int count_descriptors(void)
{
    DIR *list = opendir("/proc/self/fd");
    int count = 0;

    while (list != NULL && readdir(list) != NULL) {
        count++;
    }
    return list != NULL && closedir(list) == 0 ? count : -1;
}

int naming_setup(void **state __attribute__((unused)))
{
    snprintf(folder, sizeof(folder), "%s", FIXTURES "run-XXXXXX");
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    setenv("HOME", folder, 1);
    unsetenv("XDG_CACHE_HOME");
    unsetenv("DEBUGINFOD_CACHE_PATH");
    naming_options = (prof_symbol_options){.server_started_unix_ns = INT64_MAX};
    prof_profile_init(&naming_profile);
    descriptors_before = count_descriptors();
    return 0;
}

int naming_teardown(void **state __attribute__((unused)))
{
    assert_int_equal(chdir("/"), 0);
    naming_shell("rm -r '%s'", folder);
    prof_profile_free(&naming_profile);
    prof_map_free(&outputs);
    assert_int_equal(count_descriptors(), descriptors_before);
    return 0;
}

const char *naming_shell(const char *format, ...)
{
    prof_buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    prof_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    FILE *output = popen(text.data, "r");
    assert_non_null(output);
    prof_buffer_truncate(&text, 0);
    for (int byte; (byte = getc(output)) != EOF;) {
        prof_buffer_putc(&text, (char)byte);
    }
    assert_int_equal(pclose(output), 0);
    uint32_t index = prof_map_put(&outputs, text.data, text.length, NULL);
    prof_buffer_free(&text);
    return prof_map_key(&outputs, index);
}

uint32_t naming_address(const char *file, const char *symbol)
{
    return (uint32_t)strtoul(naming_shell("nm '%s' | grep ' %s$'", file, symbol), NULL, 16);
}

void naming_begin(const char *file, const char *path)
{
    bool out_of_memory = false;
    prof_elf elf;

    assert_true(prof_elf_open(&elf, file, &out_of_memory));
    prof_object_identity identity = prof_elf_identity(&elf);
    prof_elf_close(&elf);
    prof_profile_free(&naming_profile);
    prof_profile_init(&naming_profile);
    if (path[0] != '/' && path[0] != '[') {
        path = prof_profile_printf(&naming_profile, "%s/%s", folder, path);
    }
    assert_int_equal(prof_profile_add_object(&naming_profile, &identity, path), 0);
}

uint32_t naming_sample(uint32_t address, int64_t count)
{
    const char *none = prof_profile_text(&naming_profile, PROF_NO_LABEL);
    prof_labels labels = {.server = none, .location = none};
    uint32_t site = prof_profile_add_site(&naming_profile, 0, address);

    prof_profile_add_sample(&naming_profile, &site, 1, &labels)->amount.count = count;
    return site;
}

void naming_symbolize(void)
{
    assert_true(prof_symbolize(&naming_profile, &naming_options));
}

const prof_function *naming_function(uint32_t site)
{
    uint32_t function = prof_profile_site(&naming_profile, site)->function;

    assert_true(function < naming_profile.functions.count);
    return prof_profile_function(&naming_profile, function);
}

const char *naming_name(uint32_t address)
{
    uint32_t site = naming_sample(address, 1);

    naming_symbolize();
    return naming_function(site)->name;
}

const char *naming_offset(uint32_t address)
{
    return prof_profile_printf(&naming_profile, "%s+0x%x",
                               prof_profile_object(&naming_profile, 0)->name, address);
}

bool naming_noted(const char *text)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&naming_profile.notes, const char *); i++) {
        if (strstr(PROF_ITEMS(&naming_profile.notes, const char *)[i], text) != NULL) {
            return true;
        }
    }
    return false;
}
