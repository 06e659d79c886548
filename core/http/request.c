#include "http/request.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "host/host.h"
#include "http/access.h"
#include "http/protocols.h"
#include "profile/load.h"
#include "store/workers.h"
#include "worker/engines.h"

#define PLAIN_IN_URL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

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
static void build_base_url(prof_buffer *url, const prof_request *request, const char *mount)
{
    const char *host = request->host;

    if (host == NULL || host[0] == '\0' || host[strspn(host, PLAIN_IN_URL ":[]")] != '\0') {
        host = "localhost";
    }
    prof_buffer_printf(url, "%s://%.255s", request->is_tls ? "https" : "http", host);
    for (; *mount != '\0'; mount++) {
        prof_buffer_printf(url, strchr(PLAIN_IN_URL "/", *mount) != NULL ? "%c" : "%%%02X",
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

static bool find_route(prof_exchange *exchange, const prof_request *request)
{
    prof_buffer mount = {0};

    append_tidy_path(&mount, request->mount);
    append_tidy_path(&exchange->path, request->path);
    build_base_url(&exchange->base_url, request, prof_buffer_text(&mount));

    const char *path = prof_buffer_text(&exchange->path);
    if (strncmp(path, prof_buffer_text(&mount), mount.length) == 0) {
        path += mount.length;
        exchange->route = prof_route_find(*path != '\0' ? path : "/", &exchange->argument);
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
    if (prof_params_have(&exchange->params, PROF_PARAM(FORMAT))) {
        exchange->format = exchange->params.format;
    } else if (route->default_format == PROF_FORMAT_PPROF && exchange->is_from_browser) {
        exchange->format = PROF_FORMAT_HTML;
    } else {
        exchange->format = route->default_format;
    }
    return is_sound;
}

static void add_allow_header(prof_exchange *exchange)
{
    prof_buffer methods = {0};

    prof_methods_list(&methods, exchange->route->methods | PROF_HEAD | PROF_OPTIONS);
    prof_respond_header(exchange, "Allow", "%s", prof_buffer_text(&methods));
    prof_buffer_free(&methods);
}

static bool check_method(prof_exchange *exchange, const char *name)
{
    prof_buffer methods = {0};

    if (exchange->method & (exchange->route->methods | PROF_HEAD | PROF_OPTIONS)) {
        return true;
    }
    add_allow_header(exchange);
    prof_methods_list(&methods, exchange->route->methods);
    prof_fail(&exchange->error, PROF_BAD_METHOD, "%s does not accept the method %.20s",
              exchange->route->path, name);
    prof_hint(&exchange->error, "It accepts %s.", prof_buffer_text(&methods));
    prof_buffer_free(&methods);
    return false;
}

bool prof_fail_body_too_large(prof_error *error)
{
    prof_fail(error, PROF_BODY_TOO_LARGE, "the request's body is over 4 MiB");
    return prof_hint(error, "Send less in each request.");
}

bool prof_request_accept(prof_exchange *exchange, const prof_request *request)
{
    const char *accept = request->header(request->context, "Accept");
    const char *type = request->header(request->context, "Content-Type");
    const char *query = request->query != NULL ? request->query : "";

    exchange->method = prof_method_find(request->method);
    exchange->is_from_browser = accept != NULL && strcasestr(accept, "text/html") != NULL;
    exchange->has_form_body = type == NULL || (strcasestr(type, "json") == NULL &&
                                               strcasestr(type, "multipart/") == NULL);
    exchange->log = request->log;
    exchange->log_context = request->context;
    prof_buffer_puts(&exchange->client, request->client_text);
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
    if (!prof_access_check(request, &exchange->error)) {
        return false;
    }
    if (exchange->route == NULL) {
        prof_fail(&exchange->error, PROF_NOT_FOUND, "no such route: %.200s", request->path);
        prof_hint(&exchange->error, "The routes are listed at %s/help",
                  prof_buffer_text(&exchange->base_url));
        prof_protocol_explain_missing(exchange);
        return false;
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
    if (!exchange->has_form_body) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "the request's body is not a URL-encoded form");
        return prof_hint(&exchange->error, "Put parameters in the query, or send them as curl -d "
                                           "seconds=10 does.");
    }
    return parse_params(exchange, exchange->body.data, exchange->body.length);
}

static bool check_shared_memory(prof_error *error)
{
    if (prof_region.header != NULL && !prof_region_is_intact()) {
        return prof_fail_damaged(error);
    }
    if (prof_self.slot == NULL) {
        prof_fail(error, PROF_NO_MEMORY, "this worker has no share in the profiler's memory");
        return prof_hint(error, "The error log says why. Adjust %s and restart the server.",
                         prof_directive("profiler_memory", "ProfilerMemory"));
    }
    return true;
}

static bool handle_when_warm(prof_exchange *exchange)
{
    const prof_engine *engine;

    for (uint32_t i = 0; (engine = prof_engine_at(i)) != NULL; i++) {
        if (engine->warm_up != NULL && exchange->route->has_effects &&
            prof_engine_serves(engine, exchange->params.event) && !engine->warm_up()) {
            return prof_exchange_continue(exchange, handle_when_warm, PROF_MILLISECOND);
        }
    }
    return exchange->route->handle(exchange);
}

bool prof_request_dispatch(prof_exchange *exchange)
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
