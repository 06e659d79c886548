"""What a server's processes hold while nothing is asked of them."""

import os
import re
import time
from collections import Counter

from harness import Server, processes

Footprint = Counter[str]

MEMORY = "private kB"
ALLOCATED = "allocated kB"
REGION = "region kB"
EXACT = ("descriptors", "timers", "threads")
READINGS = 3


def of_process(pid: int) -> Footprint:
    status = processes.read_proc(pid, "status")
    return Counter(
        {
            # With swap, so that a leak cannot hide there.
            MEMORY: sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status))),
            "mappings": processes.read_proc(pid, "maps").count("\n"),
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "timers": processes.read_proc(pid, "timers").count("ClockID:"),
            "threads": len(processes.threads(pid)),
        }
    )


def of_processes(pids: list[int]) -> Footprint:
    """The least of several readings: a connection may be closing, or a thread ending."""
    readings = []
    for _ in range(READINGS):
        time.sleep(0.1)
        readings.append(sum(map(of_process, pids), Counter[str]()))
    return Counter({name: min(each[name] for each in readings) for name in readings[0]})


def allocated_kilobytes(server: Server) -> int | None:
    """By the allocator's own count, which leaves out the free memory that it keeps.
    None if the workers declined to count, as they do when that would take long."""
    allocated = server.profiler("memory/statistics").json()["total"]["allocated_bytes"]
    return None if allocated is None else int(allocated) // 1024


def region_kilobytes(server: Server) -> int:
    return int(server.profiler("status").json()["memory"]["used_bytes"]) // 1024
