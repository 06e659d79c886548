/* Counts requests, and gives them the samples that were taken before their location was known. */

#include "ngx_http_profiler.h"


static ngx_flag_t ngx_http_profiler_parsers_are_unnamed = 1;


/* Subrequests share their parent's variables. "index" and "try_files" redirect them at once. */
PROF_SELDOM static void
ngx_http_profiler_enter_subrequest(ngx_http_request_t *r, prof_label label)
{
    static ngx_http_request_t *last;
    static prof_request request;

    if (r != last || r->uri_changes == NGX_HTTP_MAX_URI_CHANGES + 1) {
        last = r;
        request.label = 0;
    }

    prof_request_enter(&request, 0, label);
}


/* nginx's own start is that of the loop's turn, in whole milliseconds. */
PROF_SELDOM static void
ngx_http_profiler_note_time(ngx_http_request_t *r, ngx_http_profiler_loc_conf_t *plcf)
{
    struct timespec now;
    int64_t us;

    if (!r->internal && clock_gettime(CLOCK_REALTIME, &now) == 0) {
        us = now.tv_sec * (int64_t) 1000000 + now.tv_nsec / 1000 -
             ngx_http_profiler_start_ns(r) / 1000;

        r->variables[plcf->visit].len = us > 0 && us < 1 << 28 ? (unsigned) us : 0;
    }
}


PROF_SELDOM static ngx_int_t
ngx_http_profiler_enter_location(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

    if (ngx_http_profiler_parsers_are_unnamed) {
        ngx_http_profiler_parsers_are_unnamed = ngx_http_profiler_name_parsers(r);
    }

    if (ngx_http_profiler_accepting != NULL) {
        ngx_http_profiler_finish_accept();
    }

    if (r != r->main) {
        ngx_http_profiler_enter_subrequest(r, ngx_http_profiler_label(plcf));

    } else if (plcf->visit != NGX_ERROR) {
        /* without a master, a request may be of a configuration that had no profiler */
        prof_request *request = ngx_http_profiler_request(r, plcf), copy = *request;

        if (prof_latency_wanted && request->label != 0 && ngx_http_profiler_is_sequel(r)) {
            request = &copy;
        }

        prof_request_enter(request, ngx_http_profiler_number_of(r->connection),
                           ngx_http_profiler_label(plcf));

        if (prof_latency_wanted) {
            ngx_http_profiler_note_time(r, plcf);
        }
    }

    return NGX_DECLINED;
}


/* The usual case of the above. It saves no register, and leaves the log handler nothing to do. */
PROF_SELDOM static ngx_int_t
ngx_http_profiler_enter_known(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

    if (plcf->label == 0 || plcf->visit == NGX_ERROR || r != r->main || prof_latency_wanted ||
        ngx_http_profiler_parsers_are_unnamed || ngx_http_profiler_accepting != NULL) {
        return ngx_http_profiler_enter_location(r);
    }

    prof_last_entered = r;
    prof_request_enter(ngx_http_profiler_request(r, plcf),
                       ngx_http_profiler_number_of(r->connection), plcf->label);

    return NGX_DECLINED;
}


static ngx_int_t
ngx_http_profiler_rewrite_handler(ngx_http_request_t *r)
{
    return prof_labels_wanted ? ngx_http_profiler_enter_known(r) : NGX_DECLINED;
}


/* For a request that the server itself has answered, or that began before the capture. */
static void
ngx_http_profiler_end_unseen(ngx_http_request_t *r, ngx_http_profiler_loc_conf_t *plcf)
{
    prof_request *request = ngx_http_profiler_request(r, plcf);
    uint64_t number = ngx_http_profiler_number_of(r->connection);
    prof_label label = ngx_http_profiler_label(plcf);

    ngx_http_profiler_finish_accept();

    if (plcf->location.text != NULL) {
        /* it is not counted, but what follows on its connection is its cost */
        request->label = label;
        prof_request_enter(request, number, label);
    }

    prof_request_end(request, number, label);
}


PROF_SELDOM static ngx_int_t
ngx_http_profiler_end_request(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);
    prof_request_info info = {0};

    if (r != r->main || plcf->visit == NGX_ERROR) {
        return NGX_OK;
    }

    if (ngx_http_profiler_request(r, plcf)->label == 0) {
        ngx_http_profiler_end_unseen(r, plcf);
    }

    if (prof_latency_wanted && ngx_http_profiler_describe(r, &info)) {
        /* as $status */
        prof_latency_end(&info, (int) (r->err_status ? r->err_status : r->headers_out.status));
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_profiler_log_handler(ngx_http_request_t *r)
{
    if (!prof_labels_wanted) {
        return NGX_OK;
    }

    if (r == prof_last_entered) {
        prof_last_entered = NULL;
        return NGX_OK;
    }

    return ngx_http_profiler_end_request(r);
}


static ngx_int_t
ngx_http_profiler_visit_variable(ngx_http_request_t *r, ngx_http_variable_value_t *v,
                                 uintptr_t data)
{
    return NGX_ERROR;
}


/*
 * A request's prof_request is kept in the place of a variable that never has a value. Its length
 * holds the microseconds from the request's start to its first location, if latency wanted them.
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

    *h = ngx_http_profiler_rewrite_handler;

    h = ngx_array_push(&cmcf->phases[NGX_HTTP_LOG_PHASE].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = ngx_http_profiler_log_handler;

    return NGX_OK;
}
