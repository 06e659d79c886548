"""What the overhead part compares with a server that has no profiler.

Each checks that it really sampled: one that does nothing would win.
"""

import contextlib
import functools
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import BUILD, Server, wait_for

# Yields the other processes whose CPU is part of the cost.
Running = Callable[[Server], AbstractContextManager[list[int]]]

NO_MODULE = {"load_profiler": False}
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}


@contextlib.contextmanager
def nothing(server: Server) -> Iterator[list[int]]:
    yield []


@contextlib.contextmanager
def after_capture(server: Server) -> Iterator[list[int]]:
    server.profiler("profile", seconds=0.1, format="svg")
    yield []


@contextlib.contextmanager
def cpu_capture(server: Server) -> Iterator[list[int]]:
    server.profiler("start", hz=100)
    yield []
    stacks = server.profiler("stop", format="collapsed", group="location").text
    assert re.search("location=[^;]*/", stacks), "no sample has a location"


@contextlib.contextmanager
def latency_capture(server: Server) -> Iterator[list[int]]:
    server.profiler("start", event="latency")
    yield []
    profile = server.profiler("stop", event="latency", format="json").json()
    # Every request is timed, but in so short a capture none need be seen in flight.
    assert profile["requests"] > 0 and profile["total"] > 0, profile["notes"]


@contextlib.contextmanager
def heap_capture(server: Server, **parameters: str) -> Iterator[list[int]]:
    server.profiler("start", event="heap", engine="builtin", **parameters)
    yield []
    workers = server.profiler("stop", event="heap", format="json").json()["workers"]
    assert [worker["state"] for worker in workers] == ["complete"], workers


@contextlib.contextmanager
def diagnosis(server: Server) -> Iterator[list[int]]:
    def running() -> list[str]:
        return [each["event"] for each in server.profiler("status").json()["running"]]

    with server.connect() as connection:
        connection.send("GET", "/profiler/diagnose?seconds=60")
        wait_for(lambda: len(running()) == 5, "the diagnosis to start")
        yield []
        assert len(running()) == 5, "the diagnosis ended early"


@contextlib.contextmanager
def continuous(server: Server) -> Iterator[list[int]]:
    yield []
    assert server.profiler("recent", format="collapsed").text, "nothing was recorded"


@contextlib.contextmanager
def flight_recorder(server: Server) -> Iterator[list[int]]:
    with continuous(server) as helpers:
        yield helpers
    directory = server.profiler("status").json()["directory"]
    assert directory["files"] > 0 and directory["failures"] == 0, directory


@contextlib.contextmanager
def perf(server: Server) -> Iterator[list[int]]:
    output = server.directory / "perf.data"
    command = ["perf", "record", "-e", "cpu-clock", "-F", "100", "--call-graph", "dwarf"]
    command += ["--no-buildid-cache", "-o", str(output), "-p", str(server.worker_pids()[0])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
        waiting = Path(f"/proc/{recorder.pid}/wchan")
        try:
            wait_for(lambda: recorder.poll() or "poll" in waiting.read_text(), "perf to start")
            yield [recorder.pid]
        finally:
            recorder.send_signal(signal.SIGINT)
            said = recorder.communicate()[1]
    assert re.search(r"\([1-9]\d* samples\)", said), f"perf recorded nothing:\n{said}"


@contextlib.contextmanager
def gperftools(server: Server) -> Iterator[list[int]]:
    yield []
    server.stop()
    assert re.search(r"interrupts/evictions/bytes = [1-9]", server.log()), "gperftools was idle"


@contextlib.contextmanager
def jemalloc(server: Server) -> Iterator[list[int]]:
    yield []
    server.stop()
    assert list(server.directory.glob("jeprof.*.heap")), "jemalloc wrote no profile"


@dataclass(frozen=True)
class Profiler:
    name: str
    running: Running = nothing
    settings: dict[str, Any] = field(default_factory=dict)
    baseline: dict[str, Any] = field(default_factory=dict)  # besides having no module
    is_timed_from_start: bool = False  # the servers warm up before it starts
    pair_seconds: float = 0.65


CONTINUOUS = {"nginx": "profiler_continuous cpu;", "httpd": "ProfilerContinuous cpu"}
RECORDER = {
    "nginx": "profiler_continuous cpu heap; profiler_stall 250ms; profiler_directory @DIR@/saved;",
    "httpd": "ProfilerContinuous cpu heap\nProfilerStall 250ms\nProfilerDirectory @DIR@/saved",
}
GPERFTOOLS = {"LD_PRELOAD": str(BUILD / "bench/libgperftools.so")}
JEMALLOC_PROFILING = {**JEMALLOC, "MALLOC_CONF": "prof:true,prof_final:true"}

CONTROL = Profiler("baseline", settings=NO_MODULE)
CPU = Profiler("cpu", cpu_capture)
PROFILERS = [
    CONTROL,
    Profiler("idle", after_capture),
    CPU,
    Profiler("continuous", continuous, {"http": CONTINUOUS}),
    Profiler("latency", latency_capture),
    Profiler("diagnose", diagnosis, is_timed_from_start=True, pair_seconds=1.95),
    # Each pair is a whole step long, so that it includes one save.
    Profiler("recorder", flight_recorder, {"http": RECORDER}, pair_seconds=10.05),
    Profiler("gperftools", gperftools, settings={**NO_MODULE, "environment": GPERFTOOLS}),
    Profiler("perf", perf, settings=NO_MODULE),
    # Each server has half a core, so this is a default capture's first second of CPU.
    Profiler("heap-start", heap_capture, is_timed_from_start=True, pair_seconds=1.95),
    Profiler("heap", functools.partial(heap_capture, interval="512k")),
    Profiler("heap-32k", functools.partial(heap_capture, interval="32k")),
    Profiler(
        "jemalloc",
        jemalloc,
        settings={**NO_MODULE, "environment": JEMALLOC_PROFILING},
        baseline={"environment": JEMALLOC},
    ),
]
