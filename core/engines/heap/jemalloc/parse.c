/*
 *     heap_v2/524288
 *       t*: 3: 12288 [0: 0]        the sum, then a line for each thread
 *     @ 0x7f01 0x5502              a stack
 *       t*: 3: 12288 [0: 0]        live objects and bytes, then those ever allocated
 *       t0: 3: 12288 [0: 0]
 *
 *     MAPPED_LIBRARIES:
 *
 * The numbers always need unbiasing. With prof_unbias, jemalloc works out the exact estimates and
 * then prints whatever gives those back under the usual formula.
 */
#include "engines/heap/allocator_profile/dump.h"

#include <string.h>

#include "unwind/cursor.h"

static bool accept(prof_cursor *text, const char *word)
{
    size_t length = strlen(word);

    if (text->left < length || memcmp(text->next, word, length) != 0) {
        return false;
    }
    return prof_cursor_take(text, length) != NULL;
}

static unsigned digit_value(uint8_t byte)
{
    return byte >= '0' && byte <= '9'   ? byte - '0'
           : byte >= 'a' && byte <= 'f' ? byte - 'a' + 10
                                        : 16;
}

static bool read_number(prof_cursor *text, unsigned base, uint64_t *number)
{
    const uint8_t *start = text->next;

    for (*number = 0; text->left > 0 && digit_value(*text->next) < base;) {
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit_value(*prof_cursor_take(text, 1)), number)) {
            return false;
        }
    }
    return text->next != start;
}

static bool read_estimate(prof_cursor *text, uint64_t period, prof_estimate *estimate)
{
    uint64_t objects;
    uint64_t bytes;

    if (!read_number(text, 10, &objects) || !accept(text, ": ") || !read_number(text, 10, &bytes)) {
        return false;
    }
    *estimate = prof_estimate_from_samples(objects, bytes, period);
    return true;
}

/* From after the "@" to the end of the stack's sum. */
static bool read_stack(prof_cursor *text, uint64_t period, prof_dump *dump)
{
    prof_dump_key key;
    prof_dump_entry entry;
    size_t depth = 0;
    uint64_t address;

    key.size = 0;
    while (accept(text, " 0x")) {
        if (!read_number(text, 16, &address)) {
            return false;
        }
        if (depth < PROF_DUMP_MAX_DEPTH) {
            key.addresses[depth++] = address;
        }
    }
    return accept(text, "\n  t*: ") && read_estimate(text, period, &entry.live) &&
           accept(text, " [") && read_estimate(text, period, &entry.allocated) &&
           accept(text, "]") && prof_dump_add(dump, &key, depth, entry);
}

static bool skip_line(prof_cursor *text)
{
    const uint8_t *newline = memchr(text->next, '\n', text->left);

    return newline != NULL && prof_cursor_take(text, (size_t)(newline - text->next) + 1) != NULL;
}

bool prof_jemalloc_parse(const char *bytes, size_t length, prof_dump *dump)
{
    prof_cursor text = prof_cursor_over(bytes, length);
    uint64_t period;

    if (!accept(&text, "heap_v2/") || !read_number(&text, 10, &period) || period == 0) {
        return false;
    }
    while (skip_line(&text)) {
        if (text.left == 0 || accept(&text, "\nMAPPED_LIBRARIES:")) {
            return true;
        }
        if (accept(&text, "@") ? !read_stack(&text, period, dump) : !accept(&text, "  t")) {
            return false;
        }
    }
    return false;
}
