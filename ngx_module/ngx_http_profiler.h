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


typedef struct {
    uintptr_t function;
    const char *module;
    const char *role;
} ngx_http_profiler_hook_t;


typedef struct {
    prof_config core;
    ngx_array_t *hooks; /* of ngx_http_profiler_hook_t */
    ngx_uint_t seen;    /* a bit for each prof_setting */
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
    prof_name location; /* no text outside any location */
    prof_label label;   /* 0 until a request needs it */
    ngx_int_t visit;    /* the index of a variable; NGX_ERROR if no location has a profiler */
} ngx_http_profiler_loc_conf_t;


/* ngx_http_profiler_handler.c */
ngx_int_t ngx_http_profiler_handler(ngx_http_request_t *r);
char *ngx_http_profiler_cstring(ngx_pool_t *pool, const ngx_str_t *text);

/* ngx_http_profiler_worker.c */
ngx_int_t ngx_http_profiler_init_module(ngx_cycle_t *cycle);
ngx_int_t ngx_http_profiler_init_process(ngx_cycle_t *cycle);
void ngx_http_profiler_exit_process(ngx_cycle_t *cycle);

/* ngx_http_profiler_labels.c */
ngx_int_t ngx_http_profiler_reserve_visit(ngx_conf_t *cf);
ngx_int_t ngx_http_profiler_init_labels(ngx_conf_t *cf);
void ngx_http_profiler_follow_requests(ngx_flag_t on);
void ngx_http_profiler_label_request(ngx_http_request_t *r);

/* nginx does not export it: it is learnt from the first request. */
extern PROF_INTERNAL ngx_log_handler_pt ngx_http_profiler_http_log_handler;

/* ngx_http_profiler_zones.c */
bool ngx_http_profiler_zone_at(size_t index, prof_zone *zone);

/* ngx_http_profiler_events.c */
void ngx_http_profiler_follow_events(ngx_flag_t on);

/* ngx_http_profiler_hooks.c */
char *ngx_http_profiler_watch_hooks(ngx_conf_t *cf, void *conf);

/* ngx_http_profiler_roles.c */
void ngx_http_profiler_name_functions(void);
void ngx_http_profiler_name_worker(void);
ngx_flag_t ngx_http_profiler_name_parsers(ngx_http_request_t *r);
void ngx_http_profiler_name_request(ngx_http_request_t *r);

/* A place mostly sees the same function as last time, which is then not even looked up. */
#define ngx_http_profiler_name(function, module, role)                                             \
    do {                                                                                           \
        static uintptr_t last;                                                                     \
                                                                                                   \
        if (last != (uintptr_t) (function)) {                                                      \
            last = (uintptr_t) (function);                                                         \
            prof_name_function(last, module, role);                                                \
        }                                                                                          \
    } while (0)


extern ngx_module_t ngx_http_profiler_module;

#endif /* _NGX_HTTP_PROFILER_H_INCLUDED_ */
