/*
 * Times each event handler while /sched runs.
 *
 * nginx has no hook between two events, so a marker event is put there. nginx still runs every
 * event itself, in its own order. Each turn of the loop gets its first markers when the call that
 * waits for events returns, and each marker places the next.
 */

#include "ngx_http_profiler.h"

#include <poll.h>


/* The order in which nginx runs what the event module has not run itself. */
typedef enum {
    ngx_http_profiler_accepts,
    ngx_http_profiler_timers,
    ngx_http_profiler_posted,
} ngx_http_profiler_stage_t;


static ngx_http_profiler_stage_t ngx_http_profiler_stage;
static prof_call_hook ngx_http_profiler_wait;
static ngx_msec_t ngx_http_profiler_turn_began;

/* debug logging takes an event's data for a connection */
static ngx_connection_t ngx_http_profiler_no_connection = {.fd = (ngx_socket_t) -1};
static ngx_event_t ngx_http_profiler_marker = {.data = &ngx_http_profiler_no_connection};


static void
ngx_http_profiler_begin(ngx_event_t *ev)
{
    if (prof_handlers_are_timed) {
        prof_handler_begin(ngx_http_profiler_work_of_event(ev));
    }
}


static ngx_flag_t
ngx_http_profiler_mark_posted(ngx_queue_t *posted)
{
    ngx_queue_t *first = ngx_queue_head(posted);

    if (ngx_queue_empty(posted)) {
        return 0;
    }

    ngx_http_profiler_marker.posted = 1;
    ngx_queue_insert_after(first, &ngx_http_profiler_marker.queue);
    ngx_http_profiler_begin(ngx_queue_data(first, ngx_event_t, queue));

    return 1;
}


/* Makes `node` the second in the tree. nginx would put it after all that have the same key. */
static void
ngx_http_profiler_insert_second(ngx_rbtree_node_t *root, ngx_rbtree_node_t *node,
                                ngx_rbtree_node_t *sentinel)
{
    ngx_rbtree_node_t *parent = ngx_rbtree_min(root, sentinel);

    if (parent->right == sentinel) {
        parent->right = node;

    } else {
        parent = ngx_rbtree_min(parent->right, sentinel);
        parent->left = node;
    }

    node->parent = parent;
    node->left = node->right = sentinel;
    ngx_rbt_red(node);
}


static ngx_flag_t
ngx_http_profiler_mark_timer(void)
{
    ngx_rbtree_t timers = ngx_event_timer_rbtree;
    ngx_rbtree_node_t *first;

    /* before 1.19.9, timers run only in a turn in which the clock has moved */
    if (timers.root == timers.sentinel ||
        (nginx_version < 1019009 && ngx_current_msec == ngx_http_profiler_turn_began)) {
        return 0;
    }

    first = ngx_rbtree_min(timers.root, timers.sentinel);

    if ((ngx_msec_int_t) (first->key - ngx_current_msec) > 0) {
        return 0;
    }

    ngx_http_profiler_marker.timer_set = 1;
    ngx_http_profiler_marker.timer.key = first->key;
    timers.insert = ngx_http_profiler_insert_second;
    ngx_rbtree_insert(&timers, &ngx_http_profiler_marker.timer);
    ngx_event_timer_rbtree.root = timers.root;

    ngx_http_profiler_begin((ngx_event_t *) ((u_char *) first - offsetof(ngx_event_t, timer)));

    return 1;
}


static void
ngx_http_profiler_mark(ngx_event_t *marker)
{
    prof_handler_end();

    if (ngx_http_profiler_stage == ngx_http_profiler_accepts &&
        !ngx_http_profiler_mark_posted(&ngx_posted_accept_events)) {
        ngx_http_profiler_stage = ngx_http_profiler_timers;
    }

    if (ngx_http_profiler_stage == ngx_http_profiler_timers && !ngx_http_profiler_mark_timer()) {
        ngx_http_profiler_stage = ngx_http_profiler_posted;
    }

    if (ngx_http_profiler_stage == ngx_http_profiler_posted) {
        (void) ngx_http_profiler_mark_posted(&ngx_posted_events);
    }
}


/* False unless `caller` is the event module. Handlers and threads make the same calls. */
static ngx_flag_t
ngx_http_profiler_begin_turn(void *caller)
{
    ngx_event_t *marker = &ngx_http_profiler_marker;

    if (!prof_is_event_function((uintptr_t) caller) || marker->posted || marker->timer_set) {
        return 0;
    }

    ngx_http_profiler_stage = ngx_http_profiler_accepts;
    ngx_http_profiler_turn_began = ngx_current_msec;
    marker->handler = ngx_http_profiler_mark;
    marker->log = ngx_cycle->log;
    marker->posted = 1;
    ngx_queue_insert_head(&ngx_posted_accept_events, &marker->queue);

    return 1;
}


PROF_TRANSPARENT static int
ngx_http_profiler_poll(struct pollfd *list, nfds_t n, int timeout)
{
    (void) ngx_http_profiler_begin_turn(__builtin_return_address(0));

    return ((__typeof__(&poll)) ngx_http_profiler_wait.original)(list, n, timeout);
}


PROF_TRANSPARENT static int
ngx_http_profiler_select(int n, fd_set *in, fd_set *out, fd_set *error, struct timeval *timeout)
{
    (void) ngx_http_profiler_begin_turn(__builtin_return_address(0));

    return ((__typeof__(&select)) ngx_http_profiler_wait.original)(n, in, out, error, timeout);
}


#if (NGX_HAVE_EPOLL)

/* The epoll module runs its events at once, so markers go into its list. These are what is left. */
static struct epoll_event *ngx_http_profiler_marked;
static ngx_int_t ngx_http_profiler_marked_n;


static void
ngx_http_profiler_mark_ready(ngx_event_t *marker)
{
    uintptr_t data = (uintptr_t) ngx_http_profiler_marked[1].data.ptr;
    ngx_connection_t *c = (ngx_connection_t *) (data & ~(uintptr_t) 1);

    prof_handler_end();
    ngx_http_profiler_marked += 2;

    /* nginx skips the event of a connection that has been closed in this turn */
    if (ngx_http_profiler_marked_n-- > 0 && c->fd != (ngx_socket_t) -1 &&
        c->read->instance == (data & 1)) {
        ngx_http_profiler_begin(c->read);
    }
}


PROF_TRANSPARENT static int
ngx_http_profiler_epoll_wait(int ep, struct epoll_event *list, int capacity, int timeout)
{
    static ngx_event_t idle, ready = {.handler = ngx_http_profiler_mark_ready, .active = 1};
    static ngx_connection_t marker = {.read = &ready, .write = &idle};

    ngx_flag_t is_turn = ngx_http_profiler_begin_turn(__builtin_return_address(0));
    int n =
        ((__typeof__(&epoll_wait)) ngx_http_profiler_wait.original)(ep, list, capacity, timeout);
    int i, markers = ngx_min(n, capacity - n);

    /* with the accept mutex, events are posted */
    if (!is_turn || n <= 0 || ngx_accept_mutex_held) {
        return n;
    }

    if (markers < n) {
        prof_handlers_missed();
    }

    for (i = n - 1; i >= 0; i--) {
        list[i + ngx_min(i + 1, markers)] = list[i];

        if (i < markers) {
            list[i + i] = (struct epoll_event){.events = EPOLLIN, .data.ptr = &marker};
        }
    }

    /* if the list is too short, its last marker ends a handler and begins none */
    ngx_http_profiler_marked = list;
    ngx_http_profiler_marked_n = markers < n ? markers - 1 : markers;

    return n + markers;
}

#endif


void
ngx_http_profiler_time_handlers(ngx_flag_t on)
{
    prof_call_hook *wait = &ngx_http_profiler_wait;

    if (ngx_event_flags & NGX_USE_FD_EVENT) {
        wait->name = "poll";
        wait->hook = (uintptr_t) ngx_http_profiler_poll;

#if (NGX_HAVE_EPOLL)
    } else if (ngx_event_flags & NGX_USE_EPOLL_EVENT) {
        wait->name = "epoll_wait";
        wait->hook = (uintptr_t) ngx_http_profiler_epoll_wait;
#endif

    } else {
        wait->name = "select";
        wait->hook = (uintptr_t) ngx_http_profiler_select;
    }

    prof_hook_call(wait, on);
}
