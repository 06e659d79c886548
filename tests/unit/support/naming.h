/* Symbolizing fixtures in a private folder, with binutils as the judge of what is where. */
#ifndef TESTS_SUPPORT_NAMING_H
#define TESTS_SUPPORT_NAMING_H

#include "support/unit.h"
#include "symbols/symbolize.h"

#define FIXTURES BUILD_DIR "/tests/fixtures/symbols/"

/* A test that runs in an empty folder of its own, with the two variables below reset. */
#define NAMING_TEST(test) cmocka_unit_test_setup_teardown(test, naming_setup, naming_teardown)

extern prof_profile naming_profile;
extern prof_symbol_options naming_options;

int naming_setup(void **state);
int naming_teardown(void **state);

/* Runs a shell command that must succeed. Its output lives as long as the test. */
const char *naming_shell(const char *format, ...) PROF_PRINTF(1);

/* Where nm puts a symbol. */
uint32_t naming_address(const char *file, const char *symbol);

/* Empties the profile and makes the build in `file` its object 0, as if loaded from `path`. */
void naming_begin(const char *file, const char *path);

/* Adds a site of object 0 with one sample, and returns its index. */
uint32_t naming_sample(uint32_t address, int64_t count);

void naming_symbolize(void);
const prof_function *naming_function(uint32_t site);

/* Samples one address, symbolizes, and returns its name. */
const char *naming_name(uint32_t address);

/* "library.so+0x1120" */
const char *naming_offset(uint32_t address);

/* Whether some note contains the text. */
bool naming_noted(const char *text);

#endif
