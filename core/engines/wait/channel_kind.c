/* The kernel's function names change with its version and compiler, so only parts are sought. */
#include "engines/wait/kind.h"

#include <string.h>

#include "base/memory.h"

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
