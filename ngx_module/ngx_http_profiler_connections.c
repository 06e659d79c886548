/* The client connections that keep an old worker from exiting. */

#include "ngx_http_profiler.h"


/* A request leaves its connection's log context when it is freed. HTTP/2 streams have their own. */
static ngx_http_request_t *
ngx_http_profiler_request_of(ngx_connection_t *c)
{
    ngx_http_log_ctx_t *ctx = c->log->data;

    if (c->listening->handler != ngx_http_init_connection || c->log->handler == NULL ||
        ctx == NULL || ctx->connection != c) {
        return NULL;
    }

    return ctx->request;
}


void
ngx_http_profiler_each_connection(void (*visit)(void *context, const prof_connection *connection),
                                  void *context)
{
    ngx_connection_t *c;
    ngx_http_profiler_loc_conf_t *plcf;
    ngx_http_request_t *r;

    /* a worker can be old before its event module has started */
    if (ngx_cycle->connections == NULL) {
        return;
    }

    for (c = ngx_cycle->connections; c < ngx_cycle->connections + ngx_cycle->connection_n; c++) {
        prof_connection found = {0};

        if (c->fd == (ngx_socket_t) -1 || c->listening == NULL || c->read->accept) {
            continue;
        }

        r = ngx_http_profiler_request_of(c);

        if (r != NULL) {
            plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);

            found.has_request = true;
            found.is_upgraded = r->headers_out.status == NGX_HTTP_SWITCHING_PROTOCOLS;
            found.label = plcf->server != NULL ? ngx_http_profiler_label(plcf) : 0;

        } else {
            /* a stream or mail session counts as a request; HTTP's sockets have no such label */
            found.label = ngx_stream_profiler_label(c->listening);
            found.has_request = found.label != 0;
        }

        visit(context, &found);
    }
}
