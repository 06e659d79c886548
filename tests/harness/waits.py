"""What the tests of event=block and event=lock share."""

import contextlib
import fcntl
import time
from dataclasses import dataclass
from pathlib import Path

from .processes import read_proc, threads, wait_for
from .scheduling import Lateness

MS = 1_000_000
SAMPLER = "profiler-wait"


def workload_locations(*names):
    return {
        "nginx": "\n".join(f"location /{name} {{ workload on; }}" for name in names),
        "httpd": "\n".join(f"<Location /{name}>\nWorkload On\n</Location>" for name in names),
    }


def waited(response):
    """The nanoseconds that a workload measured. It fails if its call was cut short."""
    assert response.status == 200, response.body[:300]
    nanoseconds = int(response.text.split()[-1])
    assert nanoseconds >= 0
    return nanoseconds


@dataclass
class Waits:
    """What a sampler must find of some waits. Each limit is wider by what it was late."""

    least: float = 0
    most: float = 0
    count: int = 0
    surely_seen: int = 0
    late: int = 0
    besides: int = 0  # the rest of their requests' time, which may be other waits

    def __contains__(self, nanoseconds):
        return self.least <= nanoseconds <= self.most


def watch(server, request, times=1, is_own_wait=True):
    """Makes `request` that often, and goes on until the samplers have surely run during one.

    It returns how long it waited. Without `is_own_wait`, that is what its peer took: the server
    may have spent some of it queued for a core.
    """
    waits = Waits()

    def add_one():
        samplers = thread_ids(server, SAMPLER)
        others = [] if is_own_wait else set(thread_ids(server)) - set(samplers)
        meters = Lateness(samplers), Lateness(others)
        began = time.monotonic_ns()
        nanoseconds = request()
        elapsed = time.monotonic_ns() - began
        late = meters[0].ns() + (meters[1].ns() if others else 0)
        waits.least += max(0, 0.85 * nanoseconds - late)
        waits.most += 1.15 * elapsed + late
        waits.count += 1
        waits.late += late
        waits.surely_seen += nanoseconds - late > 20 * MS
        waits.besides += elapsed - nanoseconds
        return waits.count >= times and waits.least > 20 * MS

    wait_for(add_one, "the samplers to get a core", timeout=60)
    return waits


def watch_workload(server, path, times=1):
    return watch(server, lambda: waited(server.get(path)), times)


@contextlib.contextmanager
def holding(server):
    """Blocks the workload `held`. The value is a function that waits until one is blocked."""
    path = server.write("held", "")
    inode = f":{path.stat().st_ino} "

    def is_blocked():
        locks = Path("/proc/locks").read_text().splitlines()
        return any("->" in each and inode in each for each in locks)

    with path.open("w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield lambda: wait_for(is_blocked, "a request to block")


def of_kind(stacks, kind):
    return stacks.where(lambda stack: stack[-1] == f"[wait: {kind}]")


def thread_ids(server, called=""):
    return [
        thread
        for pid in server.worker_pids()
        for thread in threads(pid)
        if called in read_proc(pid, f"task/{thread}/comm")
    ]


def thread_files(server, name, called=""):
    return [read_proc(each, f"task/{each}/{name}").strip() for each in thread_ids(server, called)]


def sampler_count(server):
    return thread_files(server, "comm").count(SAMPLER)


def wait_for_samplers(server, captures=1):
    wanted = captures * len(server.worker_pids())
    wait_for(lambda: sampler_count(server) == wanted, f"{wanted} sampling threads")


def sees_calls(server):
    """A threaded child that has changed its user may not see its threads' calls."""
    return server.kind in ("nginx", "prefork") or "User #" not in server.config_text()


def has_wchan(server):
    """Some kernels give 0 for every thread, such as Linux 5.10 without frame pointers."""
    return set(thread_files(server, "wchan")) != {"0"}
