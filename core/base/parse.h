/* Numbers as people type them, in any locale. Case and surrounding spaces are ignored. */
#ifndef PROF_BASE_PARSE_H
#define PROF_BASE_PARSE_H

#include <stdbool.h>
#include <stdint.h>

/* Parses digits, with no sign. Like the parsers below, it returns false for any other text. */
bool prof_parse_integer(const char *text, int64_t *value);

/* Parses seconds, or units from ms to days: "30", "0.5", "500ms", "5 mins", "1h30m". */
bool prof_parse_duration(const char *text, int64_t *nanoseconds);

/* Parses bytes, or powers of 1024: "4096", "512k", "64m", "1.5GiB", but not "0.5". */
bool prof_parse_size(const char *text, int64_t *bytes);

/* Parses "10%" as 0.1. The sign is required. */
bool prof_parse_percentage(const char *text, double *fraction);

/* Parses Unix seconds or RFC 3339, with any fraction: "1767225600", "2026-01-01T01:00:00Z". */
bool prof_parse_time(const char *text, int64_t *unix_ns);

/* Text that is returned by value, so that it can be an argument of printf. */
typedef struct {
    char text[32];
} prof_time_text;

prof_time_text prof_format_duration(int64_t nanoseconds);

/* Formats a time as RFC 3339 in UTC, to the second. */
prof_time_text prof_format_time(int64_t unix_ns);

#endif
