#include "http/access.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "host/host.h"

static bool is_loopback_v4(const void *address)
{
    return *(const unsigned char *)address == 127;
}

static bool is_loopback_v6(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && is_loopback_v4(&address->s6_addr[12]));
}

static bool is_local(const struct sockaddr *address)
{
    const void *bytes = address;

    switch (address != NULL ? address->sa_family : AF_UNSPEC) {
    case AF_UNIX:
        return true;
    case AF_INET:
        return is_loopback_v4(&((const struct sockaddr_in *)bytes)->sin_addr);
    case AF_INET6:
        return is_loopback_v6(&((const struct sockaddr_in6 *)bytes)->sin6_addr);
    default:
        return false;
    }
}

/* Any other name may be one that a web page has pointed at 127.0.0.1. */
static bool is_local_host(const char *host)
{
    bool is_bracketed = host[0] == '[';
    size_t length = strcspn(host += is_bracketed, is_bracketed ? "]" : ":");
    const char *port = host + length + (is_bracketed && host[length] == ']');
    char name[INET6_ADDRSTRLEN];
    struct in6_addr address;

    if (length >= sizeof(name) ||
        (*port != '\0' && (*port != ':' || port[1 + strspn(port + 1, "0123456789")] != '\0'))) {
        return false;
    }
    memcpy(name, host, length);
    name[length] = '\0';
    if (is_bracketed) {
        return inet_pton(AF_INET6, name, &address) == 1 && is_loopback_v6(&address);
    }
    return strcasecmp(name, "localhost") == 0 || strcasecmp(name, "localhost.") == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 && is_loopback_v4(&address));
}

static const char *forwarding_header(const prof_http_request *request)
{
    static const char *const names[] = {"Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"};

    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        if (request->header(request->context, names[i]) != NULL) {
            return names[i];
        }
    }
    return NULL;
}

/* Writes the rule that a request from a local peer breaks, if it breaks one. */
static bool find_broken_rule(const prof_http_request *request, bool is_unix, char *rule,
                             size_t size)
{
    const char *header = forwarding_header(request);

    if (header != NULL) {
        snprintf(rule, size, "it has the header %s, so it was forwarded", header);
    } else if (request->is_relayed) {
        snprintf(rule, size,
                 "it was forwarded, by the PROXY protocol or with a header such as "
                 "X-Forwarded-For");
    } else if (!is_local(request->client)) {
        snprintf(rule, size, "its client address, %.60s, is not loopback", request->client_text);
    } else if (request->is_http_1_0) {
        snprintf(rule, size, "it is HTTP/1.0, as requests from a proxy often are");
    } else if (!is_unix && (request->host == NULL || !is_local_host(request->host))) {
        snprintf(rule, size, "its Host, \"%.80s\", is not localhost or a loopback address",
                 request->host != NULL ? request->host : "");
    } else {
        return false;
    }
    return true;
}

static bool check_local(const prof_http_request *request, prof_error *error)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof(address);
    const struct sockaddr *peer = request->peer;
    char rule[200];

    if (peer == NULL && getpeername(request->socket, (struct sockaddr *)&address, &length) == 0) {
        peer = (struct sockaddr *)&address;
    }
    /* A stranger learns nothing about the configuration. */
    if (peer == NULL || !is_local(peer)) {
        prof_fail(error, PROF_FORBIDDEN, "the profiler serves only local requests");
        return prof_hint(error, "Ask from the server's own host.");
    }
    if (!find_broken_rule(request, peer->sa_family == AF_UNIX, rule, sizeof(rule))) {
        return true;
    }
    prof_fail(error, PROF_FORBIDDEN, "\"%s local\" refuses this request: %s",
              prof_directive_name(PROF_DIRECTIVE_ACCESS), rule);
    return prof_hint(
        error,
        "Ask localhost directly, or let the server's own rules decide by adding to the "
        "location:\n%s",
        prof_process.host.words.open_access);
}

static bool has_header(const prof_http_request *request, const char *name, const char *value)
{
    const char *given = request->header(request->context, name);

    return given != NULL && strcasecmp(given, value) == 0;
}

/* Such an answer fills a tab in the user's sight. A frame, an object or a prefetch is hidden. */
static bool is_visible_navigation(const prof_http_request *request)
{
    return has_header(request, "Sec-Fetch-Mode", "navigate") &&
           has_header(request, "Sec-Fetch-Dest", "document") &&
           request->header(request->context, "Sec-Purpose") == NULL;
}

bool prof_access_check(const prof_http_request *request, bool is_page, prof_error *error)
{
    if (request->is_subrequest) {
        prof_fail(error, PROF_FORBIDDEN, "the profiler does not serve subrequests");
        return prof_hint(error, "Ask for the route directly.");
    }
    if (has_header(request, "Sec-Fetch-Site", "cross-site") &&
        !(is_page && is_visible_navigation(request))) {
        prof_fail(error, PROF_FORBIDDEN,
                  "the profiler refuses requests that another site caused "
                  "(Sec-Fetch-Site: cross-site)");
        return prof_hint(error, "A link can only open a kept profile or the console. For anything "
                                "else, type or paste the address into the browser.");
    }
    return request->access == PROF_ACCESS_ANY || check_local(request, error);
}
