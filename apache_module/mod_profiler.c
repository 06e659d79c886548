/* The directives, the configuration, and the life of the parent and its children. */
#include "mod_profiler.h"

#include <signal.h>
#include <unistd.h>

#include <apr_strings.h>
#include <http_core.h>
#include <http_main.h>
#include <http_request.h>
#include <mpm_common.h>

#define RETAINED_KEY "mod_profiler"
#define QUERY_NOTE "profiler-query"

APLOG_USE_MODULE(profiler);

static prof_memory *memory;

static void *create_server_conf(apr_pool_t *p, server_rec *s)
{
    profiler_server_conf *conf = apr_pcalloc(p, sizeof(*conf));

    (void)s;
    prof_config_init(&conf->core);
    return conf;
}

/* Each virtual host keeps a configuration of its own, for its name. */
static void *merge_server_conf(apr_pool_t *p, void *base, void *add)
{
    (void)p;
    ((profiler_server_conf *)base)->enabled |= ((profiler_server_conf *)add)->enabled;
    return add;
}

void *profiler_create_dir_conf(apr_pool_t *p,
                               char *path) /* NOLINT(readability-non-const-parameter) */
{
    profiler_dir_conf *conf = apr_pcalloc(p, sizeof(*conf));

    (void)path;
    conf->enabled = conf->access = PROFILER_UNSET;
    return conf;
}

static void *merge_dir_conf(apr_pool_t *p, void *base_conf, void *add_conf)
{
    const profiler_dir_conf *base = base_conf;
    profiler_dir_conf *add = add_conf;

    /* This runs for every request, which seldom has anything to inherit. */
    if (base->enabled == PROFILER_UNSET && base->access == PROFILER_UNSET &&
        add->location != NULL) {
        return add;
    }
    profiler_dir_conf *conf = apr_palloc(p, sizeof(*conf));
    conf->enabled = add->enabled != PROFILER_UNSET ? add->enabled : base->enabled;
    conf->access = add->access != PROFILER_UNSET ? add->access : base->access;
    conf->mount = add->mount != NULL ? add->mount : base->mount;
    conf->location = add->location != NULL ? add->location : base->location;
    return conf;
}

static const char *refuse(cmd_parms *cmd, const char *value, const char *accepted)
{
    return apr_psprintf(cmd->pool, "%s must be %s, not '%s'", cmd->cmd->name, accepted, value);
}

static int is_in_plain_location(const cmd_parms *cmd)
{
    const ap_directive_t *section = cmd->directive->parent;

    return section != NULL && strcasecmp(section->directive, "<Location") == 0 &&
           cmd->path != NULL && cmd->path[0] == '/' &&
           section->args[section->args[0] == '"'] != '~' && strpbrk(cmd->path, "*?[") == NULL;
}

static const char *set_enabled(cmd_parms *cmd, void *dir_conf, int on)
{
    profiler_dir_conf *conf = dir_conf;
    const char *misplaced =
        ap_check_cmd_context(cmd, NOT_IN_DIRECTORY | NOT_IN_FILES | NOT_IN_HTACCESS);

    if (misplaced != NULL || (on && !is_in_plain_location(cmd))) {
        return "Profiler belongs directly in a <Location> with a fixed prefix, such as <Location "
               "/profiler>: no regex or wildcard";
    }
    conf->enabled = on;
    if (on) {
        conf->mount = apr_pstrdup(cmd->pool, cmd->path);
        profiler_server_conf_of(cmd->server)->enabled = 1;
    }
    return on ? prof_missing_library() : NULL;
}

static const char *set_access(cmd_parms *cmd, void *dir_conf, const char *value)
{
    profiler_dir_conf *conf = dir_conf;

    if (ap_check_cmd_context(cmd, NOT_IN_DIRECTORY | NOT_IN_FILES | NOT_IN_HTACCESS) != NULL) {
        return "ProfilerAccess belongs in a <Location>";
    }
    if (strcasecmp(value, "local") == 0) {
        conf->access = PROF_ACCESS_LOCAL;
    } else if (strcasecmp(value, "any") == 0) {
        conf->access = PROF_ACCESS_ANY;
    } else {
        return refuse(cmd, value, "local or any");
    }
    return NULL;
}

static const char *set_one_of(cmd_parms *cmd, const char *value, size_t count, bool is_first)
{
    prof_directive directive = (prof_directive)(uintptr_t)cmd->info;
    const char *error = ap_check_cmd_context(cmd, GLOBAL_ONLY);

    if (error != NULL) {
        return error;
    }
    if (prof_directives[directive].is_path && is_first && value[0] != '\0') {
        const char *path = ap_server_root_relative(cmd->pool, value);
        value = path != NULL ? path : value;
    }
    const char *accepted =
        prof_config_set(&profiler_server_conf_of(cmd->server)->core, directive, value, count);
    return accepted == NULL ? NULL : refuse(cmd, value, accepted);
}

static const char *set_global(cmd_parms *cmd, void *dir_conf, const char *value)
{
    (void)dir_conf;
    return set_one_of(cmd, value, 1, true);
}

static const char *set_global_list(cmd_parms *cmd, void *dir_conf, int count, char *const values[])
{
    const char *error = count == 0 ? set_one_of(cmd, "", 1, true) : NULL;

    (void)dir_conf;
    for (int i = 0; i < count && error == NULL; i++) {
        error = set_one_of(cmd, values[i], (size_t)count, i == 0);
    }
    return error;
}

static command_rec commands[PROF_DIRECTIVE_END + 1] = {
    [PROF_DIRECTIVE_ENABLE] = AP_INIT_FLAG(NULL, set_enabled, NULL, ACCESS_CONF, NULL),
    [PROF_DIRECTIVE_ACCESS] = AP_INIT_TAKE1(NULL, set_access, NULL, ACCESS_CONF, NULL),
    [PROF_DIRECTIVE_LABEL] = AP_INIT_TAKE2(NULL, profiler_set_label, NULL, RSRC_CONF, NULL),
};

/* profiler_max_duration becomes ProfilerMaxDuration. */
static void camel_case(char *out, const char *name)
{
    for (const char *at = name; *at != '\0'; at++) {
        if (*at != '_') {
            *out++ = (char)(at == name || at[-1] == '_' ? *at - 'a' + 'A' : *at);
        }
    }
}

/* Adds the names, and the global directives. httpd reads the table before it calls any hook. */
__attribute__((constructor)) static void add_commands(void)
{
    static char names[PROF_DIRECTIVE_END][64];

    for (uintptr_t i = 0; i < PROF_DIRECTIVE_END; i++) {
        if (prof_directives[i].is_list) {
            commands[i] =
                (command_rec)AP_INIT_TAKE_ARGV(NULL, set_global_list, (void *)i, RSRC_CONF, NULL);
        } else if (commands[i].req_override == 0) {
            commands[i] = (command_rec)AP_INIT_TAKE1(NULL, set_global, (void *)i, RSRC_CONF, NULL);
        }
        camel_case(names[i], prof_directives[i].name);
        commands[i].name = names[i];
        commands[i].errmsg = prof_directives[i].help;
    }
}

static const char *directive_name(prof_directive directive)
{
    return commands[directive].name;
}

static void log_line(prof_log_level level, const char *line)
{
    ap_log_error(APLOG_MARK, profiler_log_level(level), 0, ap_server_conf, "%s", line);
}

static const char *forking_module(void)
{
    return ap_find_linked_module("mpm_itk.c") != NULL ? "mpm-itk" : NULL;
}

static void install_host(void)
{
    static char software[32];
    ap_version_t version;

    ap_get_server_revision(&version);
    apr_snprintf(software, sizeof(software), "Apache/%d.%d.%d", version.major, version.minor,
                 version.patch);
    prof_host_install(&(prof_host){
        .software = software,
        .master = getpid(),
        .main_thread_awaits_signal = profiler_mpm_is_threaded(),
        .dumpable_directive = "CoreDumpDirectory",
        .forking_module = forking_module(),
        .words.program = "httpd",
        .words.service = "apache2",
        .words.global_context = "main configuration",
        .words.line_end = "",
        .words.descriptor_limit = "ulimit -n (LimitNOFILE=)",
        .words.open_access = "    ProfilerAccess any\n"
                             "    # whoever may profile; or use Require valid-user\n"
                             "    Require ip 127.0.0.1",
        .directive_name = directive_name,
        .log = log_line,
        .peek_tags = profiler_peek_tags,
        .evaluate_tags = profiler_evaluate_tags,
        .each_request = profiler_each_request,
        .name_wait = profiler_name_wait,
        .name_functions = profiler_name_functions,
    });
}

static int post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    profiler_server_conf *conf = profiler_server_conf_of(s);

    (void)plog;
    (void)ptemp;
    memory = NULL;

    /* httpd reads its configuration twice at start, and throws the first away. */
    if (!conf->enabled || ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    install_host();
    profiler_name_sections(pconf, s);
    profiler_init_tags(conf);
    if (forking_module() != NULL) {
        /* Its processes belong to users that it keeps apart, so they get no memory to share. */
        static prof_memory none;

        memory = &none;
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                     "the profiler is off: %s serves each connection in a process of its own",
                     forking_module());
        return OK;
    }
    memory = ap_retained_data_get(RETAINED_KEY);
    if (memory == NULL) {
        memory = ap_retained_data_create(RETAINED_KEY, sizeof(*memory));
    }
    prof_memory_map(memory, &conf->core);
    return OK;
}

static apr_status_t child_exit(void *unused)
{
    (void)unused;
    prof_worker_stop();
    return APR_SUCCESS;
}

/* On a stop or restart, prefork runs this in its signal handler, which has that signal blocked. */
static apr_status_t prefork_child_exit(void *unused)
{
    sigset_t blocked;

    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGTERM) && !sigismember(&blocked, SIGHUP)) {
        return child_exit(unused);
    }
    if (!prof_worker_stop_interrupted()) {
        _exit(0);
    }
    return APR_SUCCESS;
}

static void register_exit(apr_pool_t *pchild)
{
    if (!profiler_mpm_is_threaded()) {
        /* Before other modules' cleanups, which may free memory. */
        apr_pool_pre_cleanup_register(pchild, NULL, prefork_child_exit);
    } else {
        apr_pool_cleanup_register(pchild, NULL, child_exit, apr_pool_cleanup_null);
    }
}

static void child_init(apr_pool_t *pchild, server_rec *s)
{
    if (memory != NULL) {
        prof_worker_start(memory, &profiler_server_conf_of(s)->core);
        profiler_name_child();
        register_exit(pchild);
    }
}

#if AP_MODULE_MAGIC_AT_LEAST(20120211, 110)
/* A threaded child also drains when it is spare, or has reached MaxConnectionsPerChild. */
static void child_stopping(apr_pool_t *pchild, int graceful)
{
    (void)pchild;
    if (graceful) {
        prof_worker_drain();
    }
}
#endif

static bool is_mapped_to_own_path(const request_rec *r)
{
    const char *file = apr_pstrcat(r->pool, r->filename, r->path_info, NULL);

    return strlen(file) >= strlen(r->uri) &&
           strcmp(file + strlen(file) - strlen(r->uri), r->uri) == 0;
}

/*
 * A RewriteRule that sends every path to an application cannot take the request from the profiler,
 * but it changes the query. One in the virtual host has run by now; one in a directory runs next.
 */
PROF_SELDOM static int claim_request(request_rec *r)
{
    const char *query = is_mapped_to_own_path(r) ? r->args : r->parsed_uri.query;

    apr_table_set(r->notes, QUERY_NOTE, query != NULL ? query : "");

    /* Keeps DirectoryIndex and FallbackResource from turning a route into a file. */
    r->handler = PROFILER_HANDLER;
    r->finfo.filetype = APR_NOFILE;
    return DECLINED;
}

static int fixups(request_rec *r)
{
    return profiler_dir_conf_of(r)->enabled == 1 ? claim_request(r) : DECLINED;
}

static void undo_rewriting(request_rec *r)
{
    const char *query = apr_table_get(r->notes, QUERY_NOTE);

    if (query != NULL) {
        r->args = query[0] != '\0' ? apr_pstrdup(r->pool, query) : NULL;
    }
    r->handler = PROFILER_HANDLER;
}

/* Only the directive turns it on: SetHandler, which .htaccess may use, does not. */
static int handler(request_rec *r)
{
    if (memory == NULL) {
        return DECLINED;
    }
    if (profiler_dir_conf_of(r)->enabled != 1) {
        profiler_label_request(r);
        return DECLINED;
    }
    undo_rewriting(r);
    profiler_label_request(r);

    /* Waiting for a capture to end is no delay. */
    prof_request_detach(profiler_first_request(r));
    if (r->main == NULL) {
        profiler_forget_request();
    }
    return profiler_serve(r);
}

static void register_hooks(apr_pool_t *p)
{
    static const char *const after_core[] = {"core.c", NULL};

    (void)p;
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);

    /* First, so that the threads of other modules inherit a mask that lets our signal in. */
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_REALLY_FIRST);
#if AP_MODULE_MAGIC_AT_LEAST(20120211, 110)
    ap_hook_child_stopping(child_stopping, NULL, NULL, APR_HOOK_MIDDLE);
#endif

    /* First, so that it labels every request, and works below "ProxyPass /". */
    ap_hook_handler(handler, NULL, NULL, APR_HOOK_REALLY_FIRST);

    /* Before mod_rewrite, but after the core has applied SetHandler. */
    ap_hook_fixups(fixups, after_core, NULL, APR_HOOK_REALLY_FIRST);
    profiler_register_label_hooks();
}

module profiler_module = {
    STANDARD20_MODULE_STUFF,
    .create_dir_config = profiler_create_dir_conf,
    .merge_dir_config = merge_dir_conf,
    .create_server_config = create_server_conf,
    .merge_server_config = merge_server_conf,
    .cmds = commands,
    .register_hooks = register_hooks,
    .flags = AP_MODULE_FLAG_ALWAYS_MERGE,
};
