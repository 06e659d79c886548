#ifndef MOD_PROFILER_H
#define MOD_PROFILER_H

#include <httpd.h>

#include <ap_mpm.h>
#include <http_config.h>
#include <http_log.h>

#include "profiler.h"

#define PROFILER_HANDLER "profiler"
#define PROFILER_UNSET (-1)

typedef struct {
    prof_config core; /* of the main server only */
    int enabled;      /* likewise: in some location */
    prof_name name;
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
void profiler_label_request(request_rec *r);
void profiler_register_label_hooks(void);

/* profiler_roles.c */
void profiler_name_functions(void);
void profiler_name_child(void);
void profiler_name_thread(const conn_rec *c);

#endif
