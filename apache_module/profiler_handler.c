/* Requests below a mount point: hands them to the core, and sends what it answers. */
#include "mod_profiler.h"

#include <poll.h>

#include <apr_portable.h>
#include <apr_strings.h>
#include <http_core.h>
#include <http_protocol.h>
#include <http_request.h>

APLOG_USE_MODULE(profiler);

static const char *find_header(void *context, const char *name)
{
    return apr_table_get(((request_rec *)context)->headers_in, name);
}

static void log_line(void *context, prof_log_level level, const char *line)
{
    ap_log_rerror(APLOG_MARK, profiler_log_level(level), 0, (request_rec *)context, "%s", line);
}

/* An HTTP/2 stream has no socket of its own. */
static int client_socket(request_rec *r)
{
    conn_rec *c = r->connection->master != NULL ? r->connection->master : r->connection;
    apr_socket_t *socket = ap_get_conn_socket(c);
    apr_os_sock_t fd;

    return socket != NULL && apr_os_sock_get(&fd, socket) == APR_SUCCESS ? fd : -1;
}

static prof_exchange *begin(request_rec *r)
{
    const profiler_dir_conf *conf = profiler_dir_conf_of(r);
    const char *length = find_header(r, "Content-Length");

    prof_http_request request = {
        .method = r->method,
        .mount = conf->mount,
        .path = r->uri,
        .query = r->args,
        .host = find_header(r, "Host"),
        .content_length = length != NULL ? apr_atoi64(length) : -1,
        .access = conf->access == PROF_ACCESS_ANY ? PROF_ACCESS_ANY : PROF_ACCESS_LOCAL,
        .socket = client_socket(r),
        .client = (const struct sockaddr *)&r->useragent_addr->sa,
        .client_text = r->useragent_ip,
        .is_tls = strcmp(ap_http_scheme(r), "https") == 0,
        .is_subrequest = r->main != NULL,
        .is_http_1_0 = r->proto_num < HTTP_VERSION(1, 1),

        /* mod_remoteip removes the header that it used, but leaves this trace. */
        .is_relayed = r->useragent_addr != r->connection->client_addr,
        .context = r,
        .header = find_header,
        .log = log_line,
    };
    return prof_exchange_begin(&request);
}

static int read_body(request_rec *r, prof_exchange *exchange)
{
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, r->connection->bucket_alloc);
    char bytes[HUGE_STRING_LEN];
    int is_complete = 0;

    while (!is_complete && prof_exchange_wants_body(exchange)) {
        apr_size_t length = sizeof(bytes);
        apr_status_t status =
            ap_get_brigade(r->input_filters, bb, AP_MODE_READBYTES, APR_BLOCK_READ, sizeof(bytes));

        if (status == APR_SUCCESS) {
            is_complete = APR_BRIGADE_EMPTY(bb) || APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb));
            status = apr_brigade_flatten(bb, bytes, &length);
        }
        apr_brigade_cleanup(bb);
        if (status != APR_SUCCESS) {
            return ap_map_http_request_error(status, HTTP_BAD_REQUEST);
        }
        prof_exchange_add_body(exchange, bytes, length);
    }
    return OK;
}

/* False if the client leaves first. */
static int await_response(request_rec *r, prof_exchange *exchange)
{
    struct pollfd client = {.fd = client_socket(r), .events = POLLRDHUP};
    int wait_ms;

    while ((wait_ms = prof_exchange_poll(exchange)) > 0) {
        if (poll(&client, 1, wait_ms) > 0 || r->connection->aborted) {
            r->connection->aborted = 1;
            return 0;
        }
    }
    return 1;
}

/* A flush after each piece waits for a slow client, where httpd could set copies aside. */
static void send_body(request_rec *r, prof_exchange *exchange)
{
    const prof_response *response = prof_exchange_response(exchange);
    apr_bucket_alloc_t *buckets = r->connection->bucket_alloc;
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, buckets);

    do {
        bool is_last = response->later_length == 0;

        apr_brigade_cleanup(bb);
        APR_BRIGADE_INSERT_TAIL(
            bb, apr_bucket_transient_create(response->body, response->body_length, buckets));
        APR_BRIGADE_INSERT_TAIL(bb, is_last ? apr_bucket_eos_create(buckets)
                                            : apr_bucket_flush_create(buckets));
        if (ap_pass_brigade(r->output_filters, bb) != APR_SUCCESS || is_last) {
            return;
        }
    } while (!r->connection->aborted && prof_exchange_next_piece(exchange));
    r->connection->aborted = 1;
}

static void send_response(request_rec *r, prof_exchange *exchange)
{
    const prof_response *response = prof_exchange_response(exchange);

    r->status = response->status;
    for (size_t i = 0; i < response->header_count; i++) {
        apr_table_set(r->headers_out, response->headers[i].name, response->headers[i].value);
    }
    ap_set_content_type(r, apr_pstrdup(r->pool, response->content_type));
    if (response->content_type == NULL) {
        return;
    }
    ap_set_content_length(r, (apr_off_t)(response->body_length + response->later_length));
    if (!r->header_only) {
        send_body(r, exchange);
    }
}

int profiler_serve(request_rec *r)
{
    prof_exchange *exchange = begin(r);
    if (exchange == NULL) {
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    const char *redirect = prof_exchange_response(exchange)->redirect;
    if (redirect != NULL) {
        redirect = apr_pstrcat(r->pool, ap_escape_uri(r->pool, redirect),
                               r->args != NULL ? "?" : NULL, r->args, NULL);
        prof_exchange_end(exchange);
        ap_internal_redirect(redirect, r);
        return OK;
    }
    int result = read_body(r, exchange);

    if (result == OK && await_response(r, exchange)) {
        send_response(r, exchange);
    } else if (result == OK) {
        result = DONE;
    }
    prof_exchange_end(exchange);
    return result;
}
