/*
 * Which module installed which filter and phase handler.
 *
 * A filter chain cannot be read afterwards, since each link is a static variable of its module. So
 * while the configuration is read, each module's context is swapped for a copy whose
 * postconfiguration calls the real one and notes what changed.
 */

#include "ngx_http_profiler.h"


typedef struct {
    ngx_http_module_t copy; /* first, since it stands in for the context */
    ngx_http_module_t *original;
    ngx_module_t *module;
} ngx_http_profiler_stand_in_t;


static const char *ngx_http_profiler_phase_roles[NGX_HTTP_LOG_PHASE + 1] = {
    [NGX_HTTP_POST_READ_PHASE] = "post-read handler",
    [NGX_HTTP_SERVER_REWRITE_PHASE] = "rewrite handler",
    [NGX_HTTP_REWRITE_PHASE] = "rewrite handler",
    [NGX_HTTP_PREACCESS_PHASE] = "preaccess handler",
    [NGX_HTTP_ACCESS_PHASE] = "access handler",
    [NGX_HTTP_PRECONTENT_PHASE] = "precontent handler",
    [NGX_HTTP_CONTENT_PHASE] = "content handler",
    [NGX_HTTP_LOG_PHASE] = "log handler",
};


/* Names are a nicety: without memory they are left out. */
static void
ngx_http_profiler_note(ngx_conf_t *cf, ngx_module_t *module, uintptr_t before, uintptr_t function,
                       const char *role)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_profiler_hook_t *hook;

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    hook = function != before && role != NULL ? ngx_array_push(pmcf->hooks) : NULL;

    if (hook != NULL) {
        hook->function = function;
        hook->module = module;
        hook->role = role;
    }
}


static ngx_int_t
ngx_http_profiler_watch_module(ngx_conf_t *cf, ngx_http_profiler_stand_in_t *stand_in)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_module_t *module = stand_in->module;
    uintptr_t header = (uintptr_t) ngx_http_top_header_filter;
    uintptr_t body = (uintptr_t) ngx_http_top_body_filter;
    uintptr_t request_body = (uintptr_t) ngx_http_top_request_body_filter;
    ngx_uint_t i, phase, handlers[NGX_HTTP_LOG_PHASE + 1];
    ngx_http_handler_pt *h;
    ngx_int_t rc;

    for (phase = 0; phase <= NGX_HTTP_LOG_PHASE; phase++) {
        handlers[phase] = cmcf->phases[phase].handlers.nelts;
    }

    module->ctx = stand_in->original;
    rc = stand_in->original->postconfiguration(cf);

    ngx_http_profiler_note(cf, module, header, (uintptr_t) ngx_http_top_header_filter,
                           "header filter");
    ngx_http_profiler_note(cf, module, body, (uintptr_t) ngx_http_top_body_filter, "body filter");
    ngx_http_profiler_note(cf, module, request_body, (uintptr_t) ngx_http_top_request_body_filter,
                           "request body filter");

    for (phase = 0; phase <= NGX_HTTP_LOG_PHASE; phase++) {
        h = cmcf->phases[phase].handlers.elts;

        for (i = handlers[phase]; i < cmcf->phases[phase].handlers.nelts; i++) {
            ngx_http_profiler_note(cf, module, 0, (uintptr_t) h[i],
                                   ngx_http_profiler_phase_roles[phase]);
        }
    }

    return rc;
}


/* nginx calls the modules in order, and those before this one have their own context back. */
static ngx_int_t
ngx_http_profiler_postconfigure_next(ngx_conf_t *cf)
{
    ngx_module_t **module;
    ngx_http_module_t *ctx;

    for (module = cf->cycle->modules; *module != NULL; module++) {
        ctx = (*module)->ctx;

        if ((*module)->type == NGX_HTTP_MODULE &&
            ctx->postconfiguration == ngx_http_profiler_postconfigure_next) {
            return ngx_http_profiler_watch_module(cf, (ngx_http_profiler_stand_in_t *) ctx);
        }
    }

    return NGX_OK;
}


/* For a configuration that fails before every module has had its turn. */
static void
ngx_http_profiler_restore(void *data)
{
    ngx_http_profiler_stand_in_t *stand_in = data;

    stand_in->module->ctx = stand_in->original;
}


static ngx_module_t *
ngx_http_profiler_find_module(ngx_cycle_t *cycle, const char *name)
{
    ngx_module_t **module = cycle->modules;

    while (*module != NULL && ngx_strcmp((*module)->name, name) != 0) {
        module++;
    }

    return *module;
}


/* By name, since a reference to a module that nginx lacks would keep this one from loading. */
static void
ngx_http_profiler_find_modules(ngx_cycle_t *cycle, ngx_http_profiler_main_conf_t *pmcf)
{
    ngx_module_t *threads = ngx_http_profiler_find_module(cycle, "ngx_thread_pool_module");

    pmcf->lua = ngx_http_profiler_find_module(cycle, "ngx_http_lua_module");
    pmcf->http2 = ngx_http_profiler_find_module(cycle, "ngx_http_v2_module");

    /* its configuration is only that array */
    pmcf->pools = threads != NULL ? (ngx_array_t *) cycle->conf_ctx[threads->index] : NULL;
}


char *
ngx_http_profiler_watch_hooks(ngx_conf_t *cf, void *conf)
{
    ngx_http_profiler_main_conf_t *pmcf = conf;
    ngx_http_profiler_stand_in_t *stand_in;
    ngx_pool_cleanup_t *cln;
    ngx_http_module_t *ctx;
    ngx_module_t **module;

    if (!pmcf->enabled) {
        return NGX_CONF_OK;
    }

    ngx_http_profiler_find_modules(cf->cycle, pmcf);

    pmcf->hooks = ngx_array_create(cf->pool, 64, sizeof(ngx_http_profiler_hook_t));
    if (pmcf->hooks == NULL) {
        return NGX_CONF_ERROR;
    }

    for (module = cf->cycle->modules; *module != NULL; module++) {
        ctx = (*module)->ctx;

        if ((*module)->type != NGX_HTTP_MODULE || ctx->postconfiguration == NULL) {
            continue;
        }

        /* the temporary pool goes before nginx unloads the modules of a failed cycle */
        cln = ngx_pool_cleanup_add(cf->temp_pool, sizeof(ngx_http_profiler_stand_in_t));
        if (cln == NULL) {
            return NGX_CONF_ERROR;
        }

        stand_in = cln->data;
        *stand_in = (ngx_http_profiler_stand_in_t){*ctx, ctx, *module};
        stand_in->copy.postconfiguration = ngx_http_profiler_postconfigure_next;
        cln->handler = ngx_http_profiler_restore;
        (*module)->ctx = stand_in;
    }

    return NGX_CONF_OK;
}
