/* /help, and the console at the mount point. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "host/host.h"
#include "http/exchange.h"
#include "render/columns.h"
#include "web/console.h"

#define WIDTH 100
#define INDENT 16

/* Writes `text` after a heading of INDENT columns, folding it at spaces. */
static void write_folded(prof_buffer *out, const char *heading, const char *text)
{
    char prefix[INDENT + 1];

    snprintf(prefix, sizeof(prefix), "    %-*s", INDENT - 4, heading);
    prof_columns_wrap(out, prefix, text, WIDTH, SIZE_MAX);
}

/* The same for the contents of `text`, which it frees. */
static void write_buffer(prof_buffer *out, const char *heading, prof_buffer *text)
{
    out->failed |= text->failed;
    write_folded(out, heading, prof_buffer_text(text));
    prof_buffer_free(text);
}

static void write_curl(prof_exchange *exchange, const char *request)
{
    prof_buffer *out = &exchange->out;
    const char *base_url = prof_buffer_text(&exchange->base_url);

    prof_buffer_puts(out, strchr(base_url, '[') != NULL ? "    curl -g " : "    curl ");
    if (exchange->socket_path.length > 0 && strchr(exchange->socket_path.data, '\'') == NULL) {
        prof_buffer_puts(out, "--unix-socket '");
        prof_text_clean(out, exchange->socket_path.data, exchange->socket_path.length);
        prof_buffer_puts(out, "' ");
    }
    prof_buffer_printf(out, "'%s%s'\n", base_url, request);
}

static void write_route(prof_exchange *exchange, const prof_route *route)
{
    prof_buffer *out = &exchange->out;
    prof_buffer text = {0};

    prof_buffer_printf(out, "\n%s  (%s)\n    %s\n", route->path,
                       prof_list_methods(route->methods).text, route->summary);

    prof_params_list(&text, route->params);
    prof_buffer_puts(&text, route->params == 0 ? "none" : "");
    write_buffer(out, "Parameters:", &text);

    const prof_format_info *format = &prof_formats[route->default_format];
    prof_buffer_puts(&text,
                     route->content_type != NULL ? route->content_type : format->content_type);
    if (route->params & PROF_PARAM(FORMAT)) {
        prof_buffer_printf(&text, " (format=%s) unless format says otherwise", format->name);
    }
    write_buffer(out, "Returns:", &text);
    write_curl(exchange, route->example_request != NULL ? route->example_request : route->path);
    write_folded(out, "Example:", route->example_response);
}

static void write_param(prof_buffer *out, prof_param param)
{
    const prof_param_info *info = &prof_param_table[param];
    prof_buffer text = {0};

    prof_buffer_printf(&text, "%s Accepts: ", info->meaning);
    prof_param_describe(&text, param);
    prof_buffer_putc(&text, '.');
    if (info->alias != NULL) {
        prof_buffer_printf(&text, " Also called %s.", info->alias);
    }
    write_buffer(out, info->name, &text);
}

static bool help(prof_exchange *exchange)
{
    prof_buffer_printf(&exchange->out,
                       "Profiler %s in %s. One request profiles every worker.\n"
                       "Open %s in a browser for the console.\n",
                       PROF_VERSION, prof_process.host.software,
                       prof_buffer_text(&exchange->base_url));
    for (size_t i = 0; prof_route_at(i) != NULL; i++) {
        write_route(exchange, prof_route_at(i));
    }
    prof_buffer_puts(&exchange->out, "\nParameters, in the query or a form body:\n");
    for (prof_param param = 0; param < PROF_PARAM_END; param++) {
        write_param(&exchange->out, param);
    }
    return prof_respond(exchange, PROF_TYPE_TEXT);
}

static bool console(prof_exchange *exchange)
{
    uint64_t random[2];
    char nonce[33];

    if (getrandom(random, sizeof(random), GRND_NONBLOCK) != sizeof(random)) {
        random[0] = prof_hash_word((uintptr_t)exchange, prof_now());
        random[1] = prof_hash_word(random[0], prof_clock_read(CLOCK_PROCESS_CPUTIME_ID));
    }
    snprintf(nonce, sizeof(nonce), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    if (!prof_console_page(&exchange->out, nonce)) {
        return prof_fail_no_memory(&exchange->error);
    }
    prof_respond_header(exchange, "Content-Security-Policy",
                        "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; "
                        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
                        "frame-ancestors 'none'",
                        nonce, nonce);
    return prof_respond(exchange, PROF_TYPE_HTML);
}

static bool mount_point(prof_exchange *exchange)
{
    return exchange->is_from_browser ? console(exchange) : help(exchange);
}

const prof_route prof_help_routes[] = {
    {
        .path = "/",
        .methods = PROF_GET,
        .handle = mount_point,
        .opens_from_link = true,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The console, in a browser. Otherwise the same as /help.",
        .example_response = "Profiler " PROF_VERSION " in nginx/1.22.1. ...",
    },
    {
        .path = "/help",
        .methods = PROF_GET,
        .handle = help,
        .opens_from_link = true,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "Every route with its methods, parameters and a working curl line.",
        .example_response = "Profiler " PROF_VERSION " in nginx/1.22.1. ...",
    },
    {0},
};
