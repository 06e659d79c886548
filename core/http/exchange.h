/*
 * One request and its answer, as a route's handlers see them. Handlers run in the server's own
 * thread, which in nginx is the event loop: anything slow goes through prof_exchange_offload.
 */
#ifndef PROF_HTTP_EXCHANGE_H
#define PROF_HTTP_EXCHANGE_H

#include "base/json.h"
#include "capture/captures.h"
#include "diagnose/evidence.h"
#include "http/router.h"
#include "render/packed.h"
#include "report/job.h"
#include "report/report.h"

#define PROF_MAX_HEADERS 10

struct prof_exchange {
    /* The request. */
    const prof_route *route;
    const char *argument; /* what {id} matched, or NULL */
    prof_method method;
    prof_params params;
    prof_format format; /* given, or else the route's default for this client */
    bool is_from_browser;
    bool has_form_body;
    bool has_posted_base; /* the body is a saved profile */
    prof_buffer path;
    prof_buffer body;
    prof_buffer base_url;    /* "http://localhost/profiler" */
    prof_buffer socket_path; /* if the request came over a Unix socket */
    prof_buffer client;      /* its address, as clean text */
    void *log_context;
    void (*log)(void *context, prof_log_level level, const char *line);

    /* The capture that the request is about, pinned until the exchange ends. */
    prof_capture *capture;
    prof_settings settings; /* a private copy, because the region is untrusted */
    bool began_capture;
    int64_t deadline_ns; /* if it did: when the capture is to stop */
    bool polls_seldom;   /* see prof_finish_capture */
    prof_report report;
    prof_recordings *recordings; /* in place of those, for /diagnose */

    /* For a route's own use; freed with the exchange. */
    prof_buffer state;

    /* Progress. */
    prof_http_handler *next;
    int64_t next_at_ns;
    prof_http_handler *when_settled;
    prof_http_handler *offloaded;
    prof_http_handler *after_offload; /* if set, it runs next, and `offloaded` need not answer */
    prof_job job;
    bool is_answered;
    size_t backlog_bytes;

    /* The response. Handlers write the body to `out`. */
    prof_error error;
    prof_buffer out;
    prof_packed packed; /* a large profile; `out` then holds the piece that is being sent */
    char header_values[PROF_MAX_HEADERS][320];
    prof_header headers[PROF_MAX_HEADERS];
    prof_response response;
};

/* Has `handler` run after `delay_ns`. Returns true. */
bool prof_exchange_continue(prof_exchange *exchange, prof_http_handler *handler, int64_t delay_ns);

/* Has `handler` run in the render thread, where it must answer or fail. */
bool prof_exchange_offload(prof_exchange *exchange, prof_http_handler *handler);

/* Answers 200 with what is in `exchange->out`. Returns true. */
bool prof_respond(prof_exchange *exchange, const char *content_type);

/* Answers 200 with `document`, which was begun on `exchange->out`. */
bool prof_respond_json(prof_exchange *exchange, prof_json document);

/* Adds a header to the response. `name` must be static, and the value fit header_values. */
void prof_respond_header(prof_exchange *exchange, const char *name, const char *format, ...)
    PROF_PRINTF(3);

/* Returns the content type that the answer has if it succeeds. */
const char *prof_response_type(const prof_exchange *exchange);

/* Completes the response after the last handler, with `exchange->error` unless that `succeeded`. */
void prof_response_finish(prof_exchange *exchange, bool succeeded);

#endif
