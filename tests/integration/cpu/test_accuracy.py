"""Shares against known work, and totals against the kernel's accounting.

Totals count only sampled stacks: `[unsampled]` is derived from the kernel's count, and would make
any total look right.
"""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Capture, check_pooled, each_of, wait_for
from harness.contract import await_workers
from pytest import approx

CLOCK_MONOTONIC_COARSE = 6  # its resolution is the kernel's tick
SPLIT = {"split_fifty": 0.5, "split_thirty": 0.3, "split_twenty": 0.2}

# The worker MPM's threads are sampled as event's are.
kind = each_of("nginx", "prefork", "event")


def totals(capture):
    stacks = capture.stacks()
    return {
        "kernel": capture.kernel_total,
        "sampled": stacks.sampled().total(),
        "reported": stacks.total(),
    }


def check_totals(sums):
    assert sums["sampled"] == approx(sums["kernel"], rel=0.05)
    assert sums["reported"] == approx(sums["kernel"], rel=0.05)


def test_busy_workers_split_and_total(server):
    pids = server.worker_pids()[:2]

    def measure():
        with server.connect_to(pids[0]) as first, server.connect_to(pids[1]) as second:
            with Capture(server, event="cpu") as capture, ThreadPoolExecutor() as pool:
                list(pool.map(lambda each: each.work(split=1200), (first, second)))
        stacks, workers = capture.stacks(), capture.by("pid")
        return {
            **totals(capture),
            **{name: stacks.under(name) for name in SPLIT},
            **{("sampled", pid): workers[str(pid)].sampled().total() for pid in pids},
            **{("kernel", pid): capture.kernel_ns[pid] for pid in pids},
        }

    def check(sums):
        check_totals(sums)
        assert {name: sums[name] / sums["reported"] for name in SPLIT} == approx(SPLIT, abs=0.05)
        for pid in pids:
            assert sums["sampled", pid] == approx(sums["kernel", pid], rel=0.05)

    # In one round a share deviates by 1.5 points, around a bias of up to 1 on a busy machine.
    check_pooled(measure, check, rounds=4)


def test_long_system_calls_are_charged_to_their_caller(server):
    def measure():
        with Capture(server, event="cpu") as capture:
            calls = int(server.get("/work?system_calls=1200").text.split()[1])
        assert 0 < calls < 150, "a call should last for several ticks"
        return {**totals(capture), "caller": capture.stacks().under("workload_system_calls")}

    def check(sums):
        check_totals(sums)
        assert sums["caller"] == approx(sums["kernel"], rel=0.05)

    check_pooled(measure, check, rounds=1)  # it deviates by 0.4%


@pytest.mark.parametrize("httpd_kind", ["prefork", "event"])  # worker's threads are like event's
def test_150_lightly_loaded_threads(httpd_kind, serve):
    """Each request is shorter than a tick, and each thread's sum is only a period or two."""
    server = serve(httpd_kind, workers=154 if httpd_kind == "prefork" else 2, threads=77)

    def measure():
        with Capture(server, event="cpu") as capture:
            for connection in itertools.islice(itertools.cycle(connections), 1800):
                connection.work(steps=1_000_000)
        assert len(capture.by("thread", focus="workload_steps")) > 75
        return totals(capture)

    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(150):
            connections.append(stack.enter_context(server.connect()))
            connections[-1].work()
        check_pooled(measure, check_totals, rounds=6)  # one deviates by 3%


def test_two_captures_at_different_rates(server):
    """The slow one spans three pieces of work, and the fast one only the second."""

    def measure():
        with server.connect() as waiting, server.connect() as client:
            waiting.send("GET", "/profiler/profile?seconds=600&hz=50&format=collapsed")
            running = wait_for(lambda: server.profiler("status").json()["running"], "a capture")
            slow = Capture(server)
            slow.id = running[0]["id"]
            await_workers(server)
            client.work(hidden=300)
            with Capture(server, hz=250) as fast:
                client.work(burn=800)
            client.work(hidden=300)
            slow_stacks = slow.stacks()
            slow_samples = slow.stacks(value="count").under("workload_burn")
        wait_for(lambda: not server.profiler("status").json()["running"], "the capture to end")
        assert fast.stacks().under("workload_hidden") == 0
        return {
            "rounds": 1,
            "slow": slow_stacks.under("workload_burn") + slow_stacks.under("workload_hidden"),
            "slow samples": slow_samples,
            "fast": fast.stacks().under("workload_burn"),
            "fast samples": fast.stacks(value="count").under("workload_burn"),
        }

    def check(sums):
        assert sums["slow"] / sums["rounds"] == approx(1400e6, rel=0.05)
        assert sums["fast"] / sums["rounds"] == approx(800e6, rel=0.05)
        # Counts are as the kernel's tick charged them, which a busy machine inflates for both.
        fast_hz = min(250, 1 / time.clock_getres(CLOCK_MONOTONIC_COARSE))
        assert sums["fast samples"] / sums["slow samples"] == approx(fast_hz / 50, rel=0.15)

    check_pooled(measure, check, rounds=1)  # it deviates by 1%


def test_threads_that_cannot_be_sampled_are_reported(serve):
    server = serve("nginx", workers=1)
    with Capture(server) as capture:
        server.work(burn_with_signals_blocked=1500)
    assert capture.stacks().under("[unsampled]") == approx(1.5e9, rel=0.15)
    assert totals(capture)["reported"] == approx(totals(capture)["kernel"], rel=0.15)
