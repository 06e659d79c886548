/* What httpd's own tables say about functions that it does not export. */
#include "mod_profiler.h"

#include <dlfcn.h>

#include <ap_provider.h>
#include <apr_strings.h>
#include <http_connection.h>
#include <util_filter.h>

#define CALLERS 64
#define LONGEST_WORD 64

/* httpd cannot list its hooks or filters, but it can look them up by name. */
static const char hooks[] =
    "create_connection pre_connection process_connection pre_close_connection create_request "
    "pre_read_request post_read_request quick_handler pre_translate_name translate_name "
    "map_to_storage post_perdir_config header_parser access_checker access_checker_ex force_authn "
    "check_user_id auth_checker type_checker fixups insert_filter insert_error_filter handler "
    "log_transaction error_log http_scheme default_port protocol_propose protocol_switch "
    "protocol_get dirwalk_stat open_htaccess suspend_connection resume_connection mpm mpm_query "
    "monitor expr_lookup ssl_var_lookup ssl_conn_is_ssl ssl_bind_outgoing";

static const char proxy_hooks[] = "scheme_handler canon_handler pre_request post_request";

/* Those that modules add by themselves; the configuration names the others. */
static const char filters[] =
    "CORE CORE_IN HTTP_IN HTTP_HEADER HTTP_OUTERROR CHUNK BYTERANGE CONTENT_LENGTH SUBREQ_CORE "
    "OLD_WRITE LOG_INPUT_OUTPUT LOG_TTFB_OUT reqtimeout REMOTEIP_INPUT DEFLATE INFLATE "
    "BROTLI_COMPRESS INCLUDES SUBSTITUTE proxy-html xml2enc FIXUP_HEADERS_OUT FIXUP_HEADERS_ERR "
    "MOD_EXPIRES CACHE CACHE_SAVE CACHE_SAVE_SUBREQ CACHE_OUT CACHE_OUT_SUBREQ CACHE_REMOVE_URL "
    "KEEP_BODY KEPT_BODY MOD_SESSION_OUT H2_C2_NET_IN H2_C2_NET_OUT H2_C2_NET_CATCH_H1 "
    "H2_C2_REQUEST_IN H2_C2_RESPONSE_OUT H2_C2_TRAILERS_OUT H2_C2_NOTES_OUT apache2";

static const char *const filters_with_spaces[] = {"SSL/TLS Filter", "SSL/TLS Coalescing Filter"};

/* Every hook's array has entries that begin like this. */
typedef struct {
    void (*function)(void);
} hook_link;

static void name(uintptr_t function, const char *what, const char *kind)
{
    char role[2 * LONGEST_WORD];

    apr_snprintf(role, sizeof(role), "%s %s", what, kind);
    prof_name_function(function, NULL, role);
}

static void for_each_word(const char *text, void (*visit)(const char *word))
{
    char word[LONGEST_WORD];

    while (text != NULL && *text != '\0') {
        size_t length = strcspn(text, " \t;\"");
        if (length > 0 && length < sizeof(word)) {
            apr_cpystrn(word, text, length + 1);
            visit(word);
        }
        text += length + (text[length] != '\0');
    }
}

static void name_hook_of(const char *space, const char *hook)
{
    char getter_name[2 * LONGEST_WORD];

    apr_snprintf(getter_name, sizeof(getter_name), "%s_hook_get_%s", space, hook);
    apr_array_header_t *(*getter)(void) =
        (apr_array_header_t * (*)(void)) dlsym(RTLD_DEFAULT, getter_name);
    const apr_array_header_t *links = getter != NULL ? getter() : NULL;

    for (int i = 0; links != NULL && i < links->nelts; i++) {
        const hook_link *link = (const void *)(links->elts + (size_t)i * links->elt_size);
        name((uintptr_t)link->function, hook, "hook");
    }
}

static void name_hook(const char *hook)
{
    name_hook_of("ap", hook);
}

static void name_proxy_hook(const char *hook)
{
    name_hook_of("proxy", hook);
}

static void name_filter(const char *filter)
{
    const ap_filter_rec_t *output = ap_get_output_filter_handle(filter);
    const ap_filter_rec_t *input = ap_get_input_filter_handle(filter);

    if (output != NULL) {
        name((uintptr_t)output->filter_func.out_func, output->name, "output filter");
    }
    if (input != NULL) {
        name((uintptr_t)input->filter_func.in_func, input->name, "input filter");
    }
}

static const ap_directive_t *next_directive(const ap_directive_t *directive)
{
    if (directive->first_child != NULL) {
        return directive->first_child;
    }
    while (directive != NULL && directive->next == NULL) {
        directive = directive->parent;
    }
    return directive != NULL ? directive->next : NULL;
}

void profiler_name_functions(void)
{
    for_each_word(hooks, name_hook);
    for_each_word(proxy_hooks, name_proxy_hook);
    for_each_word(filters, name_filter);
    for (size_t i = 0; i < sizeof(filters_with_spaces) / sizeof(filters_with_spaces[0]); i++) {
        name_filter(filters_with_spaces[i]);
    }
    for (const ap_directive_t *each = ap_conftree; each != NULL; each = next_directive(each)) {
        if (ap_strcasestr(each->directive, "Filter") != NULL) {
            for_each_word(each->args, name_filter);
        }
    }
}

static size_t find(const uintptr_t *callers, size_t count, uintptr_t function)
{
    size_t i = 0;
    while (i < count && callers[i] != function) {
        i++;
    }
    return i;
}

/* An MPM's functions are in no table, but their place on the stack tells what they are. */
void profiler_name_child(void)
{
    uintptr_t callers[CALLERS];
    size_t count = prof_list_callers(callers, CALLERS);
    size_t child = find(callers, count, (uintptr_t)ap_run_child_init) + 1;
    size_t mpm = find(callers, count, (uintptr_t)dlsym(RTLD_DEFAULT, "ap_run_mpm"));

    if (child < count) {
        prof_label_listener(callers[child]);
    }

    /* The last before ap_run_mpm is the hook, which may itself be the one that forks. */
    for (size_t i = child; mpm < count && i + 1 < mpm; i++) {
        prof_name_function(callers[i], NULL, i == child ? "child main" : "start child");
    }
}

void profiler_name_thread(const conn_rec *c)
{
    static volatile int is_named[2];
    uintptr_t callers[CALLERS];

    if (is_named[c->master != NULL]) {
        return;
    }
    is_named[c->master != NULL] = 1;

    size_t count = prof_list_callers(callers, CALLERS);
    size_t first = find(callers, count, (uintptr_t)ap_run_process_connection) + 1;
    if (find(callers, count, (uintptr_t)dlsym(RTLD_DEFAULT, "ap_run_mpm")) < count) {
        return; /* prefork's one thread */
    }
    /* Above it lie the module's functions, the wrappers of httpd and APR, and libc's two. */
    Dl_info owner = {0};
    size_t last = first += first < count && callers[first] == (uintptr_t)ap_process_connection;
    Dl_info next;

    if (first >= count || !dladdr((void *)callers[first], &owner)) {
        return;
    }
    while (last + 1 < count && dladdr((void *)callers[last + 1], &next) &&
           next.dli_fbase == owner.dli_fbase) {
        last++;
    }
    for (size_t i = first; i + 2 < count; i++) {
        prof_name_function(callers[i], NULL,
                           i < last    ? "process connection"
                           : i == last ? "worker thread"
                                       : "thread start");
    }
}
