"""Parameters as people type them, and as they mistype them."""

import time

import pytest

from harness.contract import FORM, complaint, content_type, emptied, listed_ids, running

BODY_LIMIT = 4 * 1024 * 1024

DURATIONS = {
    "seconds=30": 30,
    "seconds=30.5": 30.5,
    "seconds=030": 30,
    "duration=30": 30,
    "seconds=45000ms": 45,
    "seconds=90s": 90,
    "seconds=90sec": 90,
    "seconds=90seconds": 90,
    "duration=5m": 300,
    "duration=5min": 300,
    "duration=5mins": 300,
    "duration=5minutes": 300,
    "duration=1.5m": 90,
    "duration=.5h": 1800,
    "duration=1h": 3600,
    "DURATION=2M": 120,
    "duration=2+mins": 120,
    "duration=2%20min": 120,
    "seconds=%33%30": 30,
    "&seconds=30&": 30,
}

# The query, and what the answer must mention: the mistake, and what is accepted.
MISTAKES = {
    "secnds=5": ["secnds", "seconds"],
    "second=5": ["second", "seconds"],
    "seconds": ["seconds"],
    "seconds=": ["seconds"],
    "seconds=ten": ["ten", "seconds"],
    "seconds=-1": ["-1"],
    "seconds=0": ["seconds"],
    "seconds=0,5": ["0,5"],
    "seconds=5x": ["5x"],
    "seconds=1.2.3": ["1.2.3"],
    "seconds=nan": ["nan"],
    "seconds=inf": ["inf"],
    "seconds=0x10": ["0x10"],
    "seconds=2h": ["duration"],
    "seconds=" + "9" * 40: ["seconds"],
    "seconds=5%000": ["seconds"],
    "seconds=5?hz=50": ["seconds"],
    "seconds=5;hz=50": ["seconds"],
    "seconds=5&amp;hz=50": ["amp;hz"],
    "seconds=5&seconds=6": ["seconds"],
    "seconds=5&duration=6": ["seconds"],
    "seconds=%E2%80%9C5%E2%80%9D": ["seconds"],
    "seconds=%ff": ["seconds"],
    "hz=0": ["hz", "1000"],
    "hz=1001": ["hz", "1000"],
    "hz=99.5": ["99.5"],
    "hz=4294967396": ["hz", "1000"],
    "event=cup": ["cup", "cpu", "heap"],
    "engine=perf": ["perf", "timer"],
    "engine=jemalloc": ["jemalloc", "timer"],
    "interval=1000": ["interval", "hz"],
    "event=heap&interval=0.5": ["interval", "whole", "512k"],
    "event=heap&hz=50": ["hz", "interval"],
}
VIEW_MISTAKES = {
    "format=sgv": ["sgv", "svg", "pprof", "collapsed"],
    "fromat=svg": ["fromat", "format"],
    "format=svg&output=text": ["format"],
    "group=url": ["url", "location", "pid"],
    "pid=me": ["pid", "me"],
    "base=yesterday": ["base", "yesterday"],
    "value=cuont": ["cuont", "count"],
    "reverse=maybe": ["reverse", "maybe"],
}


def check_started(server, send, seconds):
    emptied(server)
    began = time.monotonic()
    response = send()
    assert response.status == 200, response.body
    shortest = seconds - (time.monotonic() - began) - 1
    assert shortest <= response.json()["remaining_seconds"] <= seconds + 0.5


def test_durations(server):
    for query, seconds in DURATIONS.items():
        print(query)
        check_started(server, lambda: server.get(f"/profiler/start?{query}"), seconds)


@pytest.mark.parametrize(
    "path",
    [
        "profile?seconds=10ms&format=json",
        "PROFILE?Seconds=10MS&FORMAT=Json&Event=CPU&Engine=Timer",
        "profile/?duration=0.01&output=json",
        "/profile//?seconds=0.01&&format=json",
        "profile?seconds=0.01&%66ormat=%6Ason&hz=1000",
    ],
)
def test_case_aliases_and_slashes(server, path):
    assert server.get(f"/profiler/{path}").json()["event"] == "cpu"


@pytest.mark.parametrize("route", ["start", "profile"])
def test_a_mistake_is_named_and_leaves_a_running_capture_alone(server, route):
    started = emptied(server).profiler("start").json()["id"]
    mistakes = MISTAKES | (VIEW_MISTAKES if route == "profile" else {})
    for query, words in mistakes.items():
        print(query)
        said = complaint(server.get(f"/profiler/{route}?{query}"), 400).lower()
        assert [word for word in words if word not in said] == [], said
    assert listed_ids(server) == [each["id"] for each in running(server)] == [started]


def test_a_parameter_of_another_route_is_not_ignored(server):
    emptied(server).profiler("start")
    for path in ("stop?hz=50", "profiles/latest?seconds=5", "status?event=cpu"):
        name = path.split("?")[1].split("=")[0]
        assert name in complaint(server.get(f"/profiler/{path}"), 400)


@pytest.mark.parametrize(
    "headers, body",
    [
        (FORM, b"seconds=42"),
        (FORM, b"hz=50&seconds=42\r\n"),
        (FORM, [b"seco", b"nds=4", b"2"]),
        (FORM, b"seconds=42" + b"\n" * 100_000),
        (FORM, [b"seconds=42"] + [b"\n" * 500_000] * 4),
        ({"Content-Type": "Application/X-WWW-Form-Urlencoded; charset=UTF-8"}, b"seconds=42"),
        ({**FORM, "Expect": "100-continue"}, b"seconds=42"),
    ],
    ids=["plain", "from-a-file", "chunked", "long", "long-chunked", "charset", "expect"],
)
def test_a_form_body(server, headers, body):
    check_started(server, lambda: server.request("POST", "/profiler/start", headers, body), 42)


def test_query_and_body_add_up(server):
    response = server.request("POST", "/profiler/profile?seconds=0.01", FORM, b"format=svg")
    assert content_type(response) == "image/svg+xml"


def test_a_body_is_never_silently_ignored(server):
    emptied(server)
    assert "secnds" in complaint(server.request("POST", "/profiler/start", FORM, b"secnds=5"), 400)
    for headers in (FORM, {"Content-Type": "application/json"}):
        complaint(server.request("POST", "/profiler/start", headers, b'{"seconds": 5}'), 400)
    assert listed_ids(server) == []


@pytest.mark.parametrize("chunked", [False, True], ids=["declared", "chunked"])
def test_a_body_over_the_limit(server, chunked):
    emptied(server)
    request = b"POST /profiler/start HTTP/1.1\r\nHost: localhost\r\n"
    size = BODY_LIMIT + 1
    if chunked:
        request += b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (size, b"&" * size)
    else:
        request += b"Content-Length: %d\r\n\r\n%s" % (size, b"&" * size)
    with server.connect() as connection:
        assert "4 MiB" in complaint(connection.exchange(request), 413)
    assert listed_ids(server) == []


def test_a_body_at_the_limit(server):
    body = b"seconds=42".ljust(BODY_LIMIT, b"\n")
    check_started(server, lambda: server.request("POST", "/profiler/start", FORM, body), 42)


def test_a_client_that_leaves_in_mid_body_starts_nothing(server):
    emptied(server)
    with server.connect() as connection:
        connection.send("POST", "/profiler/start", {**FORM, "Content-Length": "11"}, b"seconds=1")
    time.sleep(0.1)
    assert listed_ids(server) == []
