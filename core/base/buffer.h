/*
 * The one growable buffer, for text and for arrays. A zeroed struct is an empty buffer.
 *
 * Failure is sticky: once an allocation has failed, appends do nothing and `failed` stays set, so
 * a writer checks once, at the end.
 */
#ifndef PROF_BASE_BUFFER_H
#define PROF_BASE_BUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define PROF_PRINTF(format_index)                                                                  \
    __attribute__((format(printf, (format_index), (format_index) + 1)))

typedef struct {
    char *data; /* NULL until something is added; then followed by a NUL */
    size_t length;
    size_t capacity;
    bool failed;
} prof_buffer;

/* Adds `size` zeroed bytes and returns them, or NULL. Earlier pointers into the buffer go stale. */
void *prof_buffer_extend(prof_buffer *buffer, size_t size);

void prof_buffer_append(prof_buffer *buffer, const void *bytes, size_t size);
void prof_buffer_puts(prof_buffer *buffer, const char *text);
void prof_buffer_putc(prof_buffer *buffer, char byte);
void prof_buffer_printf(prof_buffer *buffer, const char *format, ...) PROF_PRINTF(2);
void prof_buffer_vprintf(prof_buffer *buffer, const char *format, va_list arguments);

/* Shortens the contents to `length` and keeps the memory. */
void prof_buffer_truncate(prof_buffer *buffer, size_t length);

/* Sorts the contents, which may be empty, as an array of items of `size` bytes. */
void prof_buffer_sort(prof_buffer *buffer, size_t size, int (*compare)(const void *, const void *));

/* Returns the contents as a C string, never NULL. */
const char *prof_buffer_text(const prof_buffer *buffer);

/* Frees the contents, and leaves an empty buffer that can be used again. */
void prof_buffer_free(prof_buffer *buffer);

/* A buffer as an array of `type`. */
#define PROF_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define PROF_ITEM_COUNT(buffer, type) ((buffer)->length / sizeof(type))
#define PROF_PUSH(buffer, type) ((type *)prof_buffer_extend((buffer), sizeof(type)))

#endif
