"""A capture around some work, with the kernel's count for the same time."""

from .collapsed import Stacks, parse_collapsed
from .contract import id_once_joined
from .pprof import parse_pprof
from .processes import wait_for


class Capture:
    """Runs during a `with` block, by default at the kernel's tick, and can be viewed after it."""

    def __init__(self, server, **parameters):
        self.server = server
        self.id = None
        self.kernel_ns = {}  # by pid, for the workers that were there at the start
        self._parameters = parameters or {"hz": 250}
        self._meter = None

    def __enter__(self):
        self.id = id_once_joined(self.server, self.server.profiler("start", **self._parameters))
        self.wait_for_workers()
        self._meter = self.server.cpu_meter()
        return self

    def __exit__(self, *_):
        self.kernel_ns = self._meter.by_pid()
        self.server.profiler("stop", id=self.id, format="collapsed")

    def wait_for_workers(self):
        """Waits for workers that are still starting. The others are listed before they record."""
        pids = set(self.server.worker_pids())
        wait_for(lambda: pids <= self.workers().keys(), "every worker to join")

    def wait_for_cpu(self, seconds):
        self._meter.wait(seconds)

    @property
    def kernel_total(self):
        return sum(self.kernel_ns.values())

    def get(self, **view):
        return self.server.profiler(f"profiles/{self.id}", **view)

    def json(self, **view):
        return self.get(format="json", **view).json()

    def stacks(self, **view):
        return parse_collapsed(self.get(format="collapsed", **view).text)

    def pprof(self, **view):
        return parse_pprof(self.get(format="pprof", **view).body)

    def workers(self):
        return {worker["pid"]: worker for worker in self.json()["workers"]}

    def by(self, label, **view):
        """Stacks for each value of a label, which is a string even for a pid."""
        groups = {}
        for (root, *stack), value in self.stacks(group=label, **view).items():
            assert root.startswith(f"{label}=")
            groups.setdefault(root.partition("=")[2], Stacks())[tuple(stack)] += value
        return groups
