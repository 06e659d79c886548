/* Thread pools: lets their threads be sampled, and finds the request that a task is for. */

#include "ngx_http_profiler.h"

#include <ngx_thread_pool.h>


/* The pool's own frame holds the task, and only the start of the thread lies beyond it. */
#define NGX_HTTP_PROFILER_OUTERMOST 16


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
ngx_http_profiler_watch_pools(ngx_cycle_t *cycle)
{
    ngx_module_t **module;
    ngx_array_t *pools;

    for (module = cycle->modules; *module != NULL; module++) {
        if (ngx_strcmp((*module)->name, "ngx_thread_pool_module") == 0) {
            /* its configuration is only that array */
            pools = (ngx_array_t *) cycle->conf_ctx[(*module)->index];
            prof_hook_call(&ngx_http_profiler_sigmask_call, pools->nelts != 0);
        }
    }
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
