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

#define PROF_PLAIN_IN_URL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

/* Appends "&name=value" to a URL's query. It holds nothing that a quoted shell word would act on.
 */
void prof_text_put_parameter(prof_buffer *out, const char *name, const char *value);

/* Tells whether all of `text` fits `pattern`, in which `*` is any text. The list ends with NULL. */
bool prof_text_matches(const char *pattern, const char *text);
bool prof_text_matches_any(const char *const *patterns, const char *text);

#define PROF_PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Returns the part of `path` after its last slash. */
const char *prof_text_file_name(const char *path);

#endif
