"""One server's run: a storm, then calm spells with a measurement after each."""

import threading
import time

from harness import Capture, Server, features, wait_for
from harness.contract import listed_ids

from . import footprint
from .actor import Actor, interrupted
from .disruptor import Disruptor
from .footprint import Footprint
from .ledger import Ledger
from .profiling import Operator
from .servers import Subject
from .visitor import Visitor

OPERATORS = 2
CALM_SPELLS = 5
PATIENCE = 8


class Trial:
    def __init__(self, subject: Subject, server: Server, seed: int) -> None:
        self.subject = subject
        self.server = server
        self.is_profiled = bool(server.settings.load_profiler)
        self.ledger = Ledger(subject.name + ("" if self.is_profiled else " (control)"))
        self.master: list[Footprint] = []  # before the storm, and at the end
        self.workers: list[Footprint] = []  # before the first calm spell, and after each
        self._alarms_seen = 0

        # A control gets the same seeds, and so the same requests and disruptions.
        seeds = (f"{seed} {subject.name} {number}" for number in range(100))
        self._disruptor = Disruptor(server, self.ledger, next(seeds))
        self._actors: list[Actor] = [self._disruptor]
        for tls in (False, False, True):
            self._actors.append(Visitor(server, self.ledger, next(seeds), tls))
        for _ in range(OPERATORS if self.is_profiled else 0):
            self._actors.append(Operator(server, self.ledger, next(seeds), subject.stall))

    def run(self, seconds: float) -> None:
        try:
            self._run(seconds)
        except Exception as error:
            self.ledger.fault(f"the run ended early: {error!r}"[:800])

    def _run(self, seconds: float) -> None:
        self.master.append(footprint.of_processes([self.server.process.pid]))
        self._act(seconds / 2)
        self._disruptor.end_storm()
        pids = self.server.worker_pids()
        if self.is_profiled:
            self._delete_captures()
            self._use_every_source()
        self._measure(pids)
        calm_from = time.time()
        for _ in range(CALM_SPELLS):
            self._act(seconds / 2 / CALM_SPELLS)
            assert self.server.worker_pids() == pids, "a worker was replaced for no reason"
            self._measure(pids)
        self.master.append(footprint.of_processes([self.server.process.pid]))
        if self.is_profiled:
            self._check_incidents(calm_from)
            self._check_profile(pids)
        if self.is_profiled and self.subject.continuous:
            self._check_directory()

    def _act(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        threads = [threading.Thread(target=each.run, args=[until]) for each in self._actors]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert not interrupted.is_set(), "interrupted"

    def _use_every_source(self) -> None:
        """So that what an engine sets up once is there from the first measurement on."""
        for source in features.sources(self.server) * 2:
            if source.available:
                # Not a capture of a fixed length, which a worker that wakes late never joins.
                with Capture(self.server, **source.parameters) as capture:
                    time.sleep(0.02)
                capture.get(format="pprof")  # which reads line numbers
                self.ledger.count(f"profiles of {source}")

    def _measure(self, pids: list[int]) -> None:
        reading = self._read_at_rest(pids) if self.workers else self._read_baseline(pids)
        for _ in range(PATIENCE if self.workers else 0):
            if any(reading[name] > self.workers[0][name] for name in footprint.EXACT):
                reading = self._read_at_rest(pids)  # a leak stays, unlike a late request
        if self.is_profiled:
            if (allocated := footprint.allocated_kilobytes(self.server)) is None:
                self.ledger.count("measurements without allocated bytes")
            else:
                reading[footprint.ALLOCATED] = allocated
            listed_ids(self.server)  # which also frees what was deleted
            reading[footprint.REGION] = footprint.region_kilobytes(self.server)
        self.workers.append(reading)

    def _read_baseline(self, pids: list[int]) -> Footprint:
        """In httpd, continuous recording gives a new thread its timer up to a second late."""
        if not (
            self.is_profiled and self.server.host == "httpd" and "cpu" in self.subject.continuous
        ):
            return self._read_at_rest(pids)
        untimed = 0 if self.subject.kind == "prefork" else len(pids)  # a threaded MPM's main thread

        def read_if_armed() -> Footprint | None:
            reading = self._read_at_rest(pids)
            return reading if reading["timers"] == reading["threads"] - untimed else None

        baseline: Footprint = wait_for(read_if_armed, "one timer for each thread")
        return baseline

    def _read_at_rest(self, pids: list[int]) -> Footprint:
        if self.is_profiled:
            self._delete_captures()
        return footprint.of_processes(pids)

    def _delete_captures(self) -> None:
        for each in listed_ids(self.server):
            self.server.request("DELETE", f"{self.server.mount}/profiles/{each}")

    def _check_incidents(self, calm_from: float) -> None:
        """Only killed workers have died, and the load of the calm spells is no rise."""
        for each in self.server.profiler("incidents", format="json").json()["incidents"]:
            self.ledger.count(f"incidents of {each['kind']}")
            if each["kind"] == "death" and each["pid"] not in self.ledger.killed:
                self.ledger.fault(f"a worker that was not killed is said to have died: {each}")
            if each["kind"] in ("cpu", "memory") and each["from"] > calm_from:
                self.ledger.fault(f"ordinary load raised an incident: {each}")

    def _check_profile(self, pids: list[int]) -> None:
        """After all that, a profile still has every worker and the work that was done."""
        with Capture(self.server) as capture:
            self.server.work(burn=200)
        assert capture.workers().keys() == set(pids), capture.workers()
        assert 100e6 < capture.stacks().under("workload_burn") < 400e6, capture.stacks()

    def _check_directory(self) -> None:
        """Whatever was killed while it wrote, each file that is left can be read."""
        for route in ("profiles", "incidents", "recent/steps"):
            note = self.server.profiler(route).headers["X-Profiler-Note"]
            assert note is None or self._has_slow_disk(), f"/{route}: {note}"
        recent = self.server.profiler("recent", format="json", **{"from": 0}).text
        assert "is damaged" not in recent, recent[:800]
        self.ledger.count("saved files", len(list(self.server.directory.glob("saved/*.gz"))))
        assert self.ledger.counts["saved files"] > 0, "nothing was saved"

    def _has_slow_disk(self) -> bool:
        return "has taken over" in self.server.log()

    def read_log(self) -> None:
        """Reports new alarms, and counts the captures that the server says it began."""
        alarms = self.server.alarms()
        for line in alarms[self._alarms_seen :]:
            self.ledger.fault(f"logged: {line}")
        self._alarms_seen = len(alarms)
        self.ledger.counts["captures"] = self.server.log().count(" started: client=")
