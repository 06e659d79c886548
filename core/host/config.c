/* The directives, and the parsing of their values. */
#include "profiler.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/imports.h"
#include "base/parse.h"
#include "base/text.h"

#define MEBIBYTE (INT64_C(1) << 20)
#define HOUR (3600 * PROF_SECOND)

const struct prof_directive_info prof_directives[PROF_DIRECTIVE_END] = {
    [PROF_DIRECTIVE_ENABLE] = {"profiler",
                               .help = "On to serve the profiler's routes below this location"},
    [PROF_DIRECTIVE_ACCESS] = {"profiler_access",
                               .help = "local, or any to leave the decision to Require"},
    [PROF_DIRECTIVE_LABEL] = {"profiler_label",
                              .help = "a name and an expression, such as uri %{REQUEST_URI}"},
    [PROF_DIRECTIVE_MEMORY] = {"profiler_memory",
                               .help = "the cap on the profiler's shared memory, such as 64m"},
    [PROF_DIRECTIVE_HISTORY] = {"profiler_history", .help = "how many finished captures to keep"},
    [PROF_DIRECTIVE_MAX_DURATION] = {"profiler_max_duration",
                                     .help =
                                         "the longest capture that anyone may ask for, such as 1h"},
    [PROF_DIRECTIVE_SYMBOL_PATH] = {"profiler_symbol_path",
                                    .help = "one more directory of debug files", .is_path = true},
    [PROF_DIRECTIVE_CONTINUOUS] = {"profiler_continuous",
                                   .help = "what to record from the start: cpu, heap or both",
                                   .is_list = true},
    [PROF_DIRECTIVE_DIRECTORY] = {"profiler_directory",
                                  .help = "where to save profiles, then keep=48h or max_size=1g",
                                  .is_path = true, .is_list = true},
    [PROF_DIRECTIVE_STALL] = {"profiler_stall",
                              .help =
                                  "how long a request is held to be an incident, such as 250ms"},
};

const char *prof_missing_library(void)
{
    return prof_import.failure[0] != '\0' ? prof_import.failure : NULL;
}

void prof_config_init(prof_config *config)
{
    *config = (prof_config){.memory = 64 * MEBIBYTE, .history = 16, .max_duration_ns = HOUR};
    config->directory.keep_ns = 48 * HOUR;
    config->directory.max_bytes = 1024 * MEBIBYTE;
    config->read_unix_ns = prof_clock_read(CLOCK_REALTIME);
}

static const char *set_continuous(prof_config *config, const char *value, size_t count)
{
    if (strcasecmp(value, "cpu") == 0) {
        config->continuous |= PROF_EVENT_BIT(PROF_EVENT_CPU);
    } else if (strcasecmp(value, "heap") == 0) {
        config->continuous |= PROF_EVENT_BIT(PROF_EVENT_HEAP);
    } else if (strcasecmp(value, "off") == 0 && count == 1) {
        config->continuous = 0;
    } else {
        return count == 1 ? "cpu, heap, both of them, or off" : "cpu or heap in a list of several";
    }
    return NULL;
}

static const char *add_label(prof_config *config, const char *name)
{
    /* The profiler's own labels, and the fields beside them in a row of format=json. */
    static const char *const reserved[] = {
        "server", "location", "pid",      "thread",      "activity",
        "total",  "samples",  "requests", "per_request", "bytes",
    };
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

    if (name[length] != '\0' || name[0] < 'a' || length > PROF_MAX_LABEL_NAME) {
        return "a name of up to 23 lower-case letters, digits and underscores that begins with a "
               "letter";
    }
    for (size_t i = 0; i < sizeof(reserved) / sizeof(*reserved); i++) {
        if (strcmp(name, reserved[i]) == 0 || strncmp(name, "base_", 5) == 0) {
            return "a name other than the profiler's own: server, location, pid, thread, activity, "
                   "total, samples, requests, per_request, bytes and base_...";
        }
    }
    for (size_t i = 0; i < config->label_count; i++) {
        if (strcmp(name, config->labels[i]) == 0) {
            return "a name that no other label has";
        }
    }
    if (config->label_count == PROF_MAX_LABELS) {
        return "one of at most four names";
    }
    memcpy(config->labels[config->label_count++], name, length + 1);
    return NULL;
}

/* Files would be deleted in error if "48" meant hours, or "1M" a month as it does in nginx. */
static bool has_plain_unit(const char *time)
{
    return strpbrk(time, "dhmsDHS") != NULL && strchr(time, 'M') == NULL;
}

static const char *set_directory(prof_config *config, const char *value, size_t count)
{
    int64_t number;

    if (config->directory.options_left == 0) {
        const char *name = prof_text_file_name(value);

        config->directory.path = value;
        config->directory.options_left = count - 1;
        return value[0] == '/' && strlen(value) < PATH_MAX && strchr(name, '=') == NULL
                   ? NULL
                   : "the path of a directory, and then any options";
    }
    config->directory.options_left--;
    if (strncmp(value, "keep=", 5) == 0) {
        if (!prof_parse_duration(value + 5, &number) || !has_plain_unit(value + 5) ||
            number < PROF_SECOND || number > 366 * (24 * HOUR)) {
            return "a time from 1s to 366d with the unit s, m, h or d, such as keep=48h";
        }
        config->directory.keep_ns = number;
    } else if (strncmp(value, "max_size=", 9) == 0) {
        if (!prof_parse_size(value + 9, &number) || number < MEBIBYTE / 16) {
            return "a size of at least 64k, such as max_size=1g";
        }
        config->directory.max_bytes = number;
    } else {
        return "keep=TIME or max_size=SIZE";
    }
    return NULL;
}

const char *prof_config_set(prof_config *config, prof_directive directive, const char *value,
                            size_t count)
{
    int64_t number;

    switch (directive) {
    case PROF_DIRECTIVE_LABEL:
        return add_label(config, value);
    case PROF_DIRECTIVE_MEMORY:
        if (!prof_parse_size(value, &number) || number < MEBIBYTE || number > 16384 * MEBIBYTE) {
            return "a size from 1m to 16g, such as 64m";
        }
        config->memory = (size_t)number;
        break;
    case PROF_DIRECTIVE_HISTORY:
        if (!prof_parse_integer(value, &number) || number < 1 || number > 256) {
            return "a number from 1 to 256";
        }
        config->history = (unsigned)number;
        break;
    case PROF_DIRECTIVE_MAX_DURATION:
        if (!prof_parse_duration(value, &number) || number < PROF_SECOND || number > 24 * HOUR) {
            return "a time from 1s to 24h, such as 90s, 10m or 1h";
        }
        config->max_duration_ns = number;
        break;
    case PROF_DIRECTIVE_SYMBOL_PATH:
        if (value[0] != '/') {
            return "the absolute path of a directory";
        }
        config->symbol_path = value;
        break;
    case PROF_DIRECTIVE_CONTINUOUS:
        return set_continuous(config, value, count);
    case PROF_DIRECTIVE_DIRECTORY:
        return set_directory(config, value, count);
    case PROF_DIRECTIVE_STALL:
        if (strcasecmp(value, "off") == 0) {
            number = 0;
        } else if (!prof_parse_duration(value, &number) || number < 50 * PROF_MILLISECOND ||
                   number > HOUR) {
            return "a time from 50ms to 1h, such as 250ms or 2s, or off";
        }
        config->stall_ns = number;
        break;
    default:
        break;
    }
    return NULL;
}
