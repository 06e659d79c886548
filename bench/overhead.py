"""CPU for each request, of a profiled server against a plain one that runs at the same time.

Throughput on a shared machine varies far more than any profiler costs. Two servers that take turns
on one core suffer the same disturbances, so their ratio is steady.
"""

import contextlib
import statistics
import time
from typing import Any

from harness import CpuMeter, Server, make_server, wrk

from . import report
from .loads import Load, all_loads, cores_apart
from .options import Options
from .profilers import NO_MODULE, PROFILERS, Profiler

KINDS = {"nginx": "nginx", "httpd": "event"}
CONNECTIONS = 8

# Where a process lands in memory changes its speed, so no pair of them may decide the median.
PAIRS_PER_START = 5


def combine(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Settings, in which both may have lines for the http block."""
    lines = {
        host: "\n".join(each.get("http", {}).get(host, "") for each in (first, second))
        for host in KINDS
    }
    return {**first, **second, "http": lines}


def cost_of_requests(
    sides: list[tuple[Server, list[int]]], load: Load, seconds: float
) -> dict[Server, float]:
    """Nanoseconds of CPU for each request, with all servers under load at once."""
    meters = [CpuMeter(pids) for _, pids in sides]
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(wrk(server, load.path, CONNECTIONS, **load.client))
            for server, _ in sides
        ]
        time.sleep(seconds)
    return {
        server: meter.total() / client.requests
        for (server, _), meter, client in zip(sides, meters, clients)
    }


def measure(
    kind: str, load: Load, profiler: Profiler, pinned: list[str], options: Options
) -> list[tuple[float, float]]:
    """The plain and the profiled server's cost in each pair."""
    wanted, seconds = (1, 1.0) if options.quick else (options.pairs, profiler.pair_seconds)
    wanted = wanted if seconds <= 2 else min(wanted, 2 * PAIRS_PER_START)
    common = {**load.settings, "workers": 1, "workload": False, "wrapper": pinned}
    pairs: list[tuple[float, float]] = []
    while len(pairs) < wanted:
        with (
            make_server(kind, **common, **NO_MODULE, **profiler.baseline) as plain,
            make_server(kind, **combine(common, profiler.settings)) as profiled,
            profiler.running(profiled) as helpers,
        ):
            sides = [(plain, plain.worker_pids()), (profiled, profiled.worker_pids() + helpers)]
            cost_of_requests(sides, load, seconds if options.quick else profiler.warm_up_seconds)
            for _ in range(min(PAIRS_PER_START, wanted - len(pairs))):
                costs = cost_of_requests(sides[:: 1 if len(pairs) % 2 else -1], load, seconds)
                pairs.append((costs[plain], costs[profiled]))
    return pairs


def is_chosen(options: Options, word: str, others: list[str]) -> bool:
    return word in options.only or not set(others) & set(options.only)


def run(options: Options) -> None:
    with cores_apart() as pinned, all_loads() as loads:
        load_names = [load.name for load in loads]
        profiler_names = [profiler.name for profiler in PROFILERS]
        known = [*KINDS, *load_names, *profiler_names]
        for word in set(options.only) - set(known):
            raise SystemExit(f"scripts/bench: --only takes {', '.join(known)}, not '{word}'")

        report.heading(
            "CPU for each request", "Server", "Load", "Plain", "Profiler", "Overhead", "Target"
        )
        for host, kind in KINDS.items():
            for load in loads:
                for profiler in PROFILERS:
                    if (
                        is_chosen(options, host, list(KINDS))
                        and is_chosen(options, load.name, load_names)
                        and is_chosen(options, profiler.name, profiler_names)
                    ):
                        show(host, load, profiler, measure(kind, load, profiler, pinned, options))


def show(host: str, load: Load, profiler: Profiler, pairs: list[tuple[float, float]]) -> None:
    percents = [100 * (profiled / plain - 1) for plain, profiled in pairs]
    target = profiler.target
    report.row(
        host,
        load.name,
        f"{statistics.median(plain for plain, _ in pairs) / 1000:.1f} µs",
        profiler.name,
        report.figure(percents, "%", "+.1f"),
        "" if target is None else report.verdict(statistics.median(percents), target, "%"),
    )
