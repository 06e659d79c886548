"""What a loaded module costs while nothing is captured, before and after a capture.

That is far below the noise of any clock, so instructions and system calls are counted instead.
"""

import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from harness import BUILD, Connection, Server, make_server, processes, wait_for

from . import report
from .loads import MINIMAL, Load
from .options import Options

KINDS = ("nginx", "prefork", "event")
ROUNDS = 3

# Lets the server go back to waiting, so that each request takes the same path through it.
PAUSE_SECONDS = 0.002

# Callgrind writes and zeroes its counts whenever the server runs the workload.
CALLGRIND = ["valgrind", "-q", "--tool=callgrind", "--dump-before=workload_burn"]
CALLGRIND += ["--callgrind-out-file=counts.%p", "--trace-children=yes", "--vgdb=no"]
COUNTED: dict[str, Any] = {
    "wrapper": CALLGRIND,
    "environment": {"LD_PRELOAD": str(BUILD / "bench/libgrow_stack.so")},
}

Counter = Callable[[Server, Connection, int], list[float]]


def ask(connection: Connection, requests: int) -> None:
    for _ in range(requests):
        assert connection.get(MINIMAL.path).status == 200
        time.sleep(PAUSE_SECONDS)


def instructions_since_last_time(server: Server, connection: Connection) -> int:
    files = server.directory.glob(f"counts.{connection.work(burn=0)}.*")
    newest = max(files, key=lambda path: int(path.suffix[1:]))
    return int(re.findall(r"^summary: (\d+)", newest.read_text(), re.MULTILINE)[0])


def count_instructions(server: Server, connection: Connection, requests: int) -> list[float]:
    counts = []
    for _ in range(1 + ROUNDS):
        ask(connection, requests)
        counts.append(instructions_since_last_time(server, connection) / requests)
    return counts[1:]


def count_system_calls(server: Server, connection: Connection, requests: int) -> list[float]:
    """Leaves out futex and sched_yield, which only show how a server's threads happened to meet."""
    pid, output = server.worker_pids()[0], server.directory / "calls"
    ask(connection, 10)
    command = ["strace", "-qfc", "-e", "trace=!futex,sched_yield", "-U", "calls", "-o", str(output)]
    with subprocess.Popen([*command, "-p", str(pid)]) as tracer:
        try:
            for thread in processes.threads(pid):
                wait_for(lambda: status(thread, "TracerPid"), "strace to attach")
            ask(connection, requests)
        finally:
            tracer.send_signal(signal.SIGINT)
    return [int(re.findall(r"(\d+) total", output.read_text())[0]) / requests]


def status(pid: int, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", processes.read_proc(pid, "status"))[0])


def from_status(name: str) -> Counter:
    def count(server: Server, connection: Connection, requests: int) -> list[float]:
        ask(connection, 100)
        return [status(server.worker_pids()[0], name)]

    return count


def configure(kind: str, load: Load = MINIMAL, **settings: Any) -> Server:
    server = make_server(kind, **load.settings, workers=1, **settings)
    # Under valgrind, nginx's workers have no title to be found by.
    server.worker_pids = lambda: processes.children(server.process.pid)
    return server


def compare(
    kind: str, count: Counter, requests: int, **settings: Any
) -> tuple[float, list[list[float]]]:
    """A plain server's figure, and what the module adds before and after a capture."""
    with configure(kind, **settings, load_profiler=False) as server, server.connect() as client:
        plain = statistics.median(count(server, client, requests))
    with configure(kind, **settings) as server, server.connect() as client:
        before = count(server, client, requests)
        client.profiler("start")
        ask(client, 100)
        client.work(burn=100)
        client.profiler("stop", format="svg")
        after = count(server, client, requests)
    return plain, [[value - plain for value in values] for values in (before, after)]


def run(options: Options) -> None:
    requests = 20 if options.quick else 500
    report.heading(
        "While nothing is captured",
        *("Server", "What", "Plain", "Loaded", "After a capture", "Target"),
    )
    for kind in KINDS:
        measures: list[tuple[str, Counter, dict[str, Any], int, float | None]] = [
            (
                "Instructions a request",
                count_instructions,
                COUNTED,
                0,
                50 if kind == "nginx" else 150,
            ),
            ("System calls a request", count_system_calls, {}, 1, 0),
            ("Threads", from_status("Threads"), {}, 0, 0 if kind == "nginx" else None),
            ("Anonymous memory, kB", from_status("RssAnon"), {}, 0, 1000),
        ]
        for what, count, settings, digits, limit in measures:
            plain, added = compare(kind, count, requests, **settings)
            worst = round(max(statistics.median(values) for values in added), digits)
            report.row(
                kind,
                what,
                f"{plain:.{digits}f}",
                *(report.figure(values, "", f"+z.{digits}f") for values in added),
                "" if limit is None else report.verdict(worst, limit, ""),
            )
