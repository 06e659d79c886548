"""Figures with their spread, in Markdown tables."""

import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path


def machine() -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = os.uname()
    processor = model[1] if model else system.machine
    print(f"\n{processor}, {os.cpu_count()} cores, Linux {system.release}")


def heading(title: str, *columns: str) -> None:
    """Begins a table. Rows appear as they are measured."""
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figure(values: Sequence[float], unit: str, style: str = ".1f") -> str:
    """The median, and in brackets the range of the middle half."""
    text = f"{statistics.median(values):{style}}{unit}"
    if len(values) < 2:
        return text
    low, _, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{text} ({low:{style}} to {high:{style}})"


def with_minus(text: str) -> str:
    return text.replace("-", "−")


def verdict(value: float, limit: float, unit: str) -> str:
    return f"{limit:g}{unit}: {'met' if value <= limit else '**missed**'}"
