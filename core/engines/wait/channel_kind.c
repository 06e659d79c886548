/* The kernel's function names change with its version and compiler, so only parts are sought. */
#include "engines/wait/kind.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "sampling/shield.h"

#define MOST_PARTS 24

/* The first that matches. A part that begins with ^ must begin the name. */
static const struct {
    prof_frame kind;
    const char *parts[MOST_PARTS];
} channels[] = {
    {PROF_FRAME_WAIT_SLEEP, {"nanosleep", "sigsuspend", "sigtimedwait", "sys_pause"}},
    {PROF_FRAME_WAIT_LOCK,
     {"futex", "semtimedop", "^locks_lock_", "^flock_lock_", "^posix_lock_", "fcntl_setlk",
      "do_lock_file_wait", "sys_flock"}},
    {PROF_FRAME_WAIT_CHILD, {"^kernel_wait", "vfork", "kernel_clone", "_do_fork"}},
    {PROF_FRAME_WAIT_POLL, {"do_sys_poll", "^do_poll", "^ep_poll", "epoll_wait"}},
    {PROF_FRAME_WAIT_SELECT, {"do_select", "core_sys_select", "poll_schedule_timeout"}},
    {PROF_FRAME_WAIT_PIPE, {"pipe_", "fifo_open", "wait_for_partner"}},
    {PROF_FRAME_WAIT_SOCKET,
     {"^sk_", "^sock_", "^tcp_", "^inet_", "^unix_", "skb_", "^wait_woken"}},
    {PROF_FRAME_WAIT_DISK, {"folio_",        "on_page_",  "lock_page",
                            "filemap_",      "_buffer",   "io_schedule",
                            "submit_bio",    "^blk_",     "^rq_qos_",
                            "balance_dirty", "writeback", "jbd2",
                            "transaction",   "ext4_",     "xfs_",
                            "^xlog_",        "btrfs_",    "^nfs",
                            "^rpc_",         "^fuse_",    "request_wait_answer",
                            "iomap_"}},
};

static bool has_part(const char *name, const char *part)
{
    const char *found = strstr(name, part + (part[0] == '^'));

    return part[0] == '^' ? found == name : found != NULL;
}

prof_frame prof_kind_of_channel(const prof_channel *channel)
{
    /* Too short to be told by a part. */
    if (strcmp(channel->name, "do_wait") == 0) {
        return PROF_FRAME_WAIT_CHILD;
    }
    for (size_t i = 0; i < PROF_COUNT_OF(channels); i++) {
        for (size_t part = 0; part < MOST_PARTS && channels[i].parts[part] != NULL; part++) {
            if (has_part(channel->name, channels[i].parts[part])) {
                return channels[i].kind;
            }
        }
    }
    return PROF_FRAME_WAIT_OTHER;
}

#define KIND(name) (1U << (PROF_FRAME_WAIT_##name - PROF_FRAME_WAIT_DISK))

/* flock, semop, stat, mmap and the like save nothing, and a page fault is no call. */
bool prof_channel_leaves_frame(const prof_channel *channel)
{
    prof_frame kind = prof_kind_of_channel(channel);

    return kind == PROF_FRAME_WAIT_LOCK
               ? has_part(channel->name, "futex")
               : kind != PROF_FRAME_WAIT_DISK && kind != PROF_FRAME_WAIT_OTHER;
}

/* The functions of libc that make a call that blocks, and the kinds of channel that it may have. */
static const struct {
    unsigned channels;
    prof_frame kind; /* 0 if only the channel can tell */
    const char *names[MOST_PARTS];
} blockers[] = {
    {KIND(POLL) | KIND(SELECT),
     PROF_FRAME_WAIT_POLL,
     {"poll", "ppoll", "epoll_wait", "epoll_pwait"}},
    {KIND(SELECT), PROF_FRAME_WAIT_SELECT, {"select", "pselect"}},
    {KIND(SLEEP),
     PROF_FRAME_WAIT_SLEEP,
     {"clock_nanosleep", "nanosleep", "pause", "sigsuspend", "sigtimedwait"}},
    {KIND(LOCK),
     PROF_FRAME_WAIT_LOCK,
     {"pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_cond_wait",
      "pthread_cond_timedwait", "pthread_cond_clockwait", "pthread_rwlock_rdlock",
      "pthread_rwlock_wrlock", "pthread_join", "sem_wait", "sem_timedwait", "semop", "semtimedop",
      "flock", "fcntl", "syscall", "__lll_lock_wait_private"}},
    {KIND(CHILD),
     PROF_FRAME_WAIT_CHILD,
     {"wait4", "waitpid", "waitid", "posix_spawn", "posix_spawnp"}},
    {KIND(SOCKET),
     PROF_FRAME_WAIT_SOCKET,
     {"connect", "accept", "accept4", "recv", "recvfrom", "recvmsg", "send", "sendto", "sendmsg"}},
    {KIND(SOCKET) | KIND(PIPE) | KIND(DISK), 0, {"read", "readv", "write", "writev", "sendfile"}},
    {KIND(PIPE) | KIND(DISK), 0, {"open", "openat"}},
    {KIND(DISK),
     0,
     {"pread", "pwrite", "close", "stat", "lstat", "fstatat", "access", "readdir", "fsync",
      "fdatasync", "ftruncate", "mkdir", "rename", "unlink"}},
    {KIND(OTHER), 0, {"mmap", "munmap", "mprotect", "madvise"}},
};

static uintptr_t addresses[PROF_COUNT_OF(blockers)][MOST_PARTS];

/* The next definition is libc's own, whatever is preloaded. */
static void find_addresses(void)
{
    for (size_t i = 0; i < PROF_COUNT_OF(blockers); i++) {
        for (size_t n = 0; n < MOST_PARTS && blockers[i].names[n] != NULL; n++) {
            addresses[i][n] = (uintptr_t)dlsym(RTLD_NEXT, blockers[i].names[n]);
        }
    }
    /* The caller of a poll that replaces libc's is the one that holds its descriptors. */
    uintptr_t other = prof_shielded_poll();

    other = other != 0 ? other : (uintptr_t)dlsym(RTLD_DEFAULT, blockers[0].names[0]);
    addresses[0][MOST_PARTS - 1] = other != addresses[0][0] ? other : 0;
}

void prof_list_blocking_calls(prof_frame kind, prof_blocking_calls *calls)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    unsigned wanted =
        kind == 0 || kind == PROF_FRAME_WAIT_OTHER ? ~0U : 1U << (kind - PROF_FRAME_WAIT_DISK);

    pthread_once(&once, find_addresses);
    calls->count = 0;
    for (size_t i = 0; i < PROF_COUNT_OF(blockers); i++) {
        for (size_t n = 0; n < MOST_PARTS && (blockers[i].channels & wanted) != 0; n++) {
            if (addresses[i][n] != 0 && calls->count < PROF_MAX_SOUGHT) {
                calls->functions[calls->count] = addresses[i][n];
                calls->kinds[calls->count++] =
                    blockers[i].kind != 0 && kind != PROF_FRAME_WAIT_OTHER ? blockers[i].kind
                                                                           : kind;
            }
        }
    }
}
