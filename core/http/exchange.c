/* An exchange's life: it is a chain of handlers that the adapter drives. */
#include "http/exchange.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "host/host.h"

/* A form of parameters is always taken, so that a capture can always be stopped. */
#define SMALL_BODY 4096

#define LARGE_ANSWER ((size_t)4 << 20)
#define FREEING_STACK_SIZE ((size_t)2 << 20)
#define LARGEST_BACKLOG ((size_t)64 << 20)

/* What this worker holds for slow clients: bodies that are arriving, and answers being sent. */
static _Atomic size_t backlog;

static void update_backlog(prof_exchange *exchange)
{
    size_t bytes = exchange->body.length + exchange->out.length + exchange->packed.pieces.length;

    atomic_fetch_add(&backlog, bytes - exchange->backlog_bytes);
    exchange->backlog_bytes = bytes;
}

static bool check_backlog(prof_error *error)
{
    if (backlog <= LARGEST_BACKLOG) {
        return true;
    }
    prof_fail(error, PROF_TOO_MANY,
              "this worker holds over %zu MiB for clients that are slow to read or send",
              LARGEST_BACKLOG >> 20);
    error->retry_seconds = 5;
    return prof_hint(error, "Try again when they have finished or timed out; captures that were "
                            "recorded are still there.");
}

static void finish(prof_exchange *exchange, bool succeeded)
{
    prof_response_finish(exchange, succeeded);
    exchange->is_answered = true;

    /* The client may take its time from here on. */
    prof_buffer_free(&exchange->body);
    update_backlog(exchange);
}

static void *free_block(void *block)
{
    prof_free(block);
    return NULL;
}

static void free_answer(prof_buffer *answer)
{
    /* Giving back this many pages would pause an event loop. */
    if (answer->length >= LARGE_ANSWER && prof_process.host.has_event_loop &&
        prof_thread_spawn(free_block, answer->data, FREEING_STACK_SIZE)) {
        *answer = (prof_buffer){0};
    }
    prof_buffer_free(answer);
}

static void destroy(void *context)
{
    prof_exchange *exchange = context;

    prof_capture_unpin(exchange->capture);
    prof_capture_unpin(exchange->report.base);
    prof_recordings_free(exchange->recordings);
    prof_params_free(&exchange->params);
    prof_buffer_free(&exchange->path);
    prof_buffer_free(&exchange->body);
    prof_buffer_free(&exchange->base_url);
    prof_buffer_free(&exchange->socket_path);
    prof_buffer_free(&exchange->client);
    prof_buffer_free(&exchange->state);
    free_answer(&exchange->out);
    free_answer(&exchange->packed.pieces);
    update_backlog(exchange);
    prof_free(exchange);
}

static bool run_offloaded(void *context)
{
    prof_exchange *exchange = context;
    bool succeeded = check_backlog(&exchange->error) && exchange->offloaded(exchange);

    update_backlog(exchange);
    return succeeded;
}

PROF_OWN_WORK prof_exchange *prof_exchange_begin(const prof_http_request *request)
{
    prof_exchange *exchange = prof_alloc(1, sizeof(*exchange));

    if (exchange == NULL) {
        return NULL;
    }
    exchange->job = (prof_job){.run = run_offloaded, .destroy = destroy, .context = exchange};
    prof_own_work_begin();
    if (prof_router_accept(exchange, request) && exchange->response.redirect == NULL) {
        exchange->next = prof_router_dispatch;
    } else {
        finish(exchange, false);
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
        finish(exchange, prof_fail_body_too_large(&exchange->error));
        return;
    }
    if (exchange->body.length + length > SMALL_BODY && !check_backlog(&exchange->error)) {
        finish(exchange, false);
        return;
    }
    prof_buffer_append(&exchange->body, bytes, length);
    update_backlog(exchange);
}

bool prof_exchange_continue(prof_exchange *exchange, prof_http_handler *handler, int64_t delay_ns)
{
    exchange->next = handler;
    exchange->next_at_ns = prof_now() + delay_ns;
    return true;
}

static bool await_job(prof_exchange *exchange)
{
    int64_t wait_ns;

    if (!prof_job_poll(&exchange->job, &wait_ns, &exchange->error)) {
        return false;
    }
    if (wait_ns > 0) {
        return prof_exchange_continue(exchange, await_job, wait_ns);
    }
    prof_exchange_continue(exchange, exchange->after_offload, 0);
    exchange->after_offload = NULL;
    return true;
}

bool prof_exchange_offload(prof_exchange *exchange, prof_http_handler *handler)
{
    exchange->offloaded = handler;
    return prof_job_submit(&exchange->job, &exchange->error) && await_job(exchange);
}

PROF_OWN_WORK int prof_exchange_poll(prof_exchange *exchange)
{
    while (!exchange->is_answered) {
        int64_t wait_ns = exchange->next_at_ns - prof_now();
        if (wait_ns > 0) {
            return (int)((wait_ns + PROF_MILLISECOND - 1) / PROF_MILLISECOND);
        }
        prof_http_handler *handler = exchange->next;
        exchange->next = NULL;
        prof_own_work_begin();
        bool succeeded = handler(exchange);
        if (!succeeded || exchange->next == NULL) {
            finish(exchange, succeeded);
        }
        prof_own_work_end();
    }
    return 0;
}

const prof_response *prof_exchange_response(const prof_exchange *exchange)
{
    return &exchange->response;
}

void prof_exchange_end(prof_exchange *exchange)
{
    /* Only a capture from /start outlives its request. */
    if (exchange->began_capture && exchange->settings.kind != PROF_KIND_START_STOP) {
        prof_capture_stop(exchange->capture);
    }
    prof_job_release(&exchange->job);
}
