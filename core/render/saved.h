/*
 * Saved profiles: pprof files that also carry what the other formats need, so that they can be read
 * back. Every answer in format=pprof is one.
 */
#ifndef PROF_RENDER_SAVED_H
#define PROF_RENDER_SAVED_H

#include "base/error.h"
#include "profile/profile.h"

/* Raised only for a change that older readers would misread. They skip a new field. */
#define PROF_SAVED_VERSION 1

/* The reader's limits: on bytes before and after inflation, and on rows of all sorts together. */
#define PROF_SAVED_MOST_BYTES ((size_t)64 * 1024 * 1024)
#define PROF_SAVED_MOST_ROWS 1000000

/* The heading lies within this many bytes of a file's start. */
#define PROF_SAVED_HEADING_BYTES 8192

/*
 * Appends `profile`, which is named, with all its labels. Beyond `most_samples`, or the reader's
 * limits, the lightest stacks are folded. False when out of memory.
 */
bool prof_saved_write(prof_profile *profile, size_t most_samples, prof_buffer *out);

/*
 * Fills the empty `profile` from `size` untrusted `bytes`, gzipped or not. It comes out named, and
 * refers to no file. profile/combine.h adds it to another. Bad input is PROF_BAD_PARAMETER.
 */
bool prof_saved_read(prof_profile *profile, const void *bytes, size_t size, prof_error *error);

/* Fills only the id, event, times and other single values, from the first bytes of a file. */
bool prof_saved_read_heading(prof_profile *profile, const void *bytes, size_t size,
                             prof_error *error);

/*
 * Reads a profile of the CPU, but adds its samples to `sum`, which is faster than combining them.
 * After a failure the caller takes them out again.
 */
bool prof_saved_read_step(prof_profile *profile, prof_profile *sum, const void *bytes, size_t size,
                          prof_error *error);

#endif
