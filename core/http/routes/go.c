/* Go's net/http/pprof, as go tool pprof, Alloy and Parca speak it. */
#include <string.h>

#include "http/protocols.h"
#include "http/symbol.h"

#define PROFILE_PARAMS                                                                             \
    (PROF_PARAM(SECONDS) | PROF_PARAM(ENGINE) | PROF_PARAM(FORMAT) | PROF_PARAM(GROUP) |           \
     PROF_FILTER_PARAMS | PROF_PARAM(DEBUG) | PROF_PARAM(GC))

static bool choose_format(prof_exchange *exchange)
{
    if (exchange->params.debug == 0) {
        return true;
    }
    if (prof_params_have(&exchange->params, PROF_PARAM(FORMAT))) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "debug and format both choose the format");
        return prof_hint(&exchange->error, "Give only one of them.");
    }
    exchange->format = PROF_FORMAT_GO_TEXT;
    return true;
}

static bool profile(prof_exchange *exchange)
{
    return choose_format(exchange) && prof_protocol_record(exchange, PROF_EVENT_CPU, 30);
}

static bool heap(prof_exchange *exchange)
{
    return choose_format(exchange) && prof_protocol_memory(exchange, PROF_EVENT_HEAP);
}

static bool allocs(prof_exchange *exchange)
{
    return choose_format(exchange) && prof_protocol_memory(exchange, PROF_EVENT_ALLOC);
}

static bool block(prof_exchange *exchange)
{
    return choose_format(exchange) && prof_protocol_record(exchange, PROF_EVENT_BLOCK, 5);
}

static bool mutex(prof_exchange *exchange)
{
    return choose_format(exchange) && prof_protocol_record(exchange, PROF_EVENT_LOCK, 5);
}

static void write_text_index(prof_buffer *out, const char *base_url)
{
    prof_buffer_printf(out, "go tool pprof '%s/debug/pprof/profile?seconds=10'\n\n", base_url);
    for (const prof_route *route = prof_go_routes + 1; route->path != NULL; route++) {
        prof_buffer_printf(out, "%-9s%s\n", strrchr(route->path, '/') + 1, route->summary);
    }
}

/* Neither the base URL nor the route table holds anything that HTML would act on. */
static void write_html_index(prof_buffer *out, const char *base_url)
{
    const char *host = strstr(base_url, "//") + 2;
    const char *mount = host + strcspn(host, "/");

    prof_buffer_printf(out,
                       "<!doctype html>\n<html lang=\"en\">\n<title>/debug/pprof/</title>\n"
                       "<h1>/debug/pprof/</h1>\n"
                       "<p><code>go tool pprof '%s/debug/pprof/profile?seconds=10'</code>\n"
                       "<p>For flame graphs, open the <a href=\"%s/\">console</a>.\n<dl>\n",
                       base_url, mount);
    for (const prof_route *route = prof_go_routes + 1; route->path != NULL; route++) {
        prof_buffer_printf(out, "<dt><a href=\"%s%s%s\">%s</a>\n<dd>%s\n", mount, route->path,
                           route->params & PROF_PARAM(DEBUG) ? "?debug=1" : "",
                           strrchr(route->path, '/') + 1, route->summary);
    }
    prof_buffer_puts(out, "</dl>\n</html>\n");
}

static bool list_profiles(prof_exchange *exchange)
{
    const char *base_url = prof_buffer_text(&exchange->base_url);

    if (!exchange->is_from_browser) {
        write_text_index(&exchange->out, base_url);
        return prof_respond(exchange, PROF_TYPE_TEXT);
    }
    write_html_index(&exchange->out, base_url);
    prof_respond_header(exchange, "Content-Security-Policy", "default-src 'none'");
    return prof_respond(exchange, PROF_TYPE_HTML);
}

const prof_route prof_go_routes[] = {
    {
        .path = "/debug/pprof",
        .methods = PROF_GET,
        .params = PROF_PARAM(DEBUG),
        .handle = list_profiles,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The index of Go's protocol, for go tool pprof, Grafana Alloy and Parca.",
        .example_request = "/debug/pprof/",
        .example_response = "a line for each of the routes below",
    },
    {
        .path = "/debug/pprof/profile",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(HZ),
        .handle = profile,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records CPU for 30 seconds. Captures made through a protocol are not kept.",
        .example_request = "/debug/pprof/profile?seconds=2&debug=1",
        .example_response = "cpu_nanoseconds profile: total 3960000000 ...",
    },
    {
        .path = "/debug/pprof/heap",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(INTERVAL),
        .handle = heap,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Live memory that was recorded since start; with seconds, what that time adds.",
        .example_request = "/debug/pprof/heap?seconds=2&debug=1",
        .example_response = "heap profile: 256: 1048576 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/debug/pprof/allocs",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(INTERVAL),
        .handle = allocs,
        .default_format = PROF_FORMAT_ALLOCS_SCRAPE,
        .has_effects = true,
        .summary = "All allocations that were recorded since start; with seconds, in that time.",
        .example_request = "/debug/pprof/allocs?seconds=2&debug=1",
        .example_response = "heap profile: 512: 2097152 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/debug/pprof/block",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(HZ),
        .handle = block,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records for 5 seconds where workers wait while they serve.",
        .example_request = "/debug/pprof/block?seconds=2&debug=1",
        .example_response = "--- contention: ...",
    },
    {
        .path = "/debug/pprof/mutex",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(HZ),
        .handle = mutex,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records for 5 seconds where workers wait for locks.",
        .example_request = "/debug/pprof/mutex?seconds=2&debug=1",
        .example_response = "--- mutex: ...",
    },
    {
        .path = "/debug/pprof/symbol",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(DEBUG),
        .handle = prof_answer_go_symbol,
        .content_type = PROF_TYPE_TEXT,
        .has_own_body = true,
        .summary = "Names a profile's addresses, given as 0xA+0xB in the body or the query.",
        .example_request = "/debug/pprof/symbol",
        .example_response = "num_symbols: 1",
    },
    {
        .path = "/debug/pprof/cmdline",
        .methods = PROF_GET,
        .params = PROF_PARAM(DEBUG),
        .handle = prof_answer_cmdline,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The program's path, and never its arguments.",
        .example_request = "/debug/pprof/cmdline",
        .example_response = "/usr/sbin/nginx",
    },
    {0},
};
