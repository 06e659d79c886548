/* Keeps the directory within `keep` and `max_size`. Not for the event loop. */
#ifndef PROF_DIRECTORY_RETENTION_H
#define PROF_DIRECTORY_RETENTION_H

#include "directory/files.h"

/* Makes room for `profile`, which is named, and writes it as `file` with at most `most_samples`. */
bool prof_directory_save(const prof_file *file, prof_profile *profile, size_t most_samples,
                         int64_t now_unix_ns, prof_error *error);

/*
 * Deletes what is too old or too much, and merges some steps of the recent past that have aged.
 * Fails if it could not, or if it found a write that was cut short.
 */
bool prof_directory_tidy(int64_t now_unix_ns, prof_error *error);

#endif
