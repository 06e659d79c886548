/* Reading /proc without stdio. Signal-safe, though errno changes. /proc may be absent. */
#ifndef PROF_BASE_PROC_H
#define PROF_BASE_PROC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Opens /proc/PID/NAME, or /proc/PID/task/THREAD/NAME. A `pid` of 0 is this process. */
int prof_proc_open(pid_t pid, pid_t thread, const char *name);

/* Reads as much of such a file as fits in `text`, and ends it with a NUL. False if it is empty. */
bool prof_proc_read(pid_t pid, pid_t thread, const char *name, char *text, size_t size);

/* The same for `fd`, the result of opening any file. Closes it. */
bool prof_read_and_close(int fd, char *text, size_t size);

/* Returns the resident memory of `pid` in bytes, or -1. */
int64_t prof_proc_rss(pid_t pid);

/* Returns the part of it that is no file and not shared, or -1. */
int64_t prof_proc_private_memory(pid_t pid);

/* Visits every thread of this process. False if they cannot be listed. */
bool prof_proc_each_thread(void (*visit)(void *context, pid_t thread), void *context);

#endif
