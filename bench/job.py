"""A server with a chosen number of workers, stacks and locations, and what rendering costs it."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import cpu_ns, make_server, processes, wait_for

MB = 1e6

# An allocation capture records every stack at once, where CPU would take minutes to sample them.
EVERY_ALLOCATION = {"event": "alloc", "interval": 64}
STACKS_SETTINGS = {
    "library": "../bench/libstacks.so",
    "http": {"nginx": "profiler_memory 256m;", "httpd": "ProfilerMemory 256m"},
}


@dataclass(frozen=True)
class Job:
    kind: str
    workers: int
    stacks: int
    locations: int = 1


@dataclass(frozen=True)
class Cost:
    wall_ms: float
    cpu_ms: float
    peak_mb: float
    size_mb: float


def status_bytes(pid: int) -> dict[str, int]:
    rows = re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return {name: int(kilobytes) * 1024 for name, kilobytes in rows}


class Site:
    """A running job, with a connection to each worker. The first worker answers the profiler."""

    def __init__(self, job: Job, server: Any, connections: dict[int, Any]) -> None:
        self.job = job
        self.server = server
        self.connections = connections
        self._pid, self._asker = next(iter(connections.items()))
        self._threads = len(processes.threads(self._pid))
        self._private_at_start = status_bytes(self._pid)["RssAnon"]

    def ask(self, route: str, **parameters: object) -> Any:
        return self._asker.profiler(route, **parameters)

    def formats(self) -> list[str]:
        return list(self.ask("status").json()["formats"])

    def shared_mb(self) -> float:
        return float(self.ask("status").json()["memory"]["used_bytes"] / MB)

    def start(self, **parameters: object) -> None:
        """/start waits only 150 ms for the workers, which a crowd on two cores can exceed."""
        self.ask("start", **parameters)
        tasks = [task for pid in self.connections for task in processes.threads(pid)]
        wait_for(lambda: all(processes.state(task) == "S" for task in tasks), "workers to begin")

    def record_stacks(self) -> None:
        """Makes the latest capture, with the stacks dealt out among the workers and locations."""
        job, connections = self.job, list(self.connections.values())
        self.start(**EVERY_ALLOCATION)
        hands = max(job.workers, job.locations)
        for hand in range(hands):
            first, end = (job.stacks * each // hands for each in (hand, hand + 1))
            path = f"/at/{hand % job.locations}/"
            connections[hand % job.workers].work(path, first=first, stacks=end - first)
        self.ask("stop", format="text")
        lines = self.ask("profiles/latest", format="collapsed", focus="bench_branch").body
        found = lines.count(b"\n")
        assert found == job.stacks, f"the profile has {found} of {job.stacks} stacks"

    def cost(self, route: str, **parameters: object) -> Cost:
        """The peak is the answering worker's private memory, above what it had at the start."""
        Path(f"/proc/{self._pid}/clear_refs").write_text("5")  # resets VmHWM
        began, cpu_before = time.perf_counter(), cpu_ns(self._pid)
        size = len(self.ask(route, **parameters).body)
        wall, cpu = time.perf_counter() - began, cpu_ns(self._pid) - cpu_before
        self._asker.get("/index.html")  # by now the worker has let go of the answer
        wait_for(lambda: len(processes.threads(self._pid)) <= self._threads, "it to be freed")
        after = status_bytes(self._pid)
        peak = after["VmHWM"] - after["RssShmem"] - after["RssFile"] - self._private_at_start
        return Cost(wall * 1e3, cpu / 1e6, peak / MB, size / MB)


def connect_to_all(server: Any, cleanup: contextlib.ExitStack) -> dict[int, Any]:
    """A connection ties up a prefork child. An nginx worker is frozen so that it takes no other."""
    connections = {}
    with contextlib.ExitStack() as thaw:
        for _ in range(server.worker_count):
            connection = cleanup.enter_context(server.connect())
            pid = connection.work()
            connections[pid] = connection
            if server.kind == "nginx":
                thaw.enter_context(server.frozen(pid))
    assert len(connections) == server.worker_count
    return connections


@contextlib.contextmanager
def running(job: Job) -> Iterator[Site]:
    paths = [f"/at/{number}/" for number in range(job.locations)]
    locations = {
        "nginx": "keepalive_timeout 600;\n"
        + "\n".join(f"location {path} {{ workload on; }}" for path in paths),
        "httpd": "KeepAliveTimeout 600\n"
        + "\n".join(f"<Location {path}>\nWorkload On\n</Location>" for path in paths),
    }
    server = make_server(job.kind, workers=job.workers, server=locations, **STACKS_SETTINGS)
    with server, contextlib.ExitStack() as cleanup:
        yield Site(job, server, connect_to_all(server, cleanup))
