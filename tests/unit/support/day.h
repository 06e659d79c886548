/* A continuous recording that is made up and saved, as fast as the disk takes it. */
#ifndef TESTS_SUPPORT_DAY_H
#define TESTS_SUPPORT_DAY_H

#include "directory/files.h"

#define DAY_STEP (10 * PROF_SECOND)
#define DAY_PERIOD (50 * PROF_MILLISECOND)
#define DAY_REQUESTS 100 /* in each step */

/*
 * Fills an empty `profile` and its `file` with the step of `series` that begins at `from_unix_ns`:
 * `samples` stacks of 30 frames, which hardly ever repeat, over 3,000 functions and 20 locations.
 */
void day_make_step(prof_profile *profile, prof_file *file, uint64_t series, int64_t from_unix_ns,
                   size_t samples);

/* Writes such steps for [from, until), and tidies the directory as if that time were passing. */
bool day_record(uint64_t series, int64_t from_unix_ns, int64_t until_unix_ns, size_t samples,
                prof_error *error);

#endif
