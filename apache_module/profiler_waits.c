/*
 * What a blocked thread's request waits for. httpd keeps that state on the stack and has no hooks
 * for it, so it is read from the functions there, and from the socket that APR polls. This holds
 * for every scheme of mod_proxy, and for a wait that began before the capture.
 */
#include "mod_profiler.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/un.h>

#include <apr_strings.h>
#include <util_filter.h>

/* A wait's kind, libc's poll and a preloaded one may come before APR's. */
#define DEEPEST_POLLER 4

typedef enum {
    POLLER,
    SUBREQUEST,
    UPSTREAM,
    ACQUIRING,
    RESOLVING,
    CONNECTING,
    TUNNEL,
    TLS_TRANSPORT,
    TLS_DATA,
    HEADER_LINE,
    STREAM_INPUT,
    STREAM_OUTPUT,
    ROLES,
} role;

#define MOST_NAMES 4

static const char *const names[ROLES][MOST_NAMES] = {
    [POLLER] = {"apr_poll", "apr_wait_for_io_or_timeout", "apr_socket_wait"},
    [SUBREQUEST] = {"ap_run_sub_req", "ap_sub_req_method_uri", "ap_sub_req_lookup_file",
                    "ap_sub_req_lookup_dirent"},
    [UPSTREAM] = {"proxy_run_scheme_handler"},
    [ACQUIRING] = {"ap_proxy_acquire_connection"},
    [RESOLVING] = {"ap_proxy_determine_connection", "ap_proxy_determine_address"},
    [CONNECTING] = {"ap_proxy_connect_backend"},
    [TUNNEL] = {"ap_proxy_tunnel_run"},
    [TLS_TRANSPORT] = {"BIO_read", "BIO_write", "BIO_ctrl"},
    [TLS_DATA] = {"SSL_read", "SSL_write", "SSL_shutdown"},
    [HEADER_LINE] = {"ap_rgetline_core"},
};

static uintptr_t functions[ROLES][MOST_NAMES];

static void find_functions(void)
{
    const ap_filter_rec_t *input = ap_get_input_filter_handle("H2_C2_NET_IN");
    const ap_filter_rec_t *output = ap_get_output_filter_handle("H2_C2_NET_OUT");

    for (size_t i = 0; i < ROLES; i++) {
        for (size_t n = 0; n < MOST_NAMES && names[i][n] != NULL; n++) {
            functions[i][n] = (uintptr_t)dlsym(RTLD_DEFAULT, names[i][n]);
        }
    }
    functions[STREAM_INPUT][0] = input != NULL ? (uintptr_t)input->filter_func.in_func : 0;
    functions[STREAM_OUTPUT][0] = output != NULL ? (uintptr_t)output->filter_func.out_func : 0;
}

/* Returns the place of the innermost function that has the role `wanted`, or 0. */
static size_t find(const prof_blocked_call *call, role wanted)
{
    size_t innermost = 0;

    for (size_t n = 0; n < MOST_NAMES; n++) {
        size_t place = prof_call_find(call, functions[wanted][n]);
        innermost = place != 0 && (innermost == 0 || place < innermost) ? place : innermost;
    }
    return innermost;
}

static bool add(prof_request_state *state, const char *text)
{
    prof_state_add(state, (prof_state_step){.text = text});
    return true;
}

/* Writes the peer of `fd` as nginx does. Unlike getpeername, SO_PEERNAME answers while connecting.
 */
static size_t format_peer(int fd, char *out, size_t size)
{
    union {
        struct sockaddr any;
        struct sockaddr_in in;
        struct sockaddr_in6 in6;
        struct sockaddr_un local;
    } peer = {0};
    socklen_t length = sizeof(peer);
    char host[INET6_ADDRSTRLEN];

    if (getsockname(fd, &peer.any, &length) != 0) {
        return 0;
    }
    if (peer.any.sa_family == AF_UNIX) {
        length = sizeof(peer.local) - 1;
        return getpeername(fd, &peer.any, &length) == 0 && peer.local.sun_path[0] != '\0'
                   ? apr_snprintf(out, size, "unix:%s", peer.local.sun_path)
                   : 0;
    }
    bool is_6 = peer.any.sa_family == AF_INET6;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &peer, &length) != 0 ||
        !inet_ntop(peer.any.sa_family, is_6 ? (void *)&peer.in6.sin6_addr : &peer.in.sin_addr, host,
                   sizeof(host))) {
        return 0;
    }
    return apr_snprintf(out, size, is_6 ? "[%s]:%d" : "%s:%d", host,
                        ntohs(is_6 ? peer.in6.sin6_port : peer.in.sin_port));
}

/* Every scheme leaves one of these behind once it has read the response's header. */
static bool has_answer(const request_rec *r, const char *first_content_type)
{
    return r->status_line != NULL || r->content_type != first_content_type || r->sent_bodyct ||
           r->bytes_sent > 0;
}

/* Returns the step of an exchange with an upstream, or NULL if `call` is no part of it. */
static const char *upstream_step(const prof_blocked_call *call, bool polls, bool is_answered)
{
    if (find(call, ACQUIRING)) {
        return "waiting for a free connection";
    }
    if (find(call, RESOLVING)) {
        return "resolving";
    }
    if (find(call, CONNECTING)) {
        return "connecting";
    }
    if (!polls) {
        return find(call, TUNNEL) ? "tunnel" : NULL;
    }
    /* OpenSSL enters its handshake by tail calls, which leave no exported function on the stack. */
    if (find(call, TLS_TRANSPORT) && !find(call, TLS_DATA)) {
        return "TLS handshake";
    }
    if (call->polls_for_writing) {
        return "sending the request";
    }
    return is_answered && !find(call, HEADER_LINE) ? "body" : "first byte";
}

static bool name_upstream(prof_blocked_call *call, const profiler_handled *handled, bool polls,
                          prof_request_state *state)
{
    request_rec r;
    const char *step = profiler_copy_request(handled->request, &r)
                           ? upstream_step(call, polls, has_answer(&r, handled->content_type))
                           : NULL;

    if (step == NULL) {
        return false;
    }
    /* The peers of a forward proxy are its clients' choice. */
    size_t length = polls && r.proxyreq != PROXYREQ_PROXY
                        ? format_peer(call->polled_fd, call->detail, sizeof(call->detail))
                        : 0;
    prof_state_add(state, (prof_state_step){
                              .text = "upstream", .detail = call->detail, .detail_length = length});
    return add(state, step);
}

bool profiler_name_wait(prof_blocked_call *call, prof_request_state *state)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    profiler_thread thread;

    pthread_once(&once, find_functions);
    if (prof_thread_peek(call->thread_index, &profiler_own_thread, &thread, sizeof(thread)) <= 0) {
        return false;
    }
    size_t poller = call->polled_fd >= 0 ? find(call, POLLER) : 0;
    bool polls = poller != 0 && poller <= DEEPEST_POLLER;

    if (polls && call->polled_fd == thread.socket) {
        return add(state, call->polls_for_writing ? PROFILER_SENDING : "reading the request body");
    }
    if (thread.socket < 0 && find(call, STREAM_INPUT)) {
        return add(state, "reading the request body");
    }
    if (thread.socket < 0 && call->is_lock && find(call, STREAM_OUTPUT)) {
        return add(state, PROFILER_SENDING);
    }
    size_t subrequest = find(call, SUBREQUEST);
    size_t upstream = find(call, UPSTREAM);

    if (subrequest != 0) {
        add(state, "subrequest");
    }
    return upstream != 0 && (subrequest == 0 || upstream < subrequest) &&
           name_upstream(call, &thread.handled[subrequest != 0], polls, state);
}
