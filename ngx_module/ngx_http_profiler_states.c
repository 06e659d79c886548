/*
 * Says what a request is waiting for, from what nginx itself keeps. This runs between the event
 * loop's handlers, so nothing changes meanwhile, and it writes nothing of the server's.
 */

#include "ngx_http_profiler.h"


/* How far a list of cleanups is searched for a subrequest. */
#define NGX_HTTP_PROFILER_CLEANUPS 32


/* An element of limit_req's configuration, which begins with an array of them. */
typedef struct {
    ngx_shm_zone_t *zone;
    ngx_uint_t burst;
    ngx_uint_t delay; /* "nodelay" before 1.15.7 */
} ngx_http_profiler_limit_t;


const prof_held ngx_http_profiler_loop = {.holder = PROF_HELD_BY_LOOP};


void
ngx_http_profiler_await_timer(prof_request_state *state, const ngx_event_t *ev)
{
    struct timespec now;

    if (ev->posted) {
        state->due_in_ns = -1;

    } else if (ev->timer_set && clock_gettime(CLOCK_MONOTONIC, &now) == 0) {
        /* not ngx_current_msec, which is as old as this turn of the loop */
        ngx_msec_t now_ms = now.tv_sec * (ngx_msec_t) 1000 + now.tv_nsec / 1000000;
        int64_t ms = (ngx_msec_int_t) (ev->timer.key - now_ms);

        state->due_in_ns = (ms * 1000000 - now.tv_nsec % 1000000) | 1; /* never 0 */
    }
}


void
ngx_http_profiler_await(prof_request_state *state, const ngx_connection_t *c, ngx_flag_t writing)
{
    state->awaited_fd = c->fd;
    state->awaits_writing = writing;
    ngx_http_profiler_await_timer(state, writing ? c->write : c->read);
}


void
ngx_http_profiler_await_client(prof_request_state *state, const ngx_http_request_t *r,
                               const char *text, ngx_flag_t writing)
{
    ngx_http_profiler_add_step(state, text, NULL);
    ngx_http_profiler_await(state, r->connection, writing);

    if (r->http_version >= NGX_HTTP_VERSION_20) {
        /* the socket is shared, and tells nothing of one stream */
        state->awaited_fd = -1;
    }
}


static ngx_http_phase_handler_t *
ngx_http_profiler_phase(const ngx_http_request_t *r)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_get_module_main_conf(r, ngx_http_core_module);

    return &cmcf->phase_engine.handlers[r->phase_handler];
}


/* Whether the phase handler at which `r` has stopped is of the module `name`. */
static ngx_module_t *
ngx_http_profiler_stopped_in(const ngx_http_request_t *r, const char *name)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_profiler_hook_t *hook;
    uintptr_t handler = (uintptr_t) ngx_http_profiler_phase(r)->handler;
    ngx_uint_t i;

    pmcf = ngx_http_get_module_main_conf(r, ngx_http_profiler_module);
    hook = pmcf->hooks->elts;

    for (i = 0; i < pmcf->hooks->nelts; i++) {
        if (hook[i].function == handler) {
            return ngx_strcmp(hook[i].module->name, name) == 0 ? hook[i].module : NULL;
        }
    }

    return NULL;
}


/* nginx does not keep which zone gave the delay, so this names each that can give one. */
static ngx_flag_t
ngx_http_profiler_limit_req_state(const ngx_http_request_t *r, prof_request_state *state)
{
    static u_char text[128];

    ngx_http_profiler_limit_t limit;
    ngx_shm_zone_t zone;
    ngx_module_t *module;
    ngx_array_t *limits;
    ngx_uint_t i;
    u_char *end = text;

    module = r->connection->write->delayed
                 ? ngx_http_profiler_stopped_in(r, "ngx_http_limit_req_module")
                 : NULL;

    /* an error page from this module may be sent under "limit_rate" */
    if (module == NULL || r->header_sent) {
        return 0;
    }

    limits = r->loc_conf[module->ctx_index];

    for (i = 0; limits->size == sizeof(limit) && i < limits->nelts; i++) {

        if (!ngx_http_profiler_read_element(
                &ngx_http_profiler_loop, (ngx_http_profiler_limit_t *) limits->elts, i, &limit) ||
            !ngx_http_profiler_read(&ngx_http_profiler_loop, limit.zone, &zone) ||
            zone.tag != module) {
            break;
        }

        if (limit.delay < limit.burst && (nginx_version >= 1015007 || limit.delay == 0)) {
            end = ngx_slprintf(end, text + sizeof(text), end == text ? "zone=%V" : " or %V",
                               &zone.shm.name);
        }
    }

    ngx_http_profiler_add_step(state, "limit_req", &(ngx_str_t){end - text, text});
    ngx_http_profiler_await_timer(state, r->connection->write);

    return 1;
}


static ngx_flag_t
ngx_http_profiler_cache_state(const ngx_http_request_t *r, prof_request_state *state)
{
#if (NGX_HTTP_CACHE)
    if (r->cache != NULL && r->cache->waiting) {
        ngx_http_profiler_add_step(state, "cache lock", &r->cache->file_cache->shm_zone->shm.name);
        ngx_http_profiler_await_timer(state, &r->cache->wait_event);
        return 1;
    }
#endif

    return 0;
}


/* Whether output is held up, or the body has yet to come. */
static ngx_flag_t
ngx_http_profiler_client_state(const ngx_http_request_t *r, prof_request_state *state)
{
    ngx_connection_t *c = r->connection;

    if (c->write->delayed && r->main->header_sent && r->main->limit_rate != 0) {
        ngx_http_profiler_add_step(state, "sending to the client", NULL);
        ngx_http_profiler_add_step(state, "limit_rate", NULL);
        ngx_http_profiler_await_timer(state, c->write);
        return 1;
    }

    /* "sendfile_max_chunk" posts the event, or in old versions delays it */
    if (c->buffered && (!c->write->ready || c->write->posted || c->write->delayed)) {
        ngx_http_profiler_await_client(state, r, "sending to the client", 1);
        return 1;
    }

    if (r->request_body != NULL && r->request_body->rest != 0 && c->read->timer_set &&
        !r->header_sent) {
        ngx_http_profiler_await_client(state, r, "reading the request body", 0);
        return 1;
    }

    return 0;
}


static ngx_flag_t
ngx_http_profiler_upstream_state(const ngx_http_request_t *r, prof_request_state *state)
{
    ngx_http_upstream_t *u = r->upstream;
    ngx_connection_t *c;

    if (u == NULL || u->cleanup == NULL) {
        return 0;
    }

    if (u->resolved != NULL && u->resolved->ctx != NULL) {
        /* not its name, which is a variable's value and may be the client's choice */
        ngx_http_profiler_add_step(state, "upstream", NULL);
        ngx_http_profiler_add_step(state, "resolving", NULL);
        return 1;
    }

    c = u->peer.connection;

    if (c == NULL) {
        return 0;
    }

    /* unless it is the upstream that does not read, a client that lags holds everything up */
    if (u->request_sent && !c->write->timer_set && ngx_http_profiler_client_state(r, state)) {
        return 1;
    }

    ngx_http_profiler_add_step(state, "upstream", u->peer.name);

    if (!u->request_sent && !ngx_http_profiler_has_tls(c)) {
        ngx_http_profiler_add_step(state, "connecting", NULL);
        ngx_http_profiler_await(state, c, 1);

    } else if (!u->request_sent) {
        ngx_http_profiler_add_step(state, "TLS handshake", NULL);
        ngx_http_profiler_await(state, c, !c->write->ready);

    } else if (u->header_sent && c->read->delayed) {
        ngx_http_profiler_add_step(state, "body", NULL);
        ngx_http_profiler_add_step(state, "limit_rate", NULL);
        ngx_http_profiler_await_timer(state, c->read);

    } else if (u->header_sent) {
        ngx_http_profiler_add_step(state, "body", NULL);
        ngx_http_profiler_await(state, c, 0);

    } else if (!u->request_body_sent) {
        /* if the socket is ready, gRPC waits for its window */
        ngx_http_profiler_add_step(state, "sending the request", NULL);
        ngx_http_profiler_await(state, c, !c->write->ready);

    } else {
        ngx_http_profiler_add_step(state, "first byte", NULL);
        ngx_http_profiler_add_step(state, u->peer.cached ? "kept alive" : "new connection", NULL);
        ngx_http_profiler_await(state, c, 0);
    }

    return 1;
}


/* The state of `r` itself, if it is a known one. */
static ngx_flag_t
ngx_http_profiler_own_state(const ngx_http_request_t *r, prof_request_state *state)
{
    if (r->aio) {
        ngx_http_profiler_file_state(r, state);
        return 1;
    }

    return ngx_http_profiler_limit_req_state(r, state) || ngx_http_profiler_cache_state(r, state) ||
           ngx_http_profiler_upstream_state(r, state) || ngx_http_profiler_lua_state(r, state) ||
           ngx_http_profiler_client_state(r, state);
}


/* Returns `pointer`, which may be anything, if it is a subrequest that `r` waits for. */
static ngx_http_request_t *
ngx_http_profiler_awaited(const ngx_http_request_t *r, void *pointer)
{
    ngx_http_request_t *sr = pointer, *main, *each;

    if (sr == r || sr == NULL || !prof_memory_holds((uintptr_t) sr, NGX_HTTP_MODULE) ||
        !ngx_http_profiler_read_member(&ngx_http_profiler_loop, sr, main, &main) ||
        main != r->main || sr->done) {
        return NULL;
    }

    for (each = sr; each != r; each = each->parent) {

        /* a mirror holds only a request that is answered; njs awaits its own, in memory */
        if (each == NULL || (each->background && !each->subrequest_in_memory && !r->done)) {
            return NULL;
        }
    }

    return sr;
}


/* A cleanup's data is an upstream's request, or Lua's context, whose second word is its request. */
static ngx_http_request_t *
ngx_http_profiler_awaited_owner(const ngx_http_request_t *r, void **data)
{
    ngx_http_request_t *sr = ngx_http_profiler_awaited(r, data);
    void *second;

    return sr == NULL && ngx_http_profiler_read_element(&ngx_http_profiler_loop, data, 1, &second)
               ? ngx_http_profiler_awaited(r, second)
               : sr;
}


/* nginx lists no subrequest that sends nothing to the client, as those of Lua, njs and mirrors. */
static ngx_http_request_t *
ngx_http_profiler_find_subrequest(const ngx_http_request_t *r)
{
    ngx_http_log_ctx_t *ctx = r->connection->log->data;
    ngx_http_request_t *sr = ngx_http_profiler_awaited(r, ctx->current_request);
    ngx_http_cleanup_t *cln = r->main->cleanup;
    ngx_pool_cleanup_t *pcln = r->pool->cleanup;
    ngx_uint_t n;

    for (n = 0; sr == NULL && cln != NULL && n < NGX_HTTP_PROFILER_CLEANUPS; n++, cln = cln->next) {
        sr = cln->handler != NULL ? ngx_http_profiler_awaited_owner(r, cln->data) : NULL;
    }

    for (; sr == NULL && pcln != NULL && n < NGX_HTTP_PROFILER_CLEANUPS; n++, pcln = pcln->next) {
        sr = pcln->handler != NULL ? ngx_http_profiler_awaited_owner(r, pcln->data) : NULL;
    }

    return sr;
}


/* Adds a step for `sr`, and first for each subrequest between that and `r`. */
static void
ngx_http_profiler_add_subrequests(const ngx_http_request_t *r, const ngx_http_request_t *sr,
                                  prof_request_state *state)
{
    ngx_http_profiler_loc_conf_t *plcf;
    ngx_str_t name = ngx_null_string;

    if (sr == r) {
        return;
    }

    ngx_http_profiler_add_subrequests(r, sr->parent, state);

    /* leave room for the innermost one's state */
    if (state->depth + 3 >= PROF_MAX_STEPS) {
        return;
    }

    plcf = ngx_http_get_module_loc_conf(sr, ngx_http_profiler_module);

    if (plcf->location.text != NULL) {
        name = (ngx_str_t){ngx_strlen(plcf->location.text), (u_char *) plcf->location.text};
    }

    ngx_http_profiler_add_step(
        state,
        !sr->background && ngx_http_profiler_stopped_in(sr->parent, "ngx_http_auth_request_module")
            ? "auth_request"
            : "subrequest",
        &name);
}


/* Names the handler that has the request, and the one that it has set to be resumed by. */
static void
ngx_http_profiler_add_handlers(const ngx_http_request_t *r, prof_request_state *state)
{
    ngx_http_phase_handler_t *ph = ngx_http_profiler_phase(r);
    ngx_http_handler_pt handler = ph->handler;
    ngx_connection_t *c = r->connection;

    if (ph->checker == ngx_http_core_content_phase && r->content_handler != NULL) {
        handler = r->content_handler;
    }

    ngx_http_profiler_name_request(&ngx_http_profiler_loop, r);
    ngx_http_profiler_await_timer(state, c->read->posted ? c->read : c->write);

    if (handler != NULL) {
        prof_state_add(state, (prof_state_step){.function = (uintptr_t) handler});
    }

    if (handler == NULL || (r->write_event_handler != ngx_http_core_run_phases &&
                            r->write_event_handler != ngx_http_request_empty_handler)) {
        prof_state_add(state, (prof_state_step){.function = (uintptr_t) r->write_event_handler});
    }
}


void
ngx_http_profiler_request_state(const ngx_http_request_t *r, prof_request_state *state)
{
    const ngx_http_request_t *sr;

    prof_state_init(state);

    /* only the phases, or an error, give it one */
    if (r->write_event_handler == NULL) {
        ngx_http_profiler_await_client(state, r, "reading the request header", 0);
        return;
    }

    if (r->done && r->lingering_time != 0) {
        ngx_http_profiler_await_client(state, r, "lingering close", 0);
        return;
    }

    /* the one whose output is next holds up the rest */
    sr = ngx_http_profiler_awaited(r, r->connection->data);

    do {
        if (sr != NULL) {
            state->script = 0;
            ngx_http_profiler_add_subrequests(r, sr, state);
            r = sr;
        }

        if (ngx_http_profiler_own_state(r, state)) {
            return;
        }

        sr = ngx_http_profiler_find_subrequest(r);

    } while (sr != NULL);

    ngx_http_profiler_add_handlers(r, state);
}
