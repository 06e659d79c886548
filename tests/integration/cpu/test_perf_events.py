"""Stacks for perf events, hosts that forbid them, and what is left behind."""

import contextlib
import os

import pytest
from harness import Capture, wait_for
from harness.contract import waiting
from harness.perf import HARDWARE, host_counts, is_asleep, measuring, needs_perf, perf_resources
from harness.perf import without_perf
from pytest import approx

ROUTES = ("sched?", "counters?", "profile?event=page-faults&format=json&")


@contextlib.contextmanager
def capture_of(server, event="page-faults", **parameters):
    with Capture(server, event=event, **parameters) as capture:
        pids = server.worker_pids()
        wait_for(lambda: all(perf_resources(pid)[0] and is_asleep(pid) for pid in pids), "events")
        yield capture


@needs_perf
@pytest.mark.parametrize("parameters", [{}, {"interval": 100}], ids=str)
def test_fresh_pages_top_the_profile(server, parameters):
    with capture_of(server, **parameters) as capture:
        server.work(fresh_pages=10000)
    profile = capture.json()
    assert (profile["event"], profile["engine"], profile["unit"]) == (
        "page-faults",
        "perf",
        "count",
    )
    assert profile["functions"][0]["name"] == "workload_fresh_pages"
    assert profile["functions"][0]["self"] == approx(10000, rel=0.03)
    assert capture.stacks(location="/work").total() == approx(10000, rel=0.1)
    assert capture.stacks(location="/work").share("workload_dispatch") > 0.9


@needs_perf
def test_every_format(serve):
    server = serve("nginx")
    with capture_of(server) as capture:
        server.work(fresh_pages=2000)
    for name in ("text", "json", "collapsed", "svg", "html", "dot"):
        assert "workload_fresh_pages" in capture.get(format=name).text
    assert capture.pprof().sample_types == [("samples", "count"), ("page-faults", "count")]
    assert "user space" in " ".join(capture.json()["notes"])


@needs_perf
def test_captures_side_by_side_do_not_count_each_other(serve):
    server = serve("nginx", workers=1)
    second = "profile?event=page-faults&interval=50&seconds=100"
    with capture_of(server, interval=11) as fine, waiting(server, second) as (_, entry):
        wait_for(lambda: perf_resources(server.worker_pids()[0])[0] == 2, "the second capture")
        server.work(fresh_pages=5000)
    coarse = server.profiler(f"profiles/{entry['id']}", format="json").json()
    assert coarse["functions"][0]["self"] == approx(5000, rel=0.03)
    assert coarse["samples"] < 130
    assert fine.stacks().under("workload_fresh_pages") == approx(5000, rel=0.01)


@needs_perf
@pytest.mark.parametrize("host", ["nginx", "event"])
def test_signals_neither_interrupt_nor_pile_up(serve, host):
    server = serve(host, wrapper=["prlimit", "--sigpending=0"], workers=1)
    with capture_of(server, interval=11) as capture:
        assert server.get("/work?naps=500").text.split()[1] == "0"
        server.work(fresh_pages_masked=5000)
    stacks = capture.stacks()
    assert stacks.under("workload_naps") == approx(500, rel=0.1)
    # They are not charged to the call that lets the signal in at last.
    assert stacks.under("[unsampled]") == approx(5000, rel=0.1)
    assert "SIGIO" not in server.log()


@needs_perf
def test_a_fault_that_the_kernel_restarts_makes_progress(serve):
    """The first write to a ring of /sched is one: a signal for every fault would hang it."""
    server = serve("nginx", workers=1)
    assert "11 or more" in server.profiler("top", expect=400, event="page-faults", interval=1).text
    with capture_of(server, interval=11):
        assert server.profiler("sched", seconds=0.05).json()["workers"][0]["state"] == "complete"


@needs_perf
def test_a_child_born_during_the_capture_is_sampled(serve):
    server = serve("event", workers=1)
    with capture_of(server) as capture:
        server.reload()
        server.work(fresh_pages=5000)
    assert capture.stacks().under("workload_fresh_pages") == approx(5000, rel=0.03)


@needs_perf
def test_threads_without_a_descriptor_are_mentioned(serve):
    server = serve("event", workers=1, threads=40, wrapper=["prlimit", "--nofile=100"])
    with capture_of(server) as capture:
        assert perf_resources(server.worker_pids()[0])[0] == 25
        server.work()
    assert "too few file descriptors" in " ".join(capture.json()["notes"])


@needs_perf
@pytest.mark.parametrize("event", ["cycles", "instructions"])
def test_hardware_events(serve, event):
    server = serve("nginx")
    assert "1000000 or more" in server.profiler("top", expect=400, event=event, interval=9).text
    if not host_counts(event):
        assert "no such hardware counter" in server.profiler("top", expect=501, event=event).text
        pytest.skip(f"this machine has no counter for {event}")
    with capture_of(server, event, interval=1000000) as capture:
        server.work(burn=300)
    assert capture.stacks().share("workload_burn") > 0.9


@pytest.mark.parametrize("host", ["nginx", "event"])
@pytest.mark.parametrize("action", ["errno", "kill"])
def test_under_a_filter_that_denies_perf_events(serve, host, action):
    server = serve(host, wrapper=without_perf(action))
    pids = server.worker_pids()
    events = {each["event"]: each for each in server.profiler("status").json()["events"]}
    assert events["cpu"]["available"] and not events["page-faults"]["available"]
    assert "seccomp" in server.profiler("profile", expect=501, event="page-faults").text
    assert "seccomp" in server.profiler("counters", expect=501, scope="cgroup").text

    with Capture(server) as capture:
        with measuring(server, "sched") as first, measuring(server, "counters") as second:
            server.work(burn=100, fresh_pages=100)
    sched, counts = first[0].json(), second[0].json()["total"]
    assert capture.stacks().under("workload_burn") > 0

    assert sched["total"]["cpu_ns"] > 0 and sched["total"]["runqueue_wait_ns"] is not None
    assert sched["total"]["preemptions"] is None
    assert any("histogram" in note and "seccomp" in note for note in sched["notes"])
    assert counts["counters"]["page-faults"] >= 100
    assert counts["details"]["page-faults"]["source"] == "getrusage"
    for name in HARDWARE:
        assert counts["counters"][name] is None and "seccomp" in counts["details"][name]["reason"]
    assert server.worker_pids() == pids


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


@needs_perf
@pytest.mark.parametrize("host", ["nginx", "prefork", "event"])
def test_readers_and_workers_that_leave_leave_nothing_behind(serve, host):
    server = serve(host, workers=10 if host == "prefork" else 2)
    before = server.worker_pids()
    most = max(map(descriptors, before))

    def wait_until_clean():
        def is_clean(pid):
            return perf_resources(pid) == (0, 0) and descriptors(pid) <= most

        wait_for(lambda: all(map(is_clean, server.worker_pids())), "everything to be closed")

    def ask(stack, routes, seconds):
        connections = [stack.enter_context(server.connect()) for _ in routes]
        for connection, route in zip(connections, routes):
            connection.send("GET", f"/profiler/{route}seconds={seconds}")
        return connections

    def wait_until_open():
        wait_for(lambda: len(server.profiler("status").json()["running"]) == 3, "the captures")
        wait_for(lambda: all(all(perf_resources(pid)) for pid in before), "perf events")

    with contextlib.ExitStack() as stack:
        for connection in ask(stack, ROUTES * 2, 0.5):
            assert len(connection.receive().json()["workers"]) == len(before)
    wait_until_clean()

    with contextlib.ExitStack() as stack:
        ask(stack, ROUTES, 100)
        wait_until_open()
    wait_until_clean()

    with contextlib.ExitStack() as stack:
        ask(stack, ROUTES, 2)
        wait_until_open()
        server.kill_worker(before[0])
        wait_for(lambda: not server.profiler("status").json()["running"], "the deadline")
    server.wait_for_workers()
    wait_until_clean()
