/*
 * What a request's Lua code is waiting for. lua-nginx-module installs no header for its structures,
 * so these mirror how they have begun since 0.10.19. Each is believed only if it points back to the
 * request or the coroutine that led to it.
 */

#include "ngx_http_profiler.h"

#include <ngx_thread_pool.h>


/* How many of a request's coroutines are searched for one that waits. */
#define NGX_HTTP_PROFILER_COROUTINES 128

#define ngx_http_profiler_lua_read(address, out)                                                   \
    ngx_http_profiler_read(&ngx_http_profiler_loop, address, out)


/* ngx_http_lua_co_ctx_t */
typedef struct {
    void *data;
    void *co;
    void *parent;
    void *zombies;
    void *next_zombie;
    void *cleanup; /* of the operation that it waits for */
    void *subrequests[4];
    unsigned counts[2];

    /* The event for sleeps is here or, with more counts, one word further. */
    void *rest[1 + (sizeof(ngx_event_t) + sizeof(ngx_queue_t)) / sizeof(void *)];
} ngx_http_profiler_coroutine_t;


/* ngx_http_lua_ctx_t */
typedef struct {
    void *vm_state;
    ngx_http_request_t *request;
    void *resume_handler;
    ngx_http_profiler_coroutine_t *current;
    ngx_list_t *others;
    ngx_http_profiler_coroutine_t entry;
} ngx_http_profiler_lua_ctx_t;


/* ngx_http_lua_socket_tcp_upstream_t */
typedef struct {
    void *unused[8];
    ngx_http_request_t *request;
    ngx_peer_connection_t peer;
} ngx_http_profiler_tcp_socket_t;


/* ngx_http_lua_socket_udp_upstream_t */
typedef struct {
    void *unused[4];
    ngx_http_request_t *request;
    ngx_connection_t *connection;
} ngx_http_profiler_udp_socket_t;


/* Finds a coroutine that waits for an operation, the last to run if that does, and copies it. */
static void *
ngx_http_profiler_waiting_coroutine(const ngx_http_profiler_lua_ctx_t *ctx,
                                    ngx_http_profiler_coroutine_t *co)
{
    ngx_list_t list;
    ngx_uint_t i, n = 0;
    u_char *each;

    if (ngx_http_profiler_lua_read(ctx->current, co) && co->cleanup != NULL) {
        return ctx->current;
    }

    if (ctx->entry.cleanup != NULL) {
        *co = ctx->entry;
        return (void *) &ctx->entry;
    }

    if (!ngx_http_profiler_lua_read(ctx->others, &list) || list.pool != ctx->request->pool) {
        return NULL;
    }

    do {
        for (i = 0; i < list.part.nelts; i++) {
            each = (u_char *) list.part.elts + i * list.size;

            if (n++ == NGX_HTTP_PROFILER_COROUTINES || !ngx_http_profiler_lua_read(each, co)) {
                return NULL;
            }

            if (co->cleanup != NULL) {
                return each;
            }
        }

    } while (ngx_http_profiler_lua_read(list.part.next, &list.part));

    return NULL;
}


/* A sleep and a wait for a semaphore share one timer. `co` is a copy of `address`. */
static ngx_flag_t
ngx_http_profiler_sleep_state(const ngx_http_request_t *r, const ngx_http_profiler_coroutine_t *co,
                              const void *address, prof_request_state *state)
{
    size_t offset = offsetof(ngx_http_profiler_coroutine_t, rest);
    ngx_queue_t next;
    struct {
        ngx_event_t event;
        ngx_queue_t queue;
    } sleep;

    offset += co->rest[0] == address ? 0 : sizeof(void *);
    ngx_memcpy(&sleep, (const u_char *) co + offset, sizeof(sleep));

    if (sleep.event.data != address || !(sleep.event.timer_set || sleep.event.posted)) {
        return 0;
    }

    if (co->data == r) {
        ngx_http_profiler_add_step(state, "ngx.sleep", NULL);

    } else if (ngx_http_profiler_lua_read(sleep.queue.next, &next) &&
               (uintptr_t) next.prev == (uintptr_t) address + offset + sizeof(ngx_event_t)) {
        ngx_http_profiler_add_step(state, "semaphore", NULL);

    } else {
        return 0;
    }

    ngx_http_profiler_await_timer(state, &sleep.event);

    return 1;
}


/* A connection from the pool has no address but in the kernel, and a new one none there yet. */
static void
ngx_http_profiler_add_peer(const ngx_connection_t *c, const ngx_peer_connection_t *peer,
                           prof_request_state *state)
{
    static u_char text[NGX_SOCKADDR_STRLEN];

    ngx_str_t name = {0, text};
    ngx_sockaddr_t address;
    socklen_t length = sizeof(address);
    ngx_flag_t connected = getpeername(c->fd, &address.sockaddr, &length) == 0;
    ngx_flag_t writing = !connected || (c->write->timer_set && !c->write->ready);

    if (!connected) {
        length = peer != NULL ? peer->socklen : 0;
    }

    if (length != 0 && length <= sizeof(address) &&
        (connected || prof_held_read(&ngx_http_profiler_loop, peer->sockaddr, &address, length))) {
        name.len = ngx_sock_ntop(&address.sockaddr, length, text, sizeof(text), 1);
    }

    ngx_http_profiler_add_step(state, "cosocket", &name);

    if (!connected) {
        ngx_http_profiler_add_step(state, "connecting", NULL);

    } else if (ngx_http_profiler_has_tls(c) && c->recv == ngx_recv) {
        ngx_http_profiler_add_step(state, "TLS handshake", NULL);

    } else if (writing) {
        ngx_http_profiler_add_step(state, "sending", NULL);
    }

    ngx_http_profiler_await(state, c, writing);
}


static ngx_flag_t
ngx_http_profiler_socket_state(const ngx_http_request_t *r, const void *data,
                               prof_request_state *state)
{
    ngx_http_profiler_tcp_socket_t tcp;
    ngx_http_profiler_udp_socket_t udp;
    ngx_peer_connection_t *peer = NULL;
    ngx_connection_t *c;

    if (ngx_http_profiler_lua_read(data, &tcp) && tcp.request == r) {
        peer = &tcp.peer;
        c = peer->connection;

    } else if (ngx_http_profiler_lua_read(data, &udp) && udp.request == r) {
        c = udp.connection;

    } else {
        return 0;
    }

    if (c == NULL) {
        ngx_http_profiler_add_step(state, "cosocket", NULL);
        ngx_http_profiler_add_step(state, "resolving", NULL);
        return 1;
    }

    if (c == r->connection) {
        /* ngx.req.socket() */
        ngx_http_profiler_await_client(
            state, r, c->write->timer_set ? "sending to the client" : "reading the request body",
            c->write->timer_set);
        return 1;
    }

    if (ngx_http_profiler_connection_at((uintptr_t) c) != c || c->data != data) {
        return 0;
    }

    ngx_http_profiler_add_peer(c, peer, state);

    return 1;
}


/* ngx.run_worker_thread's data follows its task, and is also the data of that task's event. */
static ngx_flag_t
ngx_http_profiler_thread_state(const ngx_http_request_t *r, const void *data,
                               prof_request_state *state)
{
    ngx_thread_task_t task;

    if (!ngx_http_profiler_lua_read((void *) ((uintptr_t) data - sizeof(task)), &task) ||
        task.ctx != data || task.event.data != data || !task.event.active) {
        return 0;
    }

    ngx_http_profiler_task_state(r, NULL, &task, state);

    return 1;
}


ngx_flag_t
ngx_http_profiler_lua_state(const ngx_http_request_t *r, prof_request_state *state)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_profiler_coroutine_t co;
    ngx_http_profiler_lua_ctx_t *ctx;
    void *address;

    pmcf = ngx_http_get_module_main_conf(r, ngx_http_profiler_module);
    ctx = pmcf->lua != NULL ? r->ctx[pmcf->lua->ctx_index] : NULL;

    /* an empty list of zombies ends at its own head */
    if (ctx == NULL || ctx->request != r ||
        (ctx->entry.zombies == NULL && ctx->entry.next_zombie != &ctx->entry.zombies)) {
        return 0;
    }

    address = ngx_http_profiler_waiting_coroutine(ctx, &co);

    if (address == NULL) {
        return 0;
    }

    state->script = (uintptr_t) co.co;

    /* with the request as data, it sleeps, flushes or reads the body */
    return ngx_http_profiler_sleep_state(r, &co, address, state) ||
           (co.data != r && (ngx_http_profiler_socket_state(r, co.data, state) ||
                             ngx_http_profiler_thread_state(r, co.data, state)));
}
