/*
 * The render thread: one at a time per worker, born for one job, so that an idle nginx worker has
 * no thread and gets the memory back.
 */
#ifndef PROF_HTTP_JOB_H
#define PROF_HTTP_JOB_H

#include "http/exchange.h"

/* False if the exchange's job is running: the thread then destroys the exchange when it is done. */
bool prof_job_abandon(prof_exchange *exchange);

/* As prof_buffer_free, but a large one goes in a thread: its pages would pause an event loop. */
void prof_job_free_answer(prof_buffer *answer);

#endif
