/* The values of the directives that both servers have. */
#include "host/host.h"

#include <strings.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/imports.h"
#include "base/parse.h"

#define MEBIBYTE (INT64_C(1) << 20)
#define HOUR (3600 * PROF_SECOND)

prof_process_info prof_process;

const char *prof_missing_library(void)
{
    return prof_import.failure[0] != '\0' ? prof_import.failure : NULL;
}

void prof_config_init(prof_config *config)
{
    *config = (prof_config){.memory = 64 * MEBIBYTE, .history = 16, .max_duration_ns = HOUR};
}

static const char *set_continuous(prof_config *config, const char *value)
{
    if (strcasecmp(value, "cpu") == 0) {
        config->continuous |= PROF_EVENT_BIT(PROF_EVENT_CPU);
    } else if (strcasecmp(value, "heap") == 0) {
        config->continuous |= PROF_EVENT_BIT(PROF_EVENT_HEAP);
    } else if (strcasecmp(value, "off") != 0 || config->continuous != 0) {
        return "cpu, heap, both of them, or off";
    }
    return NULL;
}

const char *prof_config_set(prof_config *config, prof_setting setting, const char *value)
{
    int64_t number;

    switch (setting) {
    case PROF_SET_MEMORY:
        if (!prof_parse_size(value, &number) || number < MEBIBYTE || number > 16384 * MEBIBYTE) {
            return "a size from 1m to 16g, such as 64m";
        }
        config->memory = (size_t)number;
        break;
    case PROF_SET_HISTORY:
        if (!prof_parse_integer(value, &number) || number < 1 || number > 256) {
            return "a number from 1 to 256";
        }
        config->history = (unsigned)number;
        break;
    case PROF_SET_MAX_DURATION:
        if (!prof_parse_duration(value, &number) || number < PROF_SECOND || number > 24 * HOUR) {
            return "a time from 1s to 24h, such as 90s, 10m or 1h";
        }
        config->max_duration_ns = number;
        break;
    case PROF_SET_SYMBOL_PATH:
        if (value[0] != '/') {
            return "the absolute path of a directory";
        }
        config->symbol_path = value;
        break;
    case PROF_SET_CONTINUOUS:
        return set_continuous(config, value);
    }
    return NULL;
}
