#include "report/job.h"

#include <locale.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "directory/files.h"
#include "store/region.h"

#define MOST_JOBS 16
#define POLL_INTERVAL (2 * PROF_MILLISECOND)

enum {
    NOT_SUBMITTED,
    QUEUED,
    RUNNING,
    SUCCEEDED,
    FAILED,
    RELEASED,
};

/* The place of one thread. */
typedef struct prof_lane {
    _Atomic bool is_busy;
    _Atomic int64_t disk_since_ns;
} lane;

static lane lanes[2];
static _Atomic unsigned jobs; /* queued or running */

bool prof_job_run_here(const char *thread_name, bool (*run)(void *context), void *context)
{
    /* PHP and Lua scripts can give the process a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (plain != (locale_t)0) {
        uselocale(plain);
    }
    pthread_setname_np(pthread_self(), thread_name);
    bool succeeded = run(context);
    if (plain != (locale_t)0) {
        uselocale(LC_GLOBAL_LOCALE);
        freelocale(plain);
    }

    if (prof_region.header != NULL) {
        atomic_fetch_add(&prof_region.header->statistics.render_cpu_ns,
                         prof_clock_read(CLOCK_THREAD_CPUTIME_ID));
    }
    return succeeded;
}

static void *run(void *argument)
{
    prof_job *job = argument;

    prof_files_time_calls(&job->lane->disk_since_ns);
    bool succeeded = prof_job_run_here("profiler-render", job->run, job->context);

    jobs--;
    job->lane->is_busy = false;
    if (atomic_exchange(&job->state, succeeded ? SUCCEEDED : FAILED) == RELEASED) {
        job->destroy(job->context);
    }
    return NULL;
}

bool prof_job_submit(prof_job *job, prof_error *error)
{
    if (jobs++ >= MOST_JOBS) {
        jobs--;
        prof_fail(error, PROF_TOO_MANY, "this worker already has %d profiles to render", MOST_JOBS);
        error->retry_seconds = 1;
        return prof_hint(error, "Try again; captures that were recorded are still there.");
    }
    job->state = QUEUED;
    return true;
}

bool prof_job_hangs(void)
{
    return prof_files_call_hangs(lanes[0].disk_since_ns) ||
           prof_files_call_hangs(lanes[1].disk_since_ns);
}

/* Returns a lane that it has marked as busy, or NULL while a job is at work. */
static lane *take_lane(void)
{
    lane *vacant = NULL;

    for (lane *each = lanes; each < lanes + PROF_COUNT_OF(lanes); each++) {
        if (!each->is_busy) {
            vacant = each;
        } else if (!prof_files_call_hangs(each->disk_since_ns)) {
            return NULL;
        }
    }
    return vacant != NULL && !atomic_exchange(&vacant->is_busy, true) ? vacant : NULL;
}

bool prof_job_poll(prof_job *job, int64_t *wait_ns, prof_error *error)
{
    int state = job->state;

    *wait_ns = state == QUEUED || state == RUNNING ? POLL_INTERVAL : 0;
    if (state != QUEUED || (job->lane = take_lane()) == NULL) {
        return state != FAILED;
    }
    job->state = RUNNING;
    if (prof_thread_spawn(run, job, PROF_JOB_STACK_SIZE)) {
        return true;
    }
    job->state = FAILED;
    jobs--;
    job->lane->is_busy = false;
    prof_fail(error, PROF_NO_MEMORY, "the worker could not start a thread to answer in");
    return prof_hint(error, "Raise its limit on processes (TasksMax= in systemd) or memory. "
                            "Captures that were recorded are still there.");
}

void prof_job_release(prof_job *job)
{
    int state = atomic_exchange(&job->state, RELEASED);

    if (state == QUEUED) {
        jobs--;
    }
    if (state != RUNNING) {
        job->destroy(job->context);
    }
}
