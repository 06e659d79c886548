"""The time of one sample, from sample.c."""

import statistics
import subprocess

from harness import BUILD

from . import report
from .options import Options

TARGET = 1.25


def run(options: Options) -> None:
    command = [str(BUILD / "bench/sample"), "2" if options.quick else "25"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for how, whose, sample, alone in map(str.split, result.stdout.splitlines()):
        rows.setdefault((how, whose), []).append((float(sample) / 1000, float(alone) / 1000))

    report.heading(
        "One sample of 30 frames", "Signal", "Whose", "Sample", "Signal alone", "Ratio", "Target"
    )
    for (how, whose), pairs in sorted(rows.items(), key=lambda row: row[0][0], reverse=True):
        samples, signals = zip(*pairs)
        ratio = statistics.median(samples) / statistics.median(signals)
        report.row(
            how,
            whose,
            report.figure(samples, " µs", ".2f"),
            report.figure(signals, " µs", ".2f"),
            f"{ratio:.2f}",
            report.verdict(ratio, TARGET, "") if whose == "profiler" else "",
        )
