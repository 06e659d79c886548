/*
 * The field numbers of profile.proto, and from 100 on the profiler's own, which other readers skip.
 * docs/formats.md describes those. A number is never reused, and never changes its meaning.
 */
#ifndef PROF_RENDER_PPROF_FIELDS_H
#define PROF_RENDER_PPROF_FIELDS_H

#include "render/protobuf.h"
#include "render/saved.h"

#define MARKERS_FILE "[profiler]"

/* clang-format off */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING_TABLE, TIME_NANOS = 9,
       DURATION_NANOS, PERIOD_TYPE, PERIOD, COMMENT, DEFAULT_SAMPLE_TYPE,
       HEADING = 100, WORKER, REQUESTS, PROCESS, DRAINING, DURATIONS, SLOW_REQUEST, SLOW_PART };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL, SAMPLE_DURATION_CLASS = 100 };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE, MAPPING_BUILD_ID,
       MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILES, MAPPING_HAS_LINES,
       MAPPING_IS_MAIN = 100, MAPPING_FINGERPRINT, MAPPING_TEXT_START };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE,
       LOCATION_IS_ENTRY = 100 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_START_LINE,
       FUNCTION_NAMING = 100, FUNCTION_OBJECT, FUNCTION_LINKER_NAME };
/* clang-format on */

/* Returns how files spell `naming`, a prof_naming, or NULL if there is no such. */
const char *prof_naming_name(unsigned naming);

/* Writes the heading and the rows of `profile`: all that profile.proto has no place for. */
void prof_extension_write(prof_buffer *out, const prof_profile *profile, bool is_reversed);

/* Writes a SLOW_REQUEST. Its SLOW_PARTs, which are shaped as samples, must follow. */
void prof_extension_write_slow(prof_buffer *out, const prof_slow_request *request);

/* Reads `message`, a HEADING, into `profile`. Fails on a version or an event that is unknown. */
bool prof_extension_read_heading(prof_profile *profile, prof_cursor message, bool *is_reversed,
                                 prof_error *error);

/* Adds `field` to `profile` if it is one of the rows. False if it is garbage. */
bool prof_extension_read_row(prof_profile *profile, const prof_protobuf_field *field);

/* Returns the profile's own copy of the text in `bytes`. */
const char *prof_extension_text(prof_profile *profile, prof_cursor bytes);

/* Fills `error` for a file that does not parse, and returns false. */
bool prof_fail_unreadable(prof_error *error);

#endif
