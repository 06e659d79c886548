#include "http/job.h"

#include <locale.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "host/host.h"
#include "http/backlog.h"
#include "store/region.h"

#define STACK_SIZE ((size_t)2 * 1024 * 1024)
#define MOST_JOBS 16
#define LARGE_ANSWER ((size_t)4 * 1024 * 1024)
#define POLL_INTERVAL (2 * PROF_MILLISECOND)

enum {
    NO_JOB,
    QUEUED,
    RUNNING,
    SUCCEEDED,
    FAILED,
    ABANDONED,
};

static atomic_flag is_busy = ATOMIC_FLAG_INIT;
static _Atomic unsigned jobs; /* queued or running */

static void *run(void *argument)
{
    prof_exchange *exchange = argument;

    /* PHP and Lua scripts can give the process a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (plain != (locale_t)0) {
        uselocale(plain);
    }
    pthread_setname_np(pthread_self(), "profiler-render");
    bool succeeded = exchange->job(exchange);
    if (plain != (locale_t)0) {
        uselocale(LC_GLOBAL_LOCALE);
        freelocale(plain);
    }

    if (prof_region.header != NULL) {
        atomic_fetch_add(&prof_region.header->statistics.render_cpu_ns,
                         prof_clock_read(CLOCK_THREAD_CPUTIME_ID));
    }
    prof_backlog_update(exchange);
    jobs--;
    atomic_flag_clear(&is_busy);
    if (atomic_exchange(&exchange->job_state, succeeded ? SUCCEEDED : FAILED) == ABANDONED) {
        prof_exchange_destroy(exchange);
    }
    return NULL;
}

static bool await_job(prof_exchange *exchange)
{
    int state = exchange->job_state;
    return state == RUNNING ? prof_exchange_continue(exchange, await_job, POLL_INTERVAL)
                            : state == SUCCEEDED;
}

/* Gives up the turn and the place in the queue. Returns false. */
static bool withdraw(prof_exchange *exchange)
{
    exchange->job_state = NO_JOB;
    jobs--;
    atomic_flag_clear(&is_busy);
    return false;
}

static bool await_turn(prof_exchange *exchange)
{
    if (atomic_flag_test_and_set(&is_busy)) {
        return prof_exchange_continue(exchange, await_turn, POLL_INTERVAL);
    }
    if (!prof_backlog_has_room(exchange)) {
        return withdraw(exchange);
    }
    /* Arranged first: from here on the thread has the rest of the exchange. */
    prof_exchange_continue(exchange, await_job, POLL_INTERVAL);
    exchange->job_state = RUNNING;
    if (!prof_thread_spawn(run, exchange, STACK_SIZE)) {
        withdraw(exchange);
        prof_fail(&exchange->error, PROF_NO_MEMORY,
                  "the worker could not start a thread to answer in");
        return prof_hint(&exchange->error, "Raise its limit on processes (TasksMax= in systemd) or "
                                           "memory. Captures that were recorded are still there.");
    }
    return true;
}

bool prof_exchange_offload(prof_exchange *exchange, prof_http_handler *job)
{
    if (jobs++ >= MOST_JOBS) {
        jobs--;
        prof_respond_header(exchange, "Retry-After", "1");
        prof_fail(&exchange->error, PROF_TOO_MANY, "this worker already has %d profiles to render",
                  MOST_JOBS);
        return prof_hint(&exchange->error,
                         "Try again; captures that were recorded are still there.");
    }
    exchange->job = job;
    exchange->job_state = QUEUED;
    return await_turn(exchange);
}

static void *free_block(void *block)
{
    prof_free(block);
    return NULL;
}

void prof_job_free_answer(prof_buffer *answer)
{
    if (answer->length >= LARGE_ANSWER && prof_process.host.server == PROF_SERVER_NGINX &&
        prof_thread_spawn(free_block, answer->data, STACK_SIZE)) {
        *answer = (prof_buffer){0};
    }
    prof_buffer_free(answer);
}

bool prof_job_abandon(prof_exchange *exchange)
{
    int state = atomic_exchange(&exchange->job_state, ABANDONED);

    if (state == QUEUED) {
        jobs--;
    }
    return state != RUNNING;
}
