"""From the end of a CPU capture to its flame graph, while the load goes on."""

import os
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import make_server, wrk

from . import report
from .options import Options

# Debian ships FlameGraph's flamegraph.pl with NYTProf, and perf has a collapsing script of its own.
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
PERF_TO_SVG = f"perf script report stackcollapse -i perf.data | perl {FLAMEGRAPH}"

COLD = "`/stop?format=svg`, cold"
WARM = "`/stop?format=svg`"
HTML = "`/stop?format=html`"
TIMED = "`/profile?format=svg`, beyond its `seconds`"
SCRAPE = "`/debug/pprof/profile`, with line numbers, beyond its `seconds`"
PERF = "`perf record --call-graph dwarf`, `perf script` and `flamegraph.pl`"
LONGEST_MS = {COLD: 200, WARM: 50, HTML: 50, TIMED: 50}


def evict_symbols(server: Any) -> None:
    """Drops binaries and debug files from the page cache, but for pages that are mapped."""
    maps = Path(f"/proc/{server.worker_pids()[0]}/maps").read_text().splitlines()
    binaries = {Path(line.split()[-1]) for line in maps if " r-xp " in line}
    for path in filter(Path.is_file, [*binaries, *Path("/usr/lib/debug").rglob("*.debug")]):
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_stop(server: Any, seconds: float, name: str) -> float:
    server.profiler("start")
    time.sleep(seconds)
    began = time.perf_counter()
    response = server.profiler("stop", format=name)
    elapsed = time.perf_counter() - began
    assert response.headers["X-Profiler-Workers"] == "2/2"
    assert b"libcrypto" in response.body, "the profile does not show the load"
    return elapsed


def time_beyond(server: Any, seconds: float, route: str, **view: str) -> float:
    began = time.perf_counter()
    server.profiler(route, seconds=seconds, **view)
    return time.perf_counter() - began - seconds


def time_perf(server: Any, seconds: float) -> float | None:
    """None where perf may not watch the workers."""
    pids = ",".join(map(str, server.worker_pids()))
    command = ["perf", "record", "-qN", "-F100", "--call-graph=dwarf", "-operf.data", "-p", pids]
    command += ["--", "sh", "-c", f"sleep {seconds}; echo"]
    with subprocess.Popen(command, cwd=server.directory, stdout=subprocess.PIPE) as perf:
        if not (perf.stdout and perf.stdout.readline()):
            return None
        began = time.perf_counter()
    graph = subprocess.run(PERF_TO_SVG, shell=True, cwd=server.directory, capture_output=True)
    elapsed = time.perf_counter() - began
    assert b"<svg" in graph.stdout and graph.returncode == 0, graph.stderr
    return elapsed


def one_round(kind: str, seconds: float) -> dict[str, float | None]:
    gzip = {"Accept-Encoding": "gzip"}
    with make_server(kind, workers=2, tls=True, gzip=True) as server:
        evict_symbols(server)
        with wrk(server, "/text.txt", keep_alive=False, tls=True, headers=gzip):
            return {
                COLD: time_stop(server, seconds, "svg"),
                WARM: time_stop(server, seconds, "svg"),
                HTML: time_stop(server, seconds, "html"),
                TIMED: time_beyond(server, seconds, "profile", format="svg"),
                SCRAPE: time_beyond(server, seconds, "debug/pprof/profile"),
                PERF: time_perf(server, seconds),
            }


def run(options: Options) -> None:
    rounds, seconds = (1, 1.0) if options.quick else (5, 1.5)
    report.heading("From the end of a capture to its answer", "Server", "Way", "Time", "Target")
    for kind in ("nginx", "event"):
        times: dict[str, list[float]] = defaultdict(list)
        for _ in range(rounds):
            for way, elapsed in one_round(kind, seconds).items():
                times[way] += [] if elapsed is None else [elapsed * 1e3]
        for way, values in times.items():
            figure = report.figure(values, " ms") if values else "not permitted here"
            limit = LONGEST_MS.get(way)
            verdict = report.verdict(statistics.median(values), limit, " ms") if limit else ""
            report.row(kind, way, figure, verdict)
