"""Many workers and many stacks: is every worker covered, and what does each format cost?"""

import statistics

from . import report
from .job import Job, Site, running
from .options import Options

LONGEST_MS = 1000
MOST_MB = 50
BURN_MS = 20


def covered_workers(site: Site) -> int:
    """Those that are complete in a CPU profile, and have samples of the work that each is given."""
    site.start(hz=250)
    for connection in site.connections.values():
        connection.work(burn=BURN_MS)
    workers = site.ask("stop", format="json", focus="workload_burn").json()["workers"]
    covered = {each["pid"] for each in workers if each["state"] == "complete" and each["samples"]}
    return len(covered & site.connections.keys())


def measure(job: Job, repeats: int) -> None:
    with running(job) as site:
        covered = covered_workers(site)
        site.record_stacks()
        report.heading(
            f"Scale: {job.kind}, {job.workers} workers, {job.stacks:,} stacks",
            *("Format", "Size", "Time", "CPU", "Target", "Peak memory", "Target"),
        )
        for name in site.formats():
            costs = [site.cost("profiles/latest", format=name) for _ in range(repeats)]
            times, peaks = [each.wall_ms for each in costs], [each.peak_mb for each in costs]
            report.row(
                name,
                f"{costs[0].size_mb:.2f} MB",
                report.figure(times, " ms", ".0f"),
                report.figure([each.cpu_ms for each in costs], " ms", ".0f"),
                report.verdict(statistics.median(times), LONGEST_MS, " ms"),
                report.figure(peaks, " MB"),
                report.verdict(statistics.median(peaks), MOST_MB, " MB"),
            )
        verdict = "met" if covered == job.workers else "**missed**"
        print(f"\nWorkers covered by a CPU capture: {covered} of {job.workers}: {verdict}.")
        print(f"The captures hold {site.shared_mb():.0f} MB of shared memory.")


def run(options: Options) -> None:
    divisor, repeats = (10, 1) if options.quick else (1, 5)
    for kind, workers in (("nginx", 64), ("prefork", 400)):
        measure(Job(kind, workers // divisor, 100_000 // divisor), repeats)
