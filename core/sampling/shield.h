/*
 * Keeps the timers' signal from failing poll. Older kernels raise it in the tick itself, so a
 * thread that is on its way into poll gets EINTR, which mod_reqtimeout answers with a 400. Newer
 * ones wait until the thread returns to user space: CONFIG_POSIX_CPU_TIMERS_TASK_WORK.
 */
#ifndef PROF_SAMPLING_SHIELD_H
#define PROF_SAMPLING_SHIELD_H

#include <stdint.h>

/* On such a kernel, replaces poll in the program and the libraries that are loaded by now. */
void prof_shield_poll(void);

/* Returns the function that has replaced poll, or 0. */
uintptr_t prof_shielded_poll(void);

#endif
