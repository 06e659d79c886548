/* A request's parameters. One table serves the parser, its errors, /help and /openapi.json. */
#ifndef PROF_HTTP_PARAMS_H
#define PROF_HTTP_PARAMS_H

#include "base/error.h"
#include "profile/view.h"
#include "render/render.h"

typedef enum {
    PROF_PARAM_ID,
    PROF_PARAM_EVENT,
    PROF_PARAM_SECONDS,
    PROF_PARAM_HZ,
    PROF_PARAM_INTERVAL,
    PROF_PARAM_ENGINE,
    PROF_PARAM_SLOWER,
    PROF_PARAM_FORMAT,
    PROF_PARAM_GROUP,
    PROF_PARAM_SERVER,
    PROF_PARAM_LOCATION,
    PROF_PARAM_PID,
    PROF_PARAM_LABEL,
    PROF_PARAM_FOCUS,
    PROF_PARAM_IGNORE,
    PROF_PARAM_BASE,
    PROF_PARAM_MAX,
    PROF_PARAM_VALUE,
    PROF_PARAM_REVERSE,
    PROF_PARAM_FRAMES,
    PROF_PARAM_FROM,
    PROF_PARAM_UNTIL,
    PROF_PARAM_DETAIL,
    PROF_PARAM_SCOPE,
    PROF_PARAM_DEBUG,
    PROF_PARAM_GC,
    PROF_PARAM_RETAIN,
    PROF_PARAM_EXCLUDE,
    PROF_PARAM_END,
} prof_param;

typedef uint64_t prof_param_set;

#define PROF_PARAM(name) ((prof_param_set)1 << PROF_PARAM_##name)

#define PROF_CAPTURE_PARAMS                                                                        \
    (PROF_PARAM(EVENT) | PROF_PARAM(SECONDS) | PROF_PARAM(HZ) | PROF_PARAM(INTERVAL) |             \
     PROF_PARAM(ENGINE) | PROF_PARAM(SLOWER))

#define PROF_VIEW_PARAMS                                                                           \
    (PROF_PARAM(FORMAT) | PROF_PARAM(GROUP) | PROF_PARAM(SERVER) | PROF_PARAM(LOCATION) |          \
     PROF_PARAM(PID) | PROF_PARAM(LABEL) | PROF_PARAM(FOCUS) | PROF_PARAM(IGNORE) |                \
     PROF_PARAM(BASE) | PROF_PARAM(MAX) | PROF_PARAM(VALUE) | PROF_PARAM(REVERSE) |                \
     PROF_PARAM(FRAMES))

/* A field is zero unless its parameter is in `given`, but the router gives `event` a default. */
typedef struct {
    prof_param_set given;
    int64_t id;
    prof_event event;
    int64_t duration_ns;
    int64_t hz;
    int64_t interval;
    int64_t slower_ns;
    const char *engine; /* the engine's own spelling */
    prof_format format;
    int64_t base;
    bool base_is_time_before;
    double max; /* 0.1 for 10% */
    prof_view view;
    int64_t from_unix_ns;
    int64_t until_unix_ns;
    bool full_detail;
    bool whole_cgroup;
    int64_t debug;

    prof_map texts; /* owns the strings */
    const char *typed[PROF_PARAM_END];
} prof_params;

typedef struct {
    const char *name;
    const char *alias; /* may be NULL */
    const char *meaning;

    /* What it accepts: a description, or else a list of keywords that ends in NULL. */
    const char *accepts;
    const char *(*keyword)(size_t index);

    /* For keywords, `index` says which one `value` is. */
    bool (*parse)(prof_params *params, const char *value, size_t index);
} prof_param_info;

extern const prof_param_info prof_param_table[PROF_PARAM_END];

static inline bool prof_params_have(const prof_params *params, prof_param_set any_of)
{
    return (params->given & any_of) != 0;
}

/*
 * Adds the parameters in `encoded` (`a=1&b=2`) to `params`, and refuses any that is not `accepted`.
 * It reports the first fault, but reads on, so that `format` shapes the error.
 */
bool prof_params_parse(prof_params *params, const char *encoded, size_t length,
                       prof_param_set accepted, prof_error *error);
void prof_params_free(prof_params *params);

/* Appends the names in `set` to `out`: "event, seconds, hz". */
void prof_params_list(prof_buffer *out, prof_param_set set);

/* Appends the values that `param` accepts to `out`. */
void prof_param_describe(prof_buffer *out, prof_param param);

#endif
