#include "http/params.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/parse.h"
#include "host/host.h"
#include "store/dictionary.h"
#include "worker/engines.h"

#define KEYWORD_OF(list, index) ((index) < PROF_COUNT_OF(list) ? (list)[index] : NULL)

/* Every parser has the same signature, and most need only one of `value` and `index`. */
#define PARSER(name)                                                                               \
    static bool name(prof_params *params, const char *value __attribute__((unused)),               \
                     size_t index __attribute__((unused)))

static bool parse_between(const char *value, int64_t least, int64_t most, int64_t *number)
{
    return prof_parse_integer(value, number) && *number >= least && *number <= most;
}

PARSER(parse_id)
{
    return prof_parse_integer(value, &params->id);
}

static const char *event_keyword(size_t index)
{
    return index < PROF_EVENT_END ? prof_events[index].name : NULL;
}

PARSER(parse_event)
{
    params->event = (prof_event)index;
    return true;
}

PARSER(parse_seconds)
{
    return prof_parse_duration(value, &params->duration_ns) &&
           (params->duration_ns == 0 || params->duration_ns >= PROF_MILLISECOND);
}

PARSER(parse_hz)
{
    return parse_between(value, 1, 1000, &params->hz);
}

PARSER(parse_interval)
{
    return prof_parse_size(value, &params->interval) && params->interval >= 1 &&
           params->interval <= PROF_MAX_PERIOD;
}

static const char *engine_keyword(size_t index)
{
    const prof_engine *engine = prof_engine_at((uint32_t)index);
    return engine != NULL ? engine->name : NULL;
}

PARSER(parse_engine)
{
    params->engine = engine_keyword(index);
    return true;
}

PARSER(parse_slower)
{
    /* A bare 200 would be seconds, and is meant as milliseconds as often. */
    return prof_parse_duration(value, &params->slower_ns) && params->slower_ns <= PROF_MAX_AMOUNT &&
           (params->slower_ns == 0 || strpbrk(value, "smh") != NULL);
}

static const char *format_keyword(size_t index)
{
    return index < PROF_FORMAT_END ? prof_formats[index].name : NULL;
}

PARSER(parse_format)
{
    params->format = (prof_format)index;
    return true;
}

/* Copies a label's `name` in lower case. False unless this or an earlier configuration has it. */
static bool read_label_name(const char *name, size_t length, char out[PROF_MAX_LABEL_NAME + 1])
{
    if (length > PROF_MAX_LABEL_NAME) {
        return false;
    }
    for (size_t i = 0; i < length; i++) {
        out[i] = (char)tolower((unsigned char)name[i]);
    }
    out[length] = '\0';
    for (size_t i = 0; i < prof_process.config.label_count; i++) {
        if (strcmp(out, prof_process.config.labels[i]) == 0) {
            return true;
        }
    }
    return prof_dictionary_has_label(out);
}

static bool add_tag_group(prof_view *view, const char *name, size_t length)
{
    char label[PROF_MAX_LABEL_NAME + 1] = "";

    if (!read_label_name(name, length, label)) {
        return false;
    }
    for (size_t i = 0; i < view->tag_group_count; i++) {
        if (strcmp(view->tag_groups[i], label) == 0) {
            return true;
        }
    }
    if (view->tag_group_count == PROF_MAX_LABELS) {
        return false;
    }
    view->groups[view->group_count++] = (prof_group)(PROF_GROUP_TAG + view->tag_group_count);
    memcpy(view->tag_groups[view->tag_group_count++], label, sizeof(label));
    return true;
}

static bool add_group(prof_view *view, const char *name, size_t length)
{
    for (prof_group group = 0; group < PROF_GROUP_END; group++) {
        if (strlen(prof_group_names[group]) != length ||
            strncasecmp(prof_group_names[group], name, length) != 0) {
            continue;
        }
        for (size_t i = 0; i < view->group_count; i++) {
            if (view->groups[i] == group) {
                return true;
            }
        }
        view->groups[view->group_count++] = group;
        return true;
    }
    return add_tag_group(view, name, length);
}

PARSER(parse_group)
{
    do {
        value += strspn(value, ", ");
        size_t length = strcspn(value, ", ");
        if (!add_group(&params->view, value, length)) {
            return false;
        }
        value += length;
    } while (value[strspn(value, ", ")] != '\0');
    return true;
}

PARSER(parse_label)
{
    prof_view *view = &params->view;
    size_t length = strcspn(value, ":");
    char name[PROF_MAX_LABEL_NAME + 1];

    for (size_t i = 0; i < view->tag_filter_count; i++) {
        if (view->tag_filters[i] == value) {
            return true;
        }
    }
    if (value[length] == '\0' || value[length + 1] == '\0' ||
        view->tag_filter_count == PROF_MAX_LABELS || !read_label_name(value, length, name) ||
        strncmp(value, name, length) != 0) {
        return false;
    }
    view->tag_filters[view->tag_filter_count++] = value;
    return true;
}

PARSER(parse_server)
{
    params->view.server = value;
    return true;
}

PARSER(parse_location)
{
    params->view.location = value;
    return true;
}

PARSER(parse_pid)
{
    int64_t pid;
    bool is_valid = parse_between(value, 1, INT32_MAX, &pid);
    params->view.pid = is_valid ? (int32_t)pid : 0;
    return is_valid;
}

PARSER(parse_focus)
{
    params->view.focus = value;
    return true;
}

PARSER(parse_ignore)
{
    params->view.ignore = value;
    return true;
}

PARSER(parse_base)
{
    params->base_is_time_before = strcasecmp(value, "before") == 0;
    return params->base_is_time_before || prof_parse_integer(value, &params->base);
}

static const char *value_keyword(size_t index)
{
    static const char *const keywords[] = {"amount", "count"};
    return KEYWORD_OF(keywords, index);
}

PARSER(parse_max)
{
    return prof_parse_percentage(value, &params->max) && params->max <= 100;
}

PARSER(parse_value)
{
    params->view.by_count = index == 1;
    return true;
}

/* The odd ones mean yes. */
static const char *flag_keyword(size_t index)
{
    static const char *const keywords[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    return KEYWORD_OF(keywords, index);
}

PARSER(parse_reverse)
{
    params->view.reverse = index % 2 == 1;
    return true;
}

static const char *frames_keyword(size_t index)
{
    return KEYWORD_OF(prof_frames_names, index);
}

PARSER(parse_frames)
{
    params->view.frames = (prof_frames_shown)index;
    return true;
}

PARSER(parse_from)
{
    return prof_parse_time(value, &params->from_unix_ns);
}

PARSER(parse_until)
{
    return prof_parse_time(value, &params->until_unix_ns);
}

static const char *detail_keyword(size_t index)
{
    static const char *const keywords[] = {"summary", "full"};
    return KEYWORD_OF(keywords, index);
}

PARSER(parse_detail)
{
    params->full_detail = index == 1;
    return true;
}

static const char *scope_keyword(size_t index)
{
    static const char *const keywords[] = {"workers", "cgroup"};
    return KEYWORD_OF(keywords, index);
}

PARSER(parse_scope)
{
    params->whole_cgroup = index == 1;
    return true;
}

PARSER(parse_debug)
{
    return parse_between(value, 0, 2, &params->debug);
}

/* For what other programs send and the profiler has no use for. */
PARSER(parse_unused)
{
    (void)params;
    return true;
}

#define TIMES "Unix seconds, or RFC 3339 with a zone, such as 1767225600 or 2026-01-01T00:00:00Z"

const prof_param_info prof_param_table[PROF_PARAM_END] = {
    [PROF_PARAM_ID] = {"id", NULL, "Which capture.", "an id from /start or /profiles", NULL,
                       parse_id},
    [PROF_PARAM_EVENT] = {"event", NULL, "What to record; cpu unless given.", NULL, event_keyword,
                          parse_event},
    [PROF_PARAM_SECONDS] = {"seconds", "duration", "How long to record.",
                            "a time such as 30, 0.5, 500ms, 90s, 5m or 1h", NULL, parse_seconds},
    [PROF_PARAM_HZ] = {"hz", NULL, "Samples a second per busy or waiting thread; 100 unless given.",
                       "a whole number from 1 to 1000", NULL, parse_hz},
    [PROF_PARAM_INTERVAL] = {"interval", NULL, "Mean bytes or events between samples.",
                             "whole bytes or events, not a time, such as 1000 or 512k", NULL,
                             parse_interval},
    [PROF_PARAM_ENGINE] = {"engine", NULL,
                           "What does the recording; /status lists those that work.", NULL,
                           engine_keyword, parse_engine},
    [PROF_PARAM_SLOWER] = {"slower", NULL,
                           "For latency: record stacks only of requests that take this long.",
                           "a time with its unit, such as 200ms or 2s", NULL, parse_slower},
    [PROF_PARAM_FORMAT] = {"format", "output", "How to write the answer.", NULL, format_keyword,
                           parse_format},
    [PROF_PARAM_GROUP] =
        {"group", NULL, "Labels that become root frames, or labels in pprof.",
         "any of server, location, pid, thread, activity and your own labels, separated by commas",
         NULL, parse_group},
    [PROF_PARAM_SERVER] = {"server", NULL, "Keep only samples of this server.",
                           "a server's first configured name", NULL, parse_server},
    [PROF_PARAM_LOCATION] = {"location", NULL, "Keep only samples of this location.",
                             "a location exactly as a profile shows it", NULL, parse_location},
    [PROF_PARAM_PID] = {"pid", NULL, "Keep only samples of this worker.", "a worker's process id",
                        NULL, parse_pid},
    [PROF_PARAM_LABEL] = {"label", NULL,
                          "Keep only samples with this value of a label of your own.",
                          "NAME:VALUE, such as uri:/v1/export, up to four times", NULL,
                          parse_label},
    [PROF_PARAM_FOCUS] = {"focus", NULL, "Keep only stacks that have such a frame.",
                          "part of a function's name", NULL, parse_focus},
    [PROF_PARAM_IGNORE] = {"ignore", NULL, "Drop stacks that have such a frame.",
                           "part of a function's name", NULL, parse_ignore},
    [PROF_PARAM_BASE] = {"base", NULL,
                         "Show the difference from another capture. Or post a saved pprof file.",
                         "an id from /profiles, or for /recent also before", NULL, parse_base},
    [PROF_PARAM_MAX] = {"max", NULL,
                        "With a base: fail (412) if CPU per request has grown by more than this, "
                        "or ask to record longer (422).",
                        "a percentage, such as 10%", NULL, parse_max},
    [PROF_PARAM_VALUE] = {"value", NULL,
                          "Weigh by time or bytes (amount), or by samples, objects or waits.", NULL,
                          value_keyword, parse_value},
    [PROF_PARAM_REVERSE] = {"reverse", NULL, "Put callees at the root.", NULL, flag_keyword,
                            parse_reverse},
    [PROF_PARAM_FRAMES] = {"frames", NULL,
                           "Show only script or only native frames; all unless given.", NULL,
                           frames_keyword, parse_frames},
    [PROF_PARAM_FROM] = {"from", NULL, "The start of the time to show.", TIMES, NULL, parse_from},
    [PROF_PARAM_UNTIL] = {"until", "to", "The end of the time to show.", TIMES, NULL, parse_until},
    [PROF_PARAM_DETAIL] = {"detail", NULL, "With full, the allocator's own report too.", NULL,
                           detail_keyword, parse_detail},
    [PROF_PARAM_SCOPE] = {"scope", NULL, "Whose events to count.", NULL, scope_keyword,
                          parse_scope},
    [PROF_PARAM_DEBUG] = {"debug", NULL, "Above 0, Go's legacy text in place of profile.proto.",
                          "0, 1 or 2", NULL, parse_debug},
    [PROF_PARAM_GC] = {"gc", NULL, "Go's clients send it; it has no effect.", "anything", NULL,
                       parse_unused},
    [PROF_PARAM_RETAIN] = {"retain", NULL, "jeprof sends it; it has no effect.", "anything", NULL,
                           parse_unused},
    [PROF_PARAM_EXCLUDE] = {"exclude", NULL, "jeprof sends it; it has no effect.", "anything", NULL,
                            parse_unused},
};
