/*
 * Which request each thread is serving.
 *
 * A request's label is set even while nothing records, so that a capture can place a request that
 * was running before it began. Work before the handler (handshake, header, access checks) waits on
 * the connection, and the request claims it.
 *
 * A thread serves from when a request's header is in until the request is logged or leaves the
 * thread. The first request_rec stands for its internal redirects too.
 */
#include "mod_profiler.h"

#include <apr_strings.h>
#include <http_connection.h>
#include <http_core.h>
#include <http_main.h>
#include <http_protocol.h>
#include <http_request.h>
#include <mpm_common.h>
#include <util_filter.h>

#define LONGEST_HANDLER_LABEL 128

static prof_name root_location = {.text = "/"};
static ap_filter_rec_t *subrequest_filter_handle;
static ap_filter_rec_t *stream_filter_handle;

/* The location of the URLs that the thread's request had before any rewriting, or NULL. */
static PROF_THREAD_LOCAL prof_name *asked_location;

/* The HTTP/2 stream that the thread finished last. */
static PROF_THREAD_LOCAL uint64_t ended_stream;

/* The <VirtualHost> that defines `s`, or NULL. */
static const ap_directive_t *find_virtual_host(const server_rec *s)
{
    const ap_directive_t *section = s->is_virtual ? ap_conftree : NULL;

    while (section != NULL && ((unsigned)section->line_num != s->defn_line_number ||
                               strcmp(section->filename, s->defn_name) != 0)) {
        section = section->next;
    }
    return section;
}

static const char *server_name(apr_pool_t *p, const server_rec *s, const ap_directive_t *section)
{
    const server_addr_rec *address = s->addrs;

    if (section == NULL) {
        return s->server_hostname;
    }
    /* httpd makes up a name for a virtual host that has none; the directive tells them apart. */
    for (const ap_directive_t *inner = section->first_child; inner != NULL; inner = inner->next) {
        if (strcasecmp(inner->directive, "ServerName") == 0) {
            return s->server_hostname;
        }
    }
    return address->host_port != 0 ? apr_psprintf(p, "%s:%d", address->virthost, address->host_port)
                                   : address->virthost;
}

/* The first <Location> or <LocationMatch> of `path`, from `section` on. NULL if there is none. */
static const ap_directive_t *find_location(apr_pool_t *p, const ap_directive_t *section,
                                           const char *path)
{
    for (; section != NULL; section = section->next) {
        const char *end = strrchr(section->args, '>');

        if (strncasecmp(section->directive, "<Location", strlen("<Location")) != 0 || end == NULL) {
            continue;
        }
        const char *rest = apr_pstrmemdup(p, section->args, (size_t)(end - section->args));
        const char *word = ap_getword_conf(p, &rest);

        if (strcmp(strcmp(word, "~") == 0 ? ap_getword_conf(p, &rest) : word, path) == 0) {
            break;
        }
    }
    return section;
}

/*
 * httpd gives a module a section's configuration only if the section uses its directives. The
 * server's own sections are in the order of its `directives`.
 */
static void name_locations(apr_pool_t *p, const server_rec *s, const ap_directive_t *directives,
                           prof_config *config)
{
    const core_server_config *core = ap_get_core_module_config(s->module_config);

    for (int i = 0; i < core->sec_url->nelts; i++) {
        ap_conf_vector_t *section = APR_ARRAY_IDX(core->sec_url, i, ap_conf_vector_t *);
        profiler_dir_conf *conf = ap_get_module_config(section, &profiler_module);

        if (conf == NULL) {
            conf = profiler_create_dir_conf(p, NULL);
            ap_set_module_config(section, &profiler_module, conf);
        }
        if (conf->location != NULL) {
            continue; /* the main server's */
        }
        prof_name *name = conf->location = apr_pcalloc(p, sizeof(*name));
        name->text = ((core_dir_config *)ap_get_core_module_config(section))->d;
        prof_config_add_name(config, name);

        const ap_directive_t *written = find_location(p, directives, name->text);
        if (written != NULL) {
            name->place.server = s->is_virtual ? &profiler_server_conf_of(s)->name : NULL;
            name->place.file = written->filename;
            name->place.line = (uint32_t)written->line_num;
            directives = written->next;
        }
    }
}

void profiler_name_sections(apr_pool_t *p, server_rec *main_server)
{
    prof_config *config = &profiler_server_conf_of(main_server)->core;

    prof_config_add_name(config, &root_location);
    for (server_rec *s = main_server; s != NULL; s = s->next) {
        prof_name *name = &profiler_server_conf_of(s)->name;
        const ap_directive_t *section = find_virtual_host(s);

        name->text = server_name(p, s, section);
        prof_config_add_name(config, name);
        name_locations(p, s,
                       section != NULL ? section->first_child
                       : s->is_virtual ? NULL
                                       : ap_conftree,
                       config);
    }
}

/* The memory of a conn_rec is soon used again, but hardly with the same client port. */
static uint64_t stream_number(const conn_rec *c)
{
    return (uintptr_t)c ^ (uint64_t)c->client_addr->port << 48;
}

static uint64_t connection_number(const conn_rec *c)
{
    return stream_number(c->master != NULL ? c->master : c);
}

uint64_t profiler_connection_number(const conn_rec *c)
{
    return connection_number(c);
}

/* Where none is configured, httpd fills in the content type just before it runs the handlers. */
static int has_configured_handler(const request_rec *r)
{
    if (r->handler == NULL || r->handler[0] == '\0' || r->handler == r->content_type) {
        return 0;
    }
    size_t length = strlen(r->handler);
    return r->content_type == NULL || strncmp(r->content_type, r->handler, length) != 0 ||
           (r->content_type[length] != ';' && r->content_type[length] != ' ');
}

/* What follows "proxy:" may be built from the request. */
PROF_SELDOM static prof_label label_of_handler(prof_name *server, const char *handler)
{
    char text[LONGEST_HANDLER_LABEL];

    apr_snprintf(text, sizeof(text), "handler:%.*s", (int)strcspn(handler, ":"), handler);
    return prof_label_of(server, &(prof_name){.text = text});
}

PROF_SELDOM static bool encloses(const char *outer, const char *inner)
{
    size_t length = strlen(outer);

    return strcmp(outer, "/") == 0 || (length > 0 && strncmp(outer, inner, length) == 0 &&
                                       (outer[length - 1] == '/' || inner[length] == '/'));
}

/* A front controller serves many locations, so `asked` holds unless `r` has a location apart. */
static inline prof_name *location_of(const request_rec *r, prof_name *asked)
{
    prof_name *own = profiler_dir_conf_of(r)->location;

    return asked != NULL && (own == NULL || own == asked || encloses(own->text, asked->text))
               ? asked
               : own;
}

static inline prof_label label_of(const request_rec *r, prof_name *asked)
{
    prof_name *server = &profiler_server_conf_of(r->server)->name;
    prof_name *location = location_of(r, asked);

    if (location == NULL && has_configured_handler(r)) {
        return label_of_handler(server, r->handler);
    }
    return prof_label_of(server, location != NULL ? location : &root_location);
}

/* It is kept in place of a pointer. Its label is 0 until the request has reached its handler. */
static prof_request *request_of(const request_rec *r)
{
    return (prof_request *)((void **)r->request_config + profiler_module.module_index);
}

static prof_label entered_label(const request_rec *r)
{
    return request_of(r)->label;
}

/* The same for the latest of a request and those that redirected to it. `r` may be NULL. */
static prof_label last_entered_label(const request_rec *r)
{
    while (r != NULL && entered_label(r) == 0) {
        r = r->prev;
    }
    return r != NULL ? entered_label(r) : 0;
}

static void return_to(const request_rec *parent)
{
    if (entered_label(parent) != 0) {
        prof_label_set(entered_label(parent));
    } else {
        prof_label_set_pending(stream_number(parent->connection));
    }
}

/* A subrequest's pool may outlive it, but its output always ends in EOS. */
PROF_TRANSPARENT static apr_status_t subrequest_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    int is_last = !APR_BRIGADE_EMPTY(bb) && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb));
    apr_status_t status = ap_pass_brigade(f->next, bb);

    if (is_last) {
        return_to(f->r->main);
    }
    return status;
}

/* For the time of a capture. */
static void enter(request_rec *r, prof_label label)
{
    prof_request *request = request_of(r);
    conn_rec *c = r->connection;

    request->label = last_entered_label(r->prev);
    prof_request_enter(request, r->main == NULL ? connection_number(c) : 0, label);

    if (r->main != NULL) {
        ap_add_output_filter_handle(subrequest_filter_handle, NULL, r, c);
    } else if (c->master != NULL) {
        prof_request_enter(request, stream_number(c), label);
    }
}

void profiler_label_request(request_rec *r)
{
    /* A per-directory RewriteRule passes through this handler. The work is its target's. */
    if (r->handler != NULL && r->handler[0] == 'r' && strcmp(r->handler, "redirect-handler") == 0) {
        return;
    }
    prof_label label = label_of(r, r->main == NULL ? asked_location : NULL);

    profiler_own_thread.handled[r->main != NULL] = (profiler_handled){r, r->content_type};
    if (r->main == NULL) {
        profiler_own_thread.label = label;
    }
    if (prof_labels_wanted) {
        profiler_name_thread(r->connection);
        enter(r, label);
        return;
    }
    request_of(r)->label = label;
    if (r->main == NULL) {
        prof_label_set(label);
    }
}

static void leave_thread(bool is_suspended)
{
    if (profiler_own_thread.request != NULL && profiler_server_conf_of(ap_server_conf)->enabled) {
        profiler_park_request(is_suspended);
    }
    profiler_forget_request();
    prof_request_detach(NULL);
    if (!prof_labels_wanted) {
        prof_label_set(0);
    }
}

static uint64_t stream_key(const conn_rec *c, apr_time_t started)
{
    return prof_request_serial(c, (uint64_t)started);
}

/* An HTTP/2 request is logged later and by another thread. Its own thread is done at EOR. */
PROF_TRANSPARENT static apr_status_t stream_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    if (!APR_BRIGADE_EMPTY(bb) && AP_BUCKET_IS_EOR(APR_BRIGADE_LAST(bb))) {
        ended_stream = stream_key(f->c, profiler_own_thread.started);
        leave_thread(false);
        ap_remove_output_filter(f);
    }
    return ap_pass_brigade(f->next, bb);
}

PROF_SELDOM static int on_new_stream(request_rec *r)
{
    /* If a stream ends unanswered, mod_http2 makes a second request, past our filter. */
    if (stream_key(r->connection, r->request_time) == ended_stream) {
        return DECLINED;
    }
    profiler_note_stream(r);
    ap_add_output_filter_handle(stream_filter_handle, NULL, NULL, r->connection);
    prof_request_attach(r);
    return DECLINED;
}

static void on_pre_read_request(request_rec *r, conn_rec *c)
{
    if (c->master == NULL) {
        profiler_own_thread.socket = profiler_socket_of(c);
        profiler_note_request(r, 0);
        if (!prof_own_thread.is_published) {
            prof_serving_announce();
        }
    }
}

/* A request whose first line never came is not logged. */
static int on_pre_close_connection(conn_rec *c)
{
    if (profiler_own_thread.started == 0 && c->sbh != NULL) {
        profiler_forget_request();
    }
    return OK;
}

static int on_post_read_request(request_rec *r)
{
    conn_rec *c = r->connection;

    if (r->prev != NULL) {
        return DECLINED;
    }
    asked_location = NULL;
    if (prof_labels_wanted) {
        /* Streams run side by side, so one must not claim what another waits for. */
        prof_label_set_pending(stream_number(c));
    }
    if (c->master != NULL) {
        return on_new_stream(r);
    }
    profiler_note_request(r, r->request_time);
    prof_request_attach(r);
    return DECLINED;
}

/* httpd has matched the locations once by now, and forgets them if the URL changes. */
static int on_translate_name(request_rec *r)
{
    if (r->main == NULL) {
        asked_location = location_of(r, asked_location);
    }
    return DECLINED;
}

/* After "Upgrade: h2c" the whole connection, idle or not, runs inside that first request. */
static int on_protocol_switch(conn_rec *c, request_rec *r, server_rec *s, const char *protocol)
{
    (void)c;
    (void)s;
    (void)protocol;
    if (r != NULL) {
        prof_request_detach(r);
        profiler_forget_request();
    }
    return DECLINED;
}

static void on_suspend_connection(conn_rec *c, request_rec *r)
{
    if (r != profiler_own_thread.request) {
        profiler_forget_request();
    }
    leave_thread(c->cs != NULL && c->cs->state == CONN_STATE_SUSPENDED);
}

static int on_process_connection(conn_rec *c)
{
    if (prof_labels_wanted) {
        prof_thread_enter();
        prof_label_set_pending(connection_number(c));
    }
    return DECLINED;
}

/* mod_ssl sets a connection up here. So does mod_proxy, mid-request and with no scoreboard. */
static int on_pre_connection(conn_rec *c, void *socket)
{
    (void)socket;
    if (!prof_labels_wanted || c->sbh == NULL || c->master != NULL) {
        return DECLINED;
    }
    prof_label_move_pending(PROF_NEXT_CONNECTION, connection_number(c));
    return on_process_connection(c);
}

PROF_SELDOM static void resume(conn_rec *c, request_rec *r)
{
    prof_label_move_pending(PROF_NEXT_CONNECTION, connection_number(c));
    r = r != NULL ? profiler_last_request(r) : NULL;
    if (r != NULL && entered_label(r) != 0) {
        prof_request_enter(request_of(r), connection_number(c), entered_label(r));
        prof_request_attach(profiler_first_request(r));
    } else {
        prof_label_set_pending(connection_number(c));
    }
}

/* The event MPM finishes writing a response in whichever thread is free. */
static void on_resume_connection(conn_rec *c, request_rec *r)
{
    /* With no scoreboard it is only being destroyed, perhaps by the listener. */
    if (prof_labels_wanted && c->sbh != NULL) {
        resume(c, r);
    }
}

/* For a request that was refused, or served from the cache, before any handler. */
static prof_label early_label(const request_rec *r)
{
    /* Another thread may log it, so `asked_location` is of no use. */
    prof_name *asked = r->prev != NULL ? profiler_dir_conf_of(r->prev)->location : NULL;

    /* A Redirect answers after the locations are matched, but before a file is chosen. */
    return r->filename != NULL || profiler_dir_conf_of(r)->location != NULL
               ? label_of(r, asked)
               : prof_label_of(&profiler_server_conf_of(r->server)->name, NULL);
}

/* Latency counts a request that failed under its own location, and not its ErrorDocument's. */
static prof_label label_before_error(const request_rec *first, prof_label last_label)
{
    const request_rec *r = first;

    while (r->next != NULL && !ap_is_HTTP_ERROR(r->status)) {
        r = r->next;
    }
    if (r->next == NULL) {
        return last_label;
    }
    return last_entered_label(r) != 0 ? last_entered_label(r) : early_label(r);
}

/* What follows a request, such as closing its connection, is its cost unless another claims it. */
PROF_SELDOM static int leave(request_rec *r, bool is_current)
{
    r = profiler_last_request(r);

    prof_request request = {last_entered_label(r)};
    prof_label label = request.label != 0 ? request.label : early_label(r);

    if (is_current && request.label == 0 && r->connection->master != NULL) {
        prof_request_enter(&request, stream_number(r->connection), label);
        prof_request_enter(&request, connection_number(r->connection), label);
    }
    if (prof_latency_wanted) {
        const request_rec *first = profiler_first_request(r);

        profiler_end_request(first, label_before_error(first, label));
    }
    prof_request_end(&request, is_current ? connection_number(r->connection) : 0, label);
    return DECLINED;
}

static int on_log_transaction(request_rec *r)
{
    /* A pipelined request may be logged in the middle of the next. */
    const request_rec *first = profiler_first_request(r);
    bool is_current = prof_request_detach(first);

    if (profiler_own_thread.request == first) {
        profiler_forget_request();
    }
    if (prof_labels_wanted) {
        return leave(r, is_current);
    }
    if (is_current) {
        prof_label_set(0);
    }
    return DECLINED;
}

static int on_drop_privileges(apr_pool_t *pchild, server_rec *s)
{
    (void)pchild;
    if (profiler_server_conf_of(s)->enabled && !profiler_mpm_is_threaded()) {
        prof_worker_prepare();
    }
    return OK;
}

void profiler_register_label_hooks(void)
{
    subrequest_filter_handle = ap_register_output_filter("PROFILER_SUBREQUEST", subrequest_filter,
                                                         NULL, AP_FTYPE_RESOURCE - 1);
    stream_filter_handle =
        ap_register_output_filter("PROFILER_STREAM", stream_filter, NULL, AP_FTYPE_CONNECTION);
    ap_hook_drop_privileges(on_drop_privileges, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_pre_read_request(on_pre_read_request, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_pre_close_connection(on_pre_close_connection, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_post_read_request(on_post_read_request, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_translate_name(on_translate_name, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_protocol_switch(on_protocol_switch, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_suspend_connection(on_suspend_connection, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_pre_connection(on_pre_connection, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_process_connection(on_process_connection, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_resume_connection(on_resume_connection, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_log_transaction(on_log_transaction, NULL, NULL, APR_HOOK_REALLY_LAST);
}
