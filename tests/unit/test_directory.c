/* profiler_directory, with time compressed. */
#include "support/region.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "directory/captures.h"
#include "directory/recent.h"
#include "directory/retention.h"
#include "host/host.h"
#include "support/day.h"
#include "support/sketch.h"

#define MINUTE (60 * PROF_SECOND)
#define HOUR (60 * MINUTE)
#define MIDNIGHT (INT64_C(1767225600) * PROF_SECOND)
#define SERIES 5000000000
#define OTHER_SERIES 6000000000

static char path[64];
static int64_t bytes_found;
static prof_error error;

/* Thousands of files are written, and none has to outlive a power cut. */
int fdatasync(int fd)
{
    (void)fd;
    return 0;
}

static int add_size(const char *name, const struct stat *status, int type)
{
    (void)name;
    bytes_found += type == FTW_F ? status->st_blocks * 512 : 0;
    return 0;
}

static int64_t bytes_on_disk(void)
{
    bytes_found = 0;
    assert_int_equal(ftw(path, add_size, 4), 0);
    return bytes_found;
}

static int remove_entry(const char *name, const struct stat *status, int type, struct FTW *at)
{
    (void)status;
    (void)type;
    (void)at;
    return remove(name);
}

static int setup(void **state)
{
    snprintf(path, sizeof(path), "/tmp/profiler-directory-XXXXXX");
    prof_process.config.directory.path = mkdtemp(path);
    prof_process.config.directory.keep_ns = 48 * HOUR;
    prof_process.config.directory.max_bytes = 12 << 20; /* a third of a day of ten-second files */
    return region_setup(state);
}

static int teardown(void **state)
{
    return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) | region_teardown(state);
}

static const char *inside(const char *name)
{
    static char full[320];

    snprintf(full, sizeof(full), "%s/%s", path, name);
    return full;
}

static bool exists(const char *name)
{
    return lstat(inside(name), &(struct stat){0}) == 0;
}

static void plant(const char *name)
{
    assert_int_equal(close(creat(inside(name), 0600)), 0);
}

/* Checks that [from, until) is `count` steps, which hold `samples` and `seconds`. */
static void assert_span(int64_t from, int64_t until, size_t count, int64_t samples, int64_t seconds)
{
    prof_buffer steps = {0};
    prof_profile profile;
    int64_t total = 0;
    int64_t by_names = 0;

    prof_profile_init(&profile);
    assert_true(prof_steps_find(&steps, from, until, &error));
    assert_int_equal(PROF_ITEM_COUNT(&steps, prof_recent_step), count);
    assert_true(prof_steps_load(&profile, &steps, &error));
    for (size_t i = 0; i < prof_profile_sample_count(&profile); i++) {
        total += prof_profile_sample(&profile, i)->amount.value;
    }
    for (size_t i = 0; i < count; i++) {
        by_names += PROF_ITEMS(&steps, prof_recent_step)[i].file.cpu_ns;
    }
    assert_int_equal(total, samples * DAY_PERIOD);
    assert_int_equal(by_names, total);
    assert_int_equal(profile.duration_ns, seconds * PROF_SECOND);
    prof_profile_free(&profile);
    prof_buffer_free(&steps);
}

static void a_day_grows_coarser_and_loses_nothing(void **state)
{
    (void)state;
    for (int64_t at = MIDNIGHT; at < MIDNIGHT + 24 * HOUR; at += HOUR) {
        assert_true(day_record(SERIES, at, at + HOUR, 1, &error));
        assert_true(bytes_on_disk() <= prof_process.config.directory.max_bytes);
    }
    assert_span(MIDNIGHT, MIDNIGHT + HOUR, 6, 360, 3600);
    assert_span(MIDNIGHT + 13 * HOUR, MIDNIGHT + 14 * HOUR, 60, 360, 3600);
    assert_span(MIDNIGHT + 24 * HOUR - 30 * MINUTE, PROF_NEVER, 180, 180, 1800);
    assert_span(0, PROF_NEVER, 71 + 698 + 192, 8640, 86400);

    prof_process.config.directory.keep_ns = 10 * MINUTE - 1;
    assert_true(prof_directory_tidy(MIDNIGHT + 24 * HOUR, &error));
    assert_span(0, PROF_NEVER, 60, 60, 600);
}

static bool save_step(prof_file_kind kind, int64_t at, size_t samples)
{
    prof_profile profile;
    prof_file file;

    prof_profile_init(&profile);
    day_make_step(&profile, &file, SERIES, at, samples);
    file.kind = kind;
    bool is_saved = prof_directory_save(&file, &profile, SIZE_MAX, at, &error);
    prof_profile_free(&profile);
    return is_saved;
}

static void max_size_holds_and_no_sort_crowds_out_another(void **state)
{
    prof_file capture;

    (void)state;
    prof_process.config.directory.max_bytes = 64 << 10;
    assert_true(save_step(PROF_FILE_CAPTURE, MIDNIGHT, 1));
    for (int64_t at = MIDNIGHT; at < MIDNIGHT + 10 * MINUTE; at += DAY_STEP) {
        assert_true(save_step(PROF_FILE_RECENT, at, 1));
        assert_true(save_step(PROF_FILE_INCIDENT_PROFILE, at + HOUR, 1));
        assert_true(bytes_on_disk() <= 64 << 10);
    }
    assert_true(prof_file_find(SERIES + MIDNIGHT / DAY_STEP, &capture, &error));
    assert_span(MIDNIGHT + 9 * MINUTE, PROF_NEVER, 6, 6, 60);
    assert_false(save_step(PROF_FILE_CAPTURE, MIDNIGHT + HOUR, 3000));
    sketch_assert_contains(error.message, "over half of max_size");
}

static void two_masters_add_up_but_their_time_does_not(void **state)
{
    (void)state;
    assert_true(day_record(SERIES, MIDNIGHT, MIDNIGHT + 2 * MINUTE, 2, &error));
    assert_true(day_record(OTHER_SERIES, MIDNIGHT + MINUTE, MIDNIGHT + 3 * MINUTE, 3, &error));
    assert_span(0, PROF_NEVER, 24, 60, 180);
    assert_true(prof_directory_tidy(MIDNIGHT + HOUR, &error));
    assert_span(0, PROF_NEVER, 4, 60, 180);
}

static void a_gap_is_not_merged_away(void **state)
{
    (void)state;
    assert_true(day_record(SERIES, MIDNIGHT, MIDNIGHT + 2 * DAY_STEP, 1, &error));
    assert_true(day_record(SERIES, MIDNIGHT + 3 * DAY_STEP, MIDNIGHT + MINUTE, 1, &error));
    assert_true(prof_directory_tidy(MIDNIGHT + HOUR, &error));
    assert_span(0, PROF_NEVER, 2, 5, 50);
}

static void a_merge_that_was_cut_short_counts_nothing_twice(void **state)
{
    (void)state;
    assert_true(day_record(SERIES, MIDNIGHT, MIDNIGHT + MINUTE, 1, &error));
    assert_true(prof_directory_tidy(MIDNIGHT + HOUR, &error));
    assert_true(day_record(SERIES, MIDNIGHT, MIDNIGHT + MINUTE, 1, &error));
    assert_span(0, PROF_NEVER, 1, 6, 60);
}

static void a_damaged_step_gets_a_note_and_costs_no_other(void **state)
{
    prof_buffer steps = {0};
    prof_profile profile;

    (void)state;
    assert_true(day_record(SERIES, MIDNIGHT, MIDNIGHT + MINUTE, 1, &error));
    assert_true(prof_steps_list_saved(&steps, &error));
    plant(prof_file_name_of(&PROF_ITEMS(&steps, prof_file)[2]).text);
    prof_buffer_free(&steps);
    assert_true(prof_directory_tidy(MIDNIGHT + HOUR, &error));

    prof_profile_init(&profile);
    assert_true(prof_steps_find(&steps, 0, PROF_NEVER, &error));
    assert_int_equal(PROF_ITEM_COUNT(&steps, prof_recent_step), 3);
    assert_true(prof_steps_load(&profile, &steps, &error));
    assert_int_equal(profile.duration_ns, 5 * DAY_STEP);
    sketch_assert_contains(PROF_ITEMS(&profile.notes, const char *)[0], "1 saved step could not");
    prof_profile_free(&profile);
    prof_buffer_free(&steps);
}

static void a_step_that_is_refused_late_leaves_no_samples(void **state)
{
    prof_profile profile;
    prof_file file;
    bool is_read;

    (void)state;
    prof_profile_init(&profile);
    day_make_step(&profile, &file, SERIES, MIDNIGHT, 5);
    profile.duration_ns = HOUR;
    assert_true(prof_directory_save(&file, &profile, SIZE_MAX, MIDNIGHT, &error));
    assert_true(prof_step_load_saved(&profile, &file, &is_read, &error));
    assert_false(is_read);
    sketch_assert_contains(error.message, "does not hold what its name says");
    assert_int_equal(prof_profile_sample_count(&profile), 5);
    prof_profile_free(&profile);
}

static void only_our_own_files_are_read_or_deleted(void **state)
{
    static const char *const others[] = {
        "notes.txt",
        "capture-20260101T000000.000Z-1.pb.gz.bak",
        "capture-20260101T000000.000Z-01.pb.gz",
        "capture-20261301T000000.000Z-1.pb.gz",
        "recent-20260101T000000.000Z-1.pb.gz",
    };
    const char *link = "capture-20260101T000000.000Z-2.pb.gz";
    const char *pipe = "capture-20260101T000000.000Z-3.pb.gz";
    const char *ours = "capture-20260101T000000.000Z-4.pb.gz";
    prof_profile profile;

    (void)state;
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++) {
        plant(others[i]);
    }
    plant(ours);
    assert_int_equal(symlink("notes.txt", inside(link)), 0);
    assert_int_equal(mkfifo(inside(pipe), 0600), 0);
    prof_profile_init(&profile);
    for (uint64_t id = 2; id <= 3; id++) {
        prof_file file = {.from_unix_ns = MIDNIGHT, .id = id};
        assert_false(prof_file_read(&file, &profile, &error));
        assert_null(strstr(error.message, "damaged"));
        assert_true(prof_file_delete(&file, &error));
    }
    prof_profile_free(&profile);

    assert_true(prof_directory_tidy(prof_clock_read(CLOCK_REALTIME) + 49 * HOUR, &error));
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++) {
        assert_true(exists(others[i]));
    }
    assert_true(exists(link) && exists(pipe) && !exists(ours));
}

static void what_a_dead_writer_left_is_reported_and_removed(void **state)
{
    prof_file living = {.from_unix_ns = MIDNIGHT, .id = 1, .writer = getpid()};
    prof_file dead = {.from_unix_ns = MIDNIGHT, .id = 2, .writer = INT32_MAX};

    (void)state;
    plant(prof_file_name_of(&living).text);
    plant(prof_file_name_of(&dead).text);
    assert_false(prof_directory_tidy(prof_clock_read(CLOCK_REALTIME), &error));
    sketch_assert_contains(error.message, "was cut short");
    assert_true(exists(prof_file_name_of(&living).text) && !exists(prof_file_name_of(&dead).text));
    assert_false(prof_file_find(1, &living, &error));
}

#define DIRECTORY_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(a_day_grows_coarser_and_loses_nothing),
        DIRECTORY_TEST(max_size_holds_and_no_sort_crowds_out_another),
        DIRECTORY_TEST(two_masters_add_up_but_their_time_does_not),
        DIRECTORY_TEST(a_gap_is_not_merged_away),
        DIRECTORY_TEST(a_merge_that_was_cut_short_counts_nothing_twice),
        DIRECTORY_TEST(a_damaged_step_gets_a_note_and_costs_no_other),
        DIRECTORY_TEST(a_step_that_is_refused_late_leaves_no_samples),
        DIRECTORY_TEST(only_our_own_files_are_read_or_deleted),
        DIRECTORY_TEST(what_a_dead_writer_left_is_reported_and_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
