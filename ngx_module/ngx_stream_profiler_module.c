/*
 * Labels for "stream" and "mail", by the socket that they listen on. Either may be a dynamic module
 * that is loaded later or never, so they are looked up by name.
 */

#include "ngx_http_profiler.h"

#include <ngx_stream.h>


static ngx_int_t ngx_stream_profiler_init(ngx_conf_t *cf);


static ngx_stream_module_t ngx_stream_profiler_module_ctx = {
    .postconfiguration = ngx_stream_profiler_init,
};


ngx_module_t ngx_stream_profiler_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_stream_profiler_module_ctx,
    .type = NGX_STREAM_MODULE,
};


/* The worker's listening sockets, and a name for each that is not HTTP's. */
static ngx_listening_t *ngx_stream_profiler_listening;
static ngx_uint_t ngx_stream_profiler_n;
static prof_name *ngx_stream_profiler_names;


/* Names are a nicety: without memory they are left out. */
void
ngx_stream_profiler_name_listeners(ngx_cycle_t *cycle)
{
    void *stream = ngx_dlsym(RTLD_DEFAULT, "ngx_stream_init_connection");
    void *mail = ngx_dlsym(RTLD_DEFAULT, "ngx_mail_init_connection");
    ngx_listening_t *ls = cycle->listening.elts;
    prof_name *names;
    const char *kind;
    u_char *text;
    ngx_uint_t i;

    ngx_stream_profiler_n = 0;

    names = ngx_pcalloc(cycle->pool, cycle->listening.nelts * sizeof(prof_name));
    if (names == NULL) {
        return;
    }

    for (i = 0; i < cycle->listening.nelts; i++) {
        kind = (void *) ls[i].handler == stream ? "stream" : "mail";

        if ((void *) ls[i].handler != stream && (void *) ls[i].handler != mail) {
            continue;
        }

        text = ngx_pnalloc(cycle->pool, sizeof("stream ") + ls[i].addr_text.len);
        if (text != NULL) {
            ngx_sprintf(text, "%s %V%Z", kind, &ls[i].addr_text);
            names[i].text = (char *) text;
        }
    }

    ngx_stream_profiler_listening = ls;
    ngx_stream_profiler_names = names;
    ngx_memory_barrier();
    ngx_stream_profiler_n = cycle->listening.nelts;
}


prof_label
ngx_stream_profiler_label(const ngx_listening_t *ls)
{
    uintptr_t i = ((uintptr_t) ls - (uintptr_t) ngx_stream_profiler_listening) / sizeof(*ls);

    return i < ngx_stream_profiler_n && ngx_stream_profiler_names[i].text != NULL
               ? prof_label_of(&ngx_stream_profiler_names[i], &ngx_stream_profiler_names[i])
               : 0;
}


ngx_connection_t *
ngx_stream_profiler_client(const prof_held *held, const void *session)
{
    const ngx_stream_session_t *s = session;
    ngx_connection_t *c;

    return prof_memory_holds((uintptr_t) s, NGX_STREAM_MODULE) &&
                   ngx_http_profiler_read_member(held, s, connection, &c)
               ? c
               : NULL;
}


static ngx_int_t
ngx_stream_profiler_handler(ngx_stream_session_t *s)
{
    prof_request session = {0};

    if (prof_labels_wanted) {
        prof_request_enter(&session, 0, ngx_stream_profiler_label(s->connection->listening));
    }

    return NGX_DECLINED;
}


static ngx_int_t
ngx_stream_profiler_init(ngx_conf_t *cf)
{
    ngx_stream_conf_ctx_t *ctx = cf->ctx;
    ngx_stream_core_main_conf_t *cmcf;
    ngx_stream_handler_pt *h;
    ngx_module_t **module = cf->cycle->modules;

    while (ngx_strcmp((*module)->name, "ngx_stream_core_module") != 0) {
        module++;
    }

    cmcf = ctx->main_conf[(*module)->ctx_index];

    h = ngx_array_push(&cmcf->phases[NGX_STREAM_POST_ACCEPT_PHASE].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = ngx_stream_profiler_handler;

    return NGX_OK;
}
