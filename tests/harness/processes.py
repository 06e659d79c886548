"""What the kernel says about processes, and waiting for it to change."""

import contextlib
import os
import time
from pathlib import Path

# Before a command that must end on SIGINT, which a suite in the background passes on as ignored.
INTERRUPTIBLE = ("env", "--default-signal=INT")


def wait_for(condition, what, timeout=30):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.02)
    return value


def read_proc(pid, name):
    """A file below /proc/PID, or "" if the process is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def stat_fields(pid):
    """The fields of /proc/PID/stat from the state on."""
    return read_proc(pid, "stat").rpartition(")")[2].split()


def state(pid):
    """R, S, T and so on; X for a process that is gone."""
    return (stat_fields(pid) or ["X"])[0]


def is_alive(pid):
    return state(pid) not in "XZ"


def is_gone(pid):
    """A process shows as a zombie once its first thread has ended, with its sockets still open."""
    return not is_alive(pid) and len(threads(pid)) <= 1


def children(parent):
    """Of a process with one thread. Only some kernels have the list, which is much quicker."""
    names = read_proc(parent, f"task/{parent}/children").split() or os.listdir("/proc")
    pids = (int(name) for name in names if name.isdigit())
    return sorted(pid for pid in pids if stat_fields(pid)[1:2] == [str(parent)] and is_alive(pid))


def threads(pid):
    try:
        return sorted(int(name) for name in os.listdir(f"/proc/{pid}/task"))
    except (FileNotFoundError, ProcessLookupError):
        return []


def cpu_ns(pid):
    """The scheduler's exact count for a whole process, threads that have ended included."""
    return time.clock_gettime_ns((~pid << 3) | 2)  # what clock_getcpuclockid computes


class CpuMeter:
    """The CPU that some processes have used since the meter was made."""

    def __init__(self, pids):
        self._start = {pid: cpu_ns(pid) for pid in pids}
        self._used = dict.fromkeys(self._start, 0)

    def by_pid(self):
        """A process that is gone keeps its last reading."""
        for pid, start in self._start.items():
            with contextlib.suppress(OSError):
                self._used[pid] = cpu_ns(pid) - start
        return dict(self._used)

    def total(self):
        return sum(self.by_pid().values())

    def wait(self, seconds):
        """Returns once that much CPU is used, however busy the machine is."""
        wait_for(lambda: self.total() >= seconds * 1e9, f"{seconds} s of CPU", 30 + 30 * seconds)
