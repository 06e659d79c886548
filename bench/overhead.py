"""CPU for each request, of a profiled server against a plain one that runs at the same time.

Throughput on a shared machine varies far more than any profiler costs. Two servers that take turns
on one core suffer the same disturbances, so their ratio is steady. Where a process lands in memory
changes its speed too, so every pair is of fresh processes, and pairs are independent.
"""

import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from harness import CpuMeter, Server, make_server, wait_for, wrk

from . import interval, report
from .loads import Load, all_loads, cores_apart
from .options import Options
from .profilers import NO_MODULE, PROFILERS, Profiler

KINDS = {"nginx": "nginx", "httpd": "event"}
CONNECTIONS = 8

# wrk looks every 0.1 s whether it is to stop. Halfway between two looks, both stop at the same one.
WARM_UP_SECONDS = 0.25
LEAST_CPU_NS = 20e6

Pair = tuple[float, float]  # the plain and the profiled server's nanoseconds for each request


@dataclass(frozen=True, eq=False)
class Cell:
    host: str
    load: Load
    profiler: Profiler

    @property
    def column(self) -> str:
        return f"{self.host} `{self.load.name}`"


def combine(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Settings, in which both may have lines for the http block."""
    lines = {
        host: "\n".join(each.get("http", {}).get(host, "") for each in (first, second))
        for host in KINDS
    }
    return {**first, **second, "http": lines}


def cost_of_requests(sides: dict[Server, list[int]], load: Load, seconds: float) -> list[float]:
    """Nanoseconds of CPU for each request, with all servers under load at once."""
    meters = [CpuMeter(pids) for pids in sides.values()]
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(wrk(server, load.path, CONNECTIONS, **load.client))
            for server in sides
        ]
        time.sleep(seconds)
        wait_for(lambda: all(meter.total() > LEAST_CPU_NS for meter in meters), "the load")
        for client in clients:
            client.interrupt()  # a server that runs alone for a while is faster
    return [meter.total() / client.requests for meter, client in zip(meters, clients)]


def measure_pair(cell: Cell, pinned: list[str], plain_is_first: bool) -> Pair:
    kind, load, profiler = KINDS[cell.host], cell.load, cell.profiler
    common = {**load.settings, "workers": 1, "workload": False, "wrapper": pinned}
    both = [{**common, **NO_MODULE, **profiler.baseline}, combine(common, profiler.settings)]
    order = 1 if plain_is_first else -1
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(make_server(kind, **each)) for each in both[::order]]
        sides = {server: server.worker_pids() for server in servers}
        _, profiled = servers[::order]
        if profiler.is_timed_from_start:
            cost_of_requests(sides, load, WARM_UP_SECONDS)
        sides[profiled] += stack.enter_context(profiler.running(profiled))
        if not profiler.is_timed_from_start:
            cost_of_requests(sides, load, WARM_UP_SECONDS)
        without, under = cost_of_requests(sides, load, profiler.pair_seconds)[::order]
    return without, under


def rounds(options: Options) -> Iterator[int]:
    """Counts up to the number of pairs, or until another round would pass the time limit."""
    began = time.monotonic()
    for done in range(1 if options.quick else options.pairs):
        if done > 0 and (time.monotonic() - began) * (done + 1) / done > options.seconds:
            return
        yield done


def measure(cells: list[Cell], pinned: list[str], options: Options) -> dict[Cell, list[Pair]]:
    """Each round has one pair of every cell, so that all meet the machine's moods alike."""
    pairs: dict[Cell, list[Pair]] = {cell: [] for cell in cells}
    for number in rounds(options):
        for cell in cells:
            pairs[cell].append(measure_pair(cell, pinned, number % 2 == 0))
        print(f"{number + 1} ", end="", file=sys.stderr, flush=True)
    return pairs


def chosen_cells(options: Options, loads: list[Load]) -> list[Cell]:
    groups = [list(KINDS), [load.name for load in loads], [each.name for each in PROFILERS]]
    known = [word for group in groups for word in group]
    for word in set(options.only) - set(known):
        raise SystemExit(f"scripts/bench: --only takes {', '.join(known)}, not '{word}'")
    chosen = {word for group in groups for word in set(group) & set(options.only) or group}
    return [
        Cell(host, load, profiler)
        for host in KINDS
        for load in loads
        for profiler in PROFILERS
        if {host, load.name, profiler.name} <= chosen
    ]


def grouped(cells: list[Cell], key: Callable[[Cell], str]) -> dict[str, list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return groups


def percent(estimate: interval.Estimate) -> str:
    return report.with_minus(f"{estimate.value:+z.2f}% ±{estimate.margin:.2f}")


def show(title: str, pairs: dict[Cell, list[Pair]]) -> None:
    """Prints a row for each profiler, and a column for each server and load."""
    columns = grouped(list(pairs), lambda cell: cell.column)
    mean = ["Mean"] * (len(columns) > 1)
    report.heading(title, "", *columns, *mean)
    plain = [[ns for cell in cells for ns, _ in pairs[cell]] for cells in columns.values()]
    times = [f"{statistics.median(each) / 1000:,.0f} µs" for each in plain]
    report.row("A plain request", *times, *[""] * len(mean))
    for name, cells in grouped(list(pairs), lambda cell: cell.profiler.name).items():
        percents = [[100 * (under / alone - 1) for alone, under in pairs[cell]] for cell in cells]
        estimates = [interval.trimmed_mean(each) for each in percents]
        estimates += [interval.mean_of(estimates)] * len(mean)
        report.row(f"`{name}`", *map(percent, estimates))
    count = min(map(len, pairs.values()))
    print(f"\nEach figure is from {count} pairs, with its 95% confidence interval in points.")


def run(options: Options) -> None:
    with cores_apart() as pinned, all_loads() as loads:
        show("CPU for each request", measure(chosen_cells(options, loads), pinned, options))
