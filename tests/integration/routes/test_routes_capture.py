"""/top, /profile, /start, /stop and /status."""

import contextlib
import re
import time
from xml.etree import ElementTree

import pytest

from harness import Capture, parse_collapsed, parse_pprof, wait_for
from harness.contract import BROWSER, answer_after, complaint, content_type, emptied, listed_ids
from harness.contract import running, waiting

CAPTURES_AT_ONCE = 8


@pytest.fixture(scope="module")
def shared(kind, serve_shared):
    """In prefork, each client that waits for a profile holds a child."""
    return serve_shared(kind, workers=CAPTURES_AT_ONCE + 2 if kind == "prefork" else 2)


@pytest.fixture
def server(shared):
    return emptied(shared)


@pytest.mark.parametrize("route, seconds", [("top", 5), ("profile", 10)])
def test_a_capture_has_its_default_length_and_ends_when_the_client_leaves(server, route, seconds):
    began = time.monotonic()
    with waiting(server, route) as (_, entry):
        assert entry["event"] == "cpu"
        assert seconds - (time.monotonic() - began) - 1 <= entry["remaining_seconds"] <= seconds
    with waiting(server, f"{route}?seconds=600"):
        pass
    wait_for(lambda: not running(server), "the capture to end", 10)


def test_top_is_one_screen_of_text(server):
    top = answer_after(server, "top?seconds=600&hz=250", burn=100)
    assert (top.status, content_type(top)) == (200, "text/plain")
    assert "burn" in top.text
    assert len(top.text.splitlines()) <= 50 and max(map(len, top.text.splitlines())) <= 120


def test_profile_lasts_as_long_as_asked(server):
    began = time.monotonic()
    # A worker that wakes after the end is complete if it has used less than a period.
    profile = server.profiler("profile", seconds=0.3, hz=1, format="json").json()
    assert 0.29 <= profile["duration_seconds"] <= time.monotonic() - began
    assert (profile["event"], profile["engine"], profile["unit"]) == ("cpu", "timer", "nanoseconds")
    assert sorted(each["pid"] for each in profile["workers"]) == server.worker_pids()
    assert {each["state"] for each in profile["workers"]} == {"complete"}
    assert {"total", "samples", "lost", "locations", "functions"} <= set(profile)


def test_an_idle_server_says_so(server):
    text = server.profiler("top", seconds=0.2, hz=1).text
    # The profiler's own work is sampled too, about once in a thousand times.
    profile = server.profiler("profiles/latest", format="json").json()
    assert ("No samples" in text) == (profile["total"] == 0) and profile["samples"] <= 1


FORMATS = {
    "pprof": ("application/octet-stream", ".pb.gz", lambda r: parse_pprof(r.body).stacks().names()),
    "text": ("text/plain", ".txt", lambda r: r.text.split()),
    "json": ("application/json", ".json", lambda r: [f["name"] for f in r.json()["functions"]]),
    "collapsed": ("text/plain", "", lambda r: parse_collapsed(r.text).names()),
    "svg": ("image/svg+xml", ".svg", lambda r: ElementTree.fromstring(r.body).itertext()),
    "html": ("text/html", ".html", lambda r: [r.text]),
    "dot": ("text/vnd.graphviz", ".dot", lambda r: [r.text]),
}


def test_every_format_has_its_content_and_headers(server):
    with Capture(server) as capture:
        server.work(burn=100)
    for name, (media_type, suffix, read_names) in FORMATS.items():
        response = server.profiler("stop", format=name)
        headers = response.headers
        assert content_type(response) == media_type
        assert any("burn" in each for each in read_names(response)), name
        assert headers["X-Profiler-Id"] == str(capture.id)
        assert headers["X-Profiler-Workers"] == f"{server.worker_count}/{server.worker_count}"
        assert headers["Cache-Control"] == "no-store"
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers.get_filename().endswith(suffix), name
        if name in ("svg", "html"):
            assert "sandbox allow-scripts" in headers["Content-Security-Policy"]


def test_the_default_format_suits_the_client(server):
    for headers in ({}, {"Accept": "*/*"}):
        assert parse_pprof(server.get("/profiler/profile?seconds=0.01", headers).body).sample_types
    assert content_type(server.get("/profiler/profile?seconds=0.01", BROWSER)) == "text/html"
    asked = server.get("/profiler/profiles/latest?format=json", BROWSER)
    assert content_type(asked) == "application/json"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_start_then_stop(server, method):
    started = server.request(method, "/profiler/start").json()
    assert started["event"] == "cpu" and not started.get("already_running")
    assert 290 <= started["remaining_seconds"] <= 300
    assert started["workers"] == server.worker_count
    assert [each["id"] for each in running(server)] == [started["id"]]

    stopped = server.request(method, "/profiler/stop")
    assert stopped.headers["X-Profiler-Id"] == str(started["id"])
    assert parse_pprof(stopped.body).sample_types[-1] == ("cpu", "nanoseconds")
    assert running(server) == []


def test_the_urls_that_start_gives_work(server):
    started = server.profiler("start")
    paths = re.findall(r'"(?:http://[^/"]+)?(/profiler/[^"]+)"', started.text)
    assert any("/stop" in path for path in paths) and any("/profiles/" in path for path in paths)
    for path in paths:
        assert server.get(path).headers["X-Profiler-Id"] == str(started.json()["id"]), path


def test_a_second_start_joins_or_conflicts(server):
    first = server.profiler("start", hz=50).json()
    again = server.profiler("start", hz=50).json()
    assert (again["id"], again["already_running"]) == (first["id"], True)
    assert "/stop" in complaint(server.profiler("start", expect=None, hz=200), 409)
    assert listed_ids(server) == [first["id"]]


def test_a_capture_stops_by_itself_and_stop_still_returns_it(server):
    started = server.profiler("start", seconds=0.1).json()
    wait_for(lambda: not running(server), "the capture to end")
    time.sleep(0.1)
    profile = server.profiler("stop", format="json").json()
    assert profile["id"] == started["id"]
    assert profile["duration_seconds"] == pytest.approx(0.1, abs=0.05)


def test_a_retried_stop_returns_the_same_profile(server):
    server.profiler("start")
    server.work(burn=30)
    first = server.profiler("stop", format="json").json()
    server.profiler("top", seconds=0.01)
    assert server.profiler("stop", format="json").json() == first


def test_stop_touches_only_what_start_began(kind, serve):
    server = serve(kind, workers=2)
    assert "/start" in complaint(server.profiler("stop", expect=None), 409)
    with waiting(server, "profile?seconds=600") as (_, entry):
        assert "/start" in complaint(server.profiler("stop", expect=None), 409)
        assert [each["id"] for each in running(server)] == [entry["id"]]


@pytest.mark.parametrize("by", ["id", "event"])
def test_stop_chooses_among_several(server, by):
    events = [e["event"] for e in server.profiler("status").json()["events"] if e["available"]]
    cpu, other = (server.profiler("start", event=event).json() for event in events[:2])
    said = complaint(server.profiler("stop", expect=None), 409)
    assert str(cpu["id"]) in said and str(other["id"]) in said
    assert server.profiler("stop", format="json", **{by: cpu[by]}).json()["id"] == cpu["id"]
    assert [each["id"] for each in running(server)] == [other["id"]]
    assert server.profiler("stop", format="json").json()["id"] == other["id"]


def test_a_stop_that_is_refused_or_only_probes_stops_nothing(server):
    started = server.profiler("start").json()
    for query in ("format=sgv", "fromat=svg", "id=one", "event=cup", "group=url"):
        complaint(server.get(f"/profiler/stop?{query}"), 400)
    for query in ("id", "base"):
        complaint(server.get(f"/profiler/stop?{query}={started['id'] + 10**9}"), 404)
    complaint(server.request("DELETE", "/profiler/stop"), 405)
    for method in ("HEAD", "OPTIONS"):
        assert server.request(method, "/profiler/stop").status < 300
    assert [each["id"] for each in running(server)] == [started["id"]]


def test_one_capture_too_many(server):
    with contextlib.ExitStack() as clients:
        for number in range(CAPTURES_AT_ONCE):
            clients.enter_context(waiting(server, f"profile?seconds=600&hz={10 + number}"))
        for route in ("start", "top"):
            response = server.profiler(route, expect=None)
            complaint(response, 429)
            assert 1 <= int(response.headers["Retry-After"]) <= 601
        assert len(running(server)) == CAPTURES_AT_ONCE
        assert server.get("/index.html").status == 200
    wait_for(lambda: not running(server), "the captures to end", 10)
    # A capture keeps its place until every worker has finished its part.
    wait_for(lambda: server.profiler("top", None, seconds=0.01).status == 200, "a free place", 10)


def test_status(server):
    response = server.profiler("status")
    status = response.json()
    assert response.headers["Cache-Control"] == "no-store"
    assert re.match(r"\d+\.\d+", status["version"])
    assert server.pick("nginx", "Apache") in str(status["server"])
    assert sorted(each["pid"] for each in status["workers"]) == server.worker_pids()
    assert status["running"] == []
    assert status["memory"]["used_bytes"] < status["memory"]["limit_bytes"] == 64 << 20
    engines = {
        (e["event"], each["engine"]): each for e in status["events"] for each in e["engines"]
    }
    assert engines["cpu", "timer"]["available"]
    for name, engine in engines.items():
        assert engine["available"] or (engine["reason"] and engine["hint"]), name


def test_each_capture_logs_one_line(server):
    before = len(server.log())
    server.profiler("top", seconds=0.125)
    server.profiler("profiles/latest")
    server.profiler("status")
    lines = [line for line in server.log()[before:].splitlines() if "profiler" in line]
    assert len(lines) == 1, lines
    for pattern in (r"notice\]", r"127\.0\.0\.1", r"\bcpu\b", r"0\.125 ?s|125 ?ms"):
        assert re.search(pattern, lines[0]), lines[0]
