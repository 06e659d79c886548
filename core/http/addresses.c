#include "http/addresses.h"

#define MOST_SHOWN 40

static bool is_separator(char c)
{
    return c == '+' || c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* 16 for what is no digit. */
static unsigned digit_value(char c)
{
    char lower = (char)(c | 0x20);

    if (c >= '0' && c <= '9') {
        return (unsigned)(c - '0');
    }
    return lower >= 'a' && lower <= 'f' ? (unsigned)(lower - 'a') + 10 : 16;
}

static bool parse_address(const char *word, size_t length, uint64_t *address)
{
    bool is_hex = length > 2 && word[0] == '0' && (word[1] == 'x' || word[1] == 'X');
    unsigned radix = is_hex ? 16 : 10;

    *address = 0;
    for (size_t i = is_hex ? 2 : 0; i < length; i++) {
        unsigned digit = digit_value(word[i]);
        if (digit >= radix || __builtin_mul_overflow(*address, radix, address) ||
            __builtin_add_overflow(*address, digit, address)) {
            return false;
        }
    }
    return true;
}

bool prof_addresses_parse(const char *text, size_t length, prof_map *addresses, prof_error *error)
{
    for (size_t start = 0, end = 0; start < length; start = ++end) {
        uint64_t address;

        while (end < length && !is_separator(text[end])) {
            end++;
        }
        if (end == start) {
            continue;
        }
        if (!parse_address(text + start, end - start, &address)) {
            prof_fail(error, PROF_BAD_PARAMETER, "\"%.*s\" at byte %zu is not an address",
                      end - start < MOST_SHOWN ? (int)(end - start) : MOST_SHOWN, text + start,
                      start);
            return prof_hint(error, "Send 64-bit addresses from a profile, joined by a literal "
                                    "plus: 0x4a1b+0x4c2d");
        }
        if (prof_map_put(addresses, &address, sizeof(address), NULL) == PROF_NO_INDEX) {
            return prof_fail_no_memory(error);
        }
    }
    return true;
}
