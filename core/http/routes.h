/* The route table, which the router, /help and /openapi.json all read. */
#ifndef PROF_HTTP_ROUTES_H
#define PROF_HTTP_ROUTES_H

#include "http/params.h"
#include "profiler.h"

typedef enum {
    PROF_GET = 1 << 0,
    PROF_HEAD = 1 << 1,
    PROF_POST = 1 << 2,
    PROF_DELETE = 1 << 3,
    PROF_OPTIONS = 1 << 4,
} prof_method;

/*
 * A step of an answer. It does one of three things: fills in the response, arranges the next step
 * (see exchange.h), or sets the exchange's error and returns false.
 */
typedef bool prof_http_handler(prof_exchange *exchange);

typedef struct {
    const char *path; /* below the mount point; a last segment such as {id} matches anything */
    unsigned methods; /* HEAD and OPTIONS are always allowed */
    prof_param_set params;
    prof_http_handler *handle;

    const char *content_type;   /* NULL for a profile, whose format decides */
    prof_format default_format; /* where `format` is accepted */
    bool has_effects;           /* it starts or stops something, so HEAD does not run it */
    bool has_own_body;          /* the body is not a form */
    bool is_static;             /* it works without the shared memory */

    const char *summary;
    const char *example_request; /* what follows the mount point in a curl line */
    const char *example_response;
} prof_route;

/* Each family has a file of its own, and ends with a zeroed route. */
extern const prof_route prof_help_routes[];
extern const prof_route prof_capture_routes[];
extern const prof_route prof_history_routes[];
extern const prof_route prof_recent_routes[];
extern const prof_route prof_memory_routes[];
extern const prof_route prof_status_routes[];
extern const prof_route prof_sched_routes[];
extern const prof_route prof_counters_routes[];
extern const prof_route prof_go_routes[];
extern const prof_route prof_gperftools_routes[];
extern const prof_route prof_metrics_routes[];

/* In the order of /help; NULL beyond the last. */
const prof_route *prof_route_at(size_t index);

/* `path` has no trailing or doubled slash. `*argument` points into it if the route has one. */
const prof_route *prof_route_find(const char *path, const char **argument);

/* 0 for any other method. */
prof_method prof_method_find(const char *name);

/* Appends "GET, HEAD, POST". */
void prof_methods_list(prof_buffer *out, unsigned methods);

#endif
