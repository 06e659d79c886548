/*
 * The render thread, which does slow work off the server's own threads. A worker has one at a time,
 * started for one job, so that an idle nginx worker has no thread and gets the memory back. Only
 * while that one hangs on profiler_directory's disk does a second take the other jobs.
 */
#ifndef PROF_REPORT_JOB_H
#define PROF_REPORT_JOB_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct {
    bool (*run)(void *context);     /* in the render thread, whose locale is "C" */
    void (*destroy)(void *context); /* for prof_job_release */
    void *context;
    _Atomic int state;      /* private; zero it */
    struct prof_lane *lane; /* private */
} prof_job;

#define PROF_JOB_STACK_SIZE ((size_t)2 * 1024 * 1024)

/* Makes the calling thread, one of the profiler's own, fit to render in, and calls `run` there. */
bool prof_job_run_here(const char *thread_name, bool (*run)(void *context), void *context);

/* Puts `job` in the queue for the render thread. Fails if the queue is full. */
bool prof_job_submit(prof_job *job, prof_error *error);

/*
 * Starts `job` if its turn has come, and sets `*wait_ns` to the time after which to call again, or
 * to 0 once it has run. Fails if no thread can be started, or without touching `error` if `run`
 * did.
 */
bool prof_job_poll(prof_job *job, int64_t *wait_ns, prof_error *error);

/* Tells whether a job hangs on the disk, and if so keeps the directory marked as slow. */
bool prof_job_hangs(void);

/* Gives `job` up, and calls its `destroy`: now, or from the render thread if it is running. */
void prof_job_release(prof_job *job);

#endif
