/*
 * "profiler_label": the values of variables, for the requests that were sampled.
 *
 * nginx caches a variable when it is first read, and reading may run a script. So a sample only
 * copies what is already in the request. The rest is evaluated after the access log, on a copy of
 * the cache.
 */

#include "ngx_http_profiler.h"


#define NGX_HTTP_PROFILER_MOST_HEADERS 100


/* A variable that is a string in the request, or in its connection. */
typedef struct {
    const char *name;
    size_t offset;
    ngx_flag_t in_connection;
} ngx_http_profiler_field_t;


typedef struct {
    ngx_str_t text;  /* itself, or the name of the variable */
    ngx_int_t index; /* NGX_ERROR unless it is a variable */
    const ngx_http_profiler_field_t *field;
} ngx_http_profiler_part_t;


/* A directive whose variables run a script when they are read. */
typedef struct {
    const char *name;
    ngx_command_t *command;
    char *(*set)(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
} ngx_http_profiler_script_t;


static const ngx_http_profiler_field_t ngx_http_profiler_fields[] = {
    {"uri", offsetof(ngx_http_request_t, uri), 0},
    {"request_uri", offsetof(ngx_http_request_t, unparsed_uri), 0},
    {"args", offsetof(ngx_http_request_t, args), 0},
    {"query_string", offsetof(ngx_http_request_t, args), 0},
    {"request", offsetof(ngx_http_request_t, request_line), 0},
    {"request_method", offsetof(ngx_http_request_t, method_name), 0},
    {"host", offsetof(ngx_http_request_t, headers_in.server), 0},
    {"remote_addr", offsetof(ngx_connection_t, addr_text), 1},
    {NULL, 0, 0},
};

static ngx_http_profiler_script_t ngx_http_profiler_scripts[NGX_HTTP_PROFILER_SCRIPTS] = {
    {.name = "js_set"},
    {.name = "perl_set"},
};

static ngx_flag_t ngx_http_profiler_needed_script;


static ngx_inline uint64_t
ngx_http_profiler_serial(const void *request, const ngx_connection_t *c)
{
    return prof_request_serial(request, (uint64_t) c->number << 24 ^ c->requests);
}


static ngx_flag_t
ngx_http_profiler_peek_header(const prof_held *held, const ngx_http_request_t *r,
                              const ngx_str_t *name, prof_tag *tag)
{
    ngx_list_part_t part = r->headers_in.headers.part;
    ngx_table_elt_t h;
    ngx_uint_t i, n;

    for (n = 0, i = 0; n < NGX_HTTP_PROFILER_MOST_HEADERS; n++, i++) {

        if (i >= part.nelts) {
            if (part.next == NULL || !ngx_http_profiler_read(held, part.next, &part)) {
                return part.next == NULL;
            }

            i = 0;
        }

        if (!ngx_http_profiler_read_element(held, (ngx_table_elt_t *) part.elts, i, &h)) {
            return 0;
        }

        if (h.hash != 0 && h.key.len == name->len &&
            prof_held_is_header(held, h.key.data, h.key.len, (char *) name->data, name->len)) {
            prof_tag_append_held(tag, held, h.value.data, h.value.len);
            return 1;
        }
    }

    return 0;
}


/* False if the variable would have to be evaluated. `r` and `c` are copies. */
static ngx_flag_t
ngx_http_profiler_peek_variable(const prof_held *held, const ngx_http_request_t *r,
                                const ngx_connection_t *c, const ngx_http_profiler_part_t *part,
                                prof_tag *tag)
{
    const size_t prefix = sizeof("http_") - 1;
    ngx_http_variable_value_t v;
    const ngx_str_t *s;

    if (!ngx_http_profiler_read_element(held, r->variables, part->index, &v)) {
        return 0;
    }

    if ((v.valid || v.not_found) && !v.no_cacheable) {
        prof_tag_append_held(tag, held, v.data, v.not_found ? 0 : v.len);
        return 1;
    }

    if (part->field != NULL) {
        s = (const ngx_str_t *) ((part->field->in_connection ? (char *) c : (char *) r) +
                                 part->field->offset);
        prof_tag_append_held(tag, held, s->data, s->len);

        /* without a header, $host is the server's name */
        return s->len > 0 || s != &r->headers_in.server;
    }

    return part->text.len > prefix && ngx_strncmp(part->text.data, "http_", prefix) == 0 &&
           ngx_http_profiler_peek_header(
               held, r, &(ngx_str_t){part->text.len - prefix, part->text.data + prefix}, tag);
}


uint64_t
ngx_http_profiler_peek_tags(const prof_held *held, const void *request, prof_tags *tags)
{
    ngx_http_profiler_main_conf_t *pmcf, *own;
    ngx_http_profiler_part_t *part, *end;
    ngx_http_request_t r;
    ngx_connection_t c;
    size_t i;

    pmcf = ngx_http_cycle_get_module_main_conf(ngx_cycle, ngx_http_profiler_module);

    /* without a master, a request may be of the configuration before */
    if (!ngx_http_profiler_read(held, request, &r) || r.signature != NGX_HTTP_MODULE ||
        !ngx_http_profiler_read(held, r.connection, &c) ||
        !ngx_http_profiler_read_element(held, r.main_conf, ngx_http_profiler_module.ctx_index,
                                        &own) ||
        own != pmcf || pmcf == NULL || pmcf->core.label_count != tags->count) {
        return 0;
    }

    for (i = 0; i < tags->count; i++) {
        part = pmcf->labels[i].elts;

        for (end = part + pmcf->labels[i].nelts; part < end; part++) {

            if (part->index == NGX_ERROR) {
                prof_tag_append(&tags->items[i], part->text.data, part->text.len);

            } else if (!ngx_http_profiler_peek_variable(held, &r, &c, part, &tags->items[i])) {
                prof_tag_set_unread(&tags->items[i]);
            }
        }
    }

    return ngx_http_profiler_serial(request, &c);
}


static ngx_int_t
ngx_http_profiler_no_script(ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_http_profiler_needed_script = 1;

    return NGX_ERROR;
}


/* Hides the scripts' handlers in a copy of `variables`. What they last gave the server stands. */
static ngx_http_variable_t *
ngx_http_profiler_without_scripts(ngx_http_request_t *r, ngx_array_t *variables,
                                  ngx_http_variable_value_t *values)
{
    ngx_http_profiler_main_conf_t *pmcf =
        ngx_http_get_module_main_conf(r, ngx_http_profiler_module);
    ngx_http_variable_t *v = variables->elts;
    ngx_uint_t i, j;

    for (i = 0; i < NGX_HTTP_PROFILER_SCRIPTS; i++) {
        for (j = 0; pmcf->script_handlers[i] != NULL && j < variables->nelts; j++) {

            if (v[j].get_handler != pmcf->script_handlers[i]) {
                continue;
            }

            if (v == variables->elts) {
                v = ngx_palloc(r->pool, variables->nelts * sizeof(*v));
                if (v == NULL) {
                    return NULL;
                }

                ngx_memcpy(v, variables->elts, variables->nelts * sizeof(*v));
            }

            v[j].get_handler = ngx_http_profiler_no_script;
            values[j].no_cacheable = 0;
        }
    }

    return v;
}


/* Each label starts from the server's own cache and captures, and leaves them as they were. */
static void
ngx_http_profiler_evaluate(ngx_http_request_t *r, ngx_array_t *parts, prof_tag *tag)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_get_module_main_conf(r, ngx_http_core_module);
    size_t size = cmcf->variables.nelts * sizeof(ngx_http_variable_value_t);
    ngx_http_variable_value_t *v, *cache = r->variables, *values = ngx_palloc(r->pool, size);
    ngx_http_variable_t *handlers = NULL, *own_handlers = cmcf->variables.elts;
    ngx_http_profiler_part_t *part = parts->elts;
    ngx_uint_t i;

    if (values != NULL) {
        ngx_memcpy(values, cache, size);
        handlers = ngx_http_profiler_without_scripts(r, &cmcf->variables, values);
    }

    if (handlers == NULL) {
        prof_tag_set_unread(tag);
        return;
    }

#if (NGX_PCRE)
    ngx_uint_t ncaptures = r->ncaptures;
    u_char *captures_data = r->captures_data;
    int *captures = r->captures;

    if (captures != NULL) {
        r->captures = ngx_palloc(r->pool, cmcf->ncaptures * sizeof(int));

        if (r->captures == NULL) {
            r->captures = captures;
            prof_tag_set_unread(tag);
            return;
        }

        ngx_memcpy(r->captures, captures, ngx_min(ncaptures, cmcf->ncaptures) * sizeof(int));
    }
#endif

    r->variables = values;
    cmcf->variables.elts = handlers;
    ngx_http_profiler_needed_script = 0;

    for (i = 0; i < parts->nelts; i++) {

        if (part[i].index == NGX_ERROR) {
            prof_tag_append(tag, part[i].text.data, part[i].text.len);
            continue;
        }

        v = ngx_http_get_flushed_variable(r, part[i].index);

        if (v == NULL || ngx_http_profiler_needed_script) {
            prof_tag_set_unread(tag);

        } else if (!v->not_found) {
            prof_tag_append(tag, v->data, v->len);
        }
    }

    cmcf->variables.elts = own_handlers;
    r->variables = cache;

#if (NGX_PCRE)
    r->ncaptures = ncaptures;
    r->captures_data = captures_data;
    r->captures = captures;
#endif
}


void
ngx_http_profiler_evaluate_tags(const void *request, prof_tags *tags)
{
    ngx_http_request_t *r = (ngx_http_request_t *) request;
    ngx_http_profiler_main_conf_t *pmcf =
        ngx_http_get_module_main_conf(r, ngx_http_profiler_module);
    ngx_log_t *log = r->connection->log;
    ngx_uint_t i, level = log->log_level;

    if (pmcf != ngx_http_cycle_get_module_main_conf(ngx_cycle, ngx_http_profiler_module) ||
        pmcf->core.label_count != tags->count) {
        tags->count = 0;
    }

    /* "using uninitialized variable", for one */
    log->log_level = NGX_LOG_STDERR;

    for (i = 0; i < tags->count; i++) {
        ngx_http_profiler_evaluate(r, &pmcf->labels[i], &tags->items[i]);
    }

    log->log_level = level;
}


static ngx_int_t
ngx_http_profiler_claim_handler(ngx_http_request_t *r)
{
    if (prof_labels_wanted) {
        ngx_http_profiler_finish_accept();
        prof_tags_claim(ngx_http_profiler_number_of(r->connection),
                        ngx_http_profiler_serial(r, r->connection));
    }

    return NGX_DECLINED;
}


static ngx_int_t
ngx_http_profiler_tag_handler(ngx_http_request_t *r)
{
    if (prof_labels_wanted && r == r->main) {
        prof_tags_end(r, ngx_http_profiler_number_of(r->connection),
                      ngx_http_profiler_serial(r, r->connection));
    }

    return NGX_OK;
}


ngx_int_t
ngx_http_profiler_init_tags(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_handler_pt *first = ngx_array_push(&cmcf->phases[NGX_HTTP_POST_READ_PHASE].handlers);
    ngx_http_handler_pt *last = ngx_array_push(&cmcf->phases[NGX_HTTP_LOG_PHASE].handlers);

    if (first == NULL || last == NULL) {
        return NGX_ERROR;
    }

    *first = ngx_http_profiler_claim_handler;
    *last = ngx_http_profiler_tag_handler;

    return NGX_OK;
}


/* Reads "$name" or "${name}" at `p` into `part`, and returns what follows; or else NULL. */
static u_char *
ngx_http_profiler_parse_variable(ngx_conf_t *cf, u_char *p, ngx_http_profiler_part_t *part)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

    const ngx_http_profiler_field_t *field;
    ngx_flag_t braced = p[1] == '{';

    part->text.data = p + 1 + braced;
    part->text.len = strspn((char *) part->text.data, letters);
    p = part->text.data + part->text.len;

    if (part->text.len == 0 || (braced && *p != '}') || part->text.data[0] <= '9') {
        return NULL;
    }

    ngx_strlow(part->text.data, part->text.data, part->text.len);

    for (field = ngx_http_profiler_fields; field->name != NULL; field++) {
        if (ngx_strlen(field->name) == part->text.len &&
            ngx_strncmp(field->name, part->text.data, part->text.len) == 0) {
            part->field = field;
        }
    }

    part->index = ngx_http_get_variable_index(cf, &part->text);

    return part->index != NGX_ERROR ? p + braced : NULL;
}


char *
ngx_http_profiler_set_label(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_profiler_main_conf_t *pmcf = conf;
    ngx_str_t *value = cf->args->elts;
    ngx_http_profiler_part_t *part;
    const char *accepted;
    ngx_array_t *parts;
    u_char *p;

    accepted = prof_config_set(&pmcf->core, PROF_DIRECTIVE_LABEL, (char *) value[1].data, 1);
    if (accepted != NULL) {
        return ngx_http_profiler_refuse(cf, cmd, &value[1], accepted);
    }

    parts = &pmcf->labels[pmcf->core.label_count - 1];

    if (ngx_array_init(parts, cf->pool, 1, sizeof(*part)) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    for (p = value[2].data; p != NULL && *p != '\0';) {
        part = ngx_array_push(parts);
        if (part == NULL) {
            return NGX_CONF_ERROR;
        }

        *part = (ngx_http_profiler_part_t){{strcspn((char *) p, "$"), p}, NGX_ERROR, NULL};
        p = *p == '$' ? ngx_http_profiler_parse_variable(cf, p, part) : p + part->text.len;
    }

    if (p == NULL || parts->nelts == 0) {
        return ngx_http_profiler_refuse(cf, cmd, &value[2],
                                        "text with variables, such as $uri or ${host}$uri; in "
                                        "place of $1, give the capture a name");
    }

    return NGX_CONF_OK;
}


/* Calls the real "js_set" or "perl_set", and notes the handler that it gives its variables. */
static char *
ngx_http_profiler_set_script(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_str_t name = ((ngx_str_t *) cf->args->elts)[1];
    ngx_http_variable_t *v;
    ngx_uint_t i = 0;
    char *rv;

    while (ngx_http_profiler_scripts[i].command != cmd) {
        i++;
    }

    rv = ngx_http_profiler_scripts[i].set(cf, cmd, conf);
    if (rv != NGX_CONF_OK) {
        return rv;
    }

    /* it exists by now */
    v = ngx_http_add_variable(cf, &(ngx_str_t){name.len - 1, name.data + 1},
                              NGX_HTTP_VAR_CHANGEABLE);
    if (v == NULL) {
        return NGX_CONF_ERROR;
    }

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_profiler_module);
    pmcf->script_handlers[i] = v->get_handler;

    return NGX_CONF_OK;
}


static void
ngx_http_profiler_restore_script(void *data)
{
    ngx_http_profiler_script_t *script = data;

    script->command->set = script->set;
    script->command = NULL;
}


/* Nothing in a variable says who made it, so the directives are watched while they are read. */
ngx_int_t
ngx_http_profiler_watch_scripts(ngx_conf_t *cf)
{
    ngx_http_profiler_script_t *script;
    ngx_pool_cleanup_t *cln;
    ngx_module_t **module;
    ngx_command_t *cmd;
    ngx_uint_t i;

    for (module = cf->cycle->modules; *module != NULL; module++) {
        cmd = (*module)->type == NGX_HTTP_MODULE ? (*module)->commands : NULL;

        for (; cmd != NULL && cmd->name.len > 0; cmd++) {
            for (i = 0; i < NGX_HTTP_PROFILER_SCRIPTS; i++) {
                script = &ngx_http_profiler_scripts[i];

                if (script->command != NULL || ngx_strcmp(cmd->name.data, script->name) != 0) {
                    continue;
                }

                cln = ngx_pool_cleanup_add(cf->temp_pool, 0);
                if (cln == NULL) {
                    return NGX_ERROR;
                }

                cln->handler = ngx_http_profiler_restore_script;
                cln->data = script;
                script->command = cmd;
                script->set = cmd->set;
                cmd->set = ngx_http_profiler_set_script;
            }
        }
    }

    return NGX_OK;
}
