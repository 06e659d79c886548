#include "engines/wait/kind.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "unwind/stack.h"

#define UNDECIDED 0
#define MOST_POLLED 64

static prof_frame kind_of_descriptor(int fd)
{
    struct stat file;

    if (fstat(fd, &file) != 0) {
        return UNDECIDED;
    }
    if (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode) || S_ISBLK(file.st_mode)) {
        return PROF_FRAME_WAIT_DISK;
    }
    if (S_ISSOCK(file.st_mode)) {
        return PROF_FRAME_WAIT_SOCKET;
    }
    return S_ISFIFO(file.st_mode) ? PROF_FRAME_WAIT_PIPE : PROF_FRAME_WAIT_OTHER;
}

/* Libraries add a descriptor of their own to wake themselves, which says nothing of the wait. */
static prof_frame with_descriptor(prof_frame so_far, int fd)
{
    prof_frame kind = kind_of_descriptor(fd);

    if (kind != PROF_FRAME_WAIT_SOCKET && kind != PROF_FRAME_WAIT_PIPE) {
        return so_far;
    }
    return so_far == PROF_FRAME_WAIT_OTHER || so_far == kind ? kind : PROF_FRAME_WAIT_POLL;
}

static prof_frame kind_of_poll(uintptr_t address, unsigned count)
{
    struct pollfd polled[MOST_POLLED];
    size_t size = count * sizeof(polled[0]);
    prof_frame kind = PROF_FRAME_WAIT_OTHER;

    if (count == 0) {
        return PROF_FRAME_WAIT_SLEEP;
    }
    if (count > MOST_POLLED || prof_copy_memory(address, polled, size) != size) {
        return PROF_FRAME_WAIT_POLL;
    }
    for (size_t i = 0; i < count; i++) {
        kind = with_descriptor(kind, polled[i].fd);
    }
    return kind;
}

static prof_frame kind_of_select(int count, const uintptr_t sets[3])
{
    prof_frame kind = PROF_FRAME_WAIT_OTHER;
    bool has_descriptor = false;

    for (size_t i = 0; i < 3 && count > 0; i++) {
        size_t size = ((size_t)count + CHAR_BIT - 1) / CHAR_BIT;
        fd_set set = {0};

        if (sets[i] != 0 && (count > FD_SETSIZE || prof_copy_memory(sets[i], &set, size) != size)) {
            return PROF_FRAME_WAIT_SELECT;
        }
        for (int fd = 0; sets[i] != 0 && fd < count; fd++) {
            if (FD_ISSET(fd, &set)) {
                has_descriptor = true;
                kind = with_descriptor(kind, fd);
            }
        }
    }
    return has_descriptor ? kind : PROF_FRAME_WAIT_SLEEP;
}

/* Calls that arm64 lacks. */
#ifdef SYS_poll
#define OLDER(...) __VA_ARGS__
#else
#define OLDER(...) LONG_MIN
#endif

#define IS_ONE_OF(call, ...)                                                                       \
    is_listed((call)->number, (const long[]){__VA_ARGS__},                                         \
              sizeof((const long[]){__VA_ARGS__}) / sizeof(long))

static bool is_listed(long number, const long *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (list[i] == number) {
            return true;
        }
    }
    return false;
}

static bool takes_lock(const prof_call *call)
{
    int command = (int)call->arguments[1];

    return IS_ONE_OF(call, SYS_futex, SYS_semop, SYS_semtimedop, SYS_flock) ||
           (call->number == SYS_fcntl && (command == F_SETLKW || command == F_OFD_SETLKW));
}

static prof_frame kind_by_arguments(const prof_call *call)
{
    const uintptr_t *arguments = call->arguments;

    if (takes_lock(call)) {
        return PROF_FRAME_WAIT_LOCK;
    }
    if (IS_ONE_OF(call, SYS_nanosleep, SYS_clock_nanosleep, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
                  OLDER(SYS_pause))) {
        return PROF_FRAME_WAIT_SLEEP;
    }
    if (IS_ONE_OF(call, SYS_wait4, SYS_waitid, SYS_clone, OLDER(SYS_fork, SYS_vfork))) {
        return PROF_FRAME_WAIT_CHILD;
    }
    if (IS_ONE_OF(call, SYS_connect, SYS_accept, SYS_accept4, SYS_recvfrom, SYS_recvmsg,
                  SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg)) {
        return PROF_FRAME_WAIT_SOCKET;
    }
    if (IS_ONE_OF(call, SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write,
                  SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2)) {
        return kind_of_descriptor((int)arguments[0]);
    }
    if (IS_ONE_OF(call, SYS_ppoll, OLDER(SYS_poll))) {
        return kind_of_poll(arguments[0], (unsigned)arguments[1]);
    }
    if (IS_ONE_OF(call, SYS_pselect6, OLDER(SYS_select))) {
        return kind_of_select((int)arguments[0], arguments + 1);
    }
    return IS_ONE_OF(call, SYS_epoll_pwait, OLDER(SYS_epoll_wait)) ? PROF_FRAME_WAIT_POLL
                                                                   : UNDECIDED;
}

bool prof_call_polls(const prof_call *call)
{
    return IS_ONE_OF(call, SYS_epoll_pwait, SYS_ppoll, SYS_pselect6,
                     OLDER(SYS_epoll_wait, SYS_poll, SYS_select));
}

void prof_call_polled(const prof_call *call, struct pollfd *polled)
{
    if (IS_ONE_OF(call, SYS_ppoll, OLDER(SYS_poll)) && call->arguments[1] == 1) {
        prof_copy_memory(call->arguments[0], polled, sizeof(*polled));
    }
}

static bool is_about_files(const prof_call *call)
{
    return IS_ONE_OF(call, SYS_openat, SYS_newfstatat, SYS_fstat, SYS_statx, SYS_statfs,
                     SYS_faccessat, SYS_readlinkat, SYS_getdents64, SYS_fsync, SYS_fdatasync,
                     SYS_sync, SYS_syncfs, SYS_msync, SYS_ftruncate, SYS_fallocate, SYS_mkdirat,
                     SYS_unlinkat, SYS_linkat, SYS_renameat2, SYS_fchmodat, SYS_utimensat,
                     SYS_readahead, SYS_sendfile, SYS_copy_file_range, SYS_io_getevents,
                     OLDER(SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir,
                           SYS_rmdir, SYS_unlink, SYS_rename, SYS_chmod));
}

prof_frame prof_kind_of_call(pid_t thread, const prof_call *call)
{
    prof_frame kind = kind_by_arguments(call);
    prof_channel channel;

    if (kind != UNDECIDED) {
        return kind;
    }
    /* Opening a FIFO waits for a pipe, and sendfile may wait for its socket. */
    kind = prof_task_channel(0, thread, &channel) ? prof_kind_of_channel(&channel)
                                                  : PROF_FRAME_WAIT_OTHER;
    return kind == PROF_FRAME_WAIT_OTHER && is_about_files(call) ? PROF_FRAME_WAIT_DISK : kind;
}
