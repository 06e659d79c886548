/* What the adapter has told this process: the server's traits, its log and the configuration. */
#ifndef PROF_HOST_HOST_H
#define PROF_HOST_HOST_H

#include "base/buffer.h"
#include "profiler.h"

typedef struct {
    prof_host host;
    prof_config config;
    int64_t server_started_unix_ns;
    int64_t configured_ns; /* when the master read the configuration that this process has */
} prof_process_info;

extern prof_process_info prof_process;

typedef struct {
    char text[64];
} prof_config_line;

/* Spell a directive as this server does, for messages: its name, or a whole line with `value`. */
const char *prof_directive_name(prof_directive directive);
prof_config_line prof_directive_line(prof_directive directive, const char *value);

/* Tells whether this process has called chroot since the configuration was read. */
bool prof_root_has_changed(void);

/* Writes a line to the server's error log, outside any request. Not signal-safe. */
void prof_log(prof_log_level level, const char *format, ...) PROF_PRINTF(2);

/*
 * Has the adapter name the functions in the server's tables, once, and copies the locations'
 * places. Not from the render thread.
 */
void prof_host_name_functions(void);

/*
 * Appends that copy to `out`: for each place its location, server ("" for any), file and line, as
 * four strings. The render thread cannot read the configuration, which an exiting worker frees.
 */
void prof_host_read_places(prof_buffer *out);

#endif
