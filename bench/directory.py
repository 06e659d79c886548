"""A made-up day in `profiler_directory`: its size, and the time that an hour takes to render."""

import os
import statistics
import subprocess
import time

from harness import BUILD, make_server

from . import report
from .options import Options

HOUR = 3600
# Two cores that are always busy, at 19 Hz. Hardly any stack repeats.
SAMPLES_A_STEP = 380
HOURS_AGO = {"The last hour": 0, "An hour of 1 min steps": 2, "An hour of 10 min steps": 20}


def run(options: Options) -> None:
    rounds, samples = (1, 2) if options.quick else (5, SAMPLES_A_STEP)
    report.heading("A saved day", "What", "Figure", "Target")
    server = make_server("nginx", workers=1, http="profiler_directory @DIR@/saved;")
    saved = server.directory / "saved"
    now = time.time() // 10 * 10
    subprocess.run([BUILD / "bench/day", saved, "24", str(samples)], check=True)
    owner = server.directory.stat()
    for path in (saved, *saved.iterdir()):
        os.chown(path, owner.st_uid, owner.st_gid)
    size = sum(path.stat().st_blocks for path in saved.iterdir()) * 512 / 2**20
    report.row("On disk", f"{size:.0f} MiB", report.verdict(size, 1024, " MiB"))
    with server:
        for title, hours in HOURS_AGO.items():
            for name in ("text", "svg", "html", "pprof"):
                times = []
                for _ in range(rounds):
                    began = time.perf_counter()
                    server.profiler("recent", until=now - hours * HOUR, seconds=HOUR, format=name)
                    times.append((time.perf_counter() - began) * 1e3)
                verdict = report.verdict(statistics.median(times), 1000, " ms")
                report.row(f"{title}, `{name}`", report.figure(times, " ms", ".0f"), verdict)
