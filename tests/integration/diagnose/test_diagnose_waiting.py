"""The rules about what requests wait for: each is planted, found first, mended and gone."""

import contextlib
import re
import socket
import threading
import time

import pytest
from harness import Clients, wait_for, wrk
from harness.client import LOOPBACK
from harness.diagnosis import Diagnosis, seconds_to_use
from harness.latency import Backend, Backends, await_state

BOTH = pytest.mark.parametrize("name", ["nginx", "event"])
PROXY = {"httpd": ["proxy", "proxy_http"]}


class Delayed(Backend):
    def do_GET(self):
        time.sleep(self.server.delay)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@pytest.fixture
def backend():
    with Backends((LOOPBACK, 0), Delayed) as started:
        started.delay, started.address = 0.6, "%s:%d" % started.server_address
        threading.Thread(target=started.serve_forever, args=[0.02]).start()
        yield started
        started.shutdown()


def proxied(address, nginx="", httpd=""):
    return {
        "nginx": f"location /api/ {{ proxy_pass http://{address}/; {nginx} }}",
        "httpd": f"<Location /api/>\nProxyPass http://{address}/ {httpd}\n</Location>",
    }


@contextlib.contextmanager
def waiting(server, path, count, headers=None):
    """Sends that many requests, and reads no answer."""
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(count)]
        for each in connections:
            each.send("GET", path, headers)
        yield connections
        for each in connections:
            each.socket.shutdown(socket.SHUT_RDWR)


def test_a_blocking_call_in_the_loop(serve):
    script = """local ffi = require "ffi"
ffi.cdef "int usleep(int);"
local function pause() ffi.C.usleep(20000) end
return {blocking = function() pause() end, yielding = function() ngx.sleep(0.02) end}
"""
    lines = "location /nap { content_by_lua_block { require('nap').%s() } }"
    server = serve(
        "nginx",
        lua=True,
        workers=1,
        http='lua_package_path "@DIR@/?.lua;;";',
        server=lines % "blocking",
        files={"nap.lua": script},
    )
    with Clients(server, "/nap", count=3):
        diagnosis = Diagnosis(server, seconds=1.5)
    finding = diagnosis.first("blocking-call")
    assert re.search(r"sleep.* from .*nap.lua:\d.* in /nap \(server.conf:\d+\)", finding["summary"])
    assert "ngx.sleep" in finding["advice"]
    assert "nap.lua:3" in diagnosis.evidence(finding)

    server.reload(server=lines % "yielding")
    with Clients(server, "/nap", count=3):
        assert Diagnosis(server).rules() == []


@BOTH
def test_a_slow_upstream(name, serve, backend):
    """The rule needs ten slow requests, so one pause of the machine cannot make nine clients'."""
    server = serve(name, server=proxied(backend.address), modules=PROXY, workers=1)
    with Clients(server, "/api/", count=9):
        diagnosis = Diagnosis(server, seconds=2.2)
        backend.delay = 0.05
    finding = diagnosis.first("slow-upstream")
    assert f"answer from upstream {backend.address} in /api/ (" in finding["summary"]
    assert finding["amount"]["share"] > 0.6
    assert f"upstream {backend.address}, first byte" in diagnosis.evidence(finding)

    with Clients(server, "/api/", count=9):
        Diagnosis(server, seconds=1.3).assert_gone("slow-upstream")


def test_a_few_requests_that_time_out_are_found(serve, peers):
    lines = proxied(peers["SILENT"], "proxy_read_timeout 1200ms;")
    server = serve("nginx", server=lines, workers=1)
    with waiting(server, "/api/", 6):
        finding = Diagnosis(server, seconds=2).first("slow-upstream")
    assert finding["summary"].endswith("and some fail.")


@BOTH
def test_long_polls_and_websockets_are_no_finding(name, serve, peers):
    upgrade = "proxy_http_version 1.1; proxy_set_header Upgrade echo;"
    silent = socket.create_server((LOOPBACK, 0))  # closing it ends the polls
    lines = proxied("%s:%d" % silent.getsockname())
    lines["nginx"] += f"location /upgrade {{ {upgrade} proxy_pass http://{peers['BACKEND']}; }}"
    lines["httpd"] += f"\nProxyPass /upgrade http://{peers['BACKEND']}/upgrade upgrade=echo"
    server = serve(name, server=lines, modules=PROXY, workers=1, threads=32)
    headers = {"Upgrade": "echo", "Connection": "Upgrade"}
    with silent, waiting(server, "/upgrade", 12, headers), waiting(server, "/api/", 12):
        await_state(server, "first byte")
        diagnosis = Diagnosis(server)
    assert diagnosis.rules() == [], diagnosis
    assert any("In /api/," in note and "long polls" in note for note in diagnosis.json["notes"])


def test_a_new_upstream_connection_for_each_request_in_nginx(serve):
    address = f"{LOOPBACK}:{serve('nginx', workers=1).port}"
    # This also holds for nginx 1.29.7 and later, where keepalive is the default.
    closing = proxied(address, "proxy_set_header Connection close;")
    server = serve("nginx", server=closing, workers=1)
    with wrk(server, "/api/index.html", connections=4):
        finding = Diagnosis(server, seconds_to_use(server, 0.6)).first("upstream-connections")
    assert finding["where"]["location"] == "/api/" and "keepalive" in finding["advice"]

    server.reload(
        server=proxied("kept", "proxy_http_version 1.1; proxy_set_header Connection '';"),
        http=f"upstream kept {{ server {address}; keepalive 16; }}",
    )
    with wrk(server, "/api/index.html", connections=4):
        assert Diagnosis(server, seconds_to_use(server, 0.4)).rules() == []


def test_a_new_upstream_connection_for_each_request_in_httpd(serve):
    """httpd shows only what opening them costs, so the upstream makes each handshake last."""
    slow = "ssl_session_tickets off; ssl_certificate_by_lua_block { ngx.sleep(0.1) }"
    upstream = serve("nginx", workers=1, tls=True, lua=True, server=slow)

    def diagnosed(option):
        lines = "SSLProxyEngine On\nSSLProxyCheckPeerName Off\n"
        lines += f"<Location /api/>\nProxyPass {upstream.url('/', tls=True)} {option}\n</Location>"
        server = serve("event", server=lines, modules=[*PROXY["httpd"], "ssl"], workers=1)
        began = time.monotonic()
        # More clients would queue for a busy CPU, and the rule leaves out requests of 500 ms.
        with Clients(server, "/api/index.html", count=4, pause=0.01) as clients:
            wait_for(lambda: clients.requests >= 16, "the load to settle")
            # The rule needs 50 requests, and at this pace that is time for 112.
            return Diagnosis(server, round(max(1, 7 * (time.monotonic() - began)), 3))

    finding = diagnosed("disablereuse=On").first("upstream-connections", beside="tls-handshakes")
    assert finding["where"]["location"] == "/api/" and "disablereuse" in finding["advice"]
    assert diagnosed("").rules() == []


def test_limit_req_delays(serve):
    zone = "limit_req_zone all zone=login:1m rate=40r/s;"
    lines = "location /login { limit_req zone=login burst=100000 %s; empty_gif; }"
    server = serve("nginx", http=zone, server=lines % "", workers=1)
    with Clients(server, "/login", count=8, pause=0.05):
        diagnosis = Diagnosis(server)
    finding = diagnosis.first("limit-req")
    assert "limit_req zone=login in /login (" in finding["summary"]
    assert "nodelay" in finding["advice"] and "zone=login" in diagnosis.evidence(finding)

    server.reload(server=lines % "nodelay")
    with Clients(server, "/login", count=8, pause=0.05):
        assert Diagnosis(server).rules() == []


def test_a_full_thread_pool(serve):
    script = """local ffi = require "ffi"
ffi.cdef "int usleep(int);"
return {work = function() ffi.C.usleep(30000) end}
"""
    server = serve(
        "nginx",
        lua=True,
        workers=1,
        main="thread_pool disk threads=1;",
        http='lua_package_path "@DIR@/?.lua;;";',
        server="""location /job {
            content_by_lua_block { assert(ngx.run_worker_thread("disk", "job", "work")) } }""",
        files={"job.lua": script},
    )
    with Clients(server, "/job", count=6):
        finding = Diagnosis(server).first("thread-pool")
    assert "thread pool disk in /job (" in finding["summary"] and "threads=" in finding["advice"]

    server.reload(main="thread_pool disk threads=8;")
    with Clients(server, "/job", count=6):
        assert Diagnosis(server).rules() == []


@pytest.mark.parametrize(
    "name, few, enough",
    [
        ("prefork", {"workers": 5}, {"workers": 16}),
        ("event", {"workers": 1, "threads": 5}, {"workers": 1, "threads": 24}),
    ],
)
def test_too_few_threads_in_httpd(name, few, enough, serve):
    """The rule needs 20 requests that queued. Beside the diagnosis, four threads end 60."""
    server = serve(name, **few)
    server.expect_log("MaxRequestWorkers")
    with Clients(server, "/work?sleep=100", count=10, keep_alive=False):
        finding = Diagnosis(server, seconds=1.5).first("thread-pool")
    assert "MaxRequestWorkers" in finding["advice"]

    server = serve(name, **enough)
    with Clients(server, "/work?sleep=100", count=10, keep_alive=False):
        assert Diagnosis(server).rules() == []
