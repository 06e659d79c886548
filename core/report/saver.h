/*
 * Saves captures, segments and incidents to profiler_directory. Any worker may claim one, and
 * writes it in a thread that lives only as long as there is work. It is not the render thread, so
 * that a slow disk holds up no answer.
 */
#ifndef PROF_REPORT_SAVER_H
#define PROF_REPORT_SAVER_H

#include "base/clock.h"

/* The longest that a worker's exit waits for the disk. nginx's master kills it after 1.5 s. */
#define PROF_SAVER_PATIENCE_MS 1000

/* Starts the thread if something is due, and logs its failures. Returns when to call again. */
int64_t prof_saver_sync(void);

/* Saves what is due, and what still runs, before this worker exits. Close its sessions first. */
void prof_saver_finish(void);

#endif
