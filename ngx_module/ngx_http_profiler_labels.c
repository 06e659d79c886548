/*
 * Which request a worker is serving. A phase handler and two filters see requests as they run, and
 * each event is traced to its request through its log. Only the phase handler is in place while
 * nothing records.
 */

#include "ngx_http_profiler.h"


static ngx_flag_t ngx_http_profiler_following;
static ngx_http_output_header_filter_pt ngx_http_next_header_filter;
static ngx_http_output_body_filter_pt ngx_http_next_body_filter;

/* nginx does not export it: it is learnt from the first request. */
static ngx_log_handler_pt ngx_http_profiler_http_log_handler;


/* A request's note of the last location that counted it. */
typedef struct {
    ngx_http_request_t *counted_request;
    prof_label counted_label;
    uint64_t connection;
} ngx_http_profiler_visit_t;


/* Requests of one HTTP/2 connection have its number too. Numbers start at 1. */
static uint64_t
ngx_http_profiler_connection(ngx_http_request_t *r)
{
    return r->connection->number;
}


static prof_label
ngx_http_profiler_label(ngx_http_request_t *r)
{
    ngx_http_profiler_srv_conf_t *pscf = ngx_http_get_module_srv_conf(r, ngx_http_profiler_module);
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

    return prof_label_of(&pscf->name, &plcf->location);
}


/* What follows a request, such as closing its connection, is its cost unless another claims it. */
static void
ngx_http_profiler_request_ended(void *data)
{
    ngx_http_profiler_visit_t *visit = data;

    if (ngx_http_profiler_following) {
        prof_label_await(visit->connection);
    }
}


/* A module's context would not survive an internal redirect; a cleanup does. */
static ngx_http_profiler_visit_t *
ngx_http_profiler_visit(ngx_http_request_t *r)
{
    ngx_http_profiler_visit_t *visit;
    ngx_pool_cleanup_t *cln;

    for (cln = r->pool->cleanup; cln != NULL; cln = cln->next) {
        if (cln->handler == ngx_http_profiler_request_ended) {
            return cln->data;
        }
    }

    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_profiler_visit_t));
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_http_profiler_request_ended;
    visit = cln->data;
    visit->counted_request = NULL;
    visit->counted_label = 0;
    visit->connection = ngx_http_profiler_connection(r);

    return visit;
}


static void
ngx_http_profiler_enter(ngx_http_request_t *r)
{
    ngx_http_profiler_visit_t *visit = ngx_http_profiler_visit(r);
    prof_label label = ngx_http_profiler_label(r);

    if (r == r->main) {
        prof_label_claim(ngx_http_profiler_connection(r), label);

    } else {
        prof_label_set(label);
    }

    /* "index" and "try_files" redirect within a location, which is still one request */
    if (visit != NULL && (visit->counted_request != r || visit->counted_label != label)) {
        visit->counted_request = r;
        visit->counted_label = label;
        prof_label_count_request(label);
    }
}


ngx_int_t
ngx_http_profiler_label_handler(ngx_http_request_t *r)
{
    ngx_http_profiler_http_log_handler = r->connection->log->handler;

    if (ngx_http_profiler_following) {
        ngx_http_profiler_name_parsers(r);
        ngx_http_profiler_enter(r);
    }

    return NGX_DECLINED;
}


static ngx_flag_t
ngx_http_profiler_has_location(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

    return plcf->location.text != NULL;
}


/*
 * A parent resumes inside its subrequest's event, where no handler or filter of ours need run. So
 * it gets its label back as soon as the subrequest's output is complete.
 */
PROF_TRANSPARENT static ngx_int_t
ngx_http_profiler_header_filter(ngx_http_request_t *r)
{
    ngx_int_t rc;

    ngx_http_profiler_name_request(r);

    if (ngx_http_profiler_has_location(r)) {
        prof_label_set(ngx_http_profiler_label(r));

    } else {
        /* the server itself answers: with "return", or to a bad request */
        ngx_http_profiler_enter(r);
    }

    if (r == r->main) {
        return ngx_http_next_header_filter(r);
    }

    rc = ngx_http_next_header_filter(r);

    if (r->header_only) {
        prof_label_set(ngx_http_profiler_label(r->parent));
    }

    return rc;
}


PROF_TRANSPARENT static ngx_int_t
ngx_http_profiler_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
    ngx_flag_t last = 0;
    ngx_chain_t *cl;
    ngx_int_t rc;

    prof_label_set(ngx_http_profiler_label(r));

    if (r == r->main) {
        return ngx_http_next_body_filter(r, in);
    }

    for (cl = in; cl != NULL; cl = cl->next) {
        last |= cl->buf->last_in_chain;
    }

    rc = ngx_http_next_body_filter(r, in);

    if (last) {
        prof_label_set(ngx_http_profiler_label(r->parent));
    }

    return rc;
}


void
ngx_http_profiler_follow_requests(ngx_flag_t on)
{
    if (on == ngx_http_profiler_following) {
        return;
    }

    ngx_http_profiler_following = on;
    prof_label_set(0);

    if (on) {
        ngx_http_next_header_filter = ngx_http_top_header_filter;
        ngx_http_next_body_filter = ngx_http_top_body_filter;
        ngx_http_top_header_filter = ngx_http_profiler_header_filter;
        ngx_http_top_body_filter = ngx_http_profiler_body_filter;

    } else if (ngx_http_top_header_filter == ngx_http_profiler_header_filter) {
        ngx_http_top_header_filter = ngx_http_next_header_filter;
        ngx_http_top_body_filter = ngx_http_next_body_filter;
    }
}


/* The events of upstreams, cosockets and a request's timers all carry the client's log. */
void
ngx_http_profiler_label_event(ngx_event_t *ev)
{
    ngx_log_t *log = ev->log;
    ngx_http_log_ctx_t *ctx;

    if (log == NULL || log->connection == 0) {
        prof_label_set(0);
        return;
    }

    ctx = log->handler == ngx_http_profiler_http_log_handler && log->handler != NULL ? log->data
                                                                                     : NULL;

    /* current_request dangles once the request has been freed; request is cleared */
    if (ctx != NULL && ctx->request != NULL && ctx->current_request != NULL &&
        ngx_http_profiler_has_location(ctx->current_request)) {
        prof_label_set(ngx_http_profiler_label(ctx->current_request));

    } else {
        prof_label_await(log->connection);
    }
}
