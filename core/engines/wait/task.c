#include "engines/wait/task.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/proc.h"
#include "profiler.h"

/* Only opening the file needs a dumpable process. It still answers no other process. */
static struct {
    pid_t thread;
    int fd;
    struct stat identity;
} kept;

void prof_worker_prepare(void)
{
    kept.fd = prof_proc_open(0, getpid(), "syscall");
    kept.thread = kept.fd >= 0 && fstat(kept.fd, &kept.identity) == 0 ? getpid() : 0;
}

/* Other code may have closed the descriptor, and its number may be a client's by now. */
static bool is_kept(pid_t thread)
{
    struct stat now;

    return thread == kept.thread && fstat(kept.fd, &now) == 0 &&
           now.st_dev == kept.identity.st_dev && now.st_ino == kept.identity.st_ino;
}

/* "NUMBER ARGUMENT... SP PC", with no arguments if the number is negative. */
static bool parse_call(const char *text, prof_call *call)
{
    char *end;

    *call = (prof_call){.number = strtol(text, &end, 10)};
    for (size_t i = 0; call->number >= 0 && i < PROF_COUNT_OF(call->arguments); i++) {
        call->arguments[i] = strtoull(end, &end, 16);
    }
    call->sp = strtoull(end, &end, 16);
    call->pc = strtoull(end, &end, 16);
    return *end == '\n' && call->pc != 0;
}

prof_call_result prof_task_call(pid_t thread, prof_call *call)
{
    char text[256] = "";

    errno = 0;
    if (is_kept(thread) ? pread(kept.fd, text, sizeof(text) - 1, 0) <= 0
                        : !prof_proc_read(0, thread, "syscall", text, sizeof(text))) {
        return errno == EACCES || errno == EPERM || errno == ENOENT ? PROF_CALL_FORBIDDEN
                                                                    : PROF_CALL_UNREADABLE;
    }
    return parse_call(text, call) ? PROF_CALL_BLOCKED : PROF_CALL_RUNNING;
}

static bool is_asleep(pid_t pid, pid_t thread)
{
    char text[128];

    prof_proc_read(pid, thread, "stat", text, sizeof(text));
    return strspn(prof_proc_stat_field(text, PROF_PROC_STATE), "SDI") > 0;
}

bool prof_task_channel(pid_t pid, pid_t thread, prof_channel *channel)
{
    if (prof_proc_read(pid, thread, "wchan", channel->name, sizeof(channel->name)) &&
        channel->name[0] != '0') {
        return true;
    }
    channel->name[0] = '\0';
    return is_asleep(pid, thread);
}
