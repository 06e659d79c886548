/* The directives and the configuration. */

#include "ngx_http_profiler.h"


static char *ngx_http_profiler_enable(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
static char *ngx_http_profiler_set_access(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
static char *ngx_http_profiler_set(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
static void *ngx_http_profiler_create_main_conf(ngx_conf_t *cf);
static void *ngx_http_profiler_create_srv_conf(ngx_conf_t *cf);
static void *ngx_http_profiler_create_loc_conf(ngx_conf_t *cf);
static char *ngx_http_profiler_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child);
static ngx_int_t ngx_http_profiler_init(ngx_conf_t *cf);


/* ngx_http_profiler_add_commands() adds the names, and the other directives. */
static ngx_command_t ngx_http_profiler_commands[PROF_DIRECTIVE_END + 1] = {

    [PROF_DIRECTIVE_ENABLE] = {ngx_null_string, NGX_HTTP_LOC_CONF | NGX_CONF_FLAG,
                               ngx_http_profiler_enable, NGX_HTTP_LOC_CONF_OFFSET,
                               offsetof(ngx_http_profiler_loc_conf_t, enable), NULL},

    [PROF_DIRECTIVE_ACCESS] = {ngx_null_string, NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1,
                               ngx_http_profiler_set_access, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},

    [PROF_DIRECTIVE_LABEL] = {ngx_null_string, NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE2,
                              ngx_http_profiler_set_label, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
};


static ngx_http_module_t ngx_http_profiler_module_ctx = {
    ngx_http_profiler_watch_scripts, /* preconfiguration */
    ngx_http_profiler_init,          /* postconfiguration */

    ngx_http_profiler_create_main_conf, /* create main configuration */
    ngx_http_profiler_watch_hooks,      /* init main configuration */

    ngx_http_profiler_create_srv_conf, /* create server configuration */
    NULL,                              /* merge server configuration */

    ngx_http_profiler_create_loc_conf, /* create location configuration */
    ngx_http_profiler_merge_loc_conf   /* merge location configuration */
};


ngx_module_t ngx_http_profiler_module = {NGX_MODULE_V1,
                                         &ngx_http_profiler_module_ctx,  /* module context */
                                         ngx_http_profiler_commands,     /* module directives */
                                         NGX_HTTP_MODULE,                /* module type */
                                         NULL,                           /* init master */
                                         ngx_http_profiler_init_module,  /* init module */
                                         ngx_http_profiler_init_process, /* init process */
                                         NULL,                           /* init thread */
                                         NULL,                           /* exit thread */
                                         ngx_http_profiler_exit_process, /* exit process */
                                         NULL,                           /* exit master */
                                         NGX_MODULE_V1_PADDING};


/* nginx looks directives up before it calls any hook of an HTTP module. */
__attribute__((constructor)) static void
ngx_http_profiler_add_commands(void)
{
    ngx_command_t *cmd;
    ngx_uint_t i;

    for (i = 0; i < PROF_DIRECTIVE_END; i++) {
        cmd = &ngx_http_profiler_commands[i];
        cmd->name.data = (u_char *) prof_directives[i].name;
        cmd->name.len = ngx_strlen(cmd->name.data);

        if (cmd->set == NULL) {
            cmd->type = NGX_HTTP_MAIN_CONF |
                        (prof_directives[i].is_list ? NGX_CONF_TAKE123 : NGX_CONF_TAKE1);
            cmd->set = ngx_http_profiler_set;
            cmd->conf = NGX_HTTP_MAIN_CONF_OFFSET;
            cmd->offset = i;
        }
    }
}


char *
ngx_http_profiler_refuse(ngx_conf_t *cf, ngx_command_t *cmd, ngx_str_t *value, const char *accepted)
{
    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                       "invalid value \"%V\" in \"%V\" directive, it must be %s", value, &cmd->name,
                       accepted);
    return NGX_CONF_ERROR;
}


static ngx_flag_t
ngx_http_profiler_is_regex(const ngx_http_core_loc_conf_t *clcf)
{
#if (NGX_PCRE)
    return clcf->regex != NULL;
#else
    return 0;
#endif
}


static char *
ngx_http_profiler_enable(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_profiler_loc_conf_t *plcf = conf;
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_core_loc_conf_t *clcf;
    char *rv;

    rv = ngx_conf_set_flag_slot(cf, cmd, conf);
    if (rv != NGX_CONF_OK || !plcf->enable) {
        return rv;
    }

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    if (clcf->named || clcf->exact_match || ngx_http_profiler_is_regex(clcf)) {
        return "needs a prefix location, such as \"location /profiler\", to serve its routes "
               "below; not a regex, named or exact one";
    }

    if (prof_missing_library() != NULL) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "%s", prof_missing_library());
        return NGX_CONF_ERROR;
    }

    plcf->mount = ngx_http_profiler_cstring(cf->pool, &clcf->name);
    if (plcf->mount == NULL) {
        return NGX_CONF_ERROR;
    }

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    pmcf->enabled = 1;
    pmcf->visit = ngx_http_profiler_reserve_visit(cf);

    return pmcf->visit == NGX_ERROR ? NGX_CONF_ERROR : NGX_CONF_OK;
}


static char *
ngx_http_profiler_set_access(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_profiler_loc_conf_t *plcf = conf;
    ngx_str_t *value = cf->args->elts;

    if (plcf->access != NGX_CONF_UNSET_UINT) {
        return "is duplicate";
    }

    if (ngx_strcasecmp(value[1].data, (u_char *) "local") == 0) {
        plcf->access = PROF_ACCESS_LOCAL;

    } else if (ngx_strcasecmp(value[1].data, (u_char *) "any") == 0) {
        plcf->access = PROF_ACCESS_ANY;

    } else {
        return ngx_http_profiler_refuse(cf, cmd, &value[1], "\"local\" or \"any\"");
    }

    return NGX_CONF_OK;
}


static char *
ngx_http_profiler_set(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_profiler_main_conf_t *pmcf = conf;
    ngx_str_t *value = cf->args->elts;
    const char *accepted;
    ngx_uint_t i;

    if (pmcf->seen & (1U << cmd->offset)) {
        return "is duplicate";
    }

    pmcf->seen |= 1U << cmd->offset;

    if (prof_directives[cmd->offset].is_path && value[1].len > 0 &&
        ngx_conf_full_name(cf->cycle, &value[1], 0) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    for (i = 1; i < cf->args->nelts; i++) {
        accepted = prof_config_set(&pmcf->core, (prof_directive) cmd->offset,
                                   (char *) value[i].data, cf->args->nelts - 1);
        if (accepted != NULL) {
            return ngx_http_profiler_refuse(cf, cmd, &value[i], accepted);
        }
    }

    return NGX_CONF_OK;
}


static void *
ngx_http_profiler_create_main_conf(ngx_conf_t *cf)
{
    ngx_http_profiler_main_conf_t *pmcf = ngx_pcalloc(cf->pool, sizeof(*pmcf));

    if (pmcf != NULL) {
        prof_config_init(&pmcf->core);
        pmcf->visit = NGX_ERROR;
    }

    return pmcf;
}


static void *
ngx_http_profiler_create_srv_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(ngx_http_profiler_srv_conf_t));
}


/*
 * nginx keeps no record of "^~" or "~*" that survives everywhere, so the label is taken from the
 * directive whose block is being opened. Blocks of "if" and "limit_except" get none, and inherit.
 */
static ngx_int_t
ngx_http_profiler_name_location(ngx_conf_t *cf, prof_name *name)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_profiler_srv_conf_t *pscf;
    ngx_str_t *value;
    ngx_str_t modifier = ngx_null_string;
    ngx_str_t pattern;
    u_char *text;

    /* init_worker_by_lua makes a configuration of its own, outside any directive */
    if (cf->args == NULL) {
        return NGX_OK;
    }

    value = cf->args->elts;

    if (cf->args->nelts < 2 || ngx_strcmp(value[0].data, "location") != 0) {
        return NGX_OK;
    }

    pattern = value[cf->args->nelts - 1];

    if (cf->args->nelts > 2) {
        modifier = value[1];

    } else if (pattern.data[0] == '=' || pattern.data[0] == '~') {
        modifier.data = pattern.data;
        modifier.len = ngx_strncmp(pattern.data, "~*", 2) == 0 ? 2 : 1;
        pattern.data += modifier.len;
        pattern.len -= modifier.len;
    }

    text = ngx_pnalloc(cf->pool, modifier.len + pattern.len + sizeof(" "));
    if (text == NULL) {
        return NGX_ERROR;
    }

    pscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_profiler_module);

    name->text = (char *) text;
    name->place.server = &pscf->name;
    name->place.file = (char *) cf->conf_file->file.name.data;
    name->place.line = (uint32_t) cf->conf_file->line;

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    prof_config_add_name(&pmcf->core, name);

    if (modifier.len > 0) {
        text = ngx_sprintf(text, "%V ", &modifier);
    }

    ngx_sprintf(text, "%V%Z", &pattern);

    return NGX_OK;
}


static void *
ngx_http_profiler_create_loc_conf(ngx_conf_t *cf)
{
    ngx_http_profiler_loc_conf_t *plcf = ngx_pcalloc(cf->pool, sizeof(*plcf));

    if (plcf == NULL || ngx_http_profiler_name_location(cf, &plcf->location) != NGX_OK) {
        return NULL;
    }

    plcf->self = plcf;
    plcf->enable = NGX_CONF_UNSET;
    plcf->access = NGX_CONF_UNSET_UINT;
    plcf->visit = NGX_ERROR;

    return plcf;
}


/* init_worker_by_lua calls this again in each worker, so it may change nothing but its child. */
static char *
ngx_http_profiler_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_profiler_loc_conf_t *prev = parent;
    ngx_http_profiler_loc_conf_t *conf = child;
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_profiler_srv_conf_t *pscf;

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    pscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_profiler_module);
    conf->visit = pmcf->visit;
    conf->server = &pscf->name;

    ngx_conf_merge_value(conf->enable, prev->enable, 0);
    ngx_conf_merge_uint_value(conf->access, prev->access, PROF_ACCESS_LOCAL);

    if (conf->location.text == NULL) {
        conf->location = prev->location;
    }

    if (conf->mount != NULL && clcf->handler != NULL) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "location \"%s\" has both \"profiler on\" and another handler, such as "
                      "\"proxy_pass\"; give the profiler a location of its own",
                      conf->mount);
        return NGX_CONF_ERROR;
    }

    if (conf->mount == NULL) {
        conf->mount = prev->mount;
    }

    if (conf->enable && clcf->handler == NULL) {
        clcf->handler = ngx_http_profiler_handler;

        /* the core has a limit of its own, and explains it */
        clcf->client_max_body_size = 0;
    }

    return NGX_CONF_OK;
}


static ngx_int_t
ngx_http_profiler_name_by_address(ngx_conf_t *cf, ngx_http_conf_addr_t *addr)
{
    ngx_http_core_srv_conf_t **cscfp = addr->servers.elts;
    ngx_http_profiler_srv_conf_t *pscf;
    ngx_uint_t i;

#if (nginx_version >= 1015010)
    ngx_str_t text = addr->opt.addr_text;
#else
    ngx_str_t text = {ngx_strlen(addr->opt.addr), addr->opt.addr};
#endif

    for (i = 0; i < addr->servers.nelts; i++) {
        pscf = cscfp[i]->ctx->srv_conf[ngx_http_profiler_module.ctx_index];

        if (pscf->name.text == NULL) {
            pscf->name.text = ngx_http_profiler_cstring(cf->pool, &text);
            if (pscf->name.text == NULL) {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


/* A server's label is its first name, or else an address that it listens on. */
static ngx_int_t
ngx_http_profiler_name_servers(ngx_conf_t *cf, ngx_http_core_main_conf_t *cmcf)
{
    ngx_http_core_srv_conf_t **cscfp = cmcf->servers.elts;
    ngx_http_profiler_main_conf_t *pmcf =
        ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    ngx_http_profiler_srv_conf_t *pscf;
    ngx_http_server_name_t *names;
    ngx_http_conf_port_t *port;
    ngx_http_conf_addr_t *addr;
    ngx_uint_t i, j;

    for (i = 0; i < cmcf->servers.nelts; i++) {
        pscf = cscfp[i]->ctx->srv_conf[ngx_http_profiler_module.ctx_index];
        names = cscfp[i]->server_names.elts;
        prof_config_add_name(&pmcf->core, &pscf->name);

        if (cscfp[i]->server_name.len == 0) {
            continue;
        }

        /* unlike server_name, the list keeps the dot of ".example.org" */
        pscf->name.text = ngx_http_profiler_cstring(
            cf->pool, names[0].name.data[0] == '.' ? &names[0].name : &cscfp[i]->server_name);
        if (pscf->name.text == NULL) {
            return NGX_ERROR;
        }
    }

    for (i = 0; cmcf->ports != NULL && i < cmcf->ports->nelts; i++) {
        port = (ngx_http_conf_port_t *) cmcf->ports->elts + i;
        addr = port->addrs.elts;

        for (j = 0; j < port->addrs.nelts; j++) {
            if (ngx_http_profiler_name_by_address(cf, &addr[j]) != NGX_OK) {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_profiler_init(ngx_conf_t *cf)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_core_main_conf_t *cmcf;

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);

    if (!pmcf->enabled) {
        return NGX_OK;
    }

    if (ngx_http_profiler_init_labels(cf) != NGX_OK ||
        (pmcf->core.label_count > 0 && ngx_http_profiler_init_tags(cf) != NGX_OK)) {
        return NGX_ERROR;
    }

    return ngx_http_profiler_name_servers(cf, cmcf);
}
