/*
 * Which request a worker is serving. A phase handler and two filters see requests as they run. Only
 * the phase handler is in place while nothing records.
 */

#include "ngx_http_profiler.h"


static ngx_flag_t ngx_http_profiler_following;
static ngx_http_output_header_filter_pt ngx_http_next_header_filter;
static ngx_http_output_body_filter_pt ngx_http_next_body_filter;

ngx_log_handler_pt ngx_http_profiler_http_log_handler;


static prof_label
ngx_http_profiler_label(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);
    ngx_http_profiler_srv_conf_t *pscf;

    if (plcf->label == 0) {
        pscf = ngx_http_get_module_srv_conf(r, ngx_http_profiler_module);
        plcf->label = prof_label_of_new_names(&pscf->name, &plcf->location);
    }

    return plcf->label;
}


static ngx_flag_t
ngx_http_profiler_has_location(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

    return plcf->location.text != NULL;
}


void
ngx_http_profiler_label_request(ngx_http_request_t *r)
{
    if (ngx_http_profiler_has_location(r)) {
        prof_label_set(ngx_http_profiler_label(r));

    } else {
        prof_label_await(r->connection->number);
    }
}


/* The event that ends a stream goes on to parse others, which will claim that work. */
static void
ngx_http_profiler_stream_ended(void *connection)
{
    if (ngx_http_profiler_following) {
        prof_label_await((uintptr_t) connection);
    }
}


/* Streams have the number of their connection. Numbers start at 1. */
static void
ngx_http_profiler_watch_stream(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t *cln = ngx_pool_cleanup_add(r->pool, 0);

    if (cln != NULL) {
        cln->handler = ngx_http_profiler_stream_ended;
        cln->data = (void *) r->connection->number;
    }
}


static void
ngx_http_profiler_enter(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);
    prof_label label = ngx_http_profiler_label(r);
    u_char *visit = (u_char *) ((uintptr_t) r + label * 0x9e3779b97f4a7c15U);
    u_char **last_visit;

    /* without a master, a request may be of a configuration that had no profiler */
    if (plcf->visit == NGX_ERROR) {
        return;
    }

    last_visit = &r->variables[plcf->visit].data;

    if (r == r->main) {
        prof_label_claim(r->connection->number, label);

    } else {
        prof_label_set(label);
    }

    if (r->http_version >= NGX_HTTP_VERSION_20 && *last_visit == NULL) {
        ngx_http_profiler_watch_stream(r);
    }

    /* "index" and "try_files" redirect within a location, which is still one request */
    if (*last_visit != visit) {
        *last_visit = visit;
        prof_label_count_request(label);
    }
}


PROF_SELDOM static ngx_int_t
ngx_http_profiler_enter_location(ngx_http_request_t *r)
{
    static ngx_flag_t parsers_are_unnamed = 1;

    if (parsers_are_unnamed) {
        parsers_are_unnamed = ngx_http_profiler_name_parsers(r);
    }

    ngx_http_profiler_enter(r);

    return NGX_DECLINED;
}


static ngx_int_t
ngx_http_profiler_label_handler(ngx_http_request_t *r)
{
    ngx_http_profiler_http_log_handler = r->connection->log->handler;

    return ngx_http_profiler_following ? ngx_http_profiler_enter_location(r) : NGX_DECLINED;
}


static ngx_int_t
ngx_http_profiler_visit_variable(ngx_http_request_t *r, ngx_http_variable_value_t *v,
                                 uintptr_t data)
{
    return NGX_ERROR;
}


/*
 * A request's last visit to a location is noted in the place of a variable that never has a value.
 * A module's context would not survive an internal redirect, and a cleanup costs far more.
 */
ngx_int_t
ngx_http_profiler_reserve_visit(ngx_conf_t *cf)
{
    ngx_str_t name = ngx_string("profiler visit"); /* no configuration can spell it */
    ngx_http_variable_t *v;

    v = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_CHANGEABLE | NGX_HTTP_VAR_NOHASH);
    if (v == NULL) {
        return NGX_ERROR;
    }

    v->get_handler = ngx_http_profiler_visit_variable;

    return ngx_http_get_variable_index(cf, &name);
}


ngx_int_t
ngx_http_profiler_init_labels(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_handler_pt *h;

    /* the first phase that follows every way of choosing a location */
    h = ngx_array_push(&cmcf->phases[NGX_HTTP_REWRITE_PHASE].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = ngx_http_profiler_label_handler;

    return NGX_OK;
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


PROF_TRANSPARENT PROF_SELDOM static ngx_int_t
ngx_http_profiler_filter_any_body(ngx_http_request_t *r, ngx_chain_t *in)
{
    ngx_flag_t last = 0;
    ngx_chain_t *cl;
    ngx_int_t rc;

    prof_label_set(ngx_http_profiler_label(r));

    for (cl = in; cl != NULL && r != r->main; cl = cl->next) {
        last |= cl->buf->last_in_chain;
    }

    rc = ngx_http_next_body_filter(r, in);

    if (last) {
        prof_label_set(ngx_http_profiler_label(r->parent));
    }

    return rc;
}


PROF_TRANSPARENT static ngx_int_t
ngx_http_profiler_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

    if (r != r->main || plcf->label == 0) {
        return ngx_http_profiler_filter_any_body(r, in);
    }

    prof_label_set(plcf->label);

    return ngx_http_next_body_filter(r, in);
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
