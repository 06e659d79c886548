/* The route table, which /help and /openapi.json read too, and finding a request's route. */
#ifndef PROF_HTTP_ROUTER_H
#define PROF_HTTP_ROUTER_H

#include "http/params.h"
#include "profiler.h"

#define PROF_MAX_BODY ((size_t)4 * 1024 * 1024)

typedef enum {
    PROF_GET = 1 << 0,
    PROF_HEAD = 1 << 1,
    PROF_POST = 1 << 2,
    PROF_DELETE = 1 << 3,
    PROF_OPTIONS = 1 << 4,
} prof_method;

/*
 * Works on an answer, and does one of three things: fills in the response, arranges for another
 * handler to run (see exchange.h), or fills the exchange's error and returns false.
 */
typedef bool prof_http_handler(prof_exchange *exchange);

typedef struct {
    const char *path; /* below the mount point; a last segment such as {id} matches anything */
    unsigned methods; /* HEAD and OPTIONS are always allowed */
    prof_param_set params;
    prof_http_handler *handle;

    const char *content_type;   /* NULL for a profile, whose format decides */
    prof_format default_format; /* where `format` is accepted */
    prof_event default_event;   /* unless `event` is given */
    int default_seconds;        /* of a capture, unless `seconds` is given */
    bool has_effects;           /* it starts or stops something, so HEAD does not run it */
    bool opens_from_link;       /* it only shows something, so another site may link to it */
    bool has_own_body;          /* the body is not a form */
    bool is_static;             /* it works without the shared memory */

    const char *summary;
    const char *example_request; /* what follows the mount point in a curl line; NULL for `path` */
    const char *example_response;
} prof_route;

/* Each family is in a file in routes/, and ends with a zeroed route. */
extern const prof_route prof_help_routes[];
extern const prof_route prof_openapi_routes[];
extern const prof_route prof_diagnose_routes[];
extern const prof_route prof_capture_routes[];
extern const prof_route prof_history_routes[];
extern const prof_route prof_recent_routes[];
extern const prof_route prof_incident_routes[];
extern const prof_route prof_memory_routes[];
extern const prof_route prof_status_routes[];
extern const prof_route prof_stats_routes[];
extern const prof_route prof_go_routes[];
extern const prof_route prof_gperftools_routes[];
extern const prof_route prof_metrics_routes[];

/* Of routes/stats.c, but listed among the other /memory routes. */
prof_http_handler prof_answer_memory_stats;

/* Returns the route at `index`, in the order of /help, or NULL beyond the last. */
const prof_route *prof_route_at(size_t index);

typedef struct {
    char text[sizeof("GET, HEAD, POST, DELETE, OPTIONS")];
} prof_method_list;

/* Returns the names of `methods`, separated by commas. */
prof_method_list prof_list_methods(unsigned methods);

/* Finds the route for `request`, checks access, method and query, and copies them to `exchange`. */
bool prof_router_accept(prof_exchange *exchange, const prof_http_request *request);

/* Reads the body's parameters and runs the route's handler. Call it once the body is in. */
prof_http_handler prof_router_dispatch;

/* Fills `error` for a body over PROF_MAX_BODY. Returns false. */
bool prof_fail_body_too_large(prof_error *error);

#endif
