#include "base/buffer.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Makes room for `size` more bytes and the closing NUL. */
static bool reserve(prof_buffer *buffer, size_t size)
{
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return false;
    }
    size_t needed = buffer->length + size + 1;
    if (needed <= buffer->capacity) {
        return true;
    }
    size_t capacity = buffer->capacity > 0 ? buffer->capacity * 2 : 128;
    if (capacity < needed) {
        capacity = needed;
    }
    char *data = prof_realloc(buffer->data, capacity);
    if (data == NULL) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *prof_buffer_extend(prof_buffer *buffer, size_t size)
{
    if (!reserve(buffer, size)) {
        return NULL;
    }
    char *added = memset(buffer->data + buffer->length, 0, size + 1);
    buffer->length += size;
    return added;
}

void prof_buffer_append(prof_buffer *buffer, const void *bytes, size_t size)
{
    if (size > 0 && reserve(buffer, size)) {
        memcpy(buffer->data + buffer->length, bytes, size);
        buffer->length += size;
        buffer->data[buffer->length] = '\0';
    }
}

void prof_buffer_puts(prof_buffer *buffer, const char *text)
{
    prof_buffer_append(buffer, text, strlen(text));
}

void prof_buffer_putc(prof_buffer *buffer, char byte)
{
    prof_buffer_append(buffer, &byte, 1);
}

void prof_buffer_vprintf(prof_buffer *buffer, const char *format, va_list arguments)
{
    size_t room = 64;

    while (reserve(buffer, room)) {
        va_list copy;
        va_copy(copy, arguments);
        room = buffer->capacity - buffer->length;
        int length = vsnprintf(buffer->data + buffer->length, room, format, copy);
        va_end(copy);

        if (length >= 0 && (size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        buffer->data[buffer->length] = '\0';
        room = length < 0 ? SIZE_MAX : (size_t)length;
    }
}

void prof_buffer_printf(prof_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    prof_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void prof_buffer_truncate(prof_buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

void prof_buffer_sort(prof_buffer *buffer, size_t size, int (*compare)(const void *, const void *))
{
    if (buffer->length > 0) {
        qsort(buffer->data, buffer->length / size, size, compare);
    }
}

const char *prof_buffer_text(const prof_buffer *buffer)
{
    return buffer->data != NULL ? buffer->data : "";
}

void prof_buffer_free(prof_buffer *buffer)
{
    prof_free(buffer->data);
    *buffer = (prof_buffer){0};
}
