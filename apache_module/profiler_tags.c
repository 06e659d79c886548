/*
 * ProfilerLabel: the values of expressions, for the requests that were sampled. They are those of
 * the request that the client sent, before any internal redirect.
 *
 * An expression allocates from the request's pool, so it is evaluated only after the access log. A
 * sample can copy no more than the strings that are already in the request.
 */
#include "mod_profiler.h"

#include <apr_strings.h>
#include <http_main.h>
#include <http_protocol.h>

#define MOST_HEADERS 100

typedef struct {
    enum {
        TEXT,
        FIELD,
        HEADER,
        OTHER
    } kind;
    const char *text; /* itself, or the name of the header */
    size_t size;      /* of that; or the offset of the field */
} part;

static const struct {
    const char *variable;
    part is;
} plain_variables[] = {
    {"REQUEST_URI", {FIELD, NULL, offsetof(request_rec, uri)}},
    {"QUERY_STRING", {FIELD, NULL, offsetof(request_rec, args)}},
    {"THE_REQUEST", {FIELD, NULL, offsetof(request_rec, the_request)}},
    {"REQUEST_METHOD", {FIELD, NULL, offsetof(request_rec, method)}},
    {"REMOTE_ADDR", {FIELD, NULL, offsetof(request_rec, useragent_ip)}},
    {"HTTP_HOST", {HEADER, "Host", sizeof("Host") - 1}},
    {"HTTP_USER_AGENT", {HEADER, "User-Agent", sizeof("User-Agent") - 1}},
};

/* The main server's, once the configuration is read, if it has labels. */
static const profiler_server_conf *labelled;

static uint64_t serial_of(const void *id, const request_rec *r)
{
    return prof_request_serial(id, (uint64_t)r->request_time);
}

static bool peek_header(const prof_held *held, const request_rec *r, const part *name,
                        prof_tag *tag)
{
    apr_array_header_t table; /* what a table begins with: see apr_table_elts */
    apr_table_entry_t entry;

    if (!prof_held_read(held, r->headers_in, &table, sizeof(table))) {
        return false;
    }
    for (int i = 0; i < table.nelts; i++) {
        uintptr_t address = (uintptr_t)table.elts + i * sizeof(entry);

        if (i == MOST_HEADERS || !prof_held_read(held, (void *)address, &entry, sizeof(entry))) {
            return false;
        }
        if (prof_held_is_header(held, entry.key, SIZE_MAX, name->text, name->size)) {
            prof_tag_append_held(tag, held, entry.val, SIZE_MAX);
            break;
        }
    }
    return true;
}

/* `r` is a copy. */
static void peek_part(const prof_held *held, const request_rec *r, const part *each, prof_tag *tag)
{
    if (each->kind == TEXT) {
        prof_tag_append(tag, each->text, each->size);
    } else if (each->kind == FIELD) {
        const char *text = *(const char *const *)((const char *)r + each->size);
        prof_tag_append_held(tag, held, text, text != NULL ? SIZE_MAX : 0);
    } else if (each->kind == OTHER || !peek_header(held, r, each, tag)) {
        prof_tag_set_unread(tag);
    }
}

/* Copies `request`, unless its memory has been put to another use. */
static bool read_request(const prof_held *held, const void *request, request_rec *r)
{
    const process_rec *process = NULL;

    return prof_held_read(held, request, r, sizeof(*r)) && r->prev == NULL && r->main == NULL &&
           prof_held_read(held, (void *)((uintptr_t)r->server + offsetof(server_rec, process)),
                          &process, sizeof(const process_rec *)) &&
           process == ap_server_conf->process;
}

uint64_t profiler_peek_tags(const prof_held *held, const void *request, prof_tags *tags)
{
    const profiler_server_conf *conf = labelled;
    request_rec r;
    request_rec after;

    if (conf == NULL || !read_request(held, request, &r)) {
        return 0;
    }
    for (size_t i = 0; i < tags->count; i++) {
        const apr_array_header_t *parts = conf->labels[i].parts;

        for (int j = 0; j < parts->nelts; j++) {
            peek_part(held, &r, &APR_ARRAY_IDX(parts, j, part), &tags->items[i]);
        }
    }
    return read_request(held, request, &after) && after.request_time == r.request_time
               ? serial_of(request, &r)
               : 0;
}

void profiler_evaluate_tags(const void *request, prof_tags *tags)
{
    for (size_t i = 0; i < tags->count; i++) {
        const char *error = NULL;
        const char *value =
            ap_expr_str_exec((request_rec *)request, labelled->labels[i].expression, &error);

        if (error != NULL) {
            prof_tag_set_unread(&tags->items[i]);
        } else if (value != NULL) {
            prof_tag_append(&tags->items[i], value, strlen(value));
        }
    }
}

/* `name` is what stands between "%{" and "}". */
static part variable_part(const char *name)
{
    const char *argument = strchr(name, ':');

    for (size_t i = 0; i < sizeof(plain_variables) / sizeof(*plain_variables); i++) {
        if (strcasecmp(name, plain_variables[i].variable) == 0) {
            return plain_variables[i].is;
        }
    }
    bool is_header = strncasecmp(name, "HTTP:", 5) == 0 || strncasecmp(name, "req:", 4) == 0 ||
                     strncasecmp(name, "req_novary:", 11) == 0;
    return is_header && strpbrk(name, "%$\\") == NULL
               ? (part){HEADER, argument + 1, strlen(argument + 1)}
               : (part){.kind = OTHER};
}

static apr_array_header_t *split(apr_pool_t *p, const char *text)
{
    apr_array_header_t *parts = apr_array_make(p, 1, sizeof(part));

    while (*text != '\0') {
        size_t length = strcspn(text, "%$\\");
        const char *end = strncmp(text, "%{", 2) == 0 ? strchr(text, '}') : NULL;

        APR_ARRAY_PUSH(parts, part) =
            end != NULL  ? variable_part(apr_pstrmemdup(p, text + 2, (size_t)(end - text) - 2))
            : length > 0 ? (part){TEXT, text, length}
                         : (part){.kind = OTHER};
        text = end != NULL ? end + 1 : text + length + (length == 0);
    }
    return parts;
}

const char *profiler_set_label(cmd_parms *cmd, void *dir_conf, const char *name, const char *value)
{
    /* The restriction keeps the contents of files out. */
    const unsigned flags =
        AP_EXPR_FLAG_STRING_RESULT | AP_EXPR_FLAG_DONT_VARY | AP_EXPR_FLAG_RESTRICTED;
    profiler_server_conf *conf = profiler_server_conf_of(cmd->server);
    const char *error = ap_check_cmd_context(cmd, GLOBAL_ONLY);

    (void)dir_conf;
    if (error != NULL) {
        return error;
    }
    const char *accepted = prof_config_set(&conf->core, PROF_DIRECTIVE_LABEL, name, 1);
    if (accepted != NULL) {
        return apr_psprintf(cmd->pool, "%s must have %s, not '%s'", cmd->cmd->name, accepted, name);
    }
    size_t i = conf->core.label_count - 1;
    conf->labels[i].expression = ap_expr_parse_cmd(cmd, value, flags, &error, NULL);
    conf->labels[i].parts = split(cmd->pool, value);
    return error == NULL ? NULL
                         : apr_psprintf(cmd->pool,
                                        "%s must have an expression such as %%{REQUEST_URI}, not "
                                        "'%s': %s",
                                        cmd->cmd->name, value, error);
}

static int claim(request_rec *r)
{
    if (prof_labels_wanted && r->prev == NULL) {
        prof_tags_claim(profiler_connection_number(r->connection), serial_of(r, r));
    }
    return DECLINED;
}

static int tag(request_rec *r)
{
    if (prof_labels_wanted) {
        r = profiler_first_request(r);
        prof_tags_end(r, profiler_connection_number(r->connection), serial_of(r, r));
    }
    return DECLINED;
}

void profiler_init_tags(const profiler_server_conf *conf)
{
    labelled = conf->core.label_count > 0 ? conf : NULL;

    /* The hooks are sorted by now, so these come last. httpd forgets them at each restart. */
    if (labelled != NULL) {
        ap_hook_post_read_request(claim, NULL, NULL, APR_HOOK_REALLY_LAST);
        ap_hook_log_transaction(tag, NULL, NULL, APR_HOOK_REALLY_LAST);
    }
}
