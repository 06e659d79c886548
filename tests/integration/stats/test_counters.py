"""/counters, with work whose counts are known."""

import os
import subprocess
import time
from types import SimpleNamespace

import pytest
from harness import cpu_ns, make_server, wait_for
from harness.perf import (
    HARDWARE,
    PARANOIA,
    SOFTWARE,
    by_pid,
    cgroup_mounts,
    host_counts,
    inside,
    measuring,
    needs_perf,
    new_cgroup,
    perf_resources,
)
from harness.processes import stat_fields
from pytest import approx

pytestmark = needs_perf

# Workers keep their capabilities when they change user.
KEEP_CAPABILITIES = ["setpriv", "--securebits=+no_setuid_fixup"]

TOUCH = """
import mmap
pages = mmap.mmap(-1, 256 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
for _ in range(80):
    pages.madvise(mmap.MADV_DONTNEED)
    pages[:: mmap.PAGESIZE] = bytes(256)
"""


def kernel_faults(pid):
    fields = stat_fields(pid)
    return int(fields[7]) + int(fields[9])


@pytest.fixture(scope="module")
def counted(server):
    """The answer, the worker that did the work, and what the kernel says of it."""
    faults = {pid: kernel_faults(pid) for pid in server.worker_pids()}
    began = time.monotonic_ns()
    with measuring(server, "counters") as answer, server.connect() as connection:
        pid = connection.work()
        before = cpu_ns(pid)
        connection.work(fresh_pages=10000, fresh_pages_in_thread=10000, naps=300, burn=200)
        used = cpu_ns(pid) - before
    kernel = SimpleNamespace(
        cpu_ns=used, wall_ns=time.monotonic_ns() - began, faults=kernel_faults(pid) - faults[pid]
    )
    return answer[0].json(), by_pid(answer[0].json())[pid], kernel


def test_software_counters(counted):
    answer, worker, kernel = counted
    counters, details = worker["counters"], worker["details"]
    assert 20300 <= counters["page-faults"] < 1.05 * kernel.faults
    # perf's clock also runs while a hypervisor has taken the CPU away.
    assert 0.9 * kernel.cpu_ns < counters["task-clock"] < 0.5 * kernel.cpu_ns + kernel.wall_ns
    assert 150 <= counters["context-switches"] < 10000  # other work preempts it
    assert details["page-faults"]["source"] == details["task-clock"]["source"] == "perf"
    assert details["page-faults"]["user_space_only"] == (PARANOIA == 2)
    assert not details["task-clock"]["user_space_only"]
    if PARANOIA == 2:
        assert details["context-switches"]["source"] == "getrusage"
        assert "perf_event_paranoid" in details["context-switches"]["reason"]
    for name in SOFTWARE:
        assert answer["total"]["counters"][name] == sum(
            each["counters"][name] for each in answer["workers"]
        )


def test_what_the_host_lacks_is_never_zero(counted):
    answer, worker, _ = counted
    for counts in (answer["total"], worker):
        for name in HARDWARE:
            details = counts["details"][name]
            if details["available"]:
                assert counts["counters"][name] > 0
            else:
                assert counts["counters"][name] is None and "counter" in details["reason"]


@pytest.mark.skipif(not host_counts("cycles"), reason="this machine has no hardware counters")
def test_hardware_counters(counted):
    _, worker, kernel = counted
    counters = worker["counters"]
    assert 0.2 < counters["cycles"] / kernel.cpu_ns < 7
    assert counters["ipc"] == approx(counters["instructions"] / counters["cycles"], abs=0.001)


def test_text(serve):
    server = serve("nginx")
    with measuring(server, "counters", format="text") as answer:
        pass
    text = answer[0].text
    assert all(name in text for name in (*SOFTWARE, "cycles", "branch-misses"))
    assert all(f"  {pid}\n" in text for pid in server.worker_pids())
    assert ("user space only" in text) == (PARANOIA == 2)
    assert text.count("no such hardware counter") <= 1


def test_the_server_keeps_its_descriptors(serve):
    server = serve("event", workers=1, threads=40, wrapper=["prlimit", "--nofile=200"])
    (pid,) = server.worker_pids()
    before = kernel_faults(pid)
    with measuring(server, "counters") as answer:
        wait_for(lambda: perf_resources(pid)[0] > 40, "the counters")
        assert perf_resources(pid)[0] <= 50
        server.work(fresh_pages=5000)
    total = answer[0].json()["total"]
    assert 5000 <= total["counters"]["page-faults"] <= kernel_faults(pid) - before
    assert total["details"]["page-faults"]["source"] == "getrusage"
    assert "file descriptors" in total["details"]["page-faults"]["reason"]


@pytest.mark.skipif(PARANOIA < 1, reason="anyone may count a cgroup here")
def test_cgroup_scope_names_the_privilege(server):
    refusal = server.profiler("counters", expect=501, scope="cgroup").json()
    assert "CAP_PERFMON" in refusal["message"] + refusal["hint"]


def test_cgroup_scope_counts_every_process_in_it_and_no_other():
    mounts = cgroup_mounts("perf_event")
    if os.geteuid() != 0 or not mounts:
        pytest.skip("needs root and a cgroup hierarchy")
    touch = ["/usr/bin/python3", "-Sc", TOUCH]
    with new_cgroup(mounts[0][1]) as cgroup:
        if not host_counts("dummy", cgroup):
            pytest.skip("this machine lets not even root count a cgroup")
        wrapper = inside(cgroup) + KEEP_CAPABILITIES
        with make_server("nginx", wrapper=wrapper, workers=1) as server:
            (pid,) = server.worker_pids()
            before = kernel_faults(pid)
            with measuring(server, "counters", scope="cgroup") as answer:
                server.work(fresh_pages=10000, burn=100)
                subprocess.run(inside(cgroup) + touch, check=True)
                subprocess.run(touch, check=True)
            assert perf_resources(pid) == (0, 0)
            faults = kernel_faults(pid) - before
    answer = answer[0].json()
    total, worker = answer["total"], answer["workers"][0]
    assert answer["scope"] == "cgroup"
    assert 10000 <= worker["counters"]["page-faults"] < 1.05 * faults
    # Each run of TOUCH makes 20,480, and Python about 1,000 to start.
    assert 30480 <= total["counters"]["page-faults"] < faults + 25000
    assert 1 < total["counters"]["task-clock"] / worker["counters"]["task-clock"] < 5
    for counts in (total, worker):
        assert counts["counters"]["context-switches"] > 0
        for name in SOFTWARE:
            details = counts["details"][name]
            assert details["source"] == "perf" and not details["user_space_only"]
