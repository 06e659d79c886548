"""nginx's labels are read from each sample's stack. Here the function tells the true location."""

import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Capture, h2load
from harness.features import has_http3, stream_modules

TICK = {"hz": 1000}

MIXED = """
location /burn { workload on; }
location /delayed { limit_req zone=slow burst=100; workload on; }
location /guarded { auth_request /auth; workload on; }
location = /auth { proxy_pass http://127.0.0.1:@PORT@/index.html; }
"""
TRUTH = {
    "workload_burn": ("/burn", "burn=4"),
    "workload_hidden": ("/delayed", "hidden=4"),
    "workload_steps": ("/guarded", "steps=2000000"),
}

RESUMED = """
location /semaphore {
    content_by_lua_block { WAITERS = WAITERS + 1; SEMAPHORE:wait(60); sine() }
}
location /post {
    content_by_lua_block {
        while WAITERS == 0 do ngx.sleep(0.001) end
        WAITERS = WAITERS - 1; SEMAPHORE:post(); ngx.say("posted")
    }
}
location /resolver {
    resolver 127.0.0.1:@SPARE_PORT@ ipv6=off;
    content_by_lua_block { ngx.socket.udp():setpeername(ngx.var.request_id .. ".test", 9); sine() }
}
location /sleep { content_by_lua_block { ngx.sleep(0.002); sine() } }
"""
LUA = """
init_by_lua_block {
    SEMAPHORE, WAITERS = require("ngx.semaphore").new(), 0
    local ffi = require "ffi"
    ffi.cdef "double j0(double);"
    function sine() for i = 1, 1000000 do ffi.C.j0(i) end end
}
"""


def locations(capture, function):
    return set(capture.by("location", focus=function))


def shares(capture, **view):
    groups = capture.by("location", **view)
    totals = {name: stacks.sampled().total() for name, stacks in groups.items()}
    return {name: each / sum(totals.values()) for name, each in totals.items()}


@pytest.mark.parametrize("events", ["", "accept_mutex on; accept_mutex_delay 1ms;"])
@pytest.mark.parametrize("protocol", ["http1", "tls", "http2"])
def test_interleaved_requests_each_have_their_own_location(serve, protocol, events):
    zone = "limit_req_zone $server_port zone=slow:1m rate=100r/s;"
    server = serve("nginx", http2=True, server=MIXED, http=zone, events=events)
    urls = [server.url(f"{path}?{query}", protocol != "http1") for path, query in TRUTH.values()]
    with Capture(server, **TICK) as capture:
        # Each connection asks for all three in turn, and in HTTP/2 for several at once.
        command = ["h2load", "-n120", "-c4", "-m6" if protocol == "http2" else "--h1", *urls]
        assert b"120 2xx" in subprocess.check_output(command, timeout=120)
    for function, (location, _) in TRUTH.items():
        assert locations(capture, function) == {location}


def answer_names(dns):
    """Every name is 127.0.0.1, until an empty datagram."""
    while (received := dns.recvfrom(512))[0]:
        query, peer = received
        head = query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0)
        record = struct.pack(">3HIH4B", 0xC00C, 1, 1, 1, 4, 127, 0, 0, 1)
        dns.sendto(head + query[12:] + record, peer)


@pytest.fixture(scope="module")
def lua(serve_shared):
    return serve_shared("nginx", workers=1, lua=True, http2=True, server=RESUMED, http=LUA)


@pytest.mark.parametrize("http2", [False, True])
@pytest.mark.parametrize("location", ["/semaphore", "/resolver", "/sleep"])
def test_lua_resumes_under_its_location(lua, location, http2):
    with socket.socket(type=socket.SOCK_DGRAM) as dns, ThreadPoolExecutor(2) as pool:
        dns.settimeout(60)
        dns.bind(("127.0.0.1", lua.spare_port))
        pool.submit(answer_names, dns)
        with Capture(lua, **TICK) as capture:
            load = pool.submit(h2load, lua, location, 6, http2=http2)
            for _ in range(6 * (location == "/semaphore")):
                assert lua.get("/post").status == 200
            load.result()
        dns.sendto(b"", dns.getsockname())
    assert locations(capture, "j0") == {location}


def echo(backend):
    while (received := backend.recvfrom(64))[0]:
        backend.sendto(*received)


def test_udp_is_charged_to_its_server_and_never_to_an_http_location(serve):
    with socket.socket(type=socket.SOCK_DGRAM) as backend:
        backend.settimeout(60)
        backend.bind(("127.0.0.1", 0))
        echoing = threading.Thread(target=echo, args=[backend], daemon=True)
        echoing.start()
        stream = f"""stream {{ server {{
            listen 127.0.0.1:@SPARE_PORT@ udp;
            proxy_pass 127.0.0.1:{backend.getsockname()[1]};
            proxy_responses 1;
        }} }}"""
        health = "location = /health { return 204; } location = /ok { return 200; }"
        server = serve("nginx", workers=1, main=stream, modules=stream_modules(), server=health)
        with Capture(server, **TICK) as capture:
            for i in range(30000):
                with socket.socket(type=socket.SOCK_DGRAM) as client:
                    client.settimeout(60)
                    client.sendto(b"ping", ("127.0.0.1", server.spare_port))
                    # By count, since a rate would give HTTP a larger share on a slower machine.
                    if i % 100 == 50:
                        assert server.get("/ok", {"Connection": "close"}).status == 200
                    assert client.recv(64) == b"ping"
                if i % 200 == 0:
                    assert server.get("/health").status == 204
        backend.sendto(b"", backend.getsockname())
        echoing.join()
    label = f"stream 127.0.0.1:{server.spare_port}"
    for function in ("ngx_event_recvmsg", "ngx_udp_"):
        assert locations(capture, function) == {label}
    # Closing the backend's socket takes an eighth, and no connection on that stack has a label.
    assert shares(capture, ignore="ngx_close_connection")[label] > 0.85
    (row,) = (each for each in capture.json()["locations"] if each["location"] == label)
    assert row["requests"] == 30000


def test_http3_is_charged_to_its_requests(serve):
    if not has_http3():
        pytest.skip("this nginx has no HTTP/3")
    lines = "listen 127.0.0.1:@TLS_PORT@ quic; location /small { return 200; } location /text {}"
    server = serve("nginx", tls=True, workers=1, server=lines)
    command = ["gtlsclient", "--quiet", "--exit-on-all-streams-close"]
    for location, path, streams in (("/small", "/small", 20000), ("/text", "/text.txt", 300)):
        target = ["127.0.0.1", str(server.tls_port), f"https://localhost{path}"]
        with Capture(server, **TICK) as capture:
            while capture.stacks().total() < 2e9:
                subprocess.run([*command, f"--nstreams={streams}", *target], check=True, timeout=60)
        assert shares(capture).get("[none]", 0) < 0.1 and shares(capture)[location] > 0.8
