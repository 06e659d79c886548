#ifndef MOD_PROFILER_H
#define MOD_PROFILER_H

#include <httpd.h>

#include <ap_expr.h>
#include <ap_mpm.h>
#include <apr_portable.h>
#include <http_config.h>
#include <http_core.h>
#include <http_log.h>

#include "profiler.h"

#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 76)
#error "The profiler needs httpd 2.4.30 or later."
#endif

#define PROFILER_HANDLER "profiler"
#define PROFILER_UNSET (-1)

typedef struct {
    prof_config core; /* of the main server only */
    int enabled;      /* likewise: in some location */
    prof_name name;

    /* Of the main server only, for profiler_tags.c. */
    struct {
        const ap_expr_info_t *expression;
        const apr_array_header_t *parts;
    } labels[PROF_MAX_LABELS];
} profiler_server_conf;

typedef struct {
    int enabled;
    int access;
    const char *mount;
    prof_name *location; /* of the last <Location> that matched, or NULL */
} profiler_dir_conf;

extern module __attribute__((visibility("default"))) profiler_module;

static inline profiler_server_conf *profiler_server_conf_of(const server_rec *s)
{
    return ap_get_module_config(s->module_config, &profiler_module);
}

static inline const profiler_dir_conf *profiler_dir_conf_of(const request_rec *r)
{
    return ap_get_module_config(r->per_dir_config, &profiler_module);
}

/* Returns the request that was redirected to `r`, or else `r`. The core knows both by it. */
static inline request_rec *profiler_first_request(request_rec *r)
{
    while (r->prev != NULL) {
        r = r->prev;
    }
    return r;
}

/* Returns the last request that `r` was redirected to, or else `r`. */
static inline request_rec *profiler_last_request(const request_rec *r)
{
    while (r->next != NULL) {
        r = r->next;
    }
    return (request_rec *)r;
}

/* Returns the client's socket, or -1 for a stream of HTTP/2. */
static inline int profiler_socket_of(const conn_rec *c)
{
    apr_socket_t *socket = c->master == NULL ? ap_get_core_module_config(c->conn_config) : NULL;
    apr_os_sock_t fd = -1;

    if (socket != NULL) {
        apr_os_sock_get(&fd, socket);
    }
    return fd;
}

static inline bool profiler_mpm_is_threaded(void)
{
    int answer;
    return ap_mpm_query(AP_MPMQ_IS_THREADED, &answer) != APR_SUCCESS || answer;
}

static inline int profiler_log_level(prof_log_level level)
{
    return level == PROF_LOG_WARNING  ? APLOG_WARNING
           : level == PROF_LOG_NOTICE ? APLOG_NOTICE
                                      : APLOG_INFO;
}

/* mod_profiler.c */
void *profiler_create_dir_conf(apr_pool_t *p, char *path);

/* profiler_handler.c */
int profiler_serve(request_rec *r);

/* profiler_labels.c */
void profiler_name_sections(apr_pool_t *p, server_rec *main_server);
uint64_t profiler_connection_number(const conn_rec *c);
void profiler_label_request(request_rec *r);
void profiler_register_label_hooks(void);

/* profiler_requests.c */
#define PROFILER_SENDING "sending to the client"

typedef struct {
    const request_rec *request;
    const char *content_type; /* before the handler ran */
} profiler_handled;

/* What a thread notes about its request. Only `server` may be followed by another thread. */
typedef struct {
    const request_rec *volatile request; /* the first of its redirects; NULL if there is none */
    const server_rec *server;
    apr_time_t started;    /* 0 until its header is in */
    prof_label label;      /* 0 until it has reached a handler */
    apr_time_t dispatched; /* when a stream of HTTP/2 left its queue, if that is known */
    intptr_t socket;
    profiler_handled handled[2]; /* the last main request and subrequest to reach a handler */
} profiler_thread;

extern PROF_INTERNAL PROF_THREAD_LOCAL profiler_thread profiler_own_thread;

/* Lists `r` as the calling thread's request. */
static inline void profiler_note_request(const request_rec *r, apr_time_t started)
{
    profiler_own_thread.server = r->server;
    profiler_own_thread.started = started;
    profiler_own_thread.label = 0;
    atomic_thread_fence(memory_order_release);
    profiler_own_thread.request = r;
}

/* The same for a stream of HTTP/2, whose header is in. */
void profiler_note_stream(request_rec *r);

static inline void profiler_forget_request(void)
{
    profiler_own_thread.request = NULL;
}

/* Adds the calling thread's request, which it must have, to those that go on without a thread. */
void profiler_park_request(bool is_suspended);

/* Tells the core that `r`, the first of its redirects, ends under `label`. */
void profiler_end_request(const request_rec *r, prof_label label);

/* Copies a request of another thread, which may be gone. False if its memory is. */
bool profiler_copy_request(const request_rec *r, request_rec *copy);

bool profiler_each_request(prof_request_cursor *cursor, prof_request_visitor *visit, void *context);

/* profiler_waits.c */
bool profiler_name_wait(prof_blocked_call *call, prof_request_state *state);

/* profiler_tags.c */
const char *profiler_set_label(cmd_parms *cmd, void *dir_conf, const char *name, const char *value);
void profiler_init_tags(const profiler_server_conf *conf);
uint64_t profiler_peek_tags(const prof_held *held, const void *request, prof_tags *tags);
void profiler_evaluate_tags(const void *request, prof_tags *tags);

/* profiler_roles.c */
void profiler_name_functions(void);
void profiler_name_child(void);
void profiler_name_thread(const conn_rec *c);

#endif
