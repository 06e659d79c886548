/* What nginx's own tables say about functions that it does not export. */

#include "ngx_http_profiler.h"


#define NGX_HTTP_PROFILER_CALLERS 48


static void
ngx_http_profiler_name_variables(ngx_http_core_main_conf_t *cmcf)
{
    ngx_http_variable_t *v = cmcf->variables.elts;
    ngx_uint_t i;

    /* not by name: one handler often serves several variables */
    for (i = 0; i < cmcf->variables.nelts; i++) {
        ngx_http_profiler_name(v[i].get_handler, "http", "variable handler");
    }
}


void
ngx_http_profiler_name_functions(void)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_core_main_conf_t *cmcf;
    ngx_http_profiler_hook_t *hook;
    ngx_uint_t i;

    /* an exiting worker's cycle has no configuration */
    if (ngx_cycle->conf_ctx == NULL) {
        return;
    }

    pmcf = ngx_http_cycle_get_module_main_conf(ngx_cycle, ngx_http_profiler_module);
    cmcf = ngx_http_cycle_get_module_main_conf(ngx_cycle, ngx_http_core_module);

    if (pmcf == NULL || cmcf == NULL || pmcf->hooks == NULL) {
        return;
    }

    hook = pmcf->hooks->elts;

    for (i = 0; i < pmcf->hooks->nelts; i++) {
        prof_name_function(hook[i].function, hook[i].module->name, hook[i].role);
    }

    ngx_http_profiler_name_variables(cmcf);
}


/* Called with the master's frames still on the stack. */
void
ngx_http_profiler_name_worker(void)
{
    uintptr_t callers[NGX_HTTP_PROFILER_CALLERS];
    size_t i, n = prof_list_callers(callers, NGX_HTTP_PROFILER_CALLERS);

    for (i = 1; i + 1 < n; i++) {
        if (callers[i] == (uintptr_t) ngx_spawn_process) {
            prof_name_function(callers[i - 1], "core", "worker cycle");
            prof_name_function(callers[i + 1], "core", "start workers");
        }
    }

    ngx_http_profiler_name(ngx_event_actions.process_events, "event", "process events");
    ngx_http_profiler_name(ngx_event_actions.add, "event", "add event");
    ngx_http_profiler_name(ngx_event_actions.del, "event", "delete event");
    ngx_http_profiler_name(ngx_event_actions.add_conn, "event", "add connection");
    ngx_http_profiler_name(ngx_event_actions.del_conn, "event", "delete connection");
}


/*
 * The two parsers of HTTP/1 are event handlers only for a moment, but one calls the other. Returns
 * whether it wants to see more requests.
 */
ngx_flag_t
ngx_http_profiler_name_parsers(ngx_http_request_t *r)
{
    static ngx_uint_t attempts = 8;

    uintptr_t callers[NGX_HTTP_PROFILER_CALLERS];
    size_t i = 0, n;

    /* only a request that has just been read has come straight from them */
    if (r->internal || r->http_version < NGX_HTTP_VERSION_10 ||
        r->http_version > NGX_HTTP_VERSION_11 || !ngx_http_profiler_has_just_started(r)) {
        return 1;
    }

    n = prof_list_callers(callers, NGX_HTTP_PROFILER_CALLERS);

    while (i < n && callers[i] != (uintptr_t) ngx_http_core_run_phases) {
        i++;
    }

    /* tail calls may have removed these */
    do {
        i++;
    } while (i < n && (callers[i] == (uintptr_t) ngx_http_handler ||
                       callers[i] == (uintptr_t) ngx_http_process_request));

    if (i + 1 < n && callers[i] != (uintptr_t) ngx_http_run_posted_requests) {
        prof_name_function(callers[i], "http", "read request header");
        prof_name_function(callers[i + 1], "http", "read request line");
    }

    return --attempts != 0;
}


static void
ngx_http_profiler_name_upstream(const prof_held *held, const ngx_http_upstream_t *upstream)
{
    ngx_http_upstream_t u;
    ngx_event_pipe_t pipe;

    if (!prof_held_read(held, upstream, &u, sizeof(u))) {
        return;
    }

    ngx_http_profiler_name(u.read_event_handler, "upstream", "read handler");
    ngx_http_profiler_name(u.write_event_handler, "upstream", "write handler");
    ngx_http_profiler_name(u.create_request, "upstream", "create request");
    ngx_http_profiler_name(u.process_header, "upstream", "process header");
    ngx_http_profiler_name(u.finalize_request, "upstream", "finalize request");
    ngx_http_profiler_name(u.input_filter, "upstream", "input filter");
    ngx_http_profiler_name(u.peer.get, "upstream", "get peer");
    ngx_http_profiler_name(u.peer.free, "upstream", "free peer");

    if (prof_held_read(held, u.pipe, &pipe, sizeof(pipe))) {
        ngx_http_profiler_name(pipe.input_filter, "upstream", "pipe input filter");
        ngx_http_profiler_name(pipe.output_filter, "upstream", "pipe output filter");
    }
}


/* Handlers that nginx keeps only in a request are learnt from samples. `r` is a copy. */
void
ngx_http_profiler_name_request(const prof_held *held, const ngx_http_request_t *r)
{
    ngx_http_request_body_t body;

    ngx_http_profiler_name(r->content_handler, NULL, "location handler");
    ngx_http_profiler_name(r->read_event_handler, "http", "request read handler");
    ngx_http_profiler_name(r->write_event_handler, "http", "request write handler");

    if (r->upstream != NULL) {
        if (prof_held_read(held, r->request_body, &body, sizeof(body))) {
            ngx_http_profiler_name(body.post_handler, "http", "request body handler");
        }

        ngx_http_profiler_name_upstream(held, r->upstream);
    }
}
