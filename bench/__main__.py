"""Runs the parts named on the command line, or all of them."""

import argparse
import importlib
import math

from . import report
from .options import Options

PARTS = (
    "idle",
    "overhead",
    "instructions",
    "sample",
    "lua",
    "php",
    "answer",
    "pause",
    "scale",
    "growth",
    "directory",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", add_help=False)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=math.inf)
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"'{part}' is not a part: choose from {', '.join(PARTS)}")
    if arguments.pairs < 1:
        parser.error("--pairs must be at least 1")
    if not arguments.seconds > 0:
        parser.error("--seconds must be above 0")

    report.machine()
    options = Options(
        arguments.quick,
        arguments.pairs,
        arguments.seconds,
        [word for words in arguments.only for word in words.split(",")],
    )
    for part in arguments.parts or PARTS:
        importlib.import_module(f"bench.{part}").run(options)


main()
