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

/* The fields of a `stat` file, with their numbers in proc(5). */
typedef enum {
    PROF_PROC_STATE = 3,
    PROF_PROC_PARENT = 4,
    PROF_PROC_FLAGS = 9,
    PROF_PROC_CHILDREN_USER = 16,
    PROF_PROC_CHILDREN_SYSTEM = 17,
    PROF_PROC_START_TIME = 22,
    PROF_PROC_START_BRK = 47,
} prof_proc_field;

/* Returns the text of a `stat` file from `field` on, or "" if it ends before that field. */
const char *prof_proc_stat_field(const char *stat, prof_proc_field field);

/* Returns the number in `field`, or 0 if there is none. */
int64_t prof_proc_stat_number(const char *stat, prof_proc_field field);

/* Returns the resident memory of `pid` in bytes, or -1. */
int64_t prof_proc_rss(pid_t pid);

/* Returns the part of it that is no file and not shared, or -1. */
int64_t prof_proc_private_memory(pid_t pid);

/* Visits every thread of this process. False if they cannot be listed. */
bool prof_proc_each_thread(void (*visit)(void *context, pid_t thread), void *context);

#endif
