/*
 * Runs each event under its own label while a capture runs.
 *
 * nginx has no hook between events. So the event module is told to post them all, and a sentinel
 * at the head of each queue, and one among the timers, runs the rest just as nginx would have.
 * The time spent waiting for events stays with the last one, whose cost it largely is.
 */

#include "ngx_http_profiler.h"


static ngx_int_t (*ngx_http_profiler_next_process_events)(ngx_cycle_t *cycle, ngx_msec_t timer,
                                                          ngx_uint_t flags);

static ngx_flag_t ngx_http_profiler_following;
static ngx_event_t ngx_http_profiler_accept_sentinel;
static ngx_event_t ngx_http_profiler_event_sentinel;
static ngx_event_t ngx_http_profiler_timer_sentinel;


/* The events of upstreams, cosockets and a request's timers all carry the client's log. */
static ngx_inline void
ngx_http_profiler_label_event(ngx_event_t *ev)
{
    ngx_log_t *log = ev->log;
    ngx_http_log_ctx_t *ctx;

    if (log == NULL || log->connection == 0) {
        prof_label_set(0);
        return;
    }

    ctx = log->handler == ngx_http_profiler_http_log_handler && log->handler != NULL ? log->data
                                                                                     : NULL;

    /* current_request dangles once the request has been freed; request is cleared */
    if (ctx != NULL && ctx->request != NULL && ctx->current_request != NULL) {
        ngx_http_profiler_label_request(ctx->current_request);

    } else {
        prof_label_await(log->connection);
    }
}


PROF_TRANSPARENT static void
ngx_http_profiler_run_accept(ngx_event_t *ev)
{
    ngx_connection_t *c = ngx_cycle->free_connections;

    /* it has no number yet */
    prof_label_await(PROF_NEXT_CONNECTION);
    ev->handler(ev);

    if (c != NULL && c->fd != (ngx_socket_t) -1) {
        prof_label_hand_over(PROF_NEXT_CONNECTION, c->number);
        prof_label_await(c->number);
    }
}


static ngx_inline __attribute__((always_inline)) void
ngx_http_profiler_run(ngx_event_t *ev)
{
    ngx_flag_t timed = prof_handlers_are_timed;

    if (timed) {
        prof_handler_begin();
    }

    if (ev->accept) {
        ngx_http_profiler_run_accept(ev);

    } else {
        ngx_http_profiler_label_event(ev);
        ngx_http_profiler_name(ev->handler, "event", "handler");
        ev->handler(ev);
    }

    if (timed) {
        prof_handler_end();
    }
}


/* If the capture ends midway, nginx goes on with what is left. */
PROF_TRANSPARENT static void
ngx_http_profiler_run_posted(ngx_event_t *sentinel)
{
    ngx_queue_t *posted = sentinel == &ngx_http_profiler_accept_sentinel ? &ngx_posted_accept_events
                                                                         : &ngx_posted_events;
    ngx_event_t *ev;

    while (ngx_http_profiler_following && !ngx_queue_empty(posted)) {
        ev = ngx_queue_data(ngx_queue_head(posted), ngx_event_t, queue);
        ngx_delete_posted_event(ev);
        ngx_http_profiler_run(ev);
    }
}


static ngx_rbtree_node_t *
ngx_http_profiler_expired_timer(void)
{
    ngx_rbtree_t *timers = &ngx_event_timer_rbtree;
    ngx_rbtree_node_t *node;

    if (timers->root == timers->sentinel) {
        return NULL;
    }

    node = ngx_rbtree_min(timers->root, timers->sentinel);

    return (ngx_msec_int_t) (node->key - ngx_current_msec) <= 0 ? node : NULL;
}


static void
ngx_http_profiler_post_first(ngx_event_t *sentinel, ngx_queue_t *posted)
{
    if (!sentinel->posted && !ngx_queue_empty(posted)) {
        sentinel->handler = ngx_http_profiler_run_posted;
        sentinel->log = ngx_cycle->log;
        sentinel->posted = 1;
        ngx_queue_insert_head(posted, &sentinel->queue);
    }
}


PROF_TRANSPARENT static void
ngx_http_profiler_run_timers(ngx_event_t *sentinel)
{
    ngx_rbtree_node_t *node;
    ngx_event_t *ev;

    while (ngx_http_profiler_following && (node = ngx_http_profiler_expired_timer()) != NULL) {
        ev = (ngx_event_t *) ((u_char *) node - offsetof(ngx_event_t, timer));
        ngx_del_timer(ev);
        ev->timedout = 1;
        ngx_http_profiler_run(ev);
    }

    /* timers may have posted the first events of this round */
    ngx_http_profiler_post_first(&ngx_http_profiler_event_sentinel, &ngx_posted_events);
}


static void
ngx_http_profiler_precede_timers(void)
{
    /* debug logging takes a timer's data for a connection */
    static ngx_connection_t no_connection = {.fd = (ngx_socket_t) -1};

    ngx_event_t *sentinel = &ngx_http_profiler_timer_sentinel;
    ngx_rbtree_node_t *first = ngx_http_profiler_expired_timer();

    if (first != NULL && !sentinel->timer_set) {
        sentinel->handler = ngx_http_profiler_run_timers;
        sentinel->data = &no_connection;
        sentinel->log = ngx_cycle->log;
        sentinel->cancelable = 1;
        sentinel->timer_set = 1;
        sentinel->timer.key = first->key - 1;
        ngx_rbtree_insert(&ngx_event_timer_rbtree, &sentinel->timer);
    }
}


/*
 * nginx expires timers before it runs posted events, but after events that were not posted. If it
 * did not ask for posting, run them now: a response that has arrived must not time out first.
 */
PROF_TRANSPARENT static ngx_int_t
ngx_http_profiler_process_events(ngx_cycle_t *cycle, ngx_msec_t timer, ngx_uint_t flags)
{
    ngx_int_t rc;

    /* no handler runs in there, so any other wait holds up the loop */
    prof_serving_end(NULL);
    rc = ngx_http_profiler_next_process_events(cycle, timer, flags | NGX_POST_EVENTS);
    prof_serving_begin(&ngx_http_profiler_following);

    if (!(flags & NGX_POST_EVENTS)) {
        if (!ngx_queue_empty(&ngx_posted_accept_events)) {
            ngx_http_profiler_run_posted(&ngx_http_profiler_accept_sentinel);
        }

        ngx_http_profiler_run_posted(&ngx_http_profiler_event_sentinel);
    }

    if (ngx_http_profiler_following) {
        ngx_http_profiler_post_first(&ngx_http_profiler_accept_sentinel, &ngx_posted_accept_events);
        ngx_http_profiler_post_first(&ngx_http_profiler_event_sentinel, &ngx_posted_events);
        ngx_http_profiler_precede_timers();
    }

    return rc;
}


void
ngx_http_profiler_follow_events(ngx_flag_t on)
{
    if (on == ngx_http_profiler_following) {
        return;
    }

    ngx_http_profiler_following = on;
    prof_serving_end(NULL);

    if (on) {
        prof_serving_begin(&ngx_http_profiler_following);
        ngx_http_profiler_next_process_events = ngx_event_actions.process_events;
        ngx_event_actions.process_events = ngx_http_profiler_process_events;

    } else if (ngx_event_actions.process_events == ngx_http_profiler_process_events) {
        ngx_event_actions.process_events = ngx_http_profiler_next_process_events;
    }
}
