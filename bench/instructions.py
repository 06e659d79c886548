"""The instructions that the profiler adds to each request of the overhead part's loads.

A count leaves out the kernel and cache misses. It includes what a worker does every second, which
weighs more when callgrind or a busy machine slows the requests down.
"""

import time
from typing import Any

from harness import Connection, Server

from . import idle, report
from .loads import Load, all_loads
from .options import Options
from .overhead import KINDS, chosen_cells, grouped

# Under callgrind a request takes fifty times as long, so timers run at their slowest.
CAPTURES: dict[str, dict[str, Any]] = {
    "cpu": {"hz": 1},
    "latency": {"event": "latency", "hz": 1},
    "heap": {"event": "heap", "interval": "512k"},
    "heap-32k": {"event": "heap", "interval": "32k"},
}
REQUESTS = {"minimal": 2000, "tls": 50, "proxy": 300}

# A heap capture patches the libraries once more after a second, which is no request's cost.
SETTLING_SECONDS = 1.5


def count(server: Server, client: Connection, load: Load, requests: int) -> float:
    """Instructions for each request, after a fifth as many that warm the caches up."""
    for each in requests // 5, requests:
        for _ in range(each):
            if load.client.get("tls"):
                response = server.request("GET", load.path, {"Connection": "close"}, tls=True)
            else:
                response = client.get(load.path, load.client.get("headers"))
            assert response.status == 200
        total = idle.instructions_since_last_time(server, client)
    return total / requests


def measure(host: str, load: Load, names: list[str], requests: int) -> dict[str, float]:
    """One process gives all the counts, since another's heap would differ by more than they do."""
    with idle.configure(KINDS[host], load, **idle.COUNTED) as server, server.connect() as client:
        client.profiler("status")  # its thread slows glibc for good, which the idle part shows
        counts = {"idle": count(server, client, load, requests)}
        for name in names:
            client.profiler("start", **CAPTURES[name])
            time.sleep(SETTLING_SECONDS)
            counts[name] = count(server, client, load, requests)
            client.profiler("stop", event=CAPTURES[name].get("event", "cpu"), format="collapsed")
    return counts


def run(options: Options) -> None:
    with all_loads() as loads:
        cells = [cell for cell in chosen_cells(options, loads) if cell.profiler.name in CAPTURES]
        names = list(grouped(cells, lambda cell: cell.profiler.name))
        columns = {
            title: measure(
                first.host,
                first.load,
                names,
                REQUESTS[first.load.name] // (10 if options.quick else 1),
            )
            for title, (first, *_) in grouped(cells, lambda cell: cell.column).items()
        }
    report.heading("Instructions for each request", "", *columns)
    report.row("No capture", *(f"{counts['idle']:,.0f}" for counts in columns.values()))
    for name in names:
        added = [(counts[name] - counts["idle"], counts["idle"]) for counts in columns.values()]
        texts = [f"{more:+z,.0f} ({100 * more / whole:+z.1f}%)" for more, whole in added]
        report.row(f"`{name}`", *map(report.with_minus, texts))
