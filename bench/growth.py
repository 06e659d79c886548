"""Time and memory at ten times the usual workers, stacks and locations."""

import statistics
from collections import defaultdict
from dataclasses import replace

from . import report
from .job import Job, running
from .options import Options

FACTOR = 10
USUAL = (Job("nginx", 8, 10_000, 100), Job("prefork", 40, 10_000, 100))

# By what is measured and its unit.
Figures = dict[tuple[str, str], list[float]]


def measure(job: Job, repeats: int) -> Figures:
    figures: Figures = defaultdict(list)
    with running(job) as site:
        site.record_stacks()
        figures["shared memory", " MB"].append(site.shared_mb())
        formats = site.formats()
        for _ in range(repeats):
            costs = [
                site.cost("profiles/latest", format=name, **view)
                for name in formats
                for view in [{} if name == "raw" else {"group": "location,pid"}]
            ]
            figures["CPU to render every format", " ms"].append(sum(c.cpu_ms for c in costs))
            figures["peak memory to render", " MB"].append(max(c.peak_mb for c in costs))
        for _ in range(repeats):
            meter = site.server.cpu_meter()
            site.ask("start")
            site.ask("stop", format="text")
            figures["CPU of all workers to start and stop", " ms"].append(meter.total() / 1e6)
    return figures


def run(options: Options) -> None:
    repeats = 1 if options.quick else 3
    report.heading(
        "Growth", "Server", "Ten times the", "Figure", "Usual", "Tenfold", "Ratio", "Target"
    )
    for job in USUAL:
        if options.quick:
            job = Job(job.kind, 2, 1000, 10)
        usual = measure(job, repeats)
        for dimension in ("workers", "stacks", "locations"):
            count = getattr(job, dimension)
            tenfold = measure(replace(job, **{dimension: FACTOR * count}), repeats)
            for (name, unit), before in usual.items():
                after = tenfold[name, unit]
                ratio = statistics.median(after) / statistics.median(before)
                report.row(
                    job.kind,
                    f"{count:,} {dimension}",
                    name,
                    report.figure(before, unit),
                    report.figure(after, unit),
                    f"{ratio:.1f}×",
                    report.verdict(ratio, FACTOR, "×"),
                )
