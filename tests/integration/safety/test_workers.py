"""No worker owns a capture: any may come, go, die or hang, and what it recorded stays."""

import contextlib
import re

import pytest
from harness import Capture, Clients, CpuMeter, check_config, wait_for
from harness.contract import running
from harness.processes import is_alive, read_proc
from pytest import approx

BURN_MS = 300


def burnt(capture):
    """The nanoseconds of `burn` in each worker."""
    return {
        int(pid): each.total() for pid, each in capture.by("pid", focus="workload_burn").items()
    }


def samples(capture, pid):
    """Unlike nanoseconds, which are calibrated as a capture goes on, a count stays as it is."""
    return capture.stacks(pid=pid, value="count").under("workload_burn")


def about(count):
    """Wide enough for so few samples on a busy machine; test_accuracy.py checks the figures."""
    return approx(count * BURN_MS * 1e6, rel=0.3)


def by_ticks_alone():
    """A busy machine skews the ticks, and a dead or frozen worker cannot correct them."""
    return approx(1.2 * BURN_MS * 1e6, rel=0.85)


def states(capture):
    return {pid: worker["state"] for pid, worker in capture.workers().items()}


def test_start_and_stop_on_different_workers(server):
    pids = server.worker_pids()
    with server.connect_to(pids[0]) as first, server.connect_to(pids[1]) as second:
        capture = Capture(server)
        capture.id = first.profiler("start", hz=250).json()["id"]
        first.work(burn=BURN_MS)
        second.work(burn=BURN_MS)
        response = second.profiler("stop", format="json")
    assert response.json()["id"] == capture.id
    assert response.headers["X-Profiler-Workers"] == f"{len(pids)}/{len(pids)}"
    assert burnt(capture) == {pids[0]: about(1), pids[1]: about(1)}
    assert states(capture) == dict.fromkeys(pids, "complete")


def test_the_worker_that_started_the_capture_is_killed(kind, serve):
    server = serve(kind, workers=2)
    victim, *others = server.worker_pids()
    capture = Capture(server)
    with server.connect_to(victim) as connection:
        capture.id = connection.profiler("start", hz=250).json()["id"]
        connection.work(burn=BURN_MS)
        recorded = samples(capture, victim)
        server.kill_worker(victim)
    (successor,) = set(server.wait_for_workers()) - set(others)
    with server.connect_to(successor) as connection:
        connection.work(burn=BURN_MS)
        connection.profiler("stop")

    assert burnt(capture) == {victim: by_ticks_alone(), successor: about(1)}
    assert samples(capture, victim) == recorded
    expected = {victim: "exited", successor: "joined", **dict.fromkeys(others, "complete")}
    assert states(capture) == expected


def test_a_frozen_worker_delays_no_one_and_recovers(server):
    victim, *others = server.worker_pids()
    with server.connect_to(victim) as connection:
        capture = Capture(server)
        capture.id = connection.profiler("start", hz=250).json()["id"]
        connection.work(burn=BURN_MS)
        with server.frozen(victim):
            profile = server.profiler("stop", format="json").json()
            assert burnt(capture) == {victim: by_ticks_alone()}
        expected = {victim: "unresponsive", **dict.fromkeys(others, "complete")}
        assert {each["pid"]: each["state"] for each in profile["workers"]} == expected

        with Capture(server) as later:
            connection.work(burn=BURN_MS)
    assert burnt(later) == {victim: about(1)}
    assert burnt(capture) == {victim: by_ticks_alone()}
    assert states(later)[victim] == "complete"


def test_a_capture_and_the_history_survive_reloads(kind, serve):
    server = serve(kind, workers=2)
    with Capture(server) as kept:
        server.work(burn=50)
    before = kept.stacks(focus="workload_burn")  # a later capture may name other frames

    first_generation = server.worker_pids()
    with Capture(server) as capture:
        old = server.work(burn=BURN_MS)
        recorded = samples(capture, old)
        server.reload()
        second_generation = server.worker_pids()
        server.reload()
        new = server.work(burn=BURN_MS)

    assert burnt(capture) == {old: about(1), new: about(1)}
    assert samples(capture, old) == recorded
    assert states(capture) == {
        **dict.fromkeys(first_generation + second_generation, "exited"),
        **dict.fromkeys(server.worker_pids(), "joined"),
    }
    assert kept.stacks(focus="workload_burn") == before != {}


def test_a_draining_worker_is_still_profiled(kind, serve):
    server = serve(kind, workers=2)
    with server.connect() as connection, Capture(server) as capture:
        pid = connection.work()
        meter = CpuMeter([pid])
        connection.send("GET", f"/work?spin=60000&burn={BURN_MS}")
        meter.wait(0.05)
        old = server.worker_pids()
        server.reload(wait=False)
        wait_for(lambda: set(server.worker_pids()) - set(old), "a new worker")
        server.write("release", "")
        assert connection.receive().status == 200
        connection.close()
        wait_for(lambda: not is_alive(pid), "the old worker to exit")
    assert burnt(capture) == {pid: about(1)}


def test_children_that_are_recycled(httpd_kind, serve):
    server = serve(httpd_kind, main="MaxConnectionsPerChild 2", workers=4)
    capture = Capture(server)
    capture.id = server.profiler("start", hz=250).json()["id"]
    served = [server.work(burn=BURN_MS // 6) for _ in range(12)]
    gone = wait_for(lambda: [pid for pid in served if not is_alive(pid)], "a child to exit")
    server.profiler("stop")
    assert burnt(capture).keys() == set(served)
    assert sum(burnt(capture).values()) == about(2)
    assert {states(capture)[pid] for pid in gone} == {"exited"}


@pytest.mark.parametrize("kind", ["worker", "event"])
def test_no_timer_signals_the_thread_that_waits_for_sigterm(kind, serve):
    """If both signals came at once, its read would be restarted and the child would not exit."""
    server = serve(kind, workers=1)
    (pid,) = server.worker_pids()
    with Capture(server) as capture:
        signalled = set(map(int, re.findall(r"tid\.(\d+)", read_proc(pid, "timers"))))
    assert len(signalled) > server.settings.threads and pid not in signalled
    assert "refused" not in server.profiler(f"profiles/{capture.id}", format="text").text


def test_a_worker_that_is_already_spinning(kind, serve):
    server = serve(kind, workers=2)
    with server.connect() as connection:
        meter = CpuMeter([connection.work()])
        connection.send("GET", "/work?spin=60000")
        meter.wait(0.05)
        capture = Capture(server)
        capture.id = server.profiler("start", hz=250).json()["id"]
        before = meter.total()
        meter.wait(1)
        server.profiler("stop")
        used = meter.total() - before
        server.write("release", "")
        assert connection.receive().status == 200
    # nginx notices the capture within 100 ms of CPU.
    assert 0.7e9 < capture.stacks().under("workload_spin") < 1.2 * used + 0.1e9
    assert capture.by("location", focus="workload_spin").keys() == {"/work"}


@pytest.mark.parametrize(
    "settings",
    [
        {"single_process": True},
        {"events": "use poll;"},
        {"events": "accept_mutex on; accept_mutex_delay 50ms;"},
        {"main": "timer_resolution 10ms;"},
    ],
    ids=["master_process off", "poll", "accept_mutex", "timer_resolution"],
)
def test_nginx_modes(serve, settings):
    if "invalid event type" in check_config("nginx", **settings).stdout:
        pytest.skip("this nginx was built without --with-poll_module")
    server = serve("nginx", **settings)
    for _ in range(2):
        with Capture(server) as capture:
            pid = server.work(burn=BURN_MS)
        assert burnt(capture) == {pid: about(1)}
        assert states(capture) == dict.fromkeys(server.worker_pids(), "complete")
    assert capture.by("location", focus="workload_burn").keys() == {"/work"}

    with Clients(server, "/work?burn=10", count=1):
        assert "workload_burn" in server.profiler("profile", seconds=0.5, format="text").text


def test_nginx_cache_processes_are_not_workers(serve):
    server = serve("nginx", http="proxy_cache_path @DIR@/cache keys_zone=cache:1m;")
    wait_for(lambda: server.pids_titled("cache manager"), "the cache manager")
    response = server.profiler("profile", seconds=0.1, format="json")
    assert response.headers["X-Profiler-Workers"] == "2/2"
    assert sorted(each["pid"] for each in response.json()["workers"]) == server.worker_pids()


def test_a_capture_ends_with_the_worker_that_waited_for_it(kind, serve):
    server = serve(kind, workers=2)
    pid = server.worker_pids()[0]
    with server.connect_to(pid) as connection:
        connection.send("GET", "/profiler/profile?seconds=600")
        wait_for(lambda: server.profiler("status").json()["running"], "the capture")
        server.kill_worker(pid)
    wait_for(lambda: not server.profiler("status").json()["running"], "the capture to end")


def test_lua_may_build_a_configuration_of_its_own(serve):
    timer = "ngx.timer.every(0.01, function() end)"
    server = serve("nginx", lua=True, http=f"init_worker_by_lua_block {{ assert({timer}) }}")
    assert server.profiler("top", seconds=0.1).headers["X-Profiler-Workers"] == "2/2"


def test_a_worker_that_was_blocked_at_the_end_counts_itself(serve):
    server = serve("nginx", workers=1)
    known = {"cpu": "workload_burn", "heap": "workload_leak", "block": "workload_sleep"}
    with contextlib.ExitStack() as stack:
        clients = {event: stack.enter_context(server.connect()) for event in known}
        for event, client in clients.items():
            client.send("GET", f"/profiler/profile?event={event}&seconds=1&format=json")
        wait_for(lambda: len(running(server)) == len(known), "the captures to begin")
        server.work(leak=4_000_000, burn=50, sleep=1900)
        answers = {event: client.receive() for event, client in clients.items()}
    for event, answer in answers.items():
        profile = answer.json()
        assert answer.headers["X-Profiler-Workers"] == "1/1"
        assert known[event] in answer.text
        assert profile["workers"][0]["kernel_cpu_ns"] is None
        said = " ".join(profile["notes"])
        assert "until after the end" in said and "did not answer" not in said
