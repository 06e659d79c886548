/*
 * The two pprof protocols: Go's, for go tool pprof, Alloy and Parca, and gperftools', for jeprof
 * and google-pprof. Their captures are never kept.
 */
#include <string.h>

#include "base/clock.h"
#include "host/host.h"
#include "http/launch.h"
#include "http/profile.h"
#include "http/routes/pprof_symbol.h"
#include "worker/start.h"

#define GPERFTOOLS_PARAMS                                                                          \
    (PROF_PARAM(SECONDS) | PROF_PARAM(ENGINE) | PROF_PARAM(SERVER) | PROF_PARAM(LOCATION) |        \
     PROF_PARAM(PID) | PROF_PARAM(FOCUS) | PROF_PARAM(IGNORE))

#define GO_PARAMS                                                                                  \
    (GPERFTOOLS_PARAMS | PROF_PARAM(FORMAT) | PROF_PARAM(GROUP) | PROF_PARAM(DEBUG) |              \
     PROF_PARAM(GC))

static bool check_counts_freed(uint32_t index, prof_error *error)
{
    prof_settings alloc = {.event = PROF_EVENT_ALLOC, .engine = index, .duration_ns = PROF_SECOND};

    if (prof_engine_accepts(alloc, error)) {
        return true;
    }
    prof_fail(error, PROF_WRONG_STATE,
              "engine %s has been recording only what is live, not all that was allocated",
              prof_engine_at(index)->name);
    return prof_hint(error,
                     "Add `%s` and reload, or restart with jemalloc and prof_accum:true; "
                     "/memory/state has the lines.",
                     prof_directive_line(PROF_DIRECTIVE_CONTINUOUS, "heap").text);
}

/*
 * Answers with the heap as it has been recorded since the workers started. All that was allocated
 * needs a snapshot too, which has the workers bring their totals up to date.
 */
static bool since_start(prof_exchange *exchange)
{
    exchange->report.shows_allocated = exchange->params.event == PROF_EVENT_ALLOC;
    return prof_launch_settings(exchange, PROF_EVENT_HEAP, PROF_KIND_SCRAPE,
                                exchange->params.engine) &&
           (!exchange->report.shows_allocated ||
            check_counts_freed(exchange->settings.engine, &exchange->error)) &&
           prof_record_profile(exchange);
}

static bool record(prof_exchange *exchange)
{
    const prof_params *params = &exchange->params;

    if (params->debug != 0 && prof_params_have(params, PROF_PARAM(FORMAT))) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "debug and format both choose the format");
        return prof_hint(&exchange->error, "Give only one of them.");
    }
    if (params->debug != 0) {
        exchange->format = PROF_FORMAT_GO_TEXT;
    }
    return prof_events[params->event].unit == PROF_UNIT_BYTES && params->duration_ns == 0
               ? since_start(exchange)
               : prof_record_route(exchange, PROF_KIND_SCRAPE);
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
        .params = GO_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_seconds = 30,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records CPU for 30 seconds. Captures made through a protocol are not kept.",
        .example_request = "/debug/pprof/profile?seconds=2&debug=1",
        .example_response = "cpu_nanoseconds profile: total 3960000000 ...",
    },
    {
        .path = "/debug/pprof/heap",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(INTERVAL),
        .handle = record,
        .default_event = PROF_EVENT_HEAP,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Live memory that was recorded since start; with seconds, what that time adds.",
        .example_request = "/debug/pprof/heap?seconds=2&debug=1",
        .example_response = "heap profile: 256: 1048576 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/debug/pprof/allocs",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(INTERVAL),
        .handle = record,
        .default_event = PROF_EVENT_ALLOC,
        .default_format = PROF_FORMAT_ALLOCS_SCRAPE,
        .has_effects = true,
        .summary = "All allocations that were recorded since start; with seconds, in that time.",
        .example_request = "/debug/pprof/allocs?seconds=2&debug=1",
        .example_response = "heap profile: 512: 2097152 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/debug/pprof/block",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_event = PROF_EVENT_BLOCK,
        .default_seconds = 5,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records for 5 seconds where workers wait while they serve.",
        .example_request = "/debug/pprof/block?seconds=2&debug=1",
        .example_response = "--- contention: ...",
    },
    {
        .path = "/debug/pprof/mutex",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_event = PROF_EVENT_LOCK,
        .default_seconds = 5,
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

const prof_route prof_gperftools_routes[] = {
    {
        .path = "/pprof/profile",
        .methods = PROF_GET | PROF_POST,
        .params = GPERFTOOLS_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_seconds = 30,
        .content_type = PROF_TYPE_BINARY,
        .default_format = PROF_FORMAT_RAW,
        .has_effects = true,
        .summary = "Records CPU for 30 seconds, for jeprof and google-pprof.",
        .example_request = "/pprof/profile?seconds=2",
        .example_response = "gperftools' binary CPU format",
    },
    {
        .path = "/pprof/heap",
        .methods = PROF_GET | PROF_POST,
        .params = GPERFTOOLS_PARAMS | PROF_PARAM(INTERVAL),
        .handle = record,
        .default_event = PROF_EVENT_HEAP,
        .content_type = PROF_TYPE_BINARY,
        .default_format = PROF_FORMAT_RAW,
        .has_effects = true,
        .summary = "Memory that was recorded since start, for jeprof and google-pprof.",
        .example_request = "/pprof/heap?seconds=2",
        .example_response = "heap profile: 256: 1048576 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/pprof/symbol",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(RETAIN) | PROF_PARAM(EXCLUDE),
        .handle = prof_answer_gperftools_symbol,
        .content_type = PROF_TYPE_TEXT,
        .has_own_body = true,
        .summary = "Names a raw profile's addresses, given as 0xA+0xB in the body.",
        .example_request = "/pprof/symbol",
        .example_response = "num_symbols: 1",
    },
    {
        .path = "/pprof/cmdline",
        .methods = PROF_GET,
        .handle = prof_answer_cmdline,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The program's path, and never its arguments.",
        .example_request = "/pprof/cmdline",
        .example_response = "/usr/sbin/nginx",
    },
    {0},
};
