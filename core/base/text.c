#include "base/text.h"

#include <stdint.h>
#include <string.h>

static bool is_printable(uint32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    bool line_or_direction =
        (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    bool not_a_character = point == 0xfffe || point == 0xffff || point > 0x10ffff;
    return !control && !surrogate && !line_or_direction && !not_a_character;
}

/* The length of the printable character at `bytes`, or 0. */
static size_t printable_length(const unsigned char *bytes, size_t left)
{
    static const uint32_t shortest[] = {0, 0, 0x80, 0x800, 0x10000};

    if (bytes[0] < 0x80) {
        return bytes[0] >= 0x20 && bytes[0] != 0x7f;
    }
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > left) {
        return 0;
    }
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        point = point << 6 | (bytes[i] & 0x3f);
    }
    return point >= shortest[length] && is_printable(point) ? length : 0;
}

void prof_text_clean(prof_buffer *out, const char *bytes, size_t length)
{
    size_t run_start = 0;

    for (size_t at = 0; at < length;) {
        size_t step = printable_length((const unsigned char *)bytes + at, length - at);
        if (step > 0) {
            at += step;
            continue;
        }
        prof_buffer_append(out, bytes + run_start, at - run_start);
        prof_buffer_printf(out, "\\x%02x", (unsigned char)bytes[at]);
        run_start = ++at;
    }
    if (run_start < length) {
        prof_buffer_append(out, bytes + run_start, length - run_start);
    }
}

void prof_text_put_parameter(prof_buffer *out, const char *name, const char *value)
{
    prof_buffer_printf(out, "&%s=", name);
    for (; *value != '\0'; value++) {
        prof_buffer_printf(out, strchr(PROF_PLAIN_IN_URL "/,", *value) != NULL ? "%c" : "%%%02X",
                           (unsigned char)*value);
    }
}

bool prof_text_matches(const char *pattern, const char *text)
{
    for (; *pattern != '*'; pattern++, text++) {
        if (*pattern != *text || *text == '\0') {
            return *pattern == *text;
        }
    }
    while (pattern[1] != '\0' && !prof_text_matches(pattern + 1, text)) {
        if (*text++ == '\0') {
            return false;
        }
    }
    return true;
}

bool prof_text_matches_any(const char *const *patterns, const char *text)
{
    while (*patterns != NULL && !prof_text_matches(*patterns, text)) {
        patterns++;
    }
    return *patterns != NULL;
}

const char *prof_text_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}
