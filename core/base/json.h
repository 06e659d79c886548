/*
 * Writing JSON with cJSON, minus its traps: integers stay exact, strings become valid UTF-8, and
 * running out of memory is sticky, so a writer checks once, in prof_json_finish.
 *
 * A prof_json is an object or an array inside a document. `name` is NULL inside an array.
 */
#ifndef PROF_BASE_JSON_H
#define PROF_BASE_JSON_H

#include <stdint.h>

#include "base/buffer.h"

typedef struct {
    struct cJSON *node;
    prof_buffer *out;
} prof_json;

/* Starts a document that prof_json_finish will append to `out`. */
prof_json prof_json_begin(prof_buffer *out);
prof_json prof_json_begin_array(prof_buffer *out);

prof_json prof_json_object(prof_json parent, const char *name);
prof_json prof_json_array(prof_json parent, const char *name);

/* Adds a string to `parent`, or null if `text` is NULL. */
void prof_json_text(prof_json parent, const char *name, const char *text);
void prof_json_printf(prof_json parent, const char *name, const char *format, ...) PROF_PRINTF(3);
void prof_json_integer(prof_json parent, const char *name, int64_t value);
void prof_json_bool(prof_json parent, const char *name, bool value);

/* Adds a number to `parent`, rounded to `decimals` places, in any locale. */
void prof_json_decimal(prof_json parent, const char *name, double value, int decimals);

/* Adds `ns` nanoseconds as seconds, to the millisecond. */
void prof_json_seconds(prof_json parent, const char *name, int64_t ns);

/* Writes the document, indented, and frees it. False when out of memory. */
bool prof_json_finish(prof_json document);

#endif
