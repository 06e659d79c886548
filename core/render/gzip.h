#ifndef PROF_RENDER_GZIP_H
#define PROF_RENDER_GZIP_H

#include "base/buffer.h"

/* Appends `plain` as one gzip member, favouring speed. False when out of memory. */
bool prof_gzip(prof_buffer *out, const prof_buffer *plain);

bool prof_is_gzip(const void *bytes, size_t size);

/*
 * Inflates `size` gzipped `bytes` into the empty `plain`, and stops soon after that holds over
 * `most`. Returns whether the member ended, with the right checksum.
 */
bool prof_gunzip(prof_buffer *plain, const void *bytes, size_t size, size_t most);

#endif
