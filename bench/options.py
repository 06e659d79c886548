"""What the command line asks of every part."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    quick: bool
    pairs: int
    only: list[str]
