/* What the adapter told this worker when it started. */
#ifndef PROF_HOST_HOST_H
#define PROF_HOST_HOST_H

#include "profiler.h"

typedef struct {
    prof_host host;
    prof_config config;
    int64_t server_started_unix_ns;
} prof_process_info;

extern prof_process_info prof_process;

/* A directive as this server spells it, for messages. */
static inline const char *prof_directive(const char *nginx, const char *httpd)
{
    return prof_process.host.server == PROF_SERVER_NGINX ? nginx : httpd;
}

/* Has the adapter name the functions in the server's tables, once. Not from the render thread. */
void prof_host_name_functions(void);

#endif
