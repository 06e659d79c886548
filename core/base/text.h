/* Text that comes from users, configuration or binaries. */
#ifndef PROF_BASE_TEXT_H
#define PROF_BASE_TEXT_H

#include "base/buffer.h"

/*
 * Appends `bytes` as printable UTF-8. Bytes that are not UTF-8, control characters and the code
 * points that XML forbids or that reorder a terminal's line are spelled `\xNN`. Cleaning clean
 * text changes nothing. Each format still escapes its own special characters.
 */
void prof_text_clean(prof_buffer *out, const char *bytes, size_t length);

/* Returns the part of `path` after its last slash. */
const char *prof_text_file_name(const char *path);

#endif
