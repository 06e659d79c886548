"""What reading LuaJIT's frames costs nginx."""

import re
import statistics

from harness import Capture, Server, lua, make_server

from . import overhead, report
from .loads import Load, cores_apart
from .options import Options
from .profilers import CONTROL, CPU

FRAMES = 30
SAMPLE_TARGET = 25  # microseconds
GATEWAY = Load("gateway", "/gateway", lua.GATEWAY)

# Each function has a file of its own, as the frames of a real program have many.
LEVEL = "local inner = require 'level{}'\nreturn function(ms)\n    inner(ms)\nend\n"
LAST = "return function(ms)\n    workload.lines(ms)\nend\n"
OTHER_FRAMES = 3  # the block, run and M.lines
DEEP = 'init_worker_by_lua_block { workload.deep = require "level1" }'


def sampling_totals(server: Server) -> tuple[float, float]:
    text = server.profiler("metrics").text
    [samples] = re.findall(r"^\w+_cpu_samples_total (\S+)", text, re.M)
    [seconds] = re.findall(r"^\w+_cpu_sampling_seconds_total (\S+)", text, re.M)
    return float(samples), float(seconds)


def microseconds(server: Server, path: str, rounds: int) -> list[float]:
    """A sample's mean time in each round. Rounds are short, so that few have a preemption."""
    times: list[float] = []
    with Capture(server, hz=100) as capture:
        while len(times) < rounds:
            before = sampling_totals(server)
            assert server.get(path).status == 200
            after = sampling_totals(server)
            if after[0] > before[0]:
                times.append(1e6 * (after[1] - before[1]) / (after[0] - before[0]))
    stacks = capture.stacks(frames="script", value="count")
    assert stacks.where(lambda stack: len(stack) >= FRAMES).total() > 0.7 * stacks.total(), stacks
    return times


def run(options: Options) -> None:
    levels = FRAMES - OTHER_FRAMES
    files = {f"level{number}.lua": LEVEL.format(number + 1) for number in range(1, levels)}
    files[f"level{levels}.lua"] = LAST

    report.heading(f"One sample of {FRAMES} Lua frames", "Signal", "JIT", "Sample", "Target")
    with make_server("nginx", **lua.settings(DEEP, files=files)) as server:
        for how, query in ("timer", "n=40"), ("repeated", "n=20&every=200"):
            for jit in "on", "off":
                server.get(f"/mode?jit={jit}")
                path = f"/run?name=deep&{query}"
                times = microseconds(server, path, 5 if options.quick else 50)
                verdict = report.verdict(statistics.median(times), SAMPLE_TARGET, " µs")
                report.row(how, jit, report.figure(times, " µs"), verdict)

    cells = [overhead.Cell("nginx", GATEWAY, profiler) for profiler in (CONTROL, CPU)]
    with cores_apart() as pinned:
        overhead.show("CPU for each request of Lua", overhead.measure(cells, pinned, options))
