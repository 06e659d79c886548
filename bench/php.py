"""What reading PHP's frames costs httpd."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from harness import Server, make_server, php

from . import dokuwiki, overhead, report
from .loads import cores_apart
from .lua import FRAMES, SAMPLE_TARGET, microseconds
from .options import Options
from .profilers import CPU, NO_MODULE

PAGES_IN_A_PAIR = 8

# Each method has a class and a file of its own, as the frames of a real program have many.
LEVEL = "<?php class Level{0} {{ static function run() {{ return Level{1}::run() + 1; }} }}"
LAST = """<?php class Level{0} {{ static function run() {{
    for ($x = 1, $i = 0; $i < 4000000; $i++) {{ $x = ($x * 31 + $i) % 1000003; }}
    return $x;
}} }}"""
FIRST = """<?php spl_autoload_register(fn ($name) => require "$name.php");
getrusage(); // starts the command line's driver
echo Level1::run();"""


def repeated(server: Server, jit: str, rounds: int) -> list[float]:
    """The same in PHP's command line, with a signal so frequent that the caches stay warm."""
    script = server.directory / "htdocs/deep.php"
    runs = (php.run_command_line("php", [script], 10000, jit=jit) for _ in range(rounds))
    return [nanoseconds / 1000 for *_, nanoseconds in runs]


def cost_of_pages(server: Server) -> float:
    """Nanoseconds of CPU for each. They are too slow to count those that fit in a given time."""
    meter = server.cpu_meter()
    for _ in range(PAGES_IN_A_PAIR):
        assert "</html>" in server.get(dokuwiki.LOAD.path).text
    return float(meter.total() / PAGES_IN_A_PAIR)


def wiki_pair(pinned: list[str]) -> overhead.Pair:
    common = {**dokuwiki.SETTINGS, "workers": 1, "workload": False, "wrapper": pinned}
    with (
        make_server("prefork", **common, **NO_MODULE) as plain,
        make_server("prefork", **common) as profiled,
        CPU.running(profiled),
        ThreadPoolExecutor() as pool,
    ):
        dokuwiki.install(plain)
        dokuwiki.install(profiled)
        for _ in range(2):  # the first warms up
            without, under = pool.map(cost_of_pages, (plain, profiled))
    return without, under


def run(options: Options) -> None:
    last = FRAMES - 1
    files = {f"htdocs/Level{n}.php": LEVEL.format(n, n + 1) for n in range(1, last)}
    files |= {f"htdocs/Level{last}.php": LAST.format(last), "htdocs/deep.php": FIRST}

    report.heading(f"One sample of {FRAMES} PHP frames", "Signal", "JIT", "Sample", "Target")
    for jit in "off", "tracing":
        settings = php.settings(jit)
        settings["files"] |= files
        with make_server("prefork", workers=1, **settings) as server:
            rows = {
                "timer": microseconds(server, "/deep.php", 5 if options.quick else 50),
                "repeated": repeated(server, jit, 2 if options.quick else 9),
            }
        for how, times in rows.items():
            verdict = report.verdict(statistics.median(times), SAMPLE_TARGET, " µs")
            report.row(how, jit, report.figure(times, " µs"), verdict)

    with cores_apart() as pinned:
        pairs = [wiki_pair(pinned) for _ in overhead.rounds(options)]
    cell = overhead.Cell("httpd", dokuwiki.LOAD, CPU)
    overhead.show("CPU for each request of PHP", {cell: pairs})
