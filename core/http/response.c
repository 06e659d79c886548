/* A response's status, headers and, for an error, its body. */
#include "http/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/thread.h"

static const struct {
    int status;
    const char *code;
} by_cause[] = {
    [PROF_BAD_PARAMETER] = {400, "bad_parameter"},
    [PROF_FORBIDDEN] = {403, "forbidden"},
    [PROF_NOT_FOUND] = {404, "not_found"},
    [PROF_BAD_METHOD] = {405, "method_not_allowed"},
    [PROF_WRONG_STATE] = {409, "wrong_state"},
    [PROF_EVICTED] = {410, "evicted"},
    [PROF_BODY_TOO_LARGE] = {413, "body_too_large"},
    [PROF_TOO_MANY] = {429, "too_many"},
    [PROF_NOT_POSSIBLE] = {501, "not_possible"},
    [PROF_NO_MEMORY] = {503, "out_of_memory"},
    [PROF_DAMAGED] = {503, "damaged"},
};

bool prof_respond(prof_exchange *exchange, const char *content_type)
{
    exchange->response.status = 200;
    exchange->response.content_type = content_type;
    return true;
}

bool prof_respond_json(prof_exchange *exchange, prof_json document)
{
    return prof_json_finish(document) ? prof_respond(exchange, PROF_TYPE_JSON)
                                      : prof_fail_no_memory(&exchange->error);
}

void prof_respond_header(prof_exchange *exchange, const char *name, const char *format, ...)
{
    size_t index = exchange->response.header_count;
    va_list arguments;

    if (index < PROF_MAX_HEADERS) {
        char *value = exchange->header_values[index];
        va_start(arguments, format);
        vsnprintf(value, sizeof(exchange->header_values[0]), format, arguments);
        va_end(arguments);
        for (char *at = value; *at != '\0'; at++) {
            if ((unsigned char)*at < ' ' || (unsigned char)*at > '~') {
                *at = '?';
            }
        }
        exchange->headers[exchange->response.header_count++] = (prof_header){name, value};
    }
}

const char *prof_response_type(const prof_exchange *exchange)
{
    if (exchange->route == NULL) {
        return PROF_TYPE_TEXT;
    }
    bool format_decides = exchange->route->content_type == NULL ||
                          prof_params_have(&exchange->params, PROF_PARAM(FORMAT));
    if (exchange->method == PROF_DELETE) {
        return PROF_TYPE_JSON;
    }
    return format_decides ? prof_formats[exchange->format].content_type
                          : exchange->route->content_type;
}

/* Replaces each PROF_URL in the hint with the URL by which this client reached the profiler. */
static void complete_hint(prof_error *error, const char *base_url)
{
    char rest[sizeof(error->hint)];

    for (char *at = error->hint; (at = strstr(at, PROF_URL)) != NULL;) {
        snprintf(rest, sizeof(rest), "%s", at + strlen(PROF_URL));
        snprintf(at, (size_t)(error->hint + sizeof(error->hint) - at), "%s%s", base_url, rest);
    }
}

static void write_lines(prof_buffer *out, const char *text)
{
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        prof_text_clean(out, text, length);
        prof_buffer_putc(out, '\n');
        text += length + (text[length] == '\n');
    }
}

static void write_error(prof_exchange *exchange)
{
    prof_error *error = &exchange->error;
    bool as_json = strcmp(prof_response_type(exchange), PROF_TYPE_JSON) == 0;

    complete_hint(error, prof_buffer_text(&exchange->base_url));
    if (error->retry_seconds > 0) {
        prof_respond_header(exchange, "Retry-After", "%" PRId64, error->retry_seconds);
    }
    prof_buffer_free(&exchange->out);
    prof_packed_free(&exchange->packed);
    exchange->response.status = by_cause[error->cause].status;
    exchange->response.content_type = as_json ? PROF_TYPE_JSON : PROF_TYPE_TEXT;
    if (as_json) {
        prof_json document = prof_json_begin(&exchange->out);
        prof_json_text(document, "error", by_cause[error->cause].code);
        prof_json_text(document, "message", error->message);
        prof_json_text(document, "hint", error->hint);
        prof_json_finish(document);
        return;
    }
    /* Without this header, go tool pprof hides the text. */
    prof_respond_header(exchange, "X-Go-Pprof", "1");
    prof_text_clean(&exchange->out, error->message, strlen(error->message));
    prof_buffer_putc(&exchange->out, '\n');
    write_lines(&exchange->out, error->hint);
}

void prof_response_finish(prof_exchange *exchange, bool succeeded)
{
    prof_packed *packed = &exchange->packed;

    if (succeeded && packed->plain_length > 0 && !prof_unpack(packed, &exchange->out)) {
        exchange->out.failed = true;
    }
    if (succeeded && exchange->out.failed) {
        exchange->response.header_count = 0;
        succeeded = prof_fail_no_memory(&exchange->error);
    }
    if (!succeeded) {
        write_error(exchange);
    }
    prof_respond_header(exchange, "Cache-Control", "no-store");
    prof_respond_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange->response.headers = exchange->headers;
    exchange->response.body = prof_buffer_text(&exchange->out);
    exchange->response.body_length = exchange->out.length;
    exchange->response.later_length =
        packed->plain_length > 0 ? packed->plain_length - exchange->out.length : 0;
}

PROF_OWN_WORK bool prof_exchange_next_piece(prof_exchange *exchange)
{
    prof_own_work_begin();
    bool succeeded = prof_unpack(&exchange->packed, &exchange->out);
    prof_own_work_end();

    exchange->response.body = prof_buffer_text(&exchange->out);
    exchange->response.body_length = exchange->out.length;
    exchange->response.later_length -= exchange->out.length;
    return succeeded;
}
