"""What happened to one server, and which lost requests its disruptions explain."""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum


class Cause(Enum):
    KILL = "open at a kill"
    IDLE = "idle at a graceful exit"
    GRACEFUL = "busy at a graceful exit"
    NONE = "unexplained"


@dataclass
class Window:
    """A time in which workers were killed, or else exited gracefully."""

    is_kill: bool
    start: float = field(default_factory=time.monotonic)
    end: float = math.inf

    def close(self) -> None:
        self.end = time.monotonic()


@dataclass(frozen=True)
class Loss:
    """A connection that ended without an answer. It broke at some time from `sound` to `seen`."""

    sound: float
    seen: float
    was_idle: bool  # it had been used before, and no byte of this answer came
    what: str


class Ledger:
    """Any thread may write to it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.counts: Counter[str] = Counter()
        self.killed: set[int] = set()
        self.faults: list[str] = []
        self.losses: list[Loss] = []
        self._windows: list[Window] = []
        self._lock = threading.Lock()

    def count(self, what: str, times: int = 1) -> None:
        with self._lock:
            self.counts[what] += times

    def fault(self, what: str) -> None:
        """Something that no disruption excuses, such as a wrong answer."""
        self.faults.append(what)
        if len(self.faults) <= 20:
            print(f"{time.strftime('%T')} {self.name}: {what}", flush=True)

    def open_window(self, is_kill: bool) -> Window:
        window = Window(is_kill)
        self._windows.append(window)
        return window

    def cause(self, loss: Loss) -> Cause:
        during = [
            each for each in self._windows if each.start <= loss.seen and loss.sound <= each.end
        ]
        if any(window.is_kill for window in during):
            return Cause.KILL
        if during:
            return Cause.IDLE if loss.was_idle else Cause.GRACEFUL
        return Cause.NONE

    def lost(self, cause: Cause) -> list[Loss]:
        return [loss for loss in self.losses if self.cause(loss) is cause]
