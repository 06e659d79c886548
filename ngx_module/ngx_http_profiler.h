#ifndef _NGX_HTTP_PROFILER_H_INCLUDED_
#define _NGX_HTTP_PROFILER_H_INCLUDED_

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <nginx.h>

#include "profiler.h"

#if (nginx_version < 1014000)
#error "The profiler needs nginx 1.14.0 or later."
#endif

/* With "--with-compat" the server may have TLS and QUIC, whatever this module is built with. */
#if (nginx_version >= 1025000 && (NGX_QUIC || NGX_COMPAT))
#include <ngx_event_quic.h>
#define NGX_HTTP_PROFILER_QUIC 1
#endif


typedef struct {
    uintptr_t function;
    ngx_module_t *module;
    const char *role;
} ngx_http_profiler_hook_t;


#define NGX_HTTP_PROFILER_SCRIPTS 2

typedef struct {
    prof_config core;
    ngx_array_t *hooks; /* of ngx_http_profiler_hook_t */
    ngx_uint_t seen;    /* a bit for each prof_directive */
    ngx_int_t visit;    /* locations keep a copy, which is nearer to hand */
    ngx_flag_t enabled; /* in some location */

    /* each is NULL if this nginx lacks the module */
    ngx_module_t *lua;
    ngx_module_t *http2;
    ngx_array_t *pools; /* of ngx_thread_pool_t * */

    /* for ngx_http_profiler_tags.c */
    ngx_array_t labels[PROF_MAX_LABELS];
    ngx_http_get_variable_pt script_handlers[NGX_HTTP_PROFILER_SCRIPTS];
} ngx_http_profiler_main_conf_t;


typedef struct {
    prof_name name;
} ngx_http_profiler_srv_conf_t;


typedef struct {
    ngx_flag_t enable;
    ngx_uint_t access;
    const char *mount;
    void *self;         /* tells a real one from stray memory */
    prof_name *server;  /* NULL until it is merged */
    prof_name location; /* no text outside any location */
    prof_label label;   /* 0 until a request needs it */
    ngx_int_t visit;    /* the index of a variable; NGX_ERROR if no location has a profiler */
} ngx_http_profiler_loc_conf_t;


/* ngx_http_profiler_connections.c */
void ngx_http_profiler_each_connection(void (*visit)(void *context,
                                                     const prof_connection *connection),
                                       void *context);
bool ngx_http_profiler_each_request(prof_request_cursor *cursor, prof_request_visitor *visit,
                                    void *context);

/* Fills `info` for the main request `r`. False if latency leaves it out. */
ngx_flag_t ngx_http_profiler_describe(const ngx_http_request_t *r, prof_request_info *info);

/* ngx_http_profiler_states.c */
void ngx_http_profiler_request_state(const ngx_http_request_t *r, prof_request_state *state);

/* These say in `state` what will end the wait. The last adds the step `text` too. */
void ngx_http_profiler_await_timer(prof_request_state *state, const ngx_event_t *ev);
void ngx_http_profiler_await(prof_request_state *state, const ngx_connection_t *c,
                             ngx_flag_t writing);
void ngx_http_profiler_await_client(prof_request_state *state, const ngx_http_request_t *r,
                                    const char *text, ngx_flag_t writing);

/* For ngx_http_profiler_read() in the event loop, outside any sample. */
extern PROF_INTERNAL const prof_held ngx_http_profiler_loop;

/* ngx_http_profiler_lua.c. False unless it knows the wait; `state` may have the script even so. */
ngx_flag_t ngx_http_profiler_lua_state(const ngx_http_request_t *r, prof_request_state *state);

/* ngx_http_profiler_handler.c */
ngx_int_t ngx_http_profiler_handler(ngx_http_request_t *r);
char *ngx_http_profiler_cstring(ngx_pool_t *pool, const ngx_str_t *text);

/* ngx_http_profiler_worker.c */
void ngx_http_profiler_log_to(ngx_log_t *log, prof_log_level level, const char *line);
ngx_int_t ngx_http_profiler_init_module(ngx_cycle_t *cycle);
ngx_int_t ngx_http_profiler_init_process(ngx_cycle_t *cycle);
void ngx_http_profiler_exit_process(ngx_cycle_t *cycle);

/* ngx_http_profiler_labels.c */
ngx_int_t ngx_http_profiler_reserve_visit(ngx_conf_t *cf);
ngx_int_t ngx_http_profiler_init_labels(ngx_conf_t *cf);

/* ngx_http_profiler_stack.c */
void ngx_http_profiler_init_stack(ngx_cycle_t *cycle);
ngx_connection_t *ngx_http_profiler_connection_number(size_t index);
ngx_connection_t *ngx_http_profiler_connection_at(uintptr_t pointer);
bool ngx_http_profiler_find_work(const prof_held *held, prof_work *work);
prof_work ngx_http_profiler_work_of_event(ngx_event_t *ev);

/* Gives the samples that were taken in accept() to their connection. Call it while this is set. */
void ngx_http_profiler_finish_accept(void);
extern PROF_INTERNAL ngx_connection_t *volatile ngx_http_profiler_accepting;

/* ngx_http_profiler_pools.c */
void ngx_http_profiler_watch_pools(const ngx_array_t *pools);
ngx_http_request_t *ngx_http_profiler_request_of_task(const prof_held *held);
void ngx_http_profiler_file_state(const ngx_http_request_t *r, prof_request_state *state);

/* Says whether `task` is queued or running in `pool`, which is NULL if unknown. */
void ngx_http_profiler_task_state(const ngx_http_request_t *r, const void *pool,
                                  const ngx_thread_task_t *task, prof_request_state *state);

/* ngx_stream_profiler_module.c */
void ngx_stream_profiler_name_listeners(ngx_cycle_t *cycle);
prof_label ngx_stream_profiler_label(const ngx_listening_t *ls);

/* Returns the client's connection if `session` is a stream session, and else NULL. */
ngx_connection_t *ngx_stream_profiler_client(const prof_held *held, const void *session);

/* ngx_http_profiler_module.c */
char *ngx_http_profiler_refuse(ngx_conf_t *cf, ngx_command_t *cmd, ngx_str_t *value,
                               const char *accepted);

/* ngx_http_profiler_tags.c */
char *ngx_http_profiler_set_label(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
ngx_int_t ngx_http_profiler_watch_scripts(ngx_conf_t *cf);
ngx_int_t ngx_http_profiler_init_tags(ngx_conf_t *cf);
uint64_t ngx_http_profiler_peek_tags(const prof_held *held, const void *request, prof_tags *tags);
void ngx_http_profiler_evaluate_tags(const void *request, prof_tags *tags);

/* ngx_http_profiler_zones.c */
bool ngx_http_profiler_zone_at(size_t index, prof_zone *zone);

/* ngx_http_profiler_timing.c */
void ngx_http_profiler_time_handlers(ngx_flag_t on);

/* ngx_http_profiler_hooks.c */
char *ngx_http_profiler_watch_hooks(ngx_conf_t *cf, void *conf);

/* ngx_http_profiler_roles.c */
void ngx_http_profiler_name_functions(void);
void ngx_http_profiler_name_worker(void);
ngx_flag_t ngx_http_profiler_name_parsers(ngx_http_request_t *r);
void ngx_http_profiler_name_request(const prof_held *held, const ngx_http_request_t *r);

#define ngx_http_profiler_read(held, address, out)                                                 \
    prof_held_read(held, address, out, sizeof(__typeof__(*(out))))

/* The same for a member or an element. To C, even its address is undefined if `p` is garbage. */
#define ngx_http_profiler_read_member(held, p, member, out)                                        \
    ngx_http_profiler_read(held, (void *) ((uintptr_t) (p) + offsetof(__typeof__(*(p)), member)),  \
                           out)
#define ngx_http_profiler_read_element(held, p, i, out)                                            \
    ngx_http_profiler_read(held, (void *) ((uintptr_t) (p) + (i) * sizeof(__typeof__(*(p)))), out)

#define ngx_http_profiler_name(function, module, role)                                             \
    prof_name_function((uintptr_t) (function), module, role)


static ngx_inline prof_label
ngx_http_profiler_label(ngx_http_profiler_loc_conf_t *plcf)
{
    if (plcf->label == 0) {
        prof_label label = prof_label_of_new_names(plcf->server, &plcf->location);

        plcf->label = prof_label_is_final(label) ? label : 0;
        return label;
    }

    return plcf->label;
}


static ngx_inline prof_request *
ngx_http_profiler_request(const ngx_http_request_t *r, const ngx_http_profiler_loc_conf_t *plcf)
{
    return (prof_request *) &r->variables[plcf->visit].data;
}


/* Whether `r` has gone on to an error page or a "post_action". Latency ignores their location. */
static ngx_inline ngx_flag_t
ngx_http_profiler_is_sequel(const ngx_http_request_t *r)
{
    return r->err_status != 0 || r->post_action;
}


static ngx_inline int64_t
ngx_http_profiler_start_ns(const ngx_http_request_t *r)
{
#if (NGX_HTTP_PROFILER_MONOTONIC_START)
    return (int64_t) r->start_time * 1000000 + prof_unix_offset_ns();
#else
    return ((int64_t) r->start_sec * 1000 + (int64_t) r->start_msec) * 1000000;
#endif
}


/* Tells whether nginx's cached time has stood still since the request began. */
static ngx_inline ngx_flag_t
ngx_http_profiler_has_just_started(const ngx_http_request_t *r)
{
#if (NGX_HTTP_PROFILER_MONOTONIC_START)
    return r->start_time == ngx_current_msec;
#else
    ngx_time_t *now = ngx_timeofday();

    return r->start_sec == now->sec && r->start_msec == now->msec;
#endif
}


/* `detail` may be NULL. */
static ngx_inline void
ngx_http_profiler_add_step(prof_request_state *state, const char *text, const ngx_str_t *detail)
{
    prof_state_step step = {.text = text};

    if (detail != NULL && detail->len != 0) {
        step.detail = (const char *) detail->data;
        step.detail_length = detail->len;
    }

    prof_state_add(state, step);
}


static ngx_inline ngx_flag_t
ngx_http_profiler_has_tls(const ngx_connection_t *c)
{
#if (NGX_SSL || NGX_COMPAT)
    return c->ssl != NULL;
#else
    return 0;
#endif
}


/* Streams share the work of their connection, and so its number. */
static ngx_inline uint64_t
ngx_http_profiler_number_of(ngx_connection_t *c)
{
#if (NGX_HTTP_PROFILER_QUIC)
    if (c->quic != NULL) {
        return c->quic->parent->number;
    }
#endif

    return c->number;
}


extern ngx_module_t ngx_http_profiler_module;

#endif /* _NGX_HTTP_PROFILER_H_INCLUDED_ */
