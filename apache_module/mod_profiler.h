#ifndef MOD_PROFILER_H
#define MOD_PROFILER_H

#include <httpd.h>

#include <ap_expr.h>
#include <ap_mpm.h>
#include <http_config.h>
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
