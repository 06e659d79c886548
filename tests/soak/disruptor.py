"""What operators and accidents do to a server's processes."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from harness import Server, processes, wait_for

from .actor import Actor, Line
from .ledger import Ledger, Window
from .servers import NginxDaemon

RECYCLING = "MaxConnectionsPerChild 8"


def is_rendering(pid: int) -> bool:
    newest = processes.threads(pid)[-2:]
    return any("render" in processes.read_proc(pid, f"task/{each}/comm") for each in newest)


class Victim:
    """A worker of this server. Its descriptor keeps a signal from reaching a reused pid."""

    def __init__(self, server: Server, pid: int, line: Line | None = None) -> None:
        self.pid = pid
        self.was_rendering = False
        self._line = line
        self._descriptor = None
        with contextlib.suppress(ProcessLookupError):
            self._descriptor = os.pidfd_open(pid)
        self._is_ours = pid in server.worker_pids()

    def signal(self, number: int) -> bool:
        """False if it has exited by itself."""
        if self._descriptor is not None and self._is_ours:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._descriptor, number)
                return True
        return False

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        if self._line is not None:
            self._line.close()


class Disruptor(Actor):
    """In a storm it replaces processes. In a calm it only freezes them, so that leaks add up."""

    interval = 2.0

    def __init__(self, server: Server, ledger: Ledger, seed: str) -> None:
        super().__init__(server, ledger, seed)
        self.is_storm = True
        self._recycling: Window | None = None
        self._deck: list[Callable[[], None]] = []

    def turn(self) -> None:
        if not self.is_storm:
            self.freeze(self.random.choice((self._any_worker, self._rendering_worker))())
            return
        if not self._deck:
            self._deck = [
                self.reload,
                self.upgrade if self.server.host == "nginx" else self.switch_recycling,
                lambda: self.kill(self._any_worker()),
                lambda: self.kill(self._rendering_worker()),
                lambda: self.freeze(self._any_worker()),
                lambda: self.freeze(self._rendering_worker()),
            ]
            self.random.shuffle(self._deck)
        self._deck.pop()()

    def reload(self, **changes: str) -> None:
        window = self.ledger.open_window(is_kill=False)
        old = wait_for(self.server.worker_pids, "a worker")
        self.server.reload(wait=False, **changes)
        wait_for(lambda: not any(map(processes.is_alive, old)), "the old workers to exit", 60)
        wait_for(self.server.worker_pids, "a new worker")
        window.close()
        self.ledger.count("reloads")

    def replace_every_worker(self, **changes: str) -> None:
        """Twice, since a child that is born as the first signal is sent exits only later."""
        for _ in range(2):
            self.reload(**changes)
            self.server.wait_for_workers()

    def upgrade(self) -> None:
        """Most are rolled back, since a new master starts with fresh memory."""
        assert isinstance(self.server, NginxDaemon)
        roll_back = self.ledger.counts["upgrades"] % 8 != 0
        window = self.ledger.open_window(is_kill=False)
        self.server.upgrade(roll_back)
        window.close()
        self.ledger.count("upgrades")

    def switch_recycling(self) -> None:
        if self._recycling is None:
            self._recycling = self.ledger.open_window(is_kill=False)
            self.reload(main=RECYCLING)
            self.ledger.count("spells of recycling")
        else:
            self.replace_every_worker(main="")
            self._recycling.close()
            self._recycling = None

    def end_storm(self) -> None:
        """Leaves a full set of workers that will stay."""
        self.is_storm = False
        if self._recycling is not None:
            self.switch_recycling()
        self.replace_every_worker()

    def kill(self, victim: Victim) -> None:
        with contextlib.closing(victim):
            window = self.ledger.open_window(is_kill=True)
            self.server.expect_kill(victim.pid)
            if victim.signal(signal.SIGKILL):
                self.ledger.killed.add(victim.pid)
                self.ledger.count("kills")
                self.ledger.count("kills while rendering", victim.was_rendering)
                wait_for(lambda: processes.is_gone(victim.pid), "the worker to die")
            window.close()
        if self.server.host == "nginx":
            self.server.wait_for_workers()

    def freeze(self, victim: Victim) -> None:
        with contextlib.closing(victim):
            seconds = self.random.choice((0.02, 0.3, 1.2))
            if victim.signal(signal.SIGSTOP):
                time.sleep(seconds)
                victim.signal(signal.SIGCONT)
                self.ledger.count("freezes")
                self.ledger.count("freezes while rendering", victim.was_rendering)

    def _any_worker(self) -> Victim:
        pids = wait_for(self.server.worker_pids, "a worker")
        return Victim(self.server, pids[int(self.random.random() * len(pids))])

    def _rendering_worker(self) -> Victim:
        """Asks a worker for a profile, and returns as soon as it is seen to make it."""
        line = Line(self.server, self.ledger)
        response = line.ask("GET", "/work")
        if response is None:
            return self._any_worker()
        victim = Victim(self.server, int(response.body.split()[0]), line)
        if self.server.settings.load_profiler:
            line.send("GET", f"{self.server.mount}/profiles/latest")
            deadline = time.monotonic() + 0.1
            while not victim.was_rendering and time.monotonic() < deadline:
                time.sleep(0.0005)
                victim.was_rendering = is_rendering(victim.pid)
        return victim
