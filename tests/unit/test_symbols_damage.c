/* Damaged files and failed allocations. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "support/failing.h"
#include "support/naming.h"
#include "symbols/elf_file.h"

#define FULL FIXTURES "plain.full"

/* Site 0 is `hidden`; the others cover the stubs and all the code around it. */
static void begin(uint32_t hidden)
{
    naming_options.with_lines = true;
    naming_begin(FULL, "library.so");
    naming_sample(hidden + 9, 0);
    for (uint32_t address = hidden - 400; address < hidden + 200; address += 16) {
        naming_sample(address, 0);
    }
}

TEST(a_truncated_file_gives_the_right_name_or_none)
{
    uint32_t hidden = naming_address(FULL, "hidden_work");
    struct stat status;

    naming_shell("cp " FULL " library.so");
    assert_int_equal(stat("library.so", &status), 0);
    for (off_t size = status.st_size; size >= 0; size -= 61) {
        assert_int_equal(truncate("library.so", size), 0);
        begin(hidden);
        naming_symbolize();
        if (size == status.st_size || naming_function(0)->naming != PROF_NAMED_BY_OFFSET) {
            assert_string_equal(naming_function(0)->name, "hidden_work");
        }
    }
}

static void corrupt_each_word(const char *path, uint32_t hidden)
{
    int file = open(path, O_RDWR);
    unsigned seed = 1;
    size_t tried = 0;
    uint32_t word;

    for (off_t at = 0; pread(file, &word, sizeof(word), at) == sizeof(word); at += sizeof(word)) {
        uint32_t damaged = word ^ (uint32_t)(1 + rand_r(&seed) % 255) << 8 * (rand_r(&seed) % 4);

        if (word == 0) {
            continue; /* mostly padding */
        }
        assert_int_equal(pwrite(file, &damaged, sizeof(word), at), sizeof(word));
        begin(hidden);
        naming_symbolize();
        assert_true(naming_function(0)->name[0] != '\0');
        assert_int_equal(pwrite(file, &word, sizeof(word), at), sizeof(word));
        tried++;
    }
    assert_true(tried > 500);
    close(file);
}

TEST(corrupted_files_are_survived)
{
    uint32_t hidden = naming_address(FULL, "hidden_work");

    naming_shell("cp " FULL " library.so");
    corrupt_each_word("library.so", hidden);
    naming_shell("cp " FIXTURES "mini.so library.so");
    corrupt_each_word("library.so", hidden);
    naming_shell("cp " FIXTURES "plain.so library.so; cp " FIXTURES "plain.debug .");
    corrupt_each_word("plain.debug", hidden);
}

TEST(a_file_that_shrinks_while_open_is_noticed)
{
    bool out_of_memory = false;
    prof_elf elf;

    naming_shell("cp " FULL " library.so");
    assert_true(prof_elf_open(&elf, "library.so", &out_of_memory));
    assert_false(prof_elf_changed(&elf));
    assert_int_equal(truncate("library.so", 100), 0);
    assert_int_equal(prof_elf_read_section(&elf, prof_elf_section(&elf, ".symtab")).size, 0);
    assert_true(prof_elf_changed(&elf));
    prof_elf_close(&elf);
}

static void sweep_allocations(uint32_t hidden, const char *expected)
{
    long failing = 0;

    for (bool reached = true; reached; failing++) {
        begin(hidden);
        naming_sample(hidden, 1); /* so that the notes are written too */
        failing_begin(failing, FAILING_ONCE);
        bool succeeded = prof_symbolize(&naming_profile, &naming_options);
        reached = failing_end();
        assert_int_equal(succeeded, !reached);
    }
    assert_true(failing > 20);
    assert_string_equal(naming_function(0)->name,
                        expected != NULL ? expected : naming_offset(hidden));
}

TEST(every_failed_allocation_is_reported)
{
    uint32_t hidden = naming_address(FULL, "hidden_work");

    naming_shell("cp " FIXTURES "mini.so library.so");
    sweep_allocations(hidden, "hidden_work");
    naming_shell("cp " FIXTURES "plain.so library.so");
    sweep_allocations(hidden, NULL);
    naming_shell("cp " FIXTURES "plain.debug .");
    sweep_allocations(hidden, "hidden_work");

    void *library = dlopen("./library.so", RTLD_LAZY);
    naming_shell("rm library.so");
    sweep_allocations(hidden, NULL);
    dlclose(library);
}

TEST(a_loaded_library_that_was_truncated_does_not_fault)
{
    uint32_t exported = naming_address(FULL, "exported_work");

    naming_shell("cp " FIXTURES "plain.so library.so");
    naming_begin(FULL, "library.so");
    pid_t child = fork();
    if (child == 0) { /* it must not run the destructors of the library, which are gone */
        signal(SIGBUS, SIG_DFL);
        uint32_t site = naming_sample(exported, 1);
        bool survived = dlopen("./library.so", RTLD_NOW) != NULL &&
                        truncate("library.so", 0) == 0 &&
                        prof_symbolize(&naming_profile, &naming_options) &&
                        naming_function(site)->naming == PROF_NAMED_BY_OFFSET;
        syscall(SYS_exit_group, survived ? 0 : 1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NAMING_TEST(a_truncated_file_gives_the_right_name_or_none),
        NAMING_TEST(corrupted_files_are_survived),
        NAMING_TEST(a_file_that_shrinks_while_open_is_noticed),
        NAMING_TEST(every_failed_allocation_is_reported),
        NAMING_TEST(a_loaded_library_that_was_truncated_does_not_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
