"""What nginx's requests wait for. Each cause has a location, and many share one capture."""

import contextlib
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import h2load, php
from harness.client import LOOPBACK
from harness.features import has_http3
from harness.latency import (
    Cause,
    Planted,
    await_ends,
    await_state,
    check_cause,
    check_percentiles,
    filled,
    halt_in_body,
    halt_in_header,
    in_flight,
    latency,
    never_read,
    post_much,
)

LATE = "upstream BACKEND;first byte;new connection"
FILES = {
    "htdocs/late.php": "<?php sleep(2); echo 'ok';",
    "htdocs/page.shtml": '<!--# include virtual="/now" --><!--# include virtual="/inner" -->',
}
HTTP = """
upstream kept { server BACKEND; keepalive 1; }
proxy_cache_path @DIR@/cache keys_zone=pages:1m;
limit_req_zone all zone=login:1m rate=30r/m;
limit_req_zone all zone=never:1m rate=30r/m;
"""
CACHE = "proxy_cache pages; proxy_cache_key a; proxy_cache_lock on; proxy_cache_lock_timeout 2s;"
CACHE += " proxy_cache_lock_age 60s;"
KEPT = "proxy_http_version 1.1; proxy_set_header Connection '';"
SERVER = f"""
proxy_connect_timeout 2s; proxy_send_timeout 2s;
resolver DNS; resolver_timeout 2s;
location /now {{ return 200; }}
location /inner {{ proxy_pass http://BACKEND/late; }}
location /warm {{ {KEPT} proxy_pass http://kept/; }}
location /holder {{ {CACHE} proxy_pass http://SILENT; }}
location /large {{ }}
"""
CAUSES = {
    "/header": Cause("return 200;", "reading the request header", client=halt_in_header),
    "/upload": Cause(
        "proxy_method GET; proxy_pass_request_body off; proxy_pass http://BACKEND/;",
        "reading the request body",
        client=halt_in_body,
    ),
    "/streamed": Cause(
        "proxy_request_buffering off; proxy_read_timeout 1ms; proxy_pass http://SILENT;",
        "reading the request body",
        504,
        halt_in_body,
    ),
    "/resolve": Cause("set $a a.test; proxy_pass http://$a;", "upstream;resolving", 502),
    "/connect": Cause("proxy_pass http://FULL;", "upstream FULL;connecting", 504),
    "/tls": Cause("proxy_pass https://SILENT;", "upstream SILENT;TLS handshake", 504),
    "/send": Cause(
        "client_body_buffer_size 1m; proxy_pass http://unix:@DIR@/deaf.sock;",
        r"upstream unix:\S+/deaf.sock;sending the request",
        504,
        post_much,
    ),
    "/late": Cause("proxy_pass http://BACKEND;", LATE),
    "/failing": Cause(
        "error_page 504 /now; proxy_read_timeout 2s; proxy_pass http://SILENT;",
        "upstream SILENT;first byte;new connection",
        504,
    ),
    "/followed": Cause("post_action /now; proxy_pass http://BACKEND/late;", LATE),
    "/kept": Cause(
        f"{KEPT} proxy_pass http://kept/late;", "upstream BACKEND;first byte;kept alive"
    ),
    "/halting": Cause("proxy_pass http://BACKEND;", "upstream BACKEND;body"),
    "/unbuffered": Cause(
        "proxy_buffering off; proxy_pass http://BACKEND/halting;", "upstream BACKEND;body"
    ),
    "/php": Cause(
        "fastcgi_pass unix:@DIR@/fpm.sock; fastcgi_param REQUEST_METHOD GET;"
        "fastcgi_param SCRIPT_FILENAME @DIR@/htdocs/late.php;",
        r"upstream unix:\S+/fpm.sock;first byte;new connection",
    ),
    **{
        f"/{module}": Cause(
            f"set $memcached_key a; {module}_read_timeout 2s; {module}_pass SILENT;",
            "upstream SILENT;first byte;new connection",
            504,
        )
        for module in ("grpc", "uwsgi", "scgi", "memcached")
    },
    "/auth": Cause(
        "auth_request /inner; alias @DIR@/htdocs/text.txt;", f"auth_request /inner;{LATE}"
    ),
    "/page.shtml": Cause("ssi on;", f"subrequest /inner;{LATE}"),
    "/locked": Cause(f"{CACHE} proxy_pass http://BACKEND;", "cache lock pages"),
    "/login": Cause(
        "limit_req zone=never burst=9 nodelay; limit_req zone=login burst=9; empty_gif;",
        "limit_req zone=login",
    ),
    "/file": Cause("alias @DIR@/htdocs/large;", "sending to the client", None, never_read),
    "/relayed": Cause(
        "proxy_max_temp_file_size 0; proxy_pass http://127.0.0.1:@PORT@/large;",
        "sending to the client",
        None,
        never_read,
    ),
    "/text.txt": Cause("limit_rate 22k;", "sending to the client;limit_rate"),
}

WAITS = """\
local M = {}
local function connect(address)
    local socket = ngx.socket.tcp()
    local host, port = address:match("(.*):(.*)")
    socket:settimeout(2000)
    local _, failure = socket:connect(host, tonumber(port)) -- connect
    return socket, failure
end
function M.sleep()
    ngx.sleep(2) -- sleep
end
function M.connect(address)
    assert(select(2, connect(address)))
end
function M.park(address)
    assert(connect(address):setkeepalive())
end
function M.receive(address, reused)
    local socket = connect(address)
    assert(socket:getreusedtimes() == reused)
    socket:receive() -- receive
end
function M.handshake(address)
    connect(address):sslhandshake()
end
function M.udp(address)
    local socket = ngx.socket.udp()
    local host, port = address:match("(.*):(.*)")
    socket:settimeout(2000)
    assert(socket:setpeername(host, tonumber(port)))
    socket:receive() -- udp
end
function M.semaphore()
    require("ngx.semaphore").new():wait(2) -- semaphore
end
function M.threads()
    local slow = ngx.thread.spawn(M.sleep)
    ngx.thread.wait(ngx.thread.spawn(function() ngx.sleep(0.001) end))
    ngx.thread.wait(slow)
end
function M.block()
    local ffi = require "ffi"
    pcall(ffi.cdef, "int usleep(int);")
    ffi.C.usleep(2000000)
end
return M
"""


def lua(code, phase="content"):
    return f'{phase}_by_lua_block {{ local waits = require "waits"; {code} }}'


def at(function, mark):
    """An expression for the frame of `function` that begins above the line with `mark`."""
    lines = WAITS.splitlines()
    [marked] = [n for n, line in enumerate(lines) if line.endswith(f"-- {mark}")]
    first = max(n for n in range(marked) if "function" in lines[n]) + 1
    return rf"(.*;)?{function} \(\S*waits.lua:{first}\)"


SLEEP = "ngx.sleep;" + at("M.sleep", "sleep")
RECEIVE = at("M.receive", "receive")
SCRIPT_FILES = {
    "waits.lua": WAITS,
    "waits.js": """export default {
        timer(r) { setTimeout(() => r.return(200), 2000) },
        ask(r) { r.subrequest("/inner").then(reply => r.return(reply.status)) },
    }""",
}
SCRIPT_CAUSES = {
    "/sleep": Cause(lua("waits.sleep()"), SLEEP),
    "/access": Cause(lua("waits.sleep()", "access") + "empty_gif;", SLEEP),
    "/after": Cause(lua("ngx.sleep(0.001)", "access") + "proxy_pass http://BACKEND/late;", LATE),
    "/threads": Cause(lua("waits.threads()"), SLEEP),
    "/wrapped": Cause(lua("coroutine.wrap(waits.sleep)()"), SLEEP),
    "/receive": Cause(lua('waits.receive("SILENT", 0)'), f"cosocket SILENT;{RECEIVE}"),
    "/pooled": Cause(lua('waits.receive("BACKEND", 1)'), f"cosocket BACKEND;{RECEIVE}"),
    "/connect": Cause(
        lua('waits.connect("FULL")'), "cosocket FULL;connecting;" + at("connect", "connect")
    ),
    "/resolve": Cause(
        lua('waits.connect("a.test:1")'), "cosocket;resolving;" + at("connect", "connect")
    ),
    "/tls": Cause(
        lua('waits.handshake("SILENT")'), "cosocket SILENT;TLS handshake;.*M.handshake.*"
    ),
    "/udp": Cause(lua('waits.udp("DNS")'), "cosocket DNS;" + at("M.udp", "udp")),
    "/semaphore": Cause(
        lua("waits.semaphore()"), "semaphore;" + at("M.semaphore", "semaphore") + ";.*"
    ),
    "/body": Cause(
        lua("ngx.req.read_body()"), "reading the request body;content_by_lua.*", client=halt_in_body
    ),
    "/socket": Cause(
        lua("ngx.req.socket():receive(2)"),
        "reading the request body;content_by_lua.*",
        client=halt_in_body,
    ),
    "/capture": Cause(lua('ngx.location.capture("/inner")'), f"subrequest /inner;{LATE}"),
    "/multi": Cause(
        lua('ngx.location.capture_multi({{"/inner"}, {"/now"}})'), f"subrequest /inner;{LATE}"
    ),
    "/nested": Cause(
        lua('ngx.location.capture_multi({{"/nap"}, {"/now"}})'), f"subrequest /nap;{SLEEP}"
    ),
    "/worker": Cause(
        lua('assert(ngx.run_worker_thread("one", "waits", "block"))'),
        "thread pool one;working;content_by_lua.*",
    ),
    "/text.txt": Cause("aio threads=one; sendfile off;", "thread pool one;queued"),
    "/njs": Cause("js_content waits.ask;", f"subrequest /inner;{LATE}"),
    "/unknown": Cause("js_content waits.timer;", r"\[ngx_http_js_module: location handler\];.*"),
}


def start(serve, peers, causes, http="", server="", **settings):
    locations = "".join(f"location = {path} {{ {each.lines} }}\n" for path, each in causes.items())
    started = serve(
        "nginx",
        workers=1,
        http=filled(HTTP + http, peers),
        server=filled(SERVER + server + locations, peers),
        **settings,
    )
    with started.write("htdocs/large", "").open("wb") as large:
        large.truncate(1 << 28)
    return started


@pytest.fixture(scope="module")
def plain(serve_shared, peers):
    more = """
    location /mirrored { mirror /hung; empty_gif; }
    location /hung { proxy_pass http://SILENT; }
    location /upgrade {
        proxy_http_version 1.1; proxy_set_header Upgrade echo; proxy_pass http://BACKEND;
    }
    location /older { error_page 502 /now; proxy_pass http://unix:@DIR@/brief.sock; }
    location /handed { error_page 418 = @taken; return 418; }
    location @taken { return 200; }
    location /mixed { proxy_pass http://BACKEND/$arg_to; }
    location /stalled { send_timeout 2s; alias @DIR@/htdocs/large; }
    """
    more += "listen 127.0.0.1:@TLS_PORT@ quic;" * has_http3()
    return start(serve_shared, peers, CAUSES, server=more, files=FILES, http2=True)


@pytest.fixture(scope="module")
def planted(plain, peers):
    def before(path):
        if path == "/login":
            assert plain.get(path).status == 200  # the next must wait for its turn

    with contextlib.ExitStack() as stack:
        deaf = stack.enter_context(socket.socket(socket.AF_UNIX))
        deaf.bind(str(plain.directory / "deaf.sock"))
        deaf.listen()
        (plain.directory / "deaf.sock").chmod(0o666)
        stack.enter_context(php.fpm(plain, children=1))
        assert plain.get("/warm").status == 200
        stack.enter_context(plain.connect()).send("GET", "/holder")
        await_state(plain, "/holder;upstream")
        return Planted(plain, peers, CAUSES, before)


@pytest.fixture(scope="module")
def scripted(serve_shared, peers):
    server = start(
        serve_shared,
        peers,
        SCRIPT_CAUSES,
        http='lua_package_path "@DIR@/?.lua;;"; js_import @DIR@/waits.js;',
        server=f"""location /nap {{ {lua("waits.sleep()")} }}
        location /park {{ {lua('waits.park("BACKEND")')} }}""",
        main="thread_pool one threads=1;",
        lua=True,
        modules=["ngx_http_js_module"],
        files=SCRIPT_FILES,
    )

    def before(path):
        if path == "/text.txt":
            await_state(server, "thread pool one;working")

    assert server.get("/park").status == 200
    return Planted(server, peers, SCRIPT_CAUSES, before)


@pytest.mark.parametrize("path", CAUSES)
def test_a_delay_is_found_under_its_location(planted, path):
    planted.check(path)


@pytest.mark.parametrize("path", SCRIPT_CAUSES)
def test_a_delay_in_a_script_is_found_with_its_stack(scripted, path):
    scripted.check(path)


def test_a_suspended_script_has_the_line_that_waits(scripted):
    line = WAITS.splitlines().index("    ngx.sleep(2) -- sleep") + 1
    lines = scripted.capture.json(location="= /sleep")["script_lines"]
    assert ("M.sleep", line) in {(each["function"].split()[0], each["line"]) for each in lines}


def test_a_cause_has_nine_tenths_and_the_time_is_the_clients(planted):
    planted.check_accuracy()


def test_the_slowest_have_the_status_that_the_client_got(planted):
    slowest = planted.capture.json()["slowest"]
    statuses = {each["location"][2:]: each["status"] for each in slowest if "=" in each["location"]}
    assert statuses
    assert statuses == {path: CAUSES[path].status or 200 for path in statuses}


def test_streams_of_http2_are_requests_and_slower_shows_only_the_slow_tenth(plain, peers):
    """There are more streams than nginx has buckets for them, and one with no window."""

    def ask(query):
        assert plain.get(f"/mixed?to={query}").status == 200

    stall = ["nghttp", "--null-out", "--window-bits=0", plain.url("/stalled", tls=True)]
    with ThreadPoolExecutor(12) as pool, latency(plain, slower="1500ms") as capture:
        began = time.monotonic_ns()
        mixed = pool.map(ask, ["halting"] * 10 + ["now"] * 90)
        with subprocess.Popen(stall, stderr=subprocess.DEVNULL):
            h2load(plain, "/late", 40, options=["-m40"])
        list(mixed)
        await_ends(plain, "= /late", "/stalled", "/mixed")
        span_ns = time.monotonic_ns() - began
    stacks = capture.by("location")
    check_cause(stacks["= /late"], filled(LATE, peers), 40, span_ns)
    check_cause(stacks["/stalled"], "sending to the client", 1, span_ns)
    check_percentiles(capture, "= /late", 40, span_ns)
    check_cause(stacks["/mixed"], filled("upstream BACKEND;body", peers), 10, span_ns)


def test_each_stream_of_http3_is_a_request(plain, peers):
    if not has_http3():
        pytest.skip("this nginx has no HTTP/3")
    command = ["gtlsclient", "--quiet", "--exit-on-all-streams-close", "--nstreams=5"]
    began = time.monotonic_ns()
    with latency(plain) as capture:
        target = [LOOPBACK, str(plain.tls_port), "https://localhost/late"]
        subprocess.run([*command, *target], check=True, timeout=60)
    check_cause(
        capture.by("location")["= /late"], filled(LATE, peers), 5, time.monotonic_ns() - began
    )


def test_an_error_page_takes_a_request_only_if_it_gives_the_status(plain):
    with socket.socket(socket.AF_UNIX) as brief, plain.connect() as client:
        brief.bind(str(plain.directory / "brief.sock"))
        brief.listen()
        (plain.directory / "brief.sock").chmod(0o666)
        client.send("GET", "/older")
        with brief.accept()[0] as upstream, latency(plain) as capture:
            await_state(plain, "/older;upstream")
            upstream.close()
            assert client.receive().status == 502
            assert client.get("/handed").status == 200
    counts = {each["location"]: each["requests"] for each in capture.json()["locations"]}
    assert (counts["/older"], counts["@taken"]) == (1, 1)
    assert not counts.keys() & {"/now", "/handed"}


def test_requests_that_outlast_their_answer_say_why(plain, peers):
    with plain.connect() as mirrored, plain.connect() as upgraded, plain.connect() as unread:
        assert mirrored.get("/mirrored").status == 200
        assert upgraded.get("/upgrade", {"Upgrade": "echo"}).status == 101
        assert unread.request("GET", "/now", {"Content-Length": "9"}).status == 200
        await_state(plain, "/mirrored;.*first byte")
        found = in_flight(plain)
        apart = plain.profiler("profile", event="latency", seconds=0, format="json").json()[
            "upgraded"
        ]
    hung = filled("upstream SILENT;first byte;new connection", peers)
    assert f"location=/mirrored;subrequest /hung;{hung}" in found
    assert "location=/now;lingering close" in found
    assert not any("/upgrade" in each for each in found)
    assert [each["location"] for each in apart] == ["/upgrade"]
