"""What the command line asks of every part."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    quick: bool
    pairs: int
    seconds: float  # the time limit of each part that measures pairs
    only: list[str]
