#include "base/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_NAME 32

static char *put_number(char *out, unsigned number)
{
    char digits[10];
    size_t count = 0;

    do {
        digits[count++] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    while (count > 0) {
        *out++ = digits[--count];
    }
    return out;
}

int prof_proc_open(pid_t pid, pid_t thread, const char *name)
{
    char path[sizeof("/proc/4294967295/task/4294967295/") + LONGEST_NAME];
    char *end = stpcpy(path, "/proc/");

    end = pid != 0 ? put_number(end, (unsigned)pid) : stpcpy(end, "self");
    if (thread != 0) {
        end = put_number(stpcpy(end, "/task/"), (unsigned)thread);
    }
    *end++ = '/';
    *stpncpy(end, name, LONGEST_NAME) = '\0';
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool prof_read_and_close(int fd, char *text, size_t size)
{
    ssize_t length = fd >= 0 ? read(fd, text, size - 1) : 0;

    if (fd >= 0) {
        close(fd);
    }
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool prof_proc_read(pid_t pid, pid_t thread, const char *name, char *text, size_t size)
{
    return prof_read_and_close(prof_proc_open(pid, thread, name), text, size);
}

const char *prof_proc_stat_field(const char *stat, prof_proc_field field)
{
    /* The second field is a name in parentheses, which may hold anything. */
    const char *at = strrchr(stat, ')');

    for (unsigned passed = 2; passed < field && at != NULL; passed++) {
        at = strchr(at + 1, ' ');
    }
    return at != NULL ? at + 1 : "";
}

int64_t prof_proc_stat_number(const char *stat, prof_proc_field field)
{
    return strtoll(prof_proc_stat_field(stat, field), NULL, 10);
}

/* Returns the resident bytes of `pid`, of which `*shared` are files or shared; or -1 and 0. */
static int64_t read_resident(pid_t pid, int64_t *shared)
{
    char statm[128];
    char *next = prof_proc_read(pid, 0, "statm", statm, sizeof(statm)) ? strchr(statm, ' ') : NULL;

    *shared = 0;
    if (next == NULL) {
        return -1;
    }
    int64_t resident = strtoll(next, &next, 10);
    *shared = strtoll(next, NULL, 10) * getpagesize();
    return resident * getpagesize();
}

int64_t prof_proc_rss(pid_t pid)
{
    int64_t shared;

    return read_resident(pid, &shared);
}

int64_t prof_proc_private_memory(pid_t pid)
{
    int64_t shared;

    return read_resident(pid, &shared) - shared;
}

bool prof_proc_each_thread(void (*visit)(void *context, pid_t thread), void *context)
{
    int fd = prof_proc_open(0, 0, "task");
    if (fd < 0) {
        return false;
    }
    _Alignas(struct dirent) char entries[1024];
    long length;

    while ((length = syscall(SYS_getdents64, fd, entries, sizeof(entries))) > 0) {
        for (long at = 0; at < length;) {
            const char *entry = entries + at;
            unsigned short entry_length;
            pid_t thread = 0;

            for (const char *digit = entry + offsetof(struct dirent, d_name);
                 *digit >= '0' && *digit <= '9'; digit++) {
                thread = thread * 10 + (*digit - '0');
            }
            if (thread != 0) {
                visit(context, thread);
            }
            memcpy(&entry_length, entry + offsetof(struct dirent, d_reclen), sizeof(entry_length));
            at += entry_length;
        }
    }
    close(fd);
    return length == 0;
}
