/* The shared memory, and keeping each worker in line with it from the event loop. */

#include "ngx_http_profiler.h"

#include <sys/timerfd.h>


#define NGX_HTTP_PROFILER_POLL_MS 50


/* Statics outlive a reload. */
static prof_memory ngx_http_profiler_memory;

static ngx_flag_t ngx_http_profiler_started;
static ngx_event_t ngx_http_profiler_timer; /* for a worker that polls */

/* For the others. An entry in nginx's tree of timers would slow every request's own. */
static int ngx_http_profiler_timer_fd = -1;

/* During a reload, ngx_cycle is still the old one. */
static ngx_log_t *ngx_http_profiler_cycle_log;


void
ngx_http_profiler_log_to(ngx_log_t *log, prof_log_level level, const char *line)
{
    static const ngx_uint_t levels[] = {
        [PROF_LOG_INFO] = NGX_LOG_INFO,
        [PROF_LOG_NOTICE] = NGX_LOG_NOTICE,
        [PROF_LOG_WARNING] = NGX_LOG_WARN,
    };

    ngx_log_error(levels[level], log, 0, "%s", line);
}


static void
ngx_http_profiler_log(prof_log_level level, const char *line)
{
    ngx_http_profiler_log_to(ngx_http_profiler_cycle_log, level, line);
}


static prof_host ngx_http_profiler_host = {
    .software = NGINX_VER,
    .has_event_loop = true,
    .filters_environment = true,
    .titles.cache_manager = "nginx: cache manager",
    .titles.cache_loader = "nginx: cache loader",
    .words.program = "nginx",
    .words.service = "nginx",
    .words.global_context = "http block",
    .words.line_end = ";",
    .words.descriptor_limit = "worker_rlimit_nofile",
    .words.open_access = "    profiler_access any;\n"
                         "    allow 127.0.0.1;  # whoever may profile; or use auth_basic\n"
                         "    deny all;",
    .log = ngx_http_profiler_log,
    .find_work = ngx_http_profiler_find_work,
    .peek_tags = ngx_http_profiler_peek_tags,
    .evaluate_tags = ngx_http_profiler_evaluate_tags,
    .name_functions = ngx_http_profiler_name_functions,
    .zone_at = ngx_http_profiler_zone_at,
    .each_connection = ngx_http_profiler_each_connection,
    .each_request = ngx_http_profiler_each_request,
};


static void
ngx_http_profiler_sync(ngx_event_t *ev)
{
    ngx_event_t *timer = &ngx_http_profiler_timer;
    int wait_ms = prof_worker_sync();

    ngx_http_profiler_time_handlers(prof_handlers_are_timed);

    if (ngx_http_profiler_timer_fd != -1) {
        /* zero disarms it */
        struct itimerspec due = {{0}, {0}};

        if (wait_ms > 0) {
            due.it_value = (struct timespec){wait_ms / 1000, wait_ms % 1000 * 1000000L};
        }

        (void) timerfd_settime(ngx_http_profiler_timer_fd, 0, &due, NULL);
        return;
    }

    if (wait_ms < 0 || wait_ms > NGX_HTTP_PROFILER_POLL_MS) {
        wait_ms = NGX_HTTP_PROFILER_POLL_MS;
    }

    /* ngx_add_timer() would leave a timer that is within 300 ms as it is */
    if (timer->timer_set) {
        ngx_del_timer(timer);
    }

    timer->log = ngx_cycle->log;
    ngx_add_timer(timer, (ngx_msec_t) wait_ms);
}


/* Not with ngx_get_connection(), which would leave clients one connection fewer. */
static ngx_flag_t
ngx_http_profiler_sync_on(ngx_cycle_t *cycle, int fd)
{
    struct {
        ngx_connection_t c;
        ngx_event_t rev, wev;
    } *watched = ngx_pcalloc(cycle->pool, sizeof(*watched));

    if (watched == NULL) {
        return 0;
    }

    watched->c.fd = fd;
    watched->c.read = &watched->rev;
    watched->c.write = &watched->wev;
    watched->c.log = watched->rev.log = watched->wev.log = cycle->log;
    watched->rev.data = watched->wev.data = &watched->c;
    watched->rev.handler = ngx_http_profiler_sync;

    return ngx_add_event(&watched->rev, NGX_READ_EVENT, NGX_CLEAR_EVENT) == NGX_OK;
}


/*
 * All workers share one eventfd and none reads it, which only edge-triggered events can bear.
 * Other workers poll. So does a single process, whose connections do not survive a reload.
 */
static void
ngx_http_profiler_watch(ngx_cycle_t *cycle)
{
    int fd;

    if (!(ngx_event_flags & NGX_USE_EPOLL_EVENT) || ngx_process != NGX_PROCESS_WORKER ||
        ngx_http_profiler_memory.wake_fd == -1 ||
        !ngx_http_profiler_sync_on(cycle, ngx_http_profiler_memory.wake_fd)) {
        return;
    }

    fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

    if (fd != -1 && ngx_http_profiler_sync_on(cycle, fd)) {
        ngx_http_profiler_timer_fd = fd;
    }
}


static ngx_http_profiler_main_conf_t *
ngx_http_profiler_enabled_conf(ngx_cycle_t *cycle)
{
    ngx_http_profiler_main_conf_t *pmcf;

    pmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_profiler_module);

    return pmcf != NULL && pmcf->enabled ? pmcf : NULL;
}


/* The event module's own: another module may have wrapped ngx_event_actions. */
static uintptr_t
ngx_http_profiler_event_function(ngx_cycle_t *cycle)
{
    ngx_event_conf_t *ecf = ngx_event_get_conf(cycle->conf_ctx, ngx_event_core_module);
    ngx_module_t **module;

    for (module = cycle->modules; *module != NULL; module++) {
        if ((*module)->type == NGX_EVENT_MODULE && (*module)->ctx_index == ecf->use) {
            return (uintptr_t) ((ngx_event_module_t *) (*module)->ctx)->actions.process_events;
        }
    }

    return 0;
}


/* An error here would end a live master. */
ngx_int_t
ngx_http_profiler_init_module(ngx_cycle_t *cycle)
{
    ngx_http_profiler_main_conf_t *pmcf = ngx_http_profiler_enabled_conf(cycle);

    ngx_http_profiler_cycle_log = cycle->log;

    if (ngx_http_profiler_started) {

        /* "master_process off" has reloaded */

        if (pmcf != NULL) {
            prof_worker_reconfigure(&pmcf->core);
        }

        ngx_stream_profiler_name_listeners(cycle);
        ngx_http_profiler_timer.log = cycle->log;
    }

    if (pmcf == NULL || ngx_test_config || ngx_process == NGX_PROCESS_SIGNALLER) {
        return NGX_OK;
    }

    prof_host_install(&ngx_http_profiler_host);
    prof_memory_map(&ngx_http_profiler_memory, &pmcf->core);

    return NGX_OK;
}


/* Other modules' start hooks can run long, so this comes before all of them. */
static ngx_int_t
ngx_http_profiler_start_worker(ngx_cycle_t *cycle)
{
    ngx_http_profiler_main_conf_t *pmcf = ngx_http_profiler_enabled_conf(cycle);
    ngx_core_conf_t *ccf = (ngx_core_conf_t *) ngx_get_conf(cycle->conf_ctx, ngx_core_module);

    /* the cache manager and loader come here too */
    if (pmcf == NULL || (ngx_process != NGX_PROCESS_WORKER && ngx_process != NGX_PROCESS_SINGLE)) {
        return NGX_OK;
    }

    ngx_http_profiler_host.master = ngx_process == NGX_PROCESS_SINGLE ? getpid() : getppid();
    ngx_http_profiler_host.event_function = ngx_http_profiler_event_function(cycle);
    ngx_http_profiler_host.drain_limit_ns = (int64_t) ccf->shutdown_timeout * 1000000;
    prof_host_install(&ngx_http_profiler_host);
    prof_worker_start(&ngx_http_profiler_memory, &pmcf->core);

    if (ngx_http_profiler_memory.base != NULL) {
        ngx_http_profiler_started = 1;
        ngx_http_profiler_watch_pools(pmcf->pools);
        (void) prof_worker_sync();
    }

    return NGX_OK;
}


static ngx_core_module_t ngx_start_profiler_module_ctx = {.name = ngx_string("profiler")};

ngx_module_t ngx_start_profiler_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_start_profiler_module_ctx,
    .type = NGX_CORE_MODULE,
    .init_process = ngx_http_profiler_start_worker,
};


/* The rest needs the event module. */
ngx_int_t
ngx_http_profiler_init_process(ngx_cycle_t *cycle)
{
    /* debug logging takes a timer's data for a connection */
    static ngx_connection_t no_connection = {.fd = (ngx_socket_t) -1};

    if (!ngx_http_profiler_started) {
        return NGX_OK;
    }

    ngx_http_profiler_init_stack(cycle);
    ngx_stream_profiler_name_listeners(cycle);
    ngx_http_profiler_name_worker();

    ngx_http_profiler_watch(cycle);
    ngx_http_profiler_timer.handler = ngx_http_profiler_sync;
    ngx_http_profiler_timer.cancelable = 1;
    ngx_http_profiler_timer.data = &no_connection;

    ngx_http_profiler_sync(NULL);

    return NGX_OK;
}


static void
ngx_http_profiler_stop_worker(void *data)
{
    prof_worker_stop();
}


/* The newest cleanup runs after every module's exit hook, and before any library is unloaded. */
void
ngx_http_profiler_exit_process(ngx_cycle_t *cycle)
{
    ngx_pool_cleanup_t *cln;

    if (!ngx_http_profiler_started) {
        return;
    }

    cln = ngx_pool_cleanup_add(cycle->pool, 0);

    if (cln != NULL) {
        cln->handler = ngx_http_profiler_stop_worker;

    } else {
        prof_worker_stop();
    }
}
