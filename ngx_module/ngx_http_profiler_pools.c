/* Thread pools: lets their threads be sampled, and matches their tasks with requests. */

#include "ngx_http_profiler.h"

#include <ngx_http_v2.h>
#include <ngx_thread_pool.h>


/* The pool's own frame holds the task, and only the start of the thread lies beyond it. */
#define NGX_HTTP_PROFILER_OUTERMOST 16


/* How ngx_thread_pool_t begins. */
typedef struct {
    pthread_mutex_t mutex;
    ngx_thread_task_t *first;
    ngx_thread_task_t **last;
    ngx_int_t waiting;
    pthread_cond_t condition;
    ngx_log_t *log;
    ngx_str_t name;
} ngx_http_profiler_pool_t;


static int ngx_http_profiler_sigmask(int how, const sigset_t *set, sigset_t *old);

static prof_call_hook ngx_http_profiler_sigmask_call = {
    .name = "pthread_sigmask",
    .hook = (uintptr_t) ngx_http_profiler_sigmask,
};


/* A pool has no hook, but each of its threads begins by blocking nearly every signal for good. */
static int
ngx_http_profiler_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    int err =
        ((__typeof__(&pthread_sigmask)) ngx_http_profiler_sigmask_call.original)(how, set, old);

    if (how == SIG_BLOCK && old == NULL && set != NULL && sigismember(set, SIGALRM) == 1 &&
        sigismember(set, SIGSEGV) == 0) {
        prof_thread_enter();
    }

    return err;
}


void
ngx_http_profiler_watch_pools(const ngx_array_t *pools)
{
    prof_hook_call(&ngx_http_profiler_sigmask_call, pools != NULL && pools->nelts != 0);
}


static ngx_flag_t
ngx_http_profiler_is_request(const void *pointer)
{
    return prof_memory_holds((uintptr_t) pointer, NGX_HTTP_MODULE);
}


/*
 * The second word of ngx.run_worker_thread's data is the context of the coroutine that waits, and
 * its second is the coroutine. OpenResty's LuaJIT keeps the request near the end of that.
 */
static void *
ngx_http_profiler_lua_request(const prof_held *held, void **data)
{
    void **context, **coroutine, *words[3];
    ngx_uint_t i;

    if (ngx_http_profiler_read_element(held, data, 1, &context) &&
        ngx_http_profiler_read_element(held, context, 1, &coroutine) &&
        ngx_http_profiler_read_element(held, coroutine, 11, &words)) {

        for (i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
            if (ngx_http_profiler_is_request(words[i])) {
                return words[i];
            }
        }
    }

    return NULL;
}


ngx_http_request_t *
ngx_http_profiler_request_of_task(const prof_held *held)
{
    ngx_thread_task_t task;
    void *r = NULL;
    size_t i;

    for (i = held->count; i > 0 && held->count - i < NGX_HTTP_PROFILER_OUTERMOST && r == NULL;
         i--) {

        if (ngx_http_profiler_read(held, (void *) held->pointers[i - 1], &task) &&
            task.event.active && task.handler != NULL && task.event.handler != NULL) {

            r = ngx_http_profiler_is_request(task.event.data)
                    ? task.event.data
                    : ngx_http_profiler_lua_request(held, task.event.data);
        }
    }

    return r;
}


/*
 * Tasks are numbered as they are queued, so those before the head of the queue have left it. Only
 * the event loop frees a task, so the head can be read without the pool's lock.
 */
void
ngx_http_profiler_task_state(const ngx_http_request_t *r, const void *pool,
                             const ngx_thread_task_t *task, prof_request_state *state)
{
    ngx_http_profiler_main_conf_t *pmcf;
    ngx_http_profiler_pool_t copy;
    ngx_flag_t queued;
    ngx_uint_t first;

    pmcf = ngx_http_get_module_main_conf(r, ngx_http_profiler_module);

    if (pool == NULL && pmcf->pools != NULL && pmcf->pools->nelts == 1) {
        pool = *(void **) pmcf->pools->elts;
    }

    if (!ngx_http_profiler_read(&ngx_http_profiler_loop, pool, &copy) ||
        copy.log != ngx_cycle->log) {
        ngx_http_profiler_add_step(state, "thread pool", NULL);
        return;
    }

    queued = ngx_http_profiler_read_member(&ngx_http_profiler_loop, copy.first, id, &first) &&
             first <= task->id;

    ngx_http_profiler_add_step(state, "thread pool", &copy.name);
    ngx_http_profiler_add_step(state, queued ? "queued" : "working", NULL);
}


/* For a request whose "aio" flag is set. */
void
ngx_http_profiler_file_state(const ngx_http_request_t *r, prof_request_state *state)
{
#if (NGX_THREADS || NGX_COMPAT)
    extern ngx_module_t ngx_http_copy_filter_module;

    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    ngx_output_chain_ctx_t *copy = ngx_http_get_module_ctx(r, ngx_http_copy_filter_module);
    ngx_event_pipe_t *pipe = r->upstream != NULL ? r->upstream->pipe : NULL;
    ngx_connection_t *c = r->stream != NULL ? r->stream->connection->connection : r->connection;
    ngx_uint_t i;

    const ngx_thread_task_t *tasks[] = {
        copy != NULL ? copy->thread_task : NULL,
        pipe != NULL ? pipe->thread_task : NULL,
        c->sendfile_task,
#if (NGX_HTTP_CACHE)
        r->cache != NULL ? r->cache->thread_task : NULL,
#endif
    };

    for (i = 0; i < sizeof(tasks) / sizeof(tasks[0]); i++) {
        if (tasks[i] != NULL && tasks[i]->event.active) {
            ngx_http_profiler_task_state(r, clcf->thread_pool, tasks[i], state);
            return;
        }
    }
#endif

    ngx_http_profiler_add_step(state, "aio", NULL);
}
