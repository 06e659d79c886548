"""event=latency: what the core finds by itself, its figures, and its views."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness import Capture, wait_for
from harness.contract import complaint
from harness.waits import MS, wait_for_samplers, wait_until_asleep, workload_locations

BLOCKED = "blocked in a call: sleep"
READY = "ready behind other work"
LOCATIONS = workload_locations("blocks", "spins", "mixed", "quick")
LABEL = {"nginx": "profiler_label query $args;", "httpd": "ProfilerLabel query %{QUERY_STRING}"}

# A percentile is the mean of its bucket.
ROUNDING = 1 + 1 / 32

# A request ends when it is logged, which on a busy machine can be well after its answer arrived.
LOGGING = 50 * MS


def timed(connection, path):
    before = time.monotonic_ns()
    assert connection.get(path).status == 200
    return time.monotonic_ns() - before


def location(profile, name):
    (row,) = (row for row in profile["locations"] if row["location"] == name)
    return row


def share(causes, name):
    """Of the causes that end in `name`: httpd puts its handler first."""
    named = sum(cause["total_ns"] for cause in causes if cause["name"].endswith(name))
    return named / sum(cause["total_ns"] for cause in causes)


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(kind, workers=2, server=LOCATIONS, http=LABEL)


@pytest.fixture(scope="module")
def run(server):
    """A tenth of /mixed is slow, and for another reason than the rest."""
    with Capture(server, event="latency") as capture:
        wait_for_samplers(server)
        with server.connect() as connection:
            mixed = [timed(connection, f"/mixed?sleep={ms}") for ms in [10] * 18]
            mixed += [timed(connection, "/mixed?spin=300") for _ in range(2)]
            blocks = timed(connection, "/blocks?sleep=400")
            for _ in range(300):
                timed(connection, "/quick?spin=0")
    return SimpleNamespace(capture=capture, json=capture.json(), mixed=sorted(mixed), blocks=blocks)


def test_a_blocked_request_has_its_call(run):
    row = location(run.json, "/blocks")
    assert share(row["causes"], BLOCKED) >= 0.9
    stacks = run.capture.stacks(location="/blocks")
    in_call = stacks.where(lambda stack: "workload_sleep" in stack and stack[-1] == "[wait: sleep]")
    assert 0.9 * 400 * MS <= sum(in_call.values()) <= run.blocks + LOGGING


def test_the_tail_has_its_own_cause(run):
    """The tail is one request, to which a busy machine can add other states."""
    assert share(location(run.json, "/mixed")["tail_causes"], "on the CPU") > 0.5
    assert run.capture.stacks(location="/mixed", focus="workload_spin")


def test_percentiles_lie_between_the_planted_and_the_clients(run):
    row = location(run.json, "/mixed")
    for name, planted, rank in ("p50", 10, 10), ("p90", 10, 18), ("p99", 300, 20), ("max", 300, 20):
        assert planted * MS <= row[f"{name}_ns"] <= run.mixed[rank - 1] * ROUNDING + LOGGING, name


def test_every_request_counts_once_and_its_time_is_all_there(run):
    counts = {row["location"]: row["requests"] for row in run.json["locations"]}
    assert counts == {"/mixed": 20, "/blocks": 1, "/quick": 300}
    row = location(run.json, "/blocks")
    assert row["total"] == pytest.approx(row["max_ns"], abs=1000)
    total = location(run.json, "/mixed")["total"]
    assert (18 * 10 + 600) * MS <= total <= sum(run.mixed) + 4 * LOGGING


def test_the_slowest_have_their_own_breakdowns(run):
    slowest = run.json["slowest"]
    assert len(slowest) == 20
    assert slowest == sorted(slowest, key=lambda request: -request["duration_ns"])
    (blocked,) = (request for request in slowest if request["location"] == "/blocks")
    assert blocked["status"] == 200 and not blocked["in_flight"]
    assert 400 * MS <= blocked["duration_ns"] <= run.blocks + LOGGING
    assert share(blocked["causes"], BLOCKED) >= 0.9
    assert abs(blocked["started"] - time.time()) < 600
    assert {each["location"] for each in run.capture.json(location="/mixed")["slowest"]} == {
        "/mixed"
    }


def test_the_text_is_a_table_of_locations(run):
    text = run.capture.get(format="text").text
    assert re.search(r"^LOCATION +REQUESTS +P50 +P99 +THE SLOWEST 1% SPENT$", text, re.M)
    assert re.search(rf"^/blocks +1( +[\d.]+ m?s){{2}} +(9\d|100)% .*{BLOCKED}", text, re.M)
    assert len(text.splitlines()) <= 40 and max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("name", ["svg", "html", "dot", "collapsed"])
def test_formats_show_the_states(run, name):
    assert "blocked in a call" in run.capture.get(format=name).text


def test_slower_keeps_only_the_tails_stacks_but_counts_all(server, run):
    with Capture(server, event="latency", slower="250ms") as capture:
        wait_for_samplers(server)
        with server.connect() as connection:
            times = [timed(connection, "/mixed?spin=10") for _ in range(9)]
            timed(connection, "/mixed?sleep=400")
            timed(connection, "/quick?spin=0")  # so that the slow one is logged before the stop
    profile = capture.json()
    assert location(profile, "/mixed")["requests"] == 10
    assert profile["slower_ns"] == 250 * MS
    # A busy machine can make a quick request a slow one.
    assert 1 <= len(profile["slowest"]) <= 1 + sum(ns > 248 * MS for ns in times)
    assert profile["total"] == pytest.approx(
        sum(request["duration_ns"] for request in profile["slowest"]), rel=0.01
    )
    assert share(profile["slowest"][0]["causes"], BLOCKED) >= 0.9

    difference = capture.json(base=run.capture.id)
    assert location(difference, "/mixed")["base_p99_ns"] == location(run.json, "/mixed")["p99_ns"]
    assert location(difference, "/blocks")["p50_ns"] is None
    assert "another value of slower" in str(difference["notes"])
    assert "P99 WAS" in capture.get(format="text", base=run.capture.id).text


@pytest.mark.parametrize(
    "query, words",
    [
        ({"event": "latency", "slower": "200"}, "with its unit"),
        ({"event": "latency", "slower": "soon"}, "such as 200ms"),
        ({"slower": "1s"}, "event=latency"),
        ({"event": "latency", "seconds": 0}, "requests in flight"),
    ],
)
def test_bad_parameters_name_the_fix(server, query, words):
    assert words in complaint(server.profiler("start", 400, **query), 400)


@pytest.fixture(scope="module")
def loop(serve_shared):
    """One event loop, whose /waits takes 200 ms of limit_req for each request ahead of it."""
    return serve_shared(
        "nginx",
        workers=1,
        http="limit_req_zone $args zone=slow:32k rate=5r/s;",
        server=LOCATIONS["nginx"]
        + "location /waits { limit_req zone=slow burst=99; workload on; }",
    )


@pytest.mark.parametrize("holder", ["sleep", "spin"])
def test_requests_behind_a_held_loop_are_ready(loop, holder):
    """One arrives meanwhile on an open connection, one on a new one, and one's timer runs out."""
    with Capture(loop, event="latency") as capture, loop.connect() as early, loop.connect() as late:
        wait_for_samplers(loop)
        early.get(f"/waits?{holder}=0")
        early.send("GET", f"/waits?{holder}=0")
        wait_for(lambda: loop.profiler("top", event="latency", seconds=0.03), "a look")
        late.get("/index.html")
        with ThreadPoolExecutor(3) as pool:
            held = pool.submit(loop.get, f"/blocks?{holder}=1500")
            if holder == "sleep":
                wait_until_asleep(loop)
            else:
                loop.cpu_meter().wait(0.03)
            new = pool.submit(lambda: timed(loop.connect(), "/spins?spin=0"))
            behind = {"/quick": timed(late, "/quick?spin=0"), "/spins": new.result()}
            assert held.result().status == early.receive().status == 200
    profile = capture.json()
    own = BLOCKED if holder == "sleep" else "on the CPU"
    assert share(location(profile, "/blocks")["causes"], own) >= 0.9
    for name, client_ns in behind.items():
        assert share(location(profile, name)["causes"], READY) >= 0.9
        assert 0.7 * client_ns <= location(profile, name)["max_ns"] <= client_ns + LOGGING
    causes = {each["name"]: each["total_ns"] for each in location(profile, "/waits")["causes"]}
    assert causes["limit_req zone=slow"] <= 300 * MS


def test_requests_in_flight_count_and_can_be_listed(loop):
    connections = [loop.connect() for _ in range(40)]
    for connection in connections:
        connection.send("GET", "/waits?spin=00")
    # The last ten wait for six seconds or more.
    now = loop.profiler("top", event="latency", seconds=0, format="json").json()
    profile = loop.profiler("top", event="latency", seconds=0.3, format="json").json()
    text = loop.profiler("top", event="latency", seconds=0).text
    for connection in connections:
        connection.close()

    row = location(now, "/waits")
    assert 10 <= row["requests"] == row["in_flight"] == row["samples"] < 40
    assert share(row["causes"], "limit_req zone=slow") >= 0.9
    assert re.search(r"^LOCATION +REQUESTS +P50 AGE +OLDEST +NOW$", text, re.M)

    assert 10 <= location(profile, "/waits")["in_flight"] <= row["requests"]
    oldest = profile["slowest"][0]
    assert oldest["in_flight"] and oldest["status"] is None
    assert oldest["outside_capture_ns"] > 0
    assert share(oldest["causes"], "limit_req zone=slow") >= 0.9
