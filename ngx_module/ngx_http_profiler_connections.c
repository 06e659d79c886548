/* Lists a worker's client connections, and the requests in flight on them. */

#include "ngx_http_profiler.h"

/* With "--with-compat" the server may have HTTP/2, whatever this module is built with. */
#include <ngx_http_v2.h>
#if (nginx_version < 1025001)
#include <ngx_http_v2_module.h>
#endif


/* The most connections that one call looks at. */
#define NGX_HTTP_PROFILER_SLICE 4096


static ngx_flag_t
ngx_http_profiler_is_client(const ngx_connection_t *c)
{
    return c->fd != (ngx_socket_t) -1 && c->listening != NULL && !c->read->accept;
}


/* NULL unless the client `c` speaks HTTP. A request leaves this context when it is freed. */
static ngx_http_log_ctx_t *
ngx_http_profiler_context_of(const ngx_connection_t *c)
{
    ngx_http_log_ctx_t *ctx = c->log->data;

    return c->listening->handler == ngx_http_init_connection && c->log->handler != NULL &&
                   ctx != NULL && ctx->connection == c
               ? ctx
               : NULL;
}


static ngx_flag_t
ngx_http_profiler_is_upgraded(const ngx_http_request_t *r)
{
    return r->headers_out.status == NGX_HTTP_SWITCHING_PROTOCOLS ||
           (r->upstream != NULL && r->upstream->upgrade && r->header_sent);
}


void
ngx_http_profiler_each_connection(void (*visit)(void *context, const prof_connection *connection),
                                  void *context)
{
    ngx_connection_t *c;
    ngx_http_log_ctx_t *ctx;
    ngx_http_profiler_loc_conf_t *plcf;
    ngx_http_request_t *r;

    /* a worker can be old before its event module has started */
    if (ngx_cycle->connections == NULL) {
        return;
    }

    for (c = ngx_cycle->connections; c < ngx_cycle->connections + ngx_cycle->connection_n; c++) {
        prof_connection found = {0};

        if (!ngx_http_profiler_is_client(c)) {
            continue;
        }

        ctx = ngx_http_profiler_context_of(c);
        r = ctx != NULL ? ctx->request : NULL;

        if (r != NULL) {
            plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

            found.has_request = true;
            found.is_upgraded = ngx_http_profiler_is_upgraded(r);
            found.label = plcf->server != NULL ? ngx_http_profiler_label(plcf) : 0;

        } else {
            /* a stream or mail session counts as a request; HTTP's sockets have no such label */
            found.label = ngx_stream_profiler_label(c->listening);
            found.has_request = found.label != 0;
        }

        visit(context, &found);
    }
}


ngx_flag_t
ngx_http_profiler_describe(const ngx_http_request_t *r, prof_request_info *info)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);
    prof_label label;
    int64_t entered_us;

    /* without a master, a request may be of a configuration that had no profiler */
    if (plcf->visit == NGX_ERROR || r->content_handler == ngx_http_profiler_handler) {
        return 0;
    }

    entered_us = r->variables[plcf->visit].len;
    label = ngx_http_profiler_is_sequel(r) ? ngx_http_profiler_request(r, plcf)->label : 0;

    info->work.label = label != 0 ? label : ngx_http_profiler_label(plcf);
    info->work.request = r;
    info->started_unix_ns = ngx_http_profiler_start_ns(r);
    info->entered_unix_ns = entered_us != 0 ? info->started_unix_ns + entered_us * 1000 : 0;
    info->socket = r->http_version <= NGX_HTTP_VERSION_20 ? r->connection->fd : -1;
    info->is_upgraded = ngx_http_profiler_is_upgraded(r);

    return 1;
}


static bool
ngx_http_profiler_visit(const ngx_http_request_t *r, prof_request_visitor *visit, void *context)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);
    prof_request_state state;
    prof_request_info info = {0};

    if (!ngx_http_profiler_describe(r, &info)) {
        return true;
    }

    /* it is older than the capture, and may yet time out and go to an error page */
    if (plcf->location.text != NULL && ngx_http_profiler_request(r, plcf)->label == 0) {
        ngx_http_profiler_request(r, plcf)->label = info.work.label;
    }

    ngx_http_profiler_request_state(r, &state);

    return visit(context, &info, &state);
}


static ngx_flag_t
ngx_http_profiler_is_queue(const ngx_queue_t *queue)
{
    ngx_queue_t next;

    return ngx_http_profiler_read(&ngx_http_profiler_loop, queue->next, &next) &&
           next.prev == queue;
}


/* Visits the HTTP/2 streams of `c`, from the bucket `cursor->inner` on. False if it stops early. */
static bool
ngx_http_profiler_visit_streams(const ngx_connection_t *c, prof_request_cursor *cursor,
                                prof_request_visitor *visit, void *context)
{
    static ngx_flag_t layout_is_known;

    ngx_http_v2_connection_t *h2c = c->data;
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_v2_srv_conf_t *h2scf;
    ngx_http_conf_ctx_t *conf;
    ngx_http_v2_node_t *node;
    bool goes_on = true;

    /*
     * Nothing else that an HTTP connection has as its data begins with that connection. While TLS
     * shuts down, the data of one that is destroyed is still its freed request.
     */
    if (c->destroyed || h2c == NULL || h2c->connection != c) {
        return true;
    }

    /* patches add fields to it, and "--with-compat" does not notice */
    layout_is_known = layout_is_known || (ngx_http_profiler_is_queue(&h2c->dependencies) &&
                                          ngx_http_profiler_is_queue(&h2c->closed));

    conf = h2c->http_connection->conf_ctx;
    pmcf = ngx_http_get_module_main_conf(conf, ngx_http_profiler_module);

    if (!layout_is_known || pmcf->http2 == NULL || h2c->processing == 0) {
        return true;
    }

    h2scf = conf->srv_conf[pmcf->http2->ctx_index];

    for (; goes_on && cursor->inner <= h2scf->streams_index_mask; cursor->inner++) {
        for (node = h2c->streams_index[cursor->inner]; node != NULL; node = node->index) {
            if (node->stream != NULL) {
                goes_on &= ngx_http_profiler_visit(node->stream->request, visit, context);
            }
        }
    }

    return goes_on;
}


/* A stream of HTTP/3 is a connection like any other. */
bool
ngx_http_profiler_each_request(prof_request_cursor *cursor, prof_request_visitor *visit,
                               void *context)
{
    size_t end = cursor->index + NGX_HTTP_PROFILER_SLICE;
    ngx_http_log_ctx_t *ctx;
    ngx_connection_t *c;
    bool goes_on = true;

    for (; goes_on && cursor->index < end; cursor->index++, cursor->inner = 0) {
        c = ngx_http_profiler_connection_number(cursor->index);

        if (c == NULL) {
            return false;
        }

        ctx = ngx_http_profiler_is_client(c) ? ngx_http_profiler_context_of(c) : NULL;

        if (ctx != NULL && ctx->request != NULL) {
            goes_on = ngx_http_profiler_visit(ctx->request, visit, context);

        } else if (ctx != NULL && !ngx_http_profiler_visit_streams(c, cursor, visit, context)) {
            break;
        }
    }

    return true;
}
