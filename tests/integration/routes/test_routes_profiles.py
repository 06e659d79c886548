"""The history: /profiles and what is below it."""

import time

import pytest

from harness import Capture
from harness.contract import capture, complaint, emptied, end, listed_ids, running, waiting

HISTORY = 3


@pytest.fixture(scope="module")
def shared(kind, serve_shared):
    history = {"nginx": f"profiler_history {HISTORY};", "httpd": f"ProfilerHistory {HISTORY}"}
    return serve_shared(kind, http=history)


@pytest.fixture
def server(shared):
    return emptied(shared)


def fetch(server, which):
    return server.profiler(f"profiles/{which}", format="json").json()


def failure(server, which, status, method="GET"):
    return complaint(server.request(method, f"/profiler/profiles/{which}"), status)


def test_running_and_kept_captures_are_listed(server):
    finished = capture(server)
    started = server.profiler("start").json()["id"]
    assert listed_ids(server) == [finished, started]
    assert {each["event"] for each in server.profiler("profiles").json()} == {"cpu"}


def test_by_id_and_latest(server):
    failure(server, "latest", 404)
    first, second = capture(server), capture(server)
    assert fetch(server, first)["id"] == first
    assert fetch(server, "latest") == fetch(server, "LATEST/") == fetch(server, second)


def test_a_running_capture_gives_what_it_holds_so_far(server):
    totals = []
    with Capture(server) as started:
        for _ in range(2):
            server.work(burn=50)
            totals.append(fetch(server, started.id)["total"])
        assert 0 < totals[0] < totals[1]
        assert [each["id"] for each in running(server)] == [started.id]


def test_delete(server):
    first, second = capture(server), capture(server)
    assert server.request("DELETE", f"/profiler/profiles/{second}").status in (200, 204)
    assert listed_ids(server) == [first]
    assert fetch(server, "latest")["id"] == first
    failure(server, second, 410)
    failure(server, second, 410, "DELETE")


def test_delete_ends_a_running_capture_and_answers_its_client(server):
    with waiting(server, "profile?seconds=600") as (connection, entry):
        assert server.request("DELETE", f"/profiler/profiles/{entry['id']}").status in (200, 204)
        assert connection.receive().headers["X-Profiler-Id"] == str(entry["id"])
    assert listed_ids(server) == []


def test_the_client_of_a_deleted_capture_waits_for_a_late_worker(serve):
    server = serve("nginx")
    late, _ = server.worker_pids()
    with server.frozen(late), waiting(server, "profile?seconds=600") as client:
        assert end(server, *client).headers["X-Profiler-Workers"] == "1/2"


def test_an_id_that_never_was(server):
    unknown = capture(server) + 10**9
    for method in ("GET", "DELETE"):
        assert str(unknown) in failure(server, unknown, 404, method)
    for which in ("1", "0", "-1", "last", "1e3", "9" * 30):
        failure(server, which, 404)


def test_the_oldest_is_evicted_but_never_a_running_one(server):
    started = server.profiler("start").json()["id"]
    finished = [capture(server) for _ in range(HISTORY + 1)]
    assert listed_ids(server) == [started, *finished[1:]]
    assert "history" in failure(server, finished[0], 410).lower()


def test_ids_grow_and_captures_last_until_a_restart(kind, serve):
    began = time.time() * 1000
    server = serve(kind, workers=2)
    ids = [capture(server) for _ in range(17)]
    assert began - 1 <= ids[0] and ids == sorted(set(ids))
    assert listed_ids(server) == ids[1:]

    server.reload()
    assert fetch(server, ids[-1])["id"] == ids[-1]
    after_reload = capture(server)

    server.stop()
    server.start()
    assert listed_ids(server) == []
    assert ids[-1] < after_reload < capture(server)
