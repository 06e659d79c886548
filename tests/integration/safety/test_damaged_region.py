"""PHP and Lua share the address space. Garbage in the region may spoil profiles, and no more."""

import time

import pytest
from harness import features
from harness.contract import complaint, waiting
from harness.engines import check_answer, rounds, start, visit_routes, working

# The workloads find the region by this size.
SETTINGS = {
    "nginx": "profiler_memory 2m; profiler_continuous CONTINUOUS;",
    "httpd": "ProfilerMemory 2m\nProfilerContinuous CONTINUOUS",
}
ACTIVITY = {"burn": 20, "churn": 4_000_000, "leak": 500_000, "mutex": 10}


def prepared(serve, kind, continuous):
    """A server whose region holds a finished capture, and its routes."""
    http = {host: lines.replace("CONTINUOUS", continuous) for host, lines in SETTINGS.items()}
    server = serve(kind, http=http, workers=2)
    server.profiler("start", hz=250)
    server.work(**ACTIVITY)
    server.profiler("stop")
    return server, features.routes(server)


def overwrite(server, how, seed):
    assert int(server.get(f"/work?overwrite_{how}={seed}").text.split()[1]) > 0


def check_unharmed(server, pids, routes):
    server.work(**ACTIVITY)
    visit_routes(server, routes)
    server.work(**ACTIVITY)
    assert server.worker_pids() == pids

    meter = server.cpu_meter()
    time.sleep(0.2)
    assert meter.total() < 50e6, "a worker spins"

    server.kill_worker(pids[0])
    if server.host == "nginx":  # httpd takes a second to replace it
        server.wait_for_workers()
        server.reload()
    assert server.get("/index.html").text == "hello\n"


DAMAGE = [("all", 1), ("body", 1), ("some", 1), ("some", 4)]


@pytest.mark.parametrize("how, seed", DAMAGE)
@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_while_idle(kind, serve, how, seed):
    server, routes = prepared(serve, kind, "off")
    pids = server.worker_pids()
    overwrite(server, how, seed)
    if how == "all":
        assert "restart" in complaint(server.profiler("top", None), 503).lower()
        assert server.profiler("status", None).json()["error"] == "damaged"
    check_unharmed(server, pids, routes)


@pytest.mark.parametrize("how, seed", DAMAGE)
@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_while_captures_run(kind, serve, how, seed):
    server, routes = prepared(serve, kind, "cpu heap")
    pids = server.worker_pids()
    for source in rounds(working(server))[0]:
        start(server, source)
    server.work(**ACTIVITY)
    with waiting(server, "profile?seconds=0.5") as (connection, _):
        overwrite(server, how, seed)
        server.work(**ACTIVITY)
        check_answer(connection.receive())
    check_unharmed(server, pids, routes)
