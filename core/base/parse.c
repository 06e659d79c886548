#include "base/parse.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"

#define LARGEST 9e18 /* fits an int64_t */
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct {
    const char *names; /* separated by spaces; the first is the one that we write */
    int64_t factor;
} unit;

static const unit time_units[] = {
    {"d day days", 86400 * PROF_SECOND},
    {"h hr hrs hour hours", 3600 * PROF_SECOND},
    {"m min mins minute minutes", 60 * PROF_SECOND},
    {"s sec secs second seconds", PROF_SECOND},
    {"ms msec msecs millisecond milliseconds", PROF_MILLISECOND},
    {NULL, 0},
};

static const unit size_units[] = {
    {"b byte bytes", 1}, {"k kb kib", 1 << 10}, {"m mb mib", 1 << 20}, {"g gb gib", 1 << 30},
    {NULL, 0},
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool prof_parse_integer(const char *text, int64_t *value)
{
    const char *digits = skip_spaces(text);

    *value = 0;
    for (text = digits; is_digit(*text); text++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text - '0', value)) {
            return false;
        }
    }
    return text != digits && *skip_spaces(text) == '\0';
}

static bool read_decimal(const char **text, double *value)
{
    const char *at = *text;
    bool has_digits = false;
    double divisor = 1;

    for (*value = 0; is_digit(*at); at++, has_digits = true) {
        *value = *value * 10 + (*at - '0');
    }
    if (*at == '.') {
        for (at++; is_digit(*at); at++, has_digits = true) {
            divisor *= 10;
            *value += (*at - '0') / divisor;
        }
    }
    *text = skip_spaces(at);
    return has_digits;
}

bool prof_parse_percentage(const char *text, double *fraction)
{
    text = skip_spaces(text);
    bool is_valid = read_decimal(&text, fraction) && *text == '%' && *skip_spaces(text + 1) == '\0';

    *fraction /= 100;
    return is_valid;
}

/* The factor of the unit at `*text`, or 0. */
static int64_t read_unit(const char **text, const unit *units)
{
    const char *word = *text;
    size_t length = strspn(word, LETTERS);

    *text = skip_spaces(word + length);
    for (; units->names != NULL; units++) {
        for (const char *name = units->names; *name != '\0'; name = skip_spaces(name)) {
            size_t name_length = strcspn(name, " ");
            if (name_length == length && strncasecmp(name, word, length) == 0) {
                return units->factor;
            }
            name += name_length;
        }
    }
    return 0;
}

/* A bare number, or a sum of numbers with ever smaller units. */
static bool parse_amount(const char *text, const unit *units, int64_t bare_factor, int64_t *result)
{
    int64_t previous_factor = INT64_MAX;
    double total = 0;

    text = skip_spaces(text);
    do {
        double number;
        if (!read_decimal(&text, &number)) {
            return false;
        }
        bool is_bare = *text == '\0' && previous_factor == INT64_MAX;
        int64_t factor = is_bare ? bare_factor : read_unit(&text, units);
        bool splits_a_byte = factor == 1 && number != __builtin_floor(number);
        if (factor == 0 || factor >= previous_factor || splits_a_byte) {
            return false;
        }
        total += number * (double)factor;
        previous_factor = factor;
    } while (*text != '\0');

    *result = total < LARGEST ? (int64_t)__builtin_round(total) : (int64_t)LARGEST;
    return true;
}

bool prof_parse_duration(const char *text, int64_t *nanoseconds)
{
    return parse_amount(text, time_units, PROF_SECOND, nanoseconds);
}

bool prof_parse_size(const char *text, int64_t *bytes)
{
    return parse_amount(text, size_units, 1, bytes);
}

/* Reads `width` digits and, unless `ends` is empty, one of its characters. */
static bool read_field(const char **text, int width, const char *ends, int most, int *value)
{
    for (*value = 0; width-- > 0; (*text)++) {
        if (!is_digit(**text)) {
            return false;
        }
        *value = *value * 10 + (**text - '0');
    }
    if (*ends != '\0' && (**text == '\0' || strchr(ends, *(*text)++) == NULL)) {
        return false;
    }
    return *value <= most;
}

/* A time with no zone is refused: it could be the client's or the server's. */
static bool read_zone(const char *text, int *seconds_east)
{
    int sign = *text == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;

    if (*text == 'Z' || *text == 'z') {
        text++;
    } else if (strncasecmp(text, "UTC", 3) == 0 || strncasecmp(text, "GMT", 3) == 0) {
        text += 3;
    } else {
        /* In a query, an unescaped plus sign has become a space. */
        text += *text == '+' || *text == '-';
        if (!read_field(&text, 2, "", 23, &hours)) {
            return false;
        }
        text += *text == ':';
        if (!read_field(&text, 2, "", 59, &minutes)) {
            return false;
        }
    }
    *seconds_east = sign * (hours * 3600 + minutes * 60);
    return *skip_spaces(text) == '\0';
}

/* They may be left out. */
static bool read_seconds(const char **text, int *seconds, double *fraction)
{
    if (**text != ':') {
        return true;
    }
    (*text)++;
    return read_field(text, 2, "", 59, seconds) && (**text != '.' || read_decimal(text, fraction));
}

static bool parse_rfc3339(const char *text, int64_t *unix_ns)
{
    struct tm parts = {0};
    double fraction = 0;
    int seconds_east;

    if (!read_field(&text, 4, "-", 2200, &parts.tm_year) || parts.tm_year < 1970 ||
        !read_field(&text, 2, "-", 12, &parts.tm_mon) ||
        !read_field(&text, 2, "Tt ", 31, &parts.tm_mday) ||
        !read_field(&text, 2, ":", 23, &parts.tm_hour) ||
        !read_field(&text, 2, "", 59, &parts.tm_min) ||
        !read_seconds(&text, &parts.tm_sec, &fraction) ||
        !read_zone(skip_spaces(text), &seconds_east)) {
        return false;
    }
    int month = --parts.tm_mon;
    parts.tm_year -= 1900;
    *unix_ns = (timegm(&parts) - seconds_east) * PROF_SECOND + (int64_t)(fraction * PROF_SECOND);
    return parts.tm_mon == month; /* or the day does not exist */
}

bool prof_parse_time(const char *text, int64_t *unix_ns)
{
    const char *rest = text = skip_spaces(text);
    double seconds;

    if (read_decimal(&rest, &seconds) && *rest == '\0' && seconds * PROF_SECOND < LARGEST) {
        *unix_ns = (int64_t)seconds * PROF_SECOND +
                   (int64_t)((seconds - __builtin_floor(seconds)) * PROF_SECOND);
        return true;
    }
    return parse_rfc3339(text, unix_ns);
}

prof_time_text prof_format_duration(int64_t nanoseconds)
{
    const unit *chosen = &time_units[1];
    prof_time_text out = {"0s"};

    while (chosen[1].names != NULL && nanoseconds % chosen->factor != 0) {
        chosen++;
    }
    if (nanoseconds != 0) {
        snprintf(out.text, sizeof(out.text), "%" PRId64 "%.*s", nanoseconds / chosen->factor,
                 (int)strcspn(chosen->names, " "), chosen->names);
    }
    return out;
}

prof_time_text prof_format_time(int64_t unix_ns)
{
    time_t seconds = unix_ns / PROF_SECOND;
    prof_time_text out = {""};
    struct tm parts;

    if (gmtime_r(&seconds, &parts) != NULL) {
        strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    }
    return out;
}
