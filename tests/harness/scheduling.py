"""How long the machine keeps a server's threads from running, and how to shorten that."""

import contextlib
import os
from pathlib import Path

from .processes import read_proc, state, threads, wait_for

NICE = -10


def favour(server):
    """Runs a server before other tests' processes, if this user may. Its work must be bounded."""
    favour_session(server.process.pid, *server.worker_pids())


def favour_session(leader, *others):
    """The same for the processes of any session."""
    with contextlib.suppress(OSError):
        for pid in (leader, *others):
            for thread in threads(pid):
                with contextlib.suppress(ProcessLookupError):
                    os.setpriority(os.PRIO_PROCESS, thread, NICE)
        # Some kernels share the cores among sessions first, and each server has its own.
        Path(f"/proc/{leader}/autogroup").write_text(str(NICE))


def stolen_ns():
    """What a hypervisor has taken from all cores, which no thread's own figures show."""
    ticks = int(Path("/proc/stat").read_text().split(maxsplit=9)[8])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def schedstat(thread):
    """Nanoseconds on a core and queued for one, and the number of turns."""
    text = read_proc(thread, f"task/{thread}/schedstat")
    return [int(each) for each in text.split()] or [0, 0, 0]


def awake_ns(thread):
    """The kernel adds the time in a queue only when that ends, so this waits for the end."""
    first = schedstat(thread)
    wait_for(lambda: state(thread) != "R" or schedstat(thread) != first, "a thread to run")
    return sum(schedstat(thread)[:2])


class Lateness:
    """The most that any of some threads can have been late, in all, since this was made."""

    def __init__(self, thread_ids):
        self._stolen = stolen_ns()
        self._awake = {thread: sum(schedstat(thread)[:2]) for thread in thread_ids}

    def ns(self):
        awake = [awake_ns(thread) - before for thread, before in self._awake.items()]
        return max([0, *awake]) + stolen_ns() - self._stolen
