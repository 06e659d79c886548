#include "http/router.h"

#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "host/host.h"
#include "http/access.h"
#include "http/exchange.h"
#include "store/workers.h"
#include "worker/start.h"

#define GZIP_MAGIC "\x1f\x8b"
#define SEE_HELP "The routes are listed at " PROF_URL "/help"

/* clang-format off */
static const prof_route *const families[] = {
    prof_diagnose_routes,
    prof_capture_routes,
    prof_history_routes,
    prof_recent_routes,
    prof_incident_routes,
    prof_memory_routes,
    prof_status_routes,
    prof_metrics_routes,
    prof_stats_routes,
    prof_go_routes,
    prof_gperftools_routes,
    prof_help_routes,
    prof_openapi_routes,
};
/* clang-format on */

/* In the order of prof_method's bits. */
static const char *const method_names[] = {"GET", "HEAD", "POST", "DELETE", "OPTIONS"};

const prof_route *prof_route_at(size_t index)
{
    for (size_t family = 0; family < PROF_COUNT_OF(families); family++) {
        for (const prof_route *route = families[family]; route->path != NULL; route++) {
            if (index-- == 0) {
                return route;
            }
        }
    }
    return NULL;
}

/* `path` has no trailing or doubled slash. `*argument` points into it if the route has one. */
static const prof_route *match_route(const char *path, const char **argument)
{
    const prof_route *route;

    for (size_t i = 0; (route = prof_route_at(i)) != NULL; i++) {
        size_t fixed = strcspn(route->path, "{");
        if (strncasecmp(route->path, path, fixed) != 0) {
            continue;
        }
        const char *rest = path + fixed;
        if (route->path[fixed] == '\0' ? *rest == '\0'
                                       : *rest != '\0' && strchr(rest, '/') == NULL) {
            *argument = *rest != '\0' ? rest : NULL;
            return route;
        }
    }
    return NULL;
}

/* 0 for a method that no route has. */
static prof_method find_method(const char *name)
{
    for (size_t i = 0; i < PROF_COUNT_OF(method_names); i++) {
        if (strcmp(name, method_names[i]) == 0) {
            return 1U << i;
        }
    }
    return 0;
}

prof_method_list prof_list_methods(unsigned methods)
{
    prof_method_list list = {""};
    char *end = list.text;

    for (size_t i = 0; i < PROF_COUNT_OF(method_names); i++) {
        if (methods >> i & 1) {
            end = stpcpy(stpcpy(end, end > list.text ? ", " : ""), method_names[i]);
        }
    }
    return list;
}

/* Appends `path` without doubled and trailing slashes. */
static void append_tidy_path(prof_buffer *out, const char *path)
{
    for (; *path != '\0'; path++) {
        if (*path != '/' || (path[1] != '/' && path[1] != '\0')) {
            prof_buffer_putc(out, *path);
        }
    }
}

/* It goes into curl lines, so it holds nothing that a shell would act on. */
static void build_base_url(prof_buffer *url, const prof_http_request *request, const char *mount)
{
    const char *host = request->host;

    if (host == NULL || host[0] == '\0' || host[strspn(host, PROF_PLAIN_IN_URL ":[]")] != '\0') {
        host = "localhost";
    }
    prof_buffer_printf(url, "%s://%.255s", request->is_tls ? "https" : "http", host);
    for (; *mount != '\0'; mount++) {
        prof_buffer_printf(url, strchr(PROF_PLAIN_IN_URL "/", *mount) != NULL ? "%c" : "%%%02X",
                           (unsigned char)*mount);
    }
}

static void find_socket_path(prof_buffer *out, int socket)
{
    struct sockaddr_un address = {0};
    socklen_t length = sizeof(address);

    if (getsockname(socket, (struct sockaddr *)&address, &length) == 0 &&
        address.sun_family == AF_UNIX) {
        prof_buffer_append(out, address.sun_path,
                           strnlen(address.sun_path, sizeof(address.sun_path)));
    }
}

static bool find_route(prof_exchange *exchange, const prof_http_request *request)
{
    prof_buffer mount = {0};

    append_tidy_path(&mount, request->mount);
    append_tidy_path(&exchange->path, request->path);
    build_base_url(&exchange->base_url, request, prof_buffer_text(&mount));

    const char *path = prof_buffer_text(&exchange->path);
    if (strncmp(path, prof_buffer_text(&mount), mount.length) == 0) {
        path += mount.length;
        exchange->route = match_route(*path != '\0' ? path : "/", &exchange->argument);
    }
    if (exchange->route != NULL && *path != '\0' &&
        strncmp(path, exchange->route->path, strcspn(exchange->route->path, "{")) != 0) {
        memcpy(exchange->path.data + mount.length, exchange->route->path,
               strcspn(exchange->route->path, "{"));
        exchange->response.redirect = exchange->path.data;
    }
    bool has_memory = !mount.failed && !exchange->path.failed && !exchange->base_url.failed;
    prof_buffer_free(&mount);
    return has_memory;
}

static bool parse_params(prof_exchange *exchange, const char *encoded, size_t length)
{
    const prof_route *route = exchange->route;
    bool is_sound =
        prof_params_parse(&exchange->params, encoded, length,
                          exchange->method == PROF_DELETE ? 0 : route->params, &exchange->error);

    if (is_sound && exchange->params.base_is_time_before && !(route->params & PROF_PARAM(FROM))) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "base=before applies only to /recent");
        is_sound = prof_hint(&exchange->error, "Here, base accepts an id from /profiles.");
    }
    if (!prof_params_have(&exchange->params, PROF_PARAM(EVENT))) {
        exchange->params.event = route->default_event;
    }
    if (prof_params_have(&exchange->params, PROF_PARAM(FORMAT))) {
        exchange->format = exchange->params.format;
    } else if (route->default_format == PROF_FORMAT_PPROF && exchange->is_from_browser) {
        exchange->format = PROF_FORMAT_HTML;
    } else if (prof_params_have(&exchange->params, PROF_PARAM(MAX))) {
        exchange->format = PROF_FORMAT_TEXT;
    } else {
        exchange->format = route->default_format;
    }
    return is_sound;
}

static void add_allow_header(prof_exchange *exchange)
{
    prof_respond_header(
        exchange, "Allow", "%s",
        prof_list_methods(exchange->route->methods | PROF_HEAD | PROF_OPTIONS).text);
}

static bool check_method(prof_exchange *exchange, const char *name)
{
    const prof_route *route = exchange->route;

    if (exchange->method & (route->methods | PROF_HEAD | PROF_OPTIONS)) {
        return true;
    }
    add_allow_header(exchange);
    prof_fail(&exchange->error, PROF_BAD_METHOD, "%s does not accept the method %.20s", route->path,
              name);
    return prof_hint(&exchange->error, "It accepts %s.", prof_list_methods(route->methods).text);
}

static bool refuse_path(prof_exchange *exchange, const char *typed)
{
    /* Profiles that clients ask for, but only other programs have. */
    static const struct {
        const char *ending;
        const char *reason;
        const char *instead;
    } missing[] = {
        {"/pprof/goroutine", "has no goroutines. For where its threads wait", "debug/pprof/block"},
        {"/pprof/threadcreate", "is not a Go program. For CPU by thread", "top?group=thread"},
        {"/pprof/trace", "is not a Go program. For scheduling delays", "sched"},
        {"/pprof/growth", "keeps no growth profile. For what stays allocated", "pprof/heap"},
        {"/pprof/contention", "shows contention in Go's protocol only. For it",
         "debug/pprof/mutex"},
    };
    const prof_buffer *path = &exchange->path;

    prof_fail(&exchange->error, PROF_NOT_FOUND, "no such route: %.200s", typed);
    for (size_t i = 0; i < PROF_COUNT_OF(missing); i++) {
        size_t length = strlen(missing[i].ending);
        if (path->length >= length &&
            strcasecmp(path->data + path->length - length, missing[i].ending) == 0) {
            return prof_hint(&exchange->error,
                             "This server %s, use " PROF_URL "/%s\n"
                             "Turn this profile off in scrapers. " SEE_HELP,
                             missing[i].reason, missing[i].instead);
        }
    }
    return prof_hint(&exchange->error, SEE_HELP);
}

bool prof_fail_body_too_large(prof_error *error)
{
    prof_fail(error, PROF_BODY_TOO_LARGE, "the request's body is over 4 MiB");
    return prof_hint(error, "Send less in each request.");
}

bool prof_router_accept(prof_exchange *exchange, const prof_http_request *request)
{
    const char *accept = request->header(request->context, "Accept");
    const char *type = request->header(request->context, "Content-Type");
    const char *query = request->query != NULL ? request->query : "";

    exchange->method = find_method(request->method);
    exchange->is_from_browser = accept != NULL && strcasestr(accept, "text/html") != NULL;
    exchange->has_form_body = type == NULL || (strcasestr(type, "json") == NULL &&
                                               strcasestr(type, "multipart/") == NULL);
    exchange->log = request->log;
    exchange->log_context = request->context;
    prof_text_clean(&exchange->client, request->client_text, strlen(request->client_text));
    find_socket_path(&exchange->socket_path, request->socket);
    if (!find_route(exchange, request)) {
        return prof_fail_no_memory(&exchange->error);
    }

    /* Go's symbol route takes its addresses from the query too. */
    if (exchange->route != NULL && exchange->route->has_own_body && query[0] >= '0' &&
        query[0] <= '9') {
        prof_buffer_printf(&exchange->body, "%s+", query);
        query = "";
    }

    /* The query decides the form of every error, so it is read first, but reported last. */
    bool query_is_sound = exchange->route == NULL || parse_params(exchange, query, strlen(query));
    bool is_page =
        exchange->route != NULL && exchange->route->opens_from_link &&
        exchange->method == PROF_GET &&
        (exchange->route->content_type != NULL || !prof_formats[exchange->format].is_download);
    if (!prof_access_check(request, is_page, &exchange->error)) {
        return false;
    }
    if (exchange->route == NULL) {
        return refuse_path(exchange, request->path);
    }
    if (!check_method(exchange, request->method)) {
        return false;
    }
    if (request->content_length > (int64_t)PROF_MAX_BODY) {
        return prof_fail_body_too_large(&exchange->error);
    }
    return query_is_sound;
}

static bool parse_form(prof_exchange *exchange)
{
    if (exchange->body.length == 0 || exchange->route->has_own_body) {
        return true;
    }
    /* curl calls any body a form, but no form begins as gzip does. */
    exchange->has_posted_base = (exchange->route->params & PROF_PARAM(BASE)) &&
                                strncmp(exchange->body.data, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
    if (exchange->has_posted_base) {
        return true;
    }
    if (!exchange->has_form_body) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "the request's body is not a URL-encoded form");
        return prof_hint(&exchange->error,
                         "Put parameters in the query, or send them as curl -d "
                         "seconds=10 does. Send a base as --data-binary @FILE does.");
    }
    return parse_params(exchange, exchange->body.data, exchange->body.length);
}

static bool check_shared_memory(prof_error *error)
{
    const char *forking = prof_process.host.forking_module;

    if (forking != NULL) {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "%s serves each connection in a process of its own, which cannot be profiled",
                  forking);
        return prof_hint(error, "Profile a server that does not load %s, or use perf as root.",
                         forking);
    }
    if (prof_region.header != NULL && !prof_region_is_intact()) {
        return prof_fail_damaged(error);
    }
    if (prof_self.slot == NULL) {
        prof_fail(error, PROF_NO_MEMORY, "this worker has no share in the profiler's memory");
        return prof_hint(error, "The error log says why. Adjust %s and restart the server.",
                         prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
    return true;
}

static bool handle_when_warm(prof_exchange *exchange)
{
    return !exchange->route->has_effects || prof_warm_up_engines(exchange->params.event)
               ? exchange->route->handle(exchange)
               : prof_exchange_continue(exchange, handle_when_warm, PROF_MILLISECOND);
}

bool prof_router_dispatch(prof_exchange *exchange)
{
    const prof_route *route = exchange->route;

    if (exchange->method == PROF_OPTIONS) {
        add_allow_header(exchange);
        exchange->response.status = 204;
        return true;
    }
    if (exchange->body.failed) {
        return prof_fail_no_memory(&exchange->error);
    }
    if (!parse_form(exchange) || (!route->is_static && !check_shared_memory(&exchange->error))) {
        return false;
    }
    if (exchange->method == PROF_HEAD && route->has_effects) {
        return prof_respond(exchange, prof_response_type(exchange));
    }
    return handle_when_warm(exchange);
}
