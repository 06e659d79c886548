"""event=latency: what the core finds by itself, its figures, and its views."""

import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness import Capture
from harness.contract import complaint
from harness.latency import TICK
from harness.waits import MS, holding, wait_for_samplers, watch, workload_locations

BLOCKED = "blocked in a call: sleep"
READY = "ready behind other work"
LOCATIONS = workload_locations("blocks", "spins", "mixed", "quick")
LABEL = {"nginx": "profiler_label query $args;", "httpd": "ProfilerLabel query %{QUERY_STRING}"}

# A percentile is the mean of its bucket.
ROUNDING = 1 + 1 / 32

# Over twice what a busy machine adds to a request.
SLOW = 1200


def timed(connection, path):
    """Includes a quick request after it, since this one may be logged well after its answer."""
    before = time.monotonic_ns()
    assert connection.get(path).status == connection.get("/quick?spin=0").status == 200
    return time.monotonic_ns() - before + TICK


def sleep_in(server, connection, path, times):
    """Returns what must be found of the sleeps, and adds their requests' times to `times`."""

    def request():
        times.append(timed(connection, path))
        return int(path.rpartition("=")[2]) * MS

    return watch(server, request)


def location(profile, name):
    (row,) = (row for row in profile["locations"] if row["location"] == name)
    return row


def spent(causes, name=""):
    """In the causes that end in `name`: httpd puts its handler first."""
    return sum(cause["total_ns"] for cause in causes if cause["name"].endswith(name))


def share(causes, name):
    return spent(causes, name) / spent(causes)


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(kind, workers=2, server=LOCATIONS, http=LABEL)


@pytest.fixture(scope="module")
def run(server):
    """One request of /mixed is slow, and for another reason than the rest."""
    blocks = []
    with Capture(server, event="latency") as capture, ThreadPoolExecutor(1) as pool:
        wait_for_samplers(server)
        one, other = map(server.connect_to, server.worker_pids())
        with one, other:
            sleeps = pool.submit(sleep_in, server, other, f"/blocks?sleep={SLOW}", blocks)
            mixed = [timed(one, "/mixed?sleep=10") for _ in range(19)]
            mixed.append(timed(one, f"/mixed?spin={SLOW}"))
            for _ in range(140):
                timed(one, "/quick?spin=0")
            sleeps = sleeps.result()
    return SimpleNamespace(
        capture=capture, json=capture.json(), mixed=sorted(mixed), blocks=blocks, sleeps=sleeps
    )


def test_a_blocked_request_has_its_call(run):
    assert spent(location(run.json, "/blocks")["causes"], BLOCKED) in run.sleeps
    stacks = run.capture.stacks(location="/blocks")
    in_call = stacks.where(lambda stack: "workload_sleep" in stack and stack[-1] == "[wait: sleep]")
    assert run.sleeps.least <= in_call.total() <= sum(run.blocks)


def test_the_tail_has_its_own_cause(run):
    """The tail is one request, to which a busy machine can add other states."""
    assert share(location(run.json, "/mixed")["tail_causes"], "on the CPU") > 0.5
    assert run.capture.stacks(location="/mixed", focus="workload_spin")


def test_percentiles_lie_between_the_planted_and_the_clients(run):
    row = location(run.json, "/mixed")
    for name, planted, rank in (
        ("p50", 10, 10),
        ("p90", 10, 18),
        ("p99", SLOW, 20),
        ("max", SLOW, 20),
    ):
        assert planted * MS <= row[f"{name}_ns"] <= run.mixed[rank - 1] * ROUNDING, name


def test_every_request_counts_once_and_its_time_is_all_there(run):
    counts = {row["location"]: row["requests"] for row in run.json["locations"]}
    blocks = len(run.blocks)
    assert counts == {"/work": 2, "/mixed": 20, "/blocks": blocks, "/quick": 300 + blocks}
    assert blocks * SLOW * MS <= location(run.json, "/blocks")["total"] <= sum(run.blocks)
    assert (19 * 10 + SLOW) * MS <= location(run.json, "/mixed")["total"] <= sum(run.mixed)


def test_the_slowest_have_their_own_breakdowns(run):
    slowest = run.json["slowest"]
    assert len(slowest) == 20
    assert slowest == sorted(slowest, key=lambda request: -request["duration_ns"])
    blocks = [request for request in slowest if request["location"] == "/blocks"]
    assert len(blocks) == len(run.blocks)
    assert sum(spent(each["causes"], BLOCKED) for each in blocks) in run.sleeps
    total = sum(each["duration_ns"] for each in blocks)
    assert location(run.json, "/blocks")["total"] == pytest.approx(total, abs=TICK)
    blocked = blocks[0]
    assert blocked["status"] == 200 and not blocked["in_flight"]
    assert SLOW * MS <= blocked["duration_ns"] <= max(run.blocks)
    assert abs(blocked["started"] - time.time()) < 600
    assert {each["location"] for each in run.capture.json(location="/mixed")["slowest"]} == {
        "/mixed"
    }


def test_the_text_is_a_table_of_locations(run):
    text = run.capture.get(format="text").text
    assert re.search(r"^LOCATION +REQUESTS +P50 +P99 +THE SLOWEST 1% SPENT$", text, re.M)
    causes = location(run.json, "/blocks")["tail_causes"]
    row = re.search(rf"^/blocks +{len(run.blocks)}( +[\d.]+ m?s){{2}} +(\d+)% (.*)", text, re.M)
    assert int(row[2]) == pytest.approx(100 * causes[0]["total_ns"] / spent(causes), abs=1)
    assert row[3].startswith(causes[0]["name"])
    assert len(text.splitlines()) <= 40 and max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("name", ["svg", "html", "dot", "collapsed"])
def test_formats_show_the_states(run, name):
    assert "blocked in a call" in run.capture.get(format=name).text


def test_slower_keeps_only_the_tails_stacks_but_counts_all(server, run):
    with Capture(server, event="latency", slower="250ms") as capture:
        wait_for_samplers(server)
        with server.connect() as connection:
            times = [timed(connection, "/mixed?spin=10") for _ in range(9)]
            sleeps = sleep_in(server, connection, "/mixed?sleep=400", times)
    profile = capture.json()
    assert location(profile, "/mixed")["requests"] == len(times)
    assert profile["slower_ns"] == 250 * MS
    # A busy machine can make a quick request a slow one.
    slowest = [each for each in profile["slowest"] if each["location"] == "/mixed"]
    assert sleeps.count <= len(slowest) <= sum(ns > 250 * MS for ns in times)
    assert location(profile, "/mixed")["total"] == pytest.approx(
        sum(request["duration_ns"] for request in slowest), abs=TICK
    )
    assert sum(spent(each["causes"], BLOCKED) for each in slowest) >= sleeps.least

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
    """One event loop, where a request is delayed a minute or a second for each one ahead of it."""
    return serve_shared(
        "nginx",
        workers=1,
        http="limit_req_zone $args zone=slow:32k rate=1r/m;"
        "limit_req_zone $args zone=timer:32k rate=1r/s;",
        server=LOCATIONS["nginx"] + "location /waits { limit_req zone=slow burst=99; workload on; }"
        "location /timer { limit_req zone=timer burst=9; empty_gif; }",
    )


@contextlib.contextmanager
def held_by(holder, loop, connection):
    """Holds the loop during a `with` block, in the workload "held" or "spin"."""
    meter = loop.cpu_meter()
    with holding(loop) as await_blocked:
        connection.send("GET", f"/blocks?{holder}=60000")
        await_blocked() if holder == "held" else meter.wait(0.03)
        yield
        if holder == "spin":
            loop.write("release", "")
    assert connection.receive().status == 200
    (loop.directory / "release").unlink(missing_ok=True)


@pytest.mark.parametrize("holder", ["held", "spin"])
def test_requests_behind_a_held_loop_are_ready(loop, holder):
    """One arrives meanwhile on an open connection, one on a new one, and one's timer runs out."""
    with Capture(loop, event="latency") as capture, contextlib.ExitStack() as stack:
        first, early, late = (stack.enter_context(loop.connect()) for _ in range(3))
        wait_for_samplers(loop)
        late.get("/index.html")
        early.get(f"/timer?{holder}")
        early.send("GET", f"/timer?{holder}")
        loop.profiler("top", event="latency", seconds=0.03)  # time for a look
        with held_by(holder, loop, first):
            began = time.monotonic_ns()
            new = stack.enter_context(loop.connect())
            new.send("GET", "/spins?spin=0")
            late.send("GET", "/quick?spin=0")
            sent = time.monotonic_ns()
            hold = watch(loop, lambda: time.sleep(1.4) or 1400 * MS)
            behind_ns = time.monotonic_ns() - sent
        assert [each.receive().status for each in (new, late, early)] == [200] * 3
        first.get("/index.html")  # the others have been logged by now
        span_ns = time.monotonic_ns() - began
    profile = capture.json()
    own = "blocked in a call: lock" if holder == "held" else "on the CPU"
    assert spent(location(profile, "/blocks")["causes"], own) >= hold.least / 2
    for row in (location(profile, name) for name in ("/quick", "/spins")):
        assert 0.9 * behind_ns <= spent(row["causes"], READY) <= row["max_ns"] <= span_ns + TICK
    assert 0 < spent(location(profile, "/timer")["causes"], "limit_req zone=timer") <= 1100 * MS


def test_requests_in_flight_count_and_can_be_listed(loop):
    connections = [loop.connect() for _ in range(40)]
    for connection in connections:
        connection.send("GET", "/waits?spin=00")
    # All but the first wait for longer than the test lasts.
    now = loop.profiler("top", event="latency", seconds=0, format="json").json()
    with Capture(loop, event="latency") as capture:
        time.sleep(0.1)
    profile = capture.json()
    text = loop.profiler("top", event="latency", seconds=0).text
    for connection in connections:
        connection.close()

    row = location(now, "/waits")
    assert row["requests"] == row["in_flight"] == row["samples"] == 39
    assert share(row["causes"], "limit_req zone=slow") >= 0.9
    assert re.search(r"^LOCATION +REQUESTS +P50 AGE +OLDEST +NOW$", text, re.M)

    assert location(profile, "/waits")["in_flight"] == 39
    waiting = [each for each in profile["slowest"] if each["in_flight"]][-1]
    assert waiting["status"] is None and waiting["outside_capture_ns"] > 0
    assert share(waiting["causes"], "limit_req zone=slow") >= 0.9
