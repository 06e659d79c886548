"""Too many, too slow and too large: each gets a bounded answer. docs/security.md has the limits."""

import contextlib
import re
import select
import socket
import time
from collections import Counter

import pytest
from harness import Capture, each_of, parse_collapsed, wait_for
from harness.contract import FORM, complaint, emptied, running
from harness.processes import read_proc, threads
from harness.server import SANITIZER

CROWD = 100
PLACES = 8
BODY_LIMIT = 4 << 20
BACKLOG_KB = 64 << 10

IMPATIENT = {
    "nginx": "send_timeout 1s; client_body_timeout 1s; listen 127.0.0.1:@SPARE_PORT@ sndbuf=4k;",
    "httpd": "Timeout 1\nRequestReadTimeout body=1\nSendBufferSize 4096",
}

kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    """One worker, with a thread for each of the crowd."""
    return serve_shared(kind, workers=1, threads=CROWD + 20)


@pytest.fixture(scope="module")
def impatient(kind, serve_shared):
    return serve_shared(
        kind,
        workers=1,
        server={"nginx": IMPATIENT["nginx"]},
        http={"httpd": IMPATIENT["httpd"]},
    )


@contextlib.contextmanager
def crowd(server, route):
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(CROWD)]
        with server.frozen(*server.worker_pids()):
            for connection in connections:
                connection.send("GET", f"{server.mount}/{route}")
        yield connections


def answered(connections):
    ready = select.select([each.socket for each in connections], [], [], 0)[0]
    return [each for each in connections if each.socket in ready]


def check_told_to_retry(response):
    complaint(response, 429)
    assert int(response.headers["Retry-After"]) >= 1


def large_capture(server, turns=200):
    with Capture(server) as capture:
        server.work(maze=turns)
    return capture


def test_a_hundred_captures_at_once(server):
    with crowd(emptied(server), "profile?seconds=600") as connections:
        wait_for(lambda: len(answered(connections)) >= CROWD - PLACES, "the refusals")
        assert server.get("/index.html").status == 200
        assert len(running(server)) == PLACES
        for connection in answered(connections):
            check_told_to_retry(connection.receive())
    wait_for(lambda: not running(server), "the captures to end with their clients")


def test_a_hundred_starts_make_one_capture(server):
    with crowd(emptied(server), "start") as connections:
        responses = [each.receive() for each in connections]
    assert Counter(each.status for each in responses) == {200: CROWD}
    assert {each.json()["id"] for each in responses} == {each["id"] for each in running(server)}
    assert [each.json()["already_running"] for each in responses].count(False) == 1


def test_a_hundred_downloads_share_one_thread(server):
    capture = large_capture(emptied(server))
    expected = capture.stacks()
    [pid] = server.worker_pids()
    usual = len(threads(pid))
    with crowd(server, f"profiles/{capture.id}?format=collapsed") as connections:
        assert server.get("/index.html").status == 200
        assert len(threads(pid)) <= usual + 2  # one may be ending as the next begins
        responses = [each.receive() for each in connections]
    served = [each for each in responses if each.status == 200]
    assert len(served) >= 16 and all(parse_collapsed(each.text) == expected for each in served)
    for response in responses:
        if response.status != 200:
            check_told_to_retry(response)


def test_a_hundred_clients_that_leave_give_their_turns_back(server):
    capture = large_capture(emptied(server))
    with crowd(server, f"profiles/{capture.id}?format=svg"):
        pass
    wait_for(lambda: capture.get(expect=None).status == 200, "a turn")
    emptied(server)
    wait_for(lambda: emptied(server) and used_bytes(server) < 200_000, "the memory to come back")


@pytest.fixture
def redirecting(serve):
    """An nginx that sends failed requests to a silent backend, which clears modules' contexts."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        elsewhere = f"""location /slow {{
            proxy_pass http://127.0.0.1:{silent.getsockname()[1]};
            proxy_ignore_client_abort on;
        }}"""
        rules = "post_action /slow; error_page 400 /slow;"
        server = serve("nginx", workers=1, location=rules, server=elsewhere)
        pids = server.worker_pids()
        yield server
        assert [server.work()] == pids


def test_a_request_that_outlives_its_client(redirecting):
    with redirecting.connect() as connection:
        connection.send("GET", "/profiler/profile?seconds=0.5")
        wait_for(lambda: " started: client=" in redirecting.log(), "the capture")
    time.sleep(0.8)
    assert running(redirecting) == []


def test_more_of_a_body_that_was_refused(redirecting):
    with redirecting.connect() as connection:
        connection.send("POST", "/profiler/start", {**FORM, "Transfer-Encoding": "chunked"})
        time.sleep(0.1)
        connection.socket.sendall(b"not a chunk\r\n")
        wait_for(lambda: "invalid chunked body" in redirecting.log(), "the refusal")
        connection.socket.sendall(b"more\r\n")
        assert running(redirecting) == []


def used_bytes(server):
    return server.profiler("status").json()["memory"]["used_bytes"]


def slow_reader(server, path):
    connection = server.connect(port=server.pick(server.spare_port, server.port))
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.send("GET", path)
    wait_for(lambda: answered([connection]), "the answer to begin")
    return connection


def test_the_servers_timeout_ends_a_reader_that_stalls(impatient):
    capture = large_capture(impatient, 800)
    path = f"/profiler/profiles/{capture.id}?format=collapsed"
    size = len(impatient.get(path).body)
    assert size > 100_000, "it could fit in the window that a new connection offers"
    before = used_bytes(impatient)
    with slow_reader(impatient, path) as connection:
        wait_for(lambda: emptied(impatient) and used_bytes(impatient) < before, "its memory")
        time.sleep(2)
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        received = 0
        with contextlib.suppress(ConnectionResetError):
            while data := connection.socket.recv(1 << 20):
                received += len(data)
    assert 0 < received < size


def test_the_servers_timeout_ends_a_body_that_stalls(impatient):
    with emptied(impatient).connect() as connection:
        connection.send("POST", "/profiler/start", {**FORM, "Content-Length": "99"}, b"seconds=9")
        assert connection.socket.recv(12) in (b"", b"HTTP/1.1 408")
    assert running(impatient) == []


def kilobytes(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", read_proc(pid, "status"))[1])


def check_backlog_is_bounded(server, stall, path, last_bytes=b""):
    """`stall` makes a connection tie up several MB. Well before 32, some are refused."""
    [pid] = server.worker_pids()
    before = kilobytes(pid, "RssAnon")
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(32)]
        for connection in connections:
            stall(connection)
        assert server.profiler("status") and server.get("/index.html").status == 200
        if not SANITIZER:  # which keeps what is freed
            assert kilobytes(pid, "RssAnon") - before < 1.5 * BACKLOG_KB
        responses = (each.exchange(last_bytes) for each in reversed(connections))
        check_told_to_retry(next(each for each in responses if each.status == 429))
    wait_for(lambda: server.get(path).status == 200, "the backlog to clear")


def test_readers_that_stall_tie_up_bounded_memory(server):
    capture = emptied(server).profiler("start", event="alloc", interval="1m").json()["id"]
    server.work(quick_maze=1650)
    path = f"/profiler/profiles/{capture}?format=raw"
    # More than a socket takes, and less than is kept compressed.
    assert 6 << 20 < len(server.profiler("stop", format="raw").body) < 8 << 20

    def stall(connection):
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.send("GET", path)
        connection.socket.recv(1, socket.MSG_PEEK)

    check_backlog_is_bounded(server, stall, path)


def test_senders_that_stall_tie_up_bounded_memory(server):
    def stall(connection):
        headers = {"Content-Length": str(BODY_LIMIT)}
        connection.send("POST", "/profiler/pprof/symbol", headers, b"+" * (BODY_LIMIT - 1))

    path = f"/profiler/profiles/{large_capture(emptied(server)).id}"
    check_backlog_is_bounded(server, stall, path, last_bytes=b"+")


LONG = "a" * 7000
HUGE = BODY_LIMIT - 100
OVERSIZED = {
    "route": ("GET", LONG[:200] + f"/{LONG[:200]}" * 15, {}, None),
    "id": ("GET", "profiles/" + "9" * 200, {}, None),
    "name": ("GET", f"profile?{LONG}=1", {}, None),
    "value": ("GET", f"profile?seconds={'9' * 7000}", {}, None),
    "host": ("GET", "status", {"Host": LONG[:250]}, None),
    "form name": ("POST", "profile", FORM, b"a" * HUGE),
    "form value": ("POST", "profile", FORM, b"event=" + b"%ff" * (HUGE // 3)),
    "form repeats": ("POST", "profile", FORM, b"focus=a&" * (HUGE // 8) + b"x"),
    "form list": ("POST", "profile", FORM, b"group=" + b"pid," * (HUGE // 4) + b"x"),
    "symbols": ("POST", "pprof/symbol", {}, b"0x" + b"f" * HUGE),
}


def test_oversized_input_gets_a_short_answer(server):
    emptied(server)
    for name, (method, route, headers, body) in OVERSIZED.items():
        response = server.request(method, f"/profiler/{route}", headers, body)
        assert response.status in (400, 403, 404), name
        assert len(complaint(response, response.status)) < 2000, name
    assert running(server) == []


def test_the_largest_symbol_request_is_bounded(server):
    [pid] = server.worker_pids()
    before = kilobytes(pid, "VmHWM")
    body = "+".join(f"0x{address:x}" for address in range(0x100000, 0x100000 + HUGE // 9))
    response = server.request("POST", "/profiler/pprof/symbol", {}, body.encode())
    assert response.status in (200, 400, 413)
    assert len(response.body) < 8 * BODY_LIMIT
    assert kilobytes(pid, "VmHWM") - before < 128 * 1024
