/* An exchange's life: it is a chain of steps that the adapter drives. */
#include "http/exchange.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "http/backlog.h"
#include "http/job.h"
#include "http/request.h"

/* A form of parameters is always taken, so that a capture can always be stopped. */
#define SMALL_BODY 4096

prof_exchange *prof_exchange_begin(const prof_request *request)
{
    prof_exchange *exchange = prof_alloc(1, sizeof(*exchange));

    if (exchange == NULL) {
        return NULL;
    }
    prof_own_work_begin();
    if (prof_request_accept(exchange, request) && exchange->response.redirect == NULL) {
        exchange->next = prof_request_dispatch;
    } else {
        prof_response_finish(exchange, false);
    }
    prof_own_work_end();
    return exchange;
}

bool prof_exchange_wants_body(const prof_exchange *exchange)
{
    return !exchange->is_answered;
}

void prof_exchange_add_body(prof_exchange *exchange, const void *bytes, size_t length)
{
    if (exchange->is_answered) {
        return;
    }
    if (length > PROF_MAX_BODY || exchange->body.length > PROF_MAX_BODY - length) {
        prof_response_finish(exchange, prof_fail_body_too_large(&exchange->error));
        return;
    }
    if (exchange->body.length + length > SMALL_BODY && !prof_backlog_has_room(exchange)) {
        prof_response_finish(exchange, false);
        return;
    }
    prof_buffer_append(&exchange->body, bytes, length);
    prof_backlog_update(exchange);
}

bool prof_exchange_continue(prof_exchange *exchange, prof_http_handler *step, int64_t delay_ns)
{
    exchange->next = step;
    exchange->next_at_ns = prof_now() + delay_ns;
    return true;
}

int prof_exchange_poll(prof_exchange *exchange)
{
    while (!exchange->is_answered) {
        int64_t wait_ns = exchange->next_at_ns - prof_now();
        if (wait_ns > 0) {
            return (int)((wait_ns + PROF_MILLISECOND - 1) / PROF_MILLISECOND);
        }
        prof_http_handler *step = exchange->next;
        exchange->next = NULL;
        prof_own_work_begin();
        bool succeeded = step(exchange);
        if (!succeeded || exchange->next == NULL) {
            prof_response_finish(exchange, succeeded);
        }
        prof_own_work_end();
    }
    return 0;
}

const prof_response *prof_exchange_response(const prof_exchange *exchange)
{
    return &exchange->response;
}

void prof_exchange_log(prof_exchange *exchange, prof_log_level level, const char *format, ...)
{
    prof_buffer raw = {0};
    prof_buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    prof_buffer_vprintf(&raw, format, arguments);
    va_end(arguments);
    prof_text_clean(&line, raw.data, raw.length);
    if (line.length > 0) {
        exchange->log(exchange->log_context, level, line.data);
    }
    prof_buffer_free(&raw);
    prof_buffer_free(&line);
}

void prof_exchange_destroy(prof_exchange *exchange)
{
    prof_capture_unpin(exchange->capture);
    prof_capture_unpin(exchange->base);
    prof_params_free(&exchange->params);
    prof_buffer_free(&exchange->path);
    prof_buffer_free(&exchange->body);
    prof_buffer_free(&exchange->base_url);
    prof_buffer_free(&exchange->socket_path);
    prof_buffer_free(&exchange->client);
    prof_buffer_free(&exchange->state);
    prof_job_free_answer(&exchange->out);
    prof_map_free(&exchange->header_values);
    prof_backlog_update(exchange);
    prof_free(exchange);
}

void prof_exchange_end(prof_exchange *exchange)
{
    if (exchange->stops_capture) {
        prof_capture_stop(exchange->capture);
    }
    if (prof_job_abandon(exchange)) {
        prof_exchange_destroy(exchange);
    }
}
