/*
 * Finds whose work a sample is from the pointers that its stack holds, so that events cost nothing.
 * A function that works on a request or a connection keeps it in a register across its calls.
 *
 * All of this may run in a signal handler, or in another thread, at any instruction of nginx's. It
 * reads nginx's arrays of connections and events directly, and follows no pointer in them but
 * through prof_held_read.
 */

#include "ngx_http_profiler.h"


/* Not c->read or c->write: ngx_get_connection() zeroes them for a moment. */
#define ngx_http_profiler_event(c, events)                                                         \
    (&ngx_http_profiler_arrays.events[(c) -ngx_http_profiler_arrays.connections])

/* Set in the number that stands for a connection which is still being accepted. */
#define NGX_HTTP_PROFILER_UNNUMBERED ((uint64_t) 1 << 63)


typedef enum {
    ngx_http_profiler_unknown,  /* go on looking */
    ngx_http_profiler_listener, /* an HTTP listener is accepting */
    ngx_http_profiler_client,   /* an HTTP connection; the stack may hold one of its streams */
    ngx_http_profiler_unheld,   /* with a request that the stack does not hold */
    ngx_http_profiler_certain,
} ngx_http_profiler_found_t;


/* The worker's own: without a master, a reload makes a cycle that has none. */
static struct {
    ngx_connection_t *connections;
    ngx_event_t *read_events;
    ngx_event_t *write_events;
    ngx_uint_t n;
    ngx_uint_t workers;
} ngx_http_profiler_arrays;

/* What the last sample in accept() expected of the new connection. */
ngx_connection_t *volatile ngx_http_profiler_accepting;
static ngx_atomic_uint_t ngx_http_profiler_least_number;


void
ngx_http_profiler_init_stack(ngx_cycle_t *cycle)
{
    ngx_core_conf_t *ccf = (ngx_core_conf_t *) ngx_get_conf(cycle->conf_ctx, ngx_core_module);

    ngx_http_profiler_arrays.connections = cycle->connections;
    ngx_http_profiler_arrays.read_events = cycle->read_events;
    ngx_http_profiler_arrays.write_events = cycle->write_events;
    ngx_http_profiler_arrays.workers = ccf->worker_processes;
    ngx_memory_barrier();
    ngx_http_profiler_arrays.n = cycle->connection_n;
}


/* Element `index` of the worker's connections, or NULL beyond the last. */
ngx_connection_t *
ngx_http_profiler_connection_number(size_t index)
{
    return index < ngx_http_profiler_arrays.n ? &ngx_http_profiler_arrays.connections[index] : NULL;
}


static ngx_connection_t *
ngx_http_profiler_element(uintptr_t pointer, const void *array, size_t size)
{
    uintptr_t offset = pointer - (uintptr_t) array;

    return offset < ngx_http_profiler_arrays.n * size && offset % size == 0
               ? &ngx_http_profiler_arrays.connections[offset / size]
               : NULL;
}


/* The connection that `pointer` points to, or to one of whose events. */
ngx_connection_t *
ngx_http_profiler_connection_at(uintptr_t pointer)
{
    ngx_connection_t *c;

    c = ngx_http_profiler_element(pointer, ngx_http_profiler_arrays.connections, sizeof(*c));

    if (c == NULL) {
        c = ngx_http_profiler_element(pointer, ngx_http_profiler_arrays.read_events,
                                      sizeof(ngx_event_t));
    }

    if (c == NULL) {
        c = ngx_http_profiler_element(pointer, ngx_http_profiler_arrays.write_events,
                                      sizeof(ngx_event_t));
    }

    return c;
}


/* The index at which `held` first has `pointer`, or its count. */
static size_t
ngx_http_profiler_first_held(const prof_held *held, uintptr_t pointer)
{
    size_t i = 0;

    while (i < held->count && held->pointers[i] != pointer) {
        i++;
    }

    return i;
}


static ngx_flag_t
ngx_http_profiler_holds(const prof_held *held, const void *pointer)
{
    return ngx_http_profiler_first_held(held, (uintptr_t) pointer) < held->count;
}


/* As ngx_http_profiler_number_of, for a connection that may be changing. */
static uint64_t
ngx_http_profiler_read_number(const prof_held *held, const ngx_connection_t *c)
{
#if (NGX_HTTP_PROFILER_QUIC)
    ngx_connection_t *parent;

    if (c->quic != NULL && ngx_http_profiler_read_member(held, c->quic, parent, &parent) &&
        (parent = ngx_http_profiler_connection_at((uintptr_t) parent)) != NULL) {
        return parent->number;
    }
#endif

    return c->number;
}


/* False unless `pointer` is a request that its log's context still names. `ctx` gets that. */
static ngx_flag_t
ngx_http_profiler_read_request(const prof_held *held, const void *pointer, prof_work *work,
                               ngx_http_log_ctx_t *ctx)
{
    ngx_http_profiler_loc_conf_t *plcf, *self;
    ngx_http_request_t r;
    ngx_connection_t c;
    void *data;

    if (!prof_memory_holds((uintptr_t) pointer, NGX_HTTP_MODULE) ||
        !ngx_http_profiler_read(held, pointer, &r) ||
        !ngx_http_profiler_read(held, r.connection, &c) ||
        !ngx_http_profiler_read_member(held, c.log, data, &data) ||
        !ngx_http_profiler_read(held, data, ctx) || ctx->request != r.main ||
        ctx->connection != r.connection ||
        !ngx_http_profiler_read_element(held, r.loc_conf, ngx_http_profiler_module.ctx_index,
                                        &plcf) ||
        !ngx_http_profiler_read_member(held, plcf, self, &self) || self != plcf) {
        return 0;
    }

    if (plcf->location.text != NULL) {
        *work = (prof_work){.label = ngx_http_profiler_label(plcf)};

    } else {
        *work = (prof_work){.connection = ngx_http_profiler_read_number(held, &c)};
    }

    work->request = r.main;
    ngx_http_profiler_name_request(held, &r);

    return 1;
}


/* Lua runs a timer on a connection with no socket. Those for its hooks in a handshake have TLS. */
static ngx_flag_t
ngx_http_profiler_is_lua_timer(const prof_held *held, const void *pointer, prof_work *work)
{
    static prof_name name = {.text = "[lua timer]"};

    ngx_connection_t *c = ngx_http_profiler_connection_at((uintptr_t) pointer);
    void *data;

    if (c != pointer || c == NULL || c->fd != (ngx_socket_t) -1 ||
        ngx_http_profiler_event(c, read_events)->closed || ngx_http_profiler_has_tls(c) ||
        !ngx_http_profiler_read_member(held, c->log, data, &data) || data != c) {
        return 0;
    }

    *work = (prof_work){.label = prof_label_of_new_names(NULL, &name)};

    return 1;
}


/* The logs of upstreams, cosockets and a request's timers are all the client's. */
static ngx_http_profiler_found_t
ngx_http_profiler_follow_log(const prof_held *held, const ngx_log_t *log, prof_work *work)
{
    ngx_http_log_ctx_t ctx;
    ngx_connection_t *c;
    void *data;

    if (!ngx_http_profiler_read_member(held, log, data, &data) ||
        !ngx_http_profiler_read(held, data, &ctx)) {
        return ngx_http_profiler_unknown;
    }

    if (ctx.request != NULL &&
        ngx_http_profiler_read_request(held, ctx.current_request, work, &ctx)) {
        return ngx_http_profiler_holds(held, ctx.current_request) ? ngx_http_profiler_certain
                                                                  : ngx_http_profiler_unheld;
    }

    if (ngx_http_profiler_is_lua_timer(held, data, work)) {
        return ngx_http_profiler_certain;
    }

    c = ngx_http_profiler_connection_at((uintptr_t) ngx_stream_profiler_client(held, data));

    if (c != NULL) {
        *work = (prof_work){.label = ngx_stream_profiler_label(c->listening)};
        return ngx_http_profiler_certain;
    }

    return ngx_http_profiler_unknown;
}


static ngx_http_profiler_found_t
ngx_http_profiler_follow_connection(const prof_held *held, ngx_connection_t *c, prof_work *work)
{
    ngx_connection_handler_pt handler = NULL;
    ngx_http_profiler_found_t found;

    ngx_http_profiler_name(ngx_http_profiler_event(c, read_events)->handler, "event", "handler");
    ngx_http_profiler_name(ngx_http_profiler_event(c, write_events)->handler, "event", "handler");

    if (c->fd == (ngx_socket_t) -1 && !ngx_http_profiler_event(c, read_events)->closed) {
        /* it stands in for a connection, which may be further out */
        return ngx_http_profiler_is_lua_timer(held, c, work) ? ngx_http_profiler_certain
                                                             : ngx_http_profiler_unknown;
    }

    if (c->listening != NULL &&
        ngx_http_profiler_read_member(held, c->listening, handler, &handler) &&
        handler != ngx_http_init_connection) {
        *work = (prof_work){.label = ngx_stream_profiler_label(c->listening)};
        return ngx_http_profiler_certain;
    }

    if (ngx_http_profiler_event(c, read_events)->accept) {
        /* which connection a datagram is for is not known yet */
        return c->type == SOCK_STREAM ? ngx_http_profiler_listener : ngx_http_profiler_unknown;
    }

    /* a connection that is closed keeps its number, but its log is gone */
    found = c->fd != (ngx_socket_t) -1 ? ngx_http_profiler_follow_log(held, c->log, work)
                                       : ngx_http_profiler_unknown;

    if (found != ngx_http_profiler_unknown || handler == NULL || c->number == 0) {
        return found;
    }

    *work = (prof_work){.connection = ngx_http_profiler_read_number(held, c)};

    return c->requests == 0 ? ngx_http_profiler_certain : ngx_http_profiler_client;
}


/*
 * For HTTP/2 streams, whose connections are in no array, and for requests that were resumed by an
 * event of nobody's. Filters hold a subrequest's parent too, so the log's word counts first.
 */
static ngx_flag_t
ngx_http_profiler_find_request(const prof_held *held, prof_work *work)
{
    ngx_http_log_ctx_t ctx;
    size_t i;

    for (i = 0; i < held->count; i++) {

        /* each try is a system call */
        if (ngx_http_profiler_first_held(held, held->pointers[i]) < i ||
            ngx_http_profiler_connection_at(held->pointers[i]) != NULL) {
            continue;
        }

        if (ngx_http_profiler_read_request(held, (void *) held->pointers[i], work, &ctx)) {

            if (held->pointers[i] != (uintptr_t) ctx.current_request &&
                ngx_http_profiler_holds(held, ctx.current_request)) {
                (void) ngx_http_profiler_read_request(held, ctx.current_request, work, &ctx);
            }

            return 1;
        }
    }

    return 0;
}


/* Waiting for events is charged to one of those that ended the wait. */
static ngx_connection_t *
ngx_http_profiler_waker(const prof_held *held)
{
#if (NGX_HAVE_EPOLL)
    static ngx_uint_t turn;

    struct epoll_event *list = (struct epoll_event *) held->call_argument;
    struct epoll_event event;

    if (held->call_result > 0 && held->call_result <= (intptr_t) ngx_http_profiler_arrays.n &&
        ngx_http_profiler_read_element(held, list, turn++ % held->call_result, &event)) {
        return ngx_http_profiler_connection_at((uintptr_t) event.data.ptr & ~(uintptr_t) 1);
    }
#endif

    return NULL;
}


void
ngx_http_profiler_finish_accept(void)
{
    ngx_connection_t *c = ngx_http_profiler_accepting;
    ngx_atomic_uint_t least = ngx_http_profiler_least_number;

    ngx_http_profiler_accepting = NULL;

    /* each other worker may have taken a number first */
    if (c != NULL && c->number - least < ngx_http_profiler_arrays.workers) {
        prof_label_move_pending(NGX_HTTP_PROFILER_UNNUMBERED | least, c->number);
    }
}


/* The new connection is the first that is free, unless the stack already holds it. */
static uint64_t
ngx_http_profiler_begin_accept(const prof_held *held)
{
    ngx_connection_t *c, *accepted = ngx_cycle->free_connections;
    size_t i;

    for (i = 0; i < held->count; i++) {
        c = ngx_http_profiler_connection_at(held->pointers[i]);

        if (c != NULL && c->number == 0 && c->fd != (ngx_socket_t) -1 &&
            !ngx_http_profiler_event(c, read_events)->accept) {
            accepted = c;
        }
    }

    ngx_http_profiler_finish_accept();
    ngx_http_profiler_least_number = *ngx_connection_counter;
    ngx_http_profiler_accepting = accepted;

    return NGX_HTTP_PROFILER_UNNUMBERED | ngx_http_profiler_least_number;
}


static ngx_flag_t
ngx_http_profiler_find_task(const prof_held *held, prof_work *work)
{
    ngx_http_request_t *r = ngx_http_profiler_request_of_task(held);
    ngx_http_log_ctx_t ctx;
    ngx_connection_t *c;

    return r != NULL && (ngx_http_profiler_read_request(held, r, work, &ctx) ||
                         (ngx_http_profiler_read_member(held, r, connection, &c) &&
                          ngx_http_profiler_is_lua_timer(held, c, work)));
}


bool
ngx_http_profiler_find_work(const prof_held *held, prof_work *work)
{
    ngx_http_profiler_found_t found, best = ngx_http_profiler_unknown;
    ngx_connection_t *c, *followed = NULL;
    prof_work each;
    size_t i;

    if (held->holder == PROF_HELD_BY_THREAD) {
        return ngx_http_profiler_find_task(held, work);
    }

    for (i = 0; i < held->count && best < ngx_http_profiler_unheld; i++) {
        c = ngx_http_profiler_connection_at(held->pointers[i]);

        if (c != NULL && c != followed) {
            followed = c;
            each = (prof_work){0};
            found = ngx_http_profiler_follow_connection(held, c, &each);

            if (found > best) {
                best = found;
                *work = each;
            }
        }
    }

    if (best == ngx_http_profiler_certain ||
        (best != ngx_http_profiler_listener && ngx_http_profiler_find_request(held, work))) {
        return true;
    }

    c = followed != NULL ? NULL : ngx_http_profiler_waker(held);

    if (c != NULL) {
        best = ngx_http_profiler_follow_connection(held, c, work);
    }

    if (best == ngx_http_profiler_listener && held->holder == PROF_HELD_BY_LOOP) {
        work->connection = ngx_http_profiler_begin_accept(held);
    }

    return followed != NULL;
}


prof_work
ngx_http_profiler_work_of_event(ngx_event_t *ev)
{
    ngx_connection_t *c = ngx_http_profiler_connection_at((uintptr_t) ev);
    prof_work work = {0};

    if (c != NULL) {
        (void) ngx_http_profiler_follow_connection(&ngx_http_profiler_loop, c, &work);

    } else if (ev->log != NULL) {
        (void) ngx_http_profiler_follow_log(&ngx_http_profiler_loop, ev->log, &work);
    }

    return work;
}
