"""What httpd's requests wait for. Each cause has a location, and all share one capture."""

import contextlib
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, h2load, php, wait_for
from harness.latency import (
    DELAY,
    MS,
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
from harness.waits import holding, watch

LATE = "upstream BACKEND;first byte"
SENDING = "sending to the client"
FPM = r"upstream unix:\S+/fpm.sock"
TO_FPM = 'SetHandler "proxy:unix:@DIR@/fpm.sock|fcgi://localhost"'
POOL = "unix:@DIR@/deaf.sock|fcgi://pool/"
LATE_PHP = "<?php function nap() { sleep(2); } nap(); echo 'ok';"
FILES = {
    "htdocs/header": "",
    "htdocs/upload": "",
    "htdocs/apology": "",
    "htdocs/fpm.php": LATE_PHP,
    "htdocs/own.php": LATE_PHP,
    "htdocs/fpm-halting.php": "<?php echo 'o'; flush(); sleep(2); echo 'k';",
    "htdocs/page": '<!--#include virtual="/index.html" --><!--#include virtual="/inner" -->',
    "htdocs/napping": '<!--#include virtual="/work?sleep=2000" -->',
    "guard.lua": "function check(r) r.usleep(2000000) return apache2.DECLINED end",
    "htdocs/guarded": "",
}
MODULES = "proxy proxy_http proxy_fcgi proxy_scgi proxy_uwsgi proxy_ajp proxy_balancer".split()
MODULES += "proxy_http2 slotmem_shm lbmethod_byrequests include alias".split()
SERVER = f"""
SSLProxyEngine On
SSLProxyCheckPeerName Off
Options +Includes
<Proxy balancer://pool>
    BalancerMember http://BACKEND
</Proxy>
ProxyPass /inner http://BACKEND/late
<Location /mixed/>
    ProxyPass http://BACKEND/
</Location>
<Location /streams>
    ProxyPass http://BACKEND/late
</Location>
<Location /upgrade>
    ProxyPass ws://BACKEND/upgrade upgrade=echo
</Location>
<Location /holder>
    ProxyPass {POOL} max=1 acquire=2000
</Location>
<Location /apology>
</Location>
<Location /hung>
    ProxyPass http://SILENT/
</Location>
"""


def sleep_briefly(connection, path):
    return connection.get(f"{path}?sleep=2000").status


def stream(window, method):
    """A client of HTTP/2 that sends a header, and resets the connection after the delay."""

    def frame(kind, flags, number, payload):
        return struct.pack(">IBI", len(payload) << 8 | kind, flags, number) + payload

    def client(connection, path):
        fields = {":method": method, ":scheme": "http", ":authority": "a", ":path": path}
        header = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in fields.items())
        connection.socket.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + frame(4, 0, 0, struct.pack(">HI", 4, window))
            + frame(1, 4 | (method == "GET"), 1, header.encode())
        )
        time.sleep(DELAY)
        connection.close()

    return client


NO_WINDOW = stream(0, "GET")
NO_BODY = stream(65535, "POST")

CAUSES = {
    "/header": Cause("", "reading the request header", client=halt_in_header),
    "/upload": Cause("", "reading the request body", client=halt_in_body),
    "/streamed": Cause(TO_FPM, "reading the request body", 404, halt_in_body),
    "/resolve": Cause("ProxyPass http://slow.test:@PORT@/index.html", "upstream;resolving"),
    "/connect": Cause("ProxyPass http://FULL/ timeout=2", "upstream FULL;connecting", 503),
    "/tls": Cause("ProxyPass https://SILENT/ timeout=2", "upstream SILENT;TLS handshake", 500),
    "/send": Cause(
        "ProxyPass unix:@DIR@/deaf.sock|scgi://deaf/ timeout=2",
        r"upstream unix:\S+/deaf.sock;sending the request",
        503,
        post_much,
    ),
    "/late": Cause("ProxyPass http://BACKEND/late", LATE),
    "/failing": Cause(
        "ProxyPass scgi://SILENT/ timeout=2\nErrorDocument 504 /apology",
        "upstream SILENT;first byte",
        504,
    ),
    "/secure": Cause(
        "ProxyPass https://127.0.0.1:@TLS_PORT@/inner",
        r"upstream 127.0.0.1:\d+;first byte",
    ),
    "/balanced": Cause("ProxyPass balancer://pool/late", LATE),
    "/halting": Cause("ProxyPass http://BACKEND/halting", "upstream BACKEND;body"),
    "/fpm.php": Cause(TO_FPM, f"{FPM};first byte"),
    "/fpm-halting.php": Cause(TO_FPM, f"{FPM};body"),
    **{
        f"/{scheme}": Cause(
            f"ProxyPass {scheme}://SILENT/ timeout=2", "upstream SILENT;first byte", status
        )
        for scheme, status in (("scgi", 504), ("uwsgi", 500), ("ajp", 503))
    },
    "/page": Cause("SetOutputFilter INCLUDES", f"subrequest;{LATE}"),
    "/napping": Cause(
        "SetOutputFilter INCLUDES", "subrequest;blocked in a call;.*;workload_sleep;.*"
    ),
    "/sleep": Cause("Workload On", "blocked in a call;.*;workload_sleep;.*", client=sleep_briefly),
    "/guarded": Cause(
        "LuaHookAccessChecker @DIR@/guard.lua check", "blocked in a call;.*;apr_sleep;.*"
    ),
    "/file": Cause("Alias @DIR@/htdocs/large", SENDING, None, never_read),
    "/relayed": Cause("ProxyPass http://BACKEND/large", SENDING, None, never_read),
}
PREFORK_CAUSES = {
    "/own.php": Cause(
        "SetHandler application/x-httpd-php", r"blocked in a call;.*;nap \(\S+\);sleep;.*"
    )
}
THREADED_CAUSES = {
    "/pooled": Cause(f"ProxyPass {POOL}", "upstream;waiting for a free connection", 503),
    "/h2-backend": Cause("ProxyPass h2c://SILENT/ timeout=2", "upstream SILENT;first byte", 503),
    "/h2-file": Cause("Alias @DIR@/htdocs/large", SENDING, None, NO_WINDOW),
    "/h2-relayed": Cause("ProxyPass http://BACKEND/large", SENDING, None, NO_WINDOW),
    "/h2-upload": Cause(TO_FPM, "reading the request body", None, NO_BODY),
}


def causes_of(kind):
    return CAUSES | (PREFORK_CAUSES if kind == "prefork" else THREADED_CAUSES)


@pytest.fixture(scope="module")
def httpd(httpd_kind, serve_shared, peers):
    sections = [
        f"<Location {path}>\n{each.lines}\n</Location>\n"
        for path, each in causes_of(httpd_kind).items()
    ]
    is_threaded = httpd_kind != "prefork"
    server = serve_shared(
        httpd_kind,
        workers=1 if is_threaded else 32,
        threads=48,
        server=filled(SERVER + "".join(sections), peers)
        + "Protocols h2 h2c http/1.1" * is_threaded,
        main="H2MinWorkers 32\nH2MaxWorkers 32" * is_threaded,
        modules=MODULES,
        files=FILES,
        tls=True,
        lua=True,
        http2=is_threaded,
        php=not is_threaded,
        environment={"LD_PRELOAD": f"{BUILD}/fixtures/libslow-resolver.so"},
    )
    with server.write("htdocs/large", "").open("wb") as large:
        large.truncate(1 << 28)
    return server


@pytest.fixture(scope="module")
def planted(httpd, peers):
    with socket.socket(socket.AF_UNIX) as deaf, php.fpm(httpd, children=3):
        deaf.bind(str(httpd.directory / "deaf.sock"))
        deaf.listen()
        (httpd.directory / "deaf.sock").chmod(0o666)
        with httpd.connect() as holder:
            holder.send("GET", "/holder")
            await_state(httpd, "/holder;upstream .*;first byte")
            return Planted(httpd, peers, causes_of(httpd.kind))


@pytest.mark.parametrize("path", CAUSES)
def test_a_delay_is_found_under_its_location(planted, path):
    planted.check(path)


def test_the_delays_that_depend_on_the_mpm_are_found(planted):
    for path in planted.causes.keys() - CAUSES:
        planted.check(path)


def test_a_cause_has_nine_tenths_and_the_time_is_the_clients(planted):
    planted.check_accuracy()


def test_the_slowest_have_the_status_that_the_client_got(planted):
    slowest = planted.capture.json()["slowest"]
    found = {each["location"]: each["status"] for each in slowest if each["location"] in CAUSES}
    assert found
    assert found == {path: CAUSES[path].status or 200 for path in found}


def test_percentiles_are_the_clients_and_slower_shows_only_the_slow_tenth(httpd, peers):
    def ask(name):
        assert httpd.get(f"/mixed/{name}").status == 200

    http2 = httpd.kind != "prefork"
    with ThreadPoolExecutor(12) as pool, latency(httpd, slower="1500ms") as capture:
        began = time.monotonic_ns()
        mixed = pool.map(ask, ["halting"] * 8 + ["now"] * 72)
        h2load(httpd, "/streams", 12, 3 if http2 else 12, False, http2, options=["-m4"] * http2)
        list(mixed)
        await_ends(httpd, "/streams", "/mixed/")
        span_ns = time.monotonic_ns() - began
        assert "slower=1" in httpd.profiler("start", 409, event="latency", slower="2s").text
    stacks = capture.by("location")
    check_cause(stacks["/streams"], filled(LATE, peers), 12, span_ns)
    check_percentiles(capture, "/streams", 12, span_ns)
    check_cause(stacks["/mixed/"], filled("upstream BACKEND;body", peers), 8, span_ns)


def test_a_stream_that_waits_for_a_thread_is_ready(serve):
    lines = "Protocols h2c http/1.1\nH2MinWorkers 1\nH2MaxWorkers 1"
    server = serve("event", workers=1, modules=["http2"], main=lines)
    with latency(server) as capture, ThreadPoolExecutor(1) as pool:
        began = time.monotonic_ns()
        with holding(server) as await_blocked:
            load = pool.submit(h2load, server, "/work?held=0", 2, tls=False, options=["-m2"])
            await_blocked()
            held = watch(server, lambda: time.sleep(0.6) or 600 * MS)
        load.result()
        await_ends(server, "/work")
        span_ns = time.monotonic_ns() - began
    stacks = capture.by("location")["/work"]
    assert (
        250 * MS < stacks.under("ready behind other work") < span_ns + held.late + 50 * MS
    ), stacks
    assert held.least < stacks.under("workload_held") < span_ns + held.late + 50 * MS, stacks


def test_requests_that_began_before_any_capture_are_listed(httpd, peers):
    """Connections that are idle, or that ended before their first line, hold no request."""
    with contextlib.ExitStack() as stack:
        idle, cut, header, hung, unread, upgraded = (
            stack.enter_context(httpd.connect()) for _ in range(6)
        )
        assert idle.get("/index.html").status == 200
        cut.socket.sendall(b"GET /")
        cut.close()
        header.socket.sendall(b"GET / HTTP/1.1\r\n")
        hung.send("GET", "/hung")
        unread.send("GET", "/file")
        upgrade = {"Upgrade": "echo", "Connection": "upgrade"}
        assert upgraded.get("/upgrade", upgrade).status == 101
        time.sleep(0.2)
        expected = {
            "location=[none];reading the request header",
            filled("location=/hung;upstream SILENT;first byte", peers),
            f"location=/file;{SENDING}",
        }
        wait_for(lambda: set(in_flight(httpd)) == expected, str(expected))
        profile = httpd.profiler("profile", event="latency", seconds=0, format="json").json()
    assert [each["location"] for each in profile["upgraded"]] == ["/upgrade"]
