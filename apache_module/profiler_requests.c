/*
 * The requests in flight, for event=latency. Those that were there before a capture count too, so
 * both lists are always kept: a thread notes its own request in a few words, and one that goes on
 * without a thread is parked in a table until its pool is destroyed.
 *
 * The watcher runs beside the threads, so it follows no pointer into a request: it asks for a copy.
 */
#include "mod_profiler.h"

#include <pthread.h>
#include <stdlib.h>

#define FIRST_ROWS 64
#define SLICE_ROWS 4096

PROF_THREAD_LOCAL profiler_thread profiler_own_thread;

typedef struct {
    prof_request_info request; /* its id is NULL while the row is free */
    const char *state;
    size_t next_free;
} parked_row;

static struct {
    pthread_mutex_t mutex;
    parked_row *rows;
    size_t capacity;
    size_t used;
    size_t first_free; /* one more than its index, or 0 */
} parked = {.mutex = PTHREAD_MUTEX_INITIALIZER};

bool profiler_copy_request(const request_rec *r, request_rec *copy)
{
    static const prof_held racing = {.holder = PROF_HELD_BY_BLOCKED_LOOP};

    return prof_held_read(&racing, r, copy, sizeof(*copy));
}

static bool is_upgraded(const request_rec *r)
{
    return r->status == HTTP_SWITCHING_PROTOCOLS ||
           (r->method_number == M_CONNECT && r->proxyreq && r->status == HTTP_OK);
}

static prof_request_info info_of(const profiler_thread *thread, const request_rec *latest)
{
    prof_label label = thread->label != 0
                           ? thread->label
                           : prof_label_of(&profiler_server_conf_of(thread->server)->name, NULL);

    return (prof_request_info){
        .work = {.label = label, .request = thread->request},
        .started_unix_ns = latest->request_time * 1000,
        .entered_unix_ns = thread->socket < 0 ? thread->dispatched * 1000 : 0,
        .socket = (int)thread->socket,
        .is_upgraded = is_upgraded(latest),
    };
}

void profiler_note_stream(request_rec *r)
{
    apr_time_t dispatched = prof_latency_wanted ? apr_time_now() : 0;

    /* It is kept in place of a pointer too, for the thread that logs the request. */
    ap_set_module_config(r->connection->conn_config, &profiler_module, (void *)dispatched);
    profiler_own_thread.dispatched = dispatched;
    profiler_own_thread.socket = -1;
    profiler_note_request(r, r->request_time);
}

static apr_status_t unpark(void *number)
{
    pthread_mutex_lock(&parked.mutex);
    parked.rows[(size_t)number - 1] = (parked_row){.next_free = parked.first_free};
    parked.first_free = (size_t)number;
    pthread_mutex_unlock(&parked.mutex);
    return APR_SUCCESS;
}

/* Returns one more than the index of a free row, or 0 when out of memory. */
static size_t take_row(void)
{
    size_t number = parked.first_free;

    if (number != 0) {
        parked.first_free = parked.rows[number - 1].next_free;
        return number;
    }
    if (parked.used == parked.capacity) {
        size_t capacity = parked.capacity != 0 ? 2 * parked.capacity : FIRST_ROWS;
        parked_row *rows = realloc(parked.rows, capacity * sizeof(*rows));

        if (rows == NULL) {
            return 0;
        }
        parked.rows = rows;
        parked.capacity = capacity;
    }
    return ++parked.used;
}

void profiler_park_request(bool is_suspended)
{
    const request_rec *r = profiler_own_thread.request;
    parked_row row = {
        .request = info_of(&profiler_own_thread, profiler_last_request(r)),
        .state = is_suspended ? "suspended by its handler" : PROFILER_SENDING,
    };

    pthread_mutex_lock(&parked.mutex);
    size_t number = take_row();
    if (number != 0) {
        parked.rows[number - 1] = row;
    }
    pthread_mutex_unlock(&parked.mutex);

    /* It runs before the cleanup that logs the request, which was registered earlier. */
    if (number != 0) {
        apr_pool_pre_cleanup_register(r->pool, (void *)number, unpark);
    }
}

void profiler_end_request(const request_rec *r, prof_label label)
{
    const request_rec *last = profiler_last_request(r);
    prof_request_info request = {
        .work = {.label = label, .request = r},
        .started_unix_ns = r->request_time * 1000,
        .entered_unix_ns =
            (intptr_t)ap_get_module_config(r->connection->conn_config, &profiler_module) * 1000,
        .socket = profiler_socket_of(r->connection),
        /* mod_proxy_wstunnel leaves the status alone, but takes away the filters of HTTP. */
        .is_upgraded = is_upgraded(last) || (last->proxyreq && last->proto_output_filters ==
                                                                   r->connection->output_filters),
    };

    if (profiler_dir_conf_of(last)->enabled != 1) {
        prof_latency_end(&request, last->status);
    }
}

/* Describes the request of the thread at `index`. Returns as prof_thread_peek does. */
static int32_t read_thread(size_t index, prof_request_info *request, prof_request_state *state)
{
    profiler_thread thread;
    request_rec latest;
    int32_t id = prof_thread_peek(index, &profiler_own_thread, &thread, sizeof(thread));

    if (id <= 0 || thread.request == NULL) {
        return id < 0 ? id : 0;
    }
    const request_rec *r = thread.label != 0 ? thread.handled[0].request : thread.request;

    /*
     * httpd sets request_time once the first line is in. The comparisons with the thread's record
     * rule out reused memory.
     */
    if (!profiler_copy_request(r, &latest) || latest.request_time == 0 ||
        (thread.started != 0 ? latest.request_time != thread.started
                             : latest.server != thread.server)) {
        return 0;
    }
    *request = info_of(&thread, &latest);
    if (thread.started == 0) {
        prof_state_add(state, (prof_state_step){.text = "reading the request header"});
    } else {
        state->thread = id;
    }
    return id;
}

/* Copies the first parked request from `*index` on, and moves that past it. */
static bool read_parked(size_t *index, parked_row *row)
{
    size_t end = *index + SLICE_ROWS;

    row->request.work.request = NULL;
    pthread_mutex_lock(&parked.mutex);
    while (row->request.work.request == NULL && *index < parked.used && *index < end) {
        *row = parked.rows[(*index)++];
    }
    bool has_more = row->request.work.request != NULL || *index < parked.used;
    pthread_mutex_unlock(&parked.mutex);
    return has_more;
}

/* Threads come first, since a request only ever moves from there to the table. */
bool profiler_each_request(prof_request_cursor *cursor, prof_request_visitor *visit, void *context)
{
    prof_request_state state;
    parked_row row;

    while (cursor->inner == 0) {
        prof_state_init(&state);
        int32_t id = read_thread(cursor->index++, &row.request, &state);

        if (id < 0) {
            *cursor = (prof_request_cursor){.inner = 1};
        } else if (id > 0 && !visit(context, &row.request, &state)) {
            return true;
        }
    }
    while (read_parked(&cursor->index, &row)) {
        if (row.request.work.request == NULL) {
            return true;
        }
        prof_state_init(&state);
        prof_state_add(&state, (prof_state_step){.text = row.state});
        if (!visit(context, &row.request, &state)) {
            return true;
        }
    }
    return false;
}
