"""/sched against the kernel's own accounts, with and without something in the workers' way."""

import contextlib
import os
import signal
import subprocess
import time
from collections import Counter

import pytest
from harness import make_server, wait_for
from harness.contract import complaint, running
from harness.perf import (
    HAS_PERF,
    by_pid,
    cgroup_mounts,
    inside,
    is_asleep,
    measuring,
    needs_perf,
    new_cgroup,
    perf_resources,
)
from harness.processes import read_proc, threads
from harness.scheduling import favour

MS = 1_000_000
PINNED = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(kind, wrapper=PINNED, workers=3 if kind == "prefork" else 2)


@contextlib.contextmanager
def hog():
    # In a session of its own, like the server: with autogroups, sessions share a core equally.
    command = [*PINNED, "timeout", "60", "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            yield
        finally:
            process.terminate()


def kernel_waits(pid):
    tasks = [f"task/{each}" for each in threads(pid)]
    tasks = [task for task in tasks if not read_proc(pid, f"{task}/comm").startswith("profiler")]
    figures = {task: read_proc(pid, f"{task}/schedstat").split() for task in tasks}
    return Counter({task: int(each[1]) for task, each in figures.items() if each})  # it may end


def measure_work(server, work):
    """The answer, and the least and most that schedstat allows each worker's wait to be.

    The least is that of one thread, since httpd's thread that asks is left out.
    """

    def read():
        return {pid: kernel_waits(pid) for pid in server.worker_pids()}

    before = read()
    with measuring(server, "sched") as answer:
        began = read()
        work()
        ended = read()
    after = read()
    bounds = {
        pid: (
            max((ended[pid] - began[pid]).values(), default=0),
            (after[pid] - before[pid]).total(),
        )
        for pid in before
    }
    return answer[0].json(), bounds


def test_wait_behind_a_hog_agrees_with_schedstat(server):
    def work():
        with hog():
            pids.append(server.work(burn=400))

    pids = []
    meter = server.cpu_meter()
    answer, bounds = measure_work(server, work)
    worker = by_pid(answer)[pids[0]]
    least, most = bounds[pids[0]]
    assert least > 200 * MS
    assert least <= worker["runqueue_wait_ns"] <= most
    assert 400 * MS <= worker["cpu_ns"] <= meter.by_pid()[pids[0]]
    assert worker["involuntary_switches"] > 10 and worker["migrations"] == 0
    assert answer["finding"] == "starved" and answer["verdict"].startswith("Starved: ")
    for name in ("runqueue_wait_ns", "cpu_ns", "voluntary_switches"):
        assert answer["total"][name] == sum(each[name] for each in answer["workers"])

    waits = worker["preemptions"]
    assert (waits is not None) == HAS_PERF
    if HAS_PERF:
        # The rest of the wait follows wake-ups, of which there were few.
        assert 0.7 * least < waits["total_ns"] < 1.1 * most
        assert 0.5 * worker["involuntary_switches"] < waits["count"]
        assert waits["count"] == sum(row["count"] for row in waits["histogram"])
        assert waits["p50_ns"] <= waits["p99_ns"] <= waits["max_ns"] and waits["p99_ns"] > MS / 2
        assert waits["histogram"][-1]["from_ns"] <= waits["max_ns"]
        assert waits["histogram"][-1]["below_ns"] > waits["max_ns"]
        assert waits["lost_records"] == waits["unwatched_threads"] == 0


def test_sleeping_is_not_waiting_for_a_cpu(server):
    answer, bounds = measure_work(server, lambda: server.work(sleep=400))
    for pid, worker in by_pid(answer).items():
        assert 0 <= worker["runqueue_wait_ns"] <= bounds[pid][1]
        assert worker["state"] == "complete" and worker["measured_seconds"] >= 0.4
    assert answer["total"]["voluntary_switches"] > 0
    assert ("handlers" in answer) == (server.kind == "nginx")


def test_waking_many_idle_children_is_not_starvation(serve):
    server = serve("prefork", wrapper=PINNED, workers=40)
    for _ in range(2):  # a thread that is still starting would really wait
        wait_for(lambda: all(map(is_asleep, server.worker_pids())), "the children to be idle")
    answer = server.profiler("sched", seconds=0.2).json()
    assert len(answer["workers"]) == 40 and answer["finding"] != "starved", answer["verdict"]


@needs_perf
def test_text_opens_with_the_verdict(serve):
    server = serve("nginx", wrapper=PINNED)
    with measuring(server, "sched", format="text") as answer, hog():
        pid = server.work(burn=150)
    verdict, blank, *lines = answer[0].text.splitlines()
    assert verdict.startswith("Starved: ") and blank == ""
    assert answer[0].headers["X-Profiler-Workers"] == "2/2"
    for ending in (f"  {pid}", "  all", "#", "example.test"):
        assert any(line.endswith(ending) for line in lines), ending
    assert max(map(len, lines)) <= 100
    assert server.profiler("profiles").json() == []


def test_handlers_that_hold_the_loop_are_found_by_location(serve):
    server = serve("nginx", server="location /slow { workload on; }")
    with measuring(server, "sched") as answer, server.connect() as connection:
        began = time.monotonic_ns()
        for _ in range(3):
            connection.work("/slow", sleep=200)
        for _ in range(20):
            connection.work()
        took = time.monotonic_ns() - began  # a handler outlasts its answer, but not the next one
    longest = [each["max_ns"] for each in answer[0].json()["handlers"]]
    handlers = {each["location"]: each for each in answer[0].json()["handlers"]}
    slow, quick = handlers["/slow"], handlers["/work"]
    assert longest == sorted(longest, reverse=True)
    assert (slow["server"], slow["count"]) == ("example.test", 3)
    assert 200 * MS <= slow["p50_ns"] <= slow["max_ns"] and 600 * MS <= slow["total_ns"] < took
    assert quick["count"] >= 20 and quick["p50_ns"] < 50 * MS
    # Other tests may load the machine enough to starve it.
    assert answer[0].json()["finding"] in ("stalled", "starved")


def test_a_handler_that_spins_beyond_the_end_is_reported(serve):
    server = serve("nginx")
    spinner, other = server.worker_pids()
    # It looks up after 100 ms of CPU and has 750 ms to do so, which other tests must not take away.
    favour(server)
    with server.connect_to(spinner) as spinning, server.connect_to(other) as asking:
        asking.send("GET", "/profiler/sched?seconds=1.5")
        wait_for(lambda: server.profiler("status").json()["running"], "the capture")
        spinning.work()
        spinning.send("GET", "/work?spin=30000")
        answer = asking.receive().json()
        server.write("release", "")
        spinning.receive()
    worker = by_pid(answer)[spinner]
    assert worker["state"] == "complete" and worker["cpu_ns"] > 0
    assert answer["handlers"][0]["location"] == "/work" and answer["handlers"][0]["max_ns"] > 5e8


@needs_perf
def test_lost_switch_records_are_counted(serve):
    # The smallest ring for each of 18 threads. Other tests may hold all of the user's allowance.
    server = serve("event", wrapper=["prlimit", f"--memlock={18 * 8192}"], workers=1)
    with measuring(server, "sched") as answer:
        server.work(naps=1000)
    answer = answer[0].json()
    assert answer["total"]["voluntary_switches"] >= 500
    assert answer["total"]["preemptions"]["lost_records"] > 0
    assert any("switch records were lost" in note for note in answer["notes"])


@needs_perf
def test_switch_records_hold_no_descriptor(serve):
    server = serve("worker", workers=1, threads=150)
    (pid,) = server.worker_pids()
    with measuring(server, "sched") as answer:
        descriptors, mappings = perf_resources(pid)
    assert descriptors == 0 and mappings > 150
    assert answer[0].json()["total"]["preemptions"]["unwatched_threads"] == 0


@pytest.mark.parametrize("route", ["sched", "counters"])
def test_workers_that_freeze_or_die_are_shown(serve, route):
    server = serve("nginx", workers=3)
    living, frozen, killed = server.worker_pids()
    with server.frozen(frozen, killed), measuring(server, route) as answer:
        server.kill_worker(killed)
    [response] = answer
    workers = by_pid(response.json())
    states = [workers[pid]["state"] for pid in (living, frozen, killed)]
    assert states == ["complete", "unresponsive", "exited"]
    if route == "sched":
        assert workers[frozen]["runqueue_wait_ns"] is workers[frozen]["preemptions"] is None
        assert response.json()["verdict"].startswith(f"Unresponsive: worker {frozen} ")
    else:
        assert set(workers[frozen]["counters"].values()) == {None}


@pytest.mark.parametrize("route", ["sched", "counters"])
def test_a_running_measurement_is_not_listed_as_a_profile(server, route):
    with measuring(server, route):
        (listed,) = server.profiler("profiles").json()
        assert [each["id"] for each in running(server)] == [listed["id"]]
        refusal = server.profiler(f"profiles/{listed['id']}", expect=None, format="html")
    assert (listed["event"], listed["origin"], listed["engine"]) == (route, "stats", "none")
    assert listed["urls"] == {} and not {"hz", "interval"} & listed.keys()
    assert f"measures {route}, and has no stacks" in complaint(refusal, 409)


def test_a_worker_that_exits_delivers_first(serve):
    server = serve("nginx")
    leaving, staying = server.worker_pids()
    with server.connect_to(leaving) as working, server.connect_to(staying) as asking:
        asking.send("GET", "/profiler/sched?seconds=100")
        [capture] = wait_for(lambda: running(server), "the capture")
        working.work()
        working.work(burn=50)
        server.signal_worker(leaving, signal.SIGTERM)
        server.wait_for_workers(other_than=[leaving])
        assert server.request("DELETE", f"/profiler/profiles/{capture['id']}").status < 300
        workers = by_pid(asking.receive().json())
    assert workers[leaving]["state"] == "exited" and workers[leaving]["cpu_ns"] >= 50 * MS
    assert sorted(each["state"] for each in workers.values()) == ["complete", "exited", "joined"]


def test_throttling_by_an_ancestor_of_the_cgroup():
    mounts = cgroup_mounts("cpu")
    if not mounts:
        pytest.skip("no cgroup is mounted")
    version, mount = mounts[0]
    with new_cgroup(mount) as limited, new_cgroup(limited) as leaf:
        limit = limited / ("cpu.cfs_quota_us" if version == 1 else "cpu.max")
        if not limit.exists():
            pytest.skip("the cpu controller is not enabled")
        with make_server("nginx", wrapper=inside(leaf), workers=1) as server:
            with measuring(server, "sched") as answer:
                pass
            unlimited = answer[0].json()["throttling"]
            limit.write_text("5000")
            began = time.monotonic_ns()
            with measuring(server, "sched") as answer:
                server.work(burn=40)
            took = time.monotonic_ns() - began
            kernel = dict(map(str.split, (limited / "cpu.stat").read_text().splitlines()))
            limit.write_text("-1" if version == 1 else "max")
    assert unlimited["throttled_ns"] == 0 and unlimited["limit_cpus"] != 0.05
    answer = answer[0].json()
    throttling = answer["throttling"]
    assert (throttling["cgroup_version"], throttling["limit_cpus"]) == (version, 0.05)
    assert 1 < throttling["throttled_periods"] <= int(kernel["nr_throttled"])
    assert throttling["throttled_periods"] - 1 <= throttling["periods"] <= int(kernel["nr_periods"])
    assert 100 * MS < throttling["throttled_ns"] < took * os.cpu_count()
    assert answer["verdict"].startswith("Throttled: ")
