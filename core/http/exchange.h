/*
 * What a route's steps work with. Steps run in the server's own thread, which in nginx is the event
 * loop: they must be quick. Anything slow goes through prof_exchange_offload.
 */
#ifndef PROF_HTTP_EXCHANGE_H
#define PROF_HTTP_EXCHANGE_H

#include <stdatomic.h>

#include "http/routes.h"
#include "store/layout.h"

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
    prof_buffer path;
    prof_buffer body;
    prof_buffer base_url;    /* "http://localhost/profiler" */
    prof_buffer socket_path; /* if the request came over a Unix socket */
    prof_buffer client;
    void *log_context;
    void (*log)(void *context, prof_log_level level, const char *line);

    /* Pinned until the exchange ends. */
    prof_capture *capture;
    prof_capture *base;
    bool stops_capture; /* it runs only as long as this request waits */

    /* If this request began the capture. Unlike the capture's own times, no one can spoil these. */
    int64_t launched_ns;
    int64_t stop_ns;

    /* For a route's own use; freed with the exchange. */
    prof_buffer state;

    /* Progress. */
    prof_http_handler *next;
    int64_t next_at_ns;
    prof_http_handler *job;
    _Atomic int job_state;
    bool is_answered;
    size_t backlog_bytes;

    /* The response. Steps write the body to `out`. */
    prof_error error;
    prof_buffer out;
    prof_map header_values;
    prof_header headers[PROF_MAX_HEADERS];
    prof_response response;
};

/* These arrange the next step, and return true. */
bool prof_exchange_continue(prof_exchange *exchange, prof_http_handler *step, int64_t delay_ns);

/* Runs `job` in the render thread. It fills in the response or fails; it cannot continue or log. */
bool prof_exchange_offload(prof_exchange *exchange, prof_http_handler *job);

void prof_exchange_log(prof_exchange *exchange, prof_log_level level, const char *format, ...)
    PROF_PRINTF(3);

/* Frees it, from whichever thread is the last to need it. */
void prof_exchange_destroy(prof_exchange *exchange);

/* Answers 200 with what is in `out`. Returns true. */
bool prof_respond(prof_exchange *exchange, const char *content_type);
void prof_respond_header(prof_exchange *exchange, const char *name, const char *format, ...)
    PROF_PRINTF(3);

/* The type of a successful answer. */
const char *prof_response_type(const prof_exchange *exchange);

/* Completes the response after the last step, with the error unless it `succeeded`. */
void prof_response_finish(prof_exchange *exchange, bool succeeded);

#endif
