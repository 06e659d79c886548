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
    const char *module;
    const char *role;
} ngx_http_profiler_hook_t;


typedef struct {
    prof_config core;
    ngx_array_t *hooks; /* of ngx_http_profiler_hook_t */
    ngx_uint_t seen;    /* a bit for each prof_directive */
    ngx_int_t visit;    /* locations keep a copy, which is nearer to hand */
    ngx_flag_t enabled; /* in some location */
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
bool ngx_http_profiler_find_work(const prof_held *held, prof_work *work);
prof_work ngx_http_profiler_work_of_event(ngx_event_t *ev);

/* Gives the samples that were taken in accept() to their connection. Call it while this is set. */
void ngx_http_profiler_finish_accept(void);
extern PROF_INTERNAL ngx_connection_t *volatile ngx_http_profiler_accepting;

/* ngx_http_profiler_pools.c */
void ngx_http_profiler_watch_pools(ngx_cycle_t *cycle);
ngx_http_request_t *ngx_http_profiler_request_of_task(const prof_held *held);

/* ngx_stream_profiler_module.c */
void ngx_stream_profiler_name_listeners(ngx_cycle_t *cycle);
prof_label ngx_stream_profiler_label(const ngx_listening_t *ls);

/* Returns the client's connection if `session` is a stream session, and else NULL. */
ngx_connection_t *ngx_stream_profiler_client(const prof_held *held, const void *session);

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


extern ngx_module_t ngx_http_profiler_module;

#endif /* _NGX_HTTP_PROFILER_H_INCLUDED_ */
