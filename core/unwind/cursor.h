/*
 * The one way to read binary input, in the machine's byte order. Signal-safe.
 *
 * Failure is sticky: a read past the end sets `failed`, and it and all later reads give zero, so
 * a parser checks once, before it trusts what it read.
 */
#ifndef PROF_UNWIND_CURSOR_H
#define PROF_UNWIND_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *next;
    size_t left;
    bool failed;
} prof_cursor;

static inline prof_cursor prof_cursor_over(const void *bytes, size_t size)
{
    return (prof_cursor){.next = bytes, .left = size};
}

static inline void prof_cursor_fail(prof_cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const uint8_t *prof_cursor_take(prof_cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor->next;

    if (cursor->failed || size > cursor->left) {
        prof_cursor_fail(cursor);
        return NULL;
    }
    if (size > 0) {
        cursor->next += size;
        cursor->left -= size;
    }
    return bytes;
}

/* Steps over `size` bytes and returns a cursor that covers only them. */
static inline prof_cursor prof_cursor_split(prof_cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = prof_cursor_take(cursor, size);
    return cursor->failed ? *cursor : prof_cursor_over(bytes, size);
}

/* Copies the next `size` bytes to `out`, which a failure leaves unchanged. */
static inline void prof_cursor_copy(prof_cursor *cursor, void *out, size_t size)
{
    const uint8_t *bytes = prof_cursor_take(cursor, size);

    if (bytes != NULL) {
        memcpy(out, bytes, size);
    }
}

static inline uint8_t prof_cursor_u8(prof_cursor *cursor)
{
    uint8_t value = 0;
    prof_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint16_t prof_cursor_u16(prof_cursor *cursor)
{
    uint16_t value = 0;
    prof_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint32_t prof_cursor_u32(prof_cursor *cursor)
{
    uint32_t value = 0;
    prof_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint64_t prof_cursor_u64(prof_cursor *cursor)
{
    uint64_t value = 0;
    prof_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint64_t prof_cursor_leb128(prof_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = prof_cursor_u8(cursor);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            if (is_signed && (byte & 0x40) != 0 && shift + 7 < 64) {
                value |= UINT64_MAX << (shift + 7);
            }
            return cursor->failed ? 0 : value;
        }
    }
    prof_cursor_fail(cursor);
    return 0;
}

static inline uint64_t prof_cursor_uleb(prof_cursor *cursor)
{
    return prof_cursor_leb128(cursor, false);
}

static inline int64_t prof_cursor_sleb(prof_cursor *cursor)
{
    return (int64_t)prof_cursor_leb128(cursor, true);
}

/* Steps over a string and its NUL. Gives "" on failure. */
static inline const char *prof_cursor_string(prof_cursor *cursor)
{
    const char *text = (const char *)cursor->next;

    while (prof_cursor_u8(cursor) != 0) {
    }
    return cursor->failed ? "" : text;
}

#endif
