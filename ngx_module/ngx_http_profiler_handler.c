/* Requests below a mount point: hands them to the core, and sends what it answers. */

#include "ngx_http_profiler.h"


#if (nginx_version >= 1017006)
#define ngx_http_profiler_has_proxy_header(c) ((c)->proxy_protocol != NULL)
#else
#define ngx_http_profiler_has_proxy_header(c) ((c)->proxy_protocol_addr.len != 0)
#endif

#if (nginx_version >= 1017005)
#define ngx_http_profiler_next_turn(ev) ngx_post_event(ev, &ngx_posted_next_events)
#else
#define ngx_http_profiler_next_turn(ev) ngx_add_timer(ev, 1)
#endif

#if (NGX_HTTP_PROFILER_QUIC)
#define ngx_http_profiler_quic_peer(c) ((c)->quic != NULL ? (c)->quic->parent->sockaddr : NULL)
#else
#define ngx_http_profiler_quic_peer(c) NULL
#endif


typedef struct {
    prof_exchange *exchange;
    ngx_event_t poll;
    ngx_buf_t *piece; /* of the body, as last given to the filters */
} ngx_http_profiler_ctx_t;


char *
ngx_http_profiler_cstring(ngx_pool_t *pool, const ngx_str_t *text)
{
    u_char *copy = ngx_pcalloc(pool, text->len + 1);

    if (copy != NULL && text->len > 0) {
        ngx_memcpy(copy, text->data, text->len);
    }

    return (char *) copy;
}


static const char *
ngx_http_profiler_header(void *context, const char *name)
{
    ngx_http_request_t *r = context;
    size_t len = ngx_strlen(name);
    ngx_list_part_t *part;
    ngx_table_elt_t *h;
    ngx_uint_t i;
    const char *value;

    for (part = &r->headers_in.headers.part; part != NULL; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            if (h[i].key.len == len && ngx_strncasecmp(h[i].key.data, (u_char *) name, len) == 0) {
                value = ngx_http_profiler_cstring(r->pool, &h[i].value);

                /* without memory it still counts as present */
                return value != NULL ? value : "";
            }
        }
    }

    return NULL;
}


static void
ngx_http_profiler_log(void *context, prof_log_level level, const char *line)
{
    ngx_http_request_t *r = context;

    ngx_http_profiler_log_to(r->connection->log, level, line);
}


/* With its port. The request line or :authority overrides the header, as in choosing a server. */
static const char *
ngx_http_profiler_host(ngx_http_request_t *r)
{
    ngx_str_t host = r->headers_in.server;
    u_char *p = r->host_end;

    if (p != NULL) {
        /* only HTTP/1 leaves the port out, and only there is the host within the request line */
        if (r->http_version < NGX_HTTP_VERSION_20 && *p == ':') {
            do {
                p++;
            } while (*p >= '0' && *p <= '9');
        }

        host.data = r->host_start;
        host.len = p - r->host_start;

    } else if (r->headers_in.host != NULL) {
        host = r->headers_in.host->value;
    }

    return ngx_http_profiler_cstring(r->pool, &host);
}


static prof_exchange *
ngx_http_profiler_begin(ngx_http_request_t *r)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_http_get_module_loc_conf(r, ngx_http_profiler_module);
    ngx_connection_t *c = r->connection;

    prof_http_request request = {
        .method = ngx_http_profiler_cstring(r->pool, &r->method_name),
        .mount = plcf->mount,
        .path = ngx_http_profiler_cstring(r->pool, &r->uri),
        .query = ngx_http_profiler_cstring(r->pool, &r->args),
        .host = ngx_http_profiler_host(r),
        .content_length = r->headers_in.content_length_n,
        .access = (prof_access) plcf->access,
        .socket = c->fd,
        .peer = ngx_http_profiler_quic_peer(c),
        .client = c->sockaddr,
        .client_text = ngx_http_profiler_cstring(r->pool, &c->addr_text),
#if (NGX_SSL || NGX_COMPAT)
        .is_tls = c->ssl != NULL,
#endif
        .is_subrequest = r != r->main,
        .is_http_1_0 = r->http_version < NGX_HTTP_VERSION_11,
        .is_relayed = ngx_http_profiler_has_proxy_header(c) ||
                      r->main->http_connection->addr_conf->proxy_protocol,
        .context = r,
        .header = ngx_http_profiler_header,
        .log = ngx_http_profiler_log,
    };

    if (request.method == NULL || request.path == NULL || request.query == NULL ||
        request.client_text == NULL) {
        return NULL;
    }

    return prof_exchange_begin(&request);
}


static void
ngx_http_profiler_set_text(ngx_str_t *target, const char *text)
{
    target->data = (u_char *) text;
    target->len = ngx_strlen(text);
}


static ngx_int_t
ngx_http_profiler_send_piece(ngx_http_request_t *r, ngx_http_profiler_ctx_t *ctx)
{
    const prof_response *response = prof_exchange_response(ctx->exchange);
    ngx_chain_t out = {ngx_calloc_buf(r->pool), NULL};
    ngx_buf_t *b = out.buf;

    if (b == NULL) {
        return NGX_ERROR;
    }

    b->start = b->pos = (u_char *) response->body;
    b->end = b->last = b->pos + response->body_length;
    b->memory = 1;

    if (response->later_length == 0) {
        b->last_buf = r == r->main;
        b->last_in_chain = 1;

    } else {
        b->flush = 1;
        b->recycled = 1;
    }

    ctx->piece = b;

    return ngx_http_output_filter(r, &out);
}


/* TLS may keep a chunk's last bytes for the next write, and then no event follows its NGX_AGAIN. */
static ngx_flag_t
ngx_http_profiler_takes_more(ngx_http_request_t *r, ngx_http_profiler_ctx_t *ctx, ngx_int_t rc)
{
    ngx_event_t *wev = r->connection->write;

    return ngx_buf_size(ctx->piece) == 0 &&
           (rc == NGX_OK || (rc == NGX_AGAIN && wev->ready && !wev->delayed));
}


/* Waits until the client takes more, or for the loop's next turn if it has taken all. */
static ngx_int_t
ngx_http_profiler_await_write(ngx_http_request_t *r, ngx_http_profiler_ctx_t *ctx, ngx_int_t rc)
{
    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    ngx_event_t *wev = r->connection->write;

    if (rc == NGX_ERROR || ngx_handle_write_event(wev, clcf->send_lowat) != NGX_OK) {
        return NGX_ERROR;
    }

    if (wev->delayed) {
        return NGX_OK; /* the timer is limit_rate's */
    }

    ngx_add_timer(wev, clcf->send_timeout);

    if (ngx_http_profiler_takes_more(r, ctx, rc)) {
        ngx_http_profiler_next_turn(&ctx->poll);
    }

    return NGX_OK;
}


/* The write handler of a body in pieces. nginx's own takes over with the last. */
static void
ngx_http_profiler_send_more(ngx_http_request_t *r)
{
    ngx_http_profiler_ctx_t *ctx = ngx_http_get_module_ctx(r, ngx_http_profiler_module);
    ngx_connection_t *c = r->connection;
    ngx_int_t rc = NGX_OK;

    if (c->write->timedout) {
        ngx_log_error(NGX_LOG_INFO, c->log, NGX_ETIMEDOUT, "client timed out");
        c->timedout = 1;
        ngx_http_finalize_request(r, NGX_HTTP_REQUEST_TIME_OUT);
        return;
    }

    if (c->write->delayed) {
        rc = NGX_AGAIN;

    } else if (ngx_buf_size(ctx->piece) > 0 || c->buffered) {
        rc = ngx_http_output_filter(r, NULL);
    }

    if (ngx_http_profiler_takes_more(r, ctx, rc)) {
        rc = prof_exchange_next_piece(ctx->exchange) ? ngx_http_profiler_send_piece(r, ctx)
                                                     : NGX_ERROR;
    }

    if (prof_exchange_response(ctx->exchange)->later_length == 0) {
        r->write_event_handler = ngx_http_request_empty_handler;
        ngx_http_finalize_request(r, rc);

    } else if (ngx_http_profiler_await_write(r, ctx, rc) != NGX_OK) {
        ngx_http_finalize_request(r, NGX_ERROR);
    }
}


/* The response lasts until the request's pool is destroyed. NGX_DONE if more pieces follow. */
static ngx_int_t
ngx_http_profiler_send(ngx_http_request_t *r, ngx_http_profiler_ctx_t *ctx)
{
    const prof_response *response = prof_exchange_response(ctx->exchange);
    ngx_table_elt_t *h;
    ngx_int_t rc;
    size_t i;

    r->headers_out.status = response->status;

    if (response->content_type != NULL) {
        ngx_http_profiler_set_text(&r->headers_out.content_type, response->content_type);
        r->headers_out.content_type_len = strcspn(response->content_type, ";");
        r->headers_out.content_type_lowcase = NULL;
        r->headers_out.content_length_n = (off_t) (response->body_length + response->later_length);

        /* nginx adds no second charset to a type that has parameters, but could recode the body */
        if (r->headers_out.content_type_len < r->headers_out.content_type.len) {
            ngx_str_set(&r->headers_out.charset, "utf-8");
        }
    }

    for (i = 0; i < response->header_count; i++) {
        h = ngx_list_push(&r->headers_out.headers);
        if (h == NULL) {
            return NGX_ERROR;
        }

        ngx_memzero(h, sizeof(*h));
        h->hash = 1;
        ngx_http_profiler_set_text(&h->key, response->headers[i].name);
        ngx_http_profiler_set_text(&h->value, response->headers[i].value);
    }

    rc = ngx_http_send_header(r);
    if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
        return rc;
    }

    if (response->body_length == 0) {
        return ngx_http_send_special(r, NGX_HTTP_LAST);
    }

    rc = ngx_http_profiler_send_piece(r, ctx);
    if (response->later_length == 0) {
        return rc;
    }

    if (ngx_http_profiler_await_write(r, ctx, rc) != NGX_OK) {
        return NGX_ERROR;
    }

    r->main->count++;
    r->write_event_handler = ngx_http_profiler_send_more;

    return NGX_DONE;
}


static void
ngx_http_profiler_poll(ngx_http_request_t *r)
{
    ngx_http_profiler_ctx_t *ctx = ngx_http_get_module_ctx(r, ngx_http_profiler_module);
    int wait_ms = prof_exchange_poll(ctx->exchange);

    if (wait_ms == 0) {
        r->read_event_handler = ngx_http_block_reading;
        ngx_http_finalize_request(r, ngx_http_profiler_send(r, ctx));
        return;
    }

    if (ngx_handle_read_event(r->connection->read, 0) != NGX_OK) {
        ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
        return;
    }

    r->read_event_handler = ngx_http_test_reading;
    ngx_add_timer(&ctx->poll, (ngx_msec_t) wait_ms);

    /* a client that left at once raises no further event */
    if (r->connection->read->pending_eof) {
        ngx_post_event(r->connection->read, &ngx_posted_events);
    }
}


static void
ngx_http_profiler_poll_handler(ngx_event_t *ev)
{
    ngx_http_request_t *r = ev->data;
    ngx_connection_t *c = r->connection;
    ngx_http_profiler_ctx_t *ctx = ngx_http_get_module_ctx(r, ngx_http_profiler_module);

    /* the client has left, and "post_action" has taken the request elsewhere */
    if (ctx == NULL || ev != &ctx->poll) {
        return;
    }

    ngx_http_set_log_request(c->log, r);

    if (ctx->piece == NULL) {
        ngx_http_profiler_poll(r);

    } else if (r->write_event_handler == ngx_http_profiler_send_more) {
        ngx_http_profiler_send_more(r);
    }

    ngx_http_run_posted_requests(c);
}


/* Passes on what has arrived, so that nginx never spools the body to disk. */
static ngx_flag_t
ngx_http_profiler_pass_body(ngx_http_request_t *r, prof_exchange *exchange)
{
    ngx_chain_t *cl, *next;
    ngx_flag_t passed = 0;

    for (cl = r->request_body != NULL ? r->request_body->bufs : NULL; cl != NULL; cl = next) {
        next = cl->next;

        if (ngx_buf_in_memory(cl->buf)) {
            prof_exchange_add_body(exchange, cl->buf->pos, cl->buf->last - cl->buf->pos);
            cl->buf->pos = cl->buf->last;
        }

        r->request_body->bufs = next;
        ngx_free_chain(r->pool, cl);
        passed = 1;
    }

    return passed;
}


static void
ngx_http_profiler_read_body(ngx_http_request_t *r)
{
    ngx_http_profiler_ctx_t *ctx = ngx_http_get_module_ctx(r, ngx_http_profiler_module);
    ngx_int_t rc;

    /* the body was bad, and "error_page" has taken the request elsewhere */
    if (ctx == NULL) {
        ngx_http_block_reading(r);
        return;
    }

    ngx_http_profiler_pass_body(r, ctx->exchange);

    while (r->reading_body && prof_exchange_wants_body(ctx->exchange)) {
        rc = ngx_http_read_unbuffered_request_body(r);
        if (rc >= NGX_HTTP_SPECIAL_RESPONSE) {
            ngx_http_finalize_request(r, rc);
            return;
        }

        if (!ngx_http_profiler_pass_body(r, ctx->exchange) && r->reading_body) {
            r->read_event_handler = ngx_http_profiler_read_body;
            return;
        }
    }

    if (r->reading_body) {
        r->keepalive = 0;
    }

    ngx_http_profiler_poll(r);
}


/* For a body that "mirror" or the like has read already, and still needs. */
static ngx_int_t
ngx_http_profiler_copy_body(ngx_http_request_t *r, prof_exchange *exchange)
{
    u_char bytes[4096];
    ngx_chain_t *cl;
    ngx_buf_t *b;
    ssize_t n;
    off_t at;

    for (cl = r->request_body->bufs; cl != NULL; cl = cl->next) {
        b = cl->buf;

        if (ngx_buf_in_memory(b)) {
            prof_exchange_add_body(exchange, b->pos, b->last - b->pos);
            continue;
        }

        for (at = b->file_pos; at < b->file_last && prof_exchange_wants_body(exchange); at += n) {
            n = ngx_read_file(b->file, bytes, ngx_min((off_t) sizeof(bytes), b->file_last - at),
                              at);
            if (n <= 0) {
                return NGX_ERROR;
            }

            prof_exchange_add_body(exchange, bytes, n);
        }
    }

    return NGX_OK;
}


static void
ngx_http_profiler_cleanup(void *data)
{
    ngx_http_profiler_ctx_t *ctx = data;

    if (ctx->poll.timer_set) {
        ngx_del_timer(&ctx->poll);
    }

    if (ctx->poll.posted) {
        ngx_delete_posted_event(&ctx->poll);
    }

    prof_exchange_end(ctx->exchange);
}


ngx_int_t
ngx_http_profiler_handler(ngx_http_request_t *r)
{
    ngx_http_profiler_ctx_t *ctx;
    ngx_pool_cleanup_t *cln;
    ngx_int_t rc;
    ngx_str_t uri;

    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_profiler_ctx_t));
    if (cln == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ctx = cln->data;
    ngx_memzero(ctx, sizeof(*ctx));

    ctx->exchange = ngx_http_profiler_begin(r);
    if (ctx->exchange == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    cln->handler = ngx_http_profiler_cleanup;

    if (prof_exchange_response(ctx->exchange)->redirect != NULL) {
        ngx_http_profiler_set_text(&uri, prof_exchange_response(ctx->exchange)->redirect);
        return ngx_http_internal_redirect(r, &uri, &r->args);
    }

    if (!prof_exchange_wants_body(ctx->exchange)) {
        rc = ngx_http_discard_request_body(r);
        return rc != NGX_OK ? rc : ngx_http_profiler_send(r, ctx);
    }

    ctx->poll.handler = ngx_http_profiler_poll_handler;
    ctx->poll.data = r;
    ctx->poll.log = r->connection->log;
    ngx_http_set_ctx(r, ctx, ngx_http_profiler_module);

    if (r->request_body != NULL) {
        if (ngx_http_profiler_copy_body(r, ctx->exchange) != NGX_OK) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }

        r->main->count++;
        ngx_http_profiler_poll(r);
        return NGX_DONE;
    }

    /* this holds the request until it is finalized */
    r->request_body_no_buffering = 1;
    rc = ngx_http_read_client_request_body(r, ngx_http_profiler_read_body);

    return rc >= NGX_HTTP_SPECIAL_RESPONSE ? rc : NGX_DONE;
}
