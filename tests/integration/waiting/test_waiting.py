"""event=block and event=lock find each wait under its kind, location and function."""

import http.server
import os
import re
import threading
import time
from types import SimpleNamespace

import pytest

from harness import Capture, Clients, wait_for
from harness.waits import (
    MS,
    has_wchan,
    of_kind,
    sees_calls,
    wait_for_samplers,
    waited,
    watch,
    watch_workload,
    workload_locations,
)

# Each workload's kind of wait, the function that waits, and the length and number of its waits.
WAITS = {
    "sleep": ("sleep", "workload_sleep", 50, 10),
    "mutex": ("lock", "take_mutex", 300, 1),
    "file_lock": ("lock", "take_file_lock", 300, 1),
    "pipe": ("pipe", "read_to_end", 300, 1),
    "poll_pipe": ("pipe", "poll_for_end", 300, 1),
    "socket": ("socket", "read_to_end", 300, 1),
    "child": ("child process", "workload_child", 300, 1),
}

# flock saves no return address on arm64, so its callers cannot be known.
IS_ARM64 = os.uname().machine == "aarch64"
WITH_CALLERS = [name for name in WAITS if not (IS_ARM64 and name == "file_lock")]

LUA = """
location /lua_%s {
    content_by_lua_block {
        local ffi = require "ffi"
        ffi.cdef "int usleep(unsigned);"
        local function timed(wait, ...)
            ngx.update_time()
            local before = ngx.now()
            assert(wait(...) ~= -1)
            ngx.update_time()
            ngx.say(string.format("%%d", (ngx.now() - before) * 1e9))
        end
        %s
    }
}
"""


@pytest.fixture(scope="module")
def run(kind, serve_shared):
    """Every workload, under three captures at once."""
    server = serve_shared(kind, workers=2, server=workload_locations(*WAITS, "busy"))
    measured = {}
    with (
        Capture(server, event="block", hz=500) as block,
        Capture(server, event="lock", hz=500) as lock,
        Capture(server) as cpu,
    ):
        wait_for_samplers(server, 2)
        for name, (_, _, ms, times) in WAITS.items():
            measured[name] = watch_workload(server, f"/{name}?{name}={ms}", times)
        server.work("/busy", burn=300)
    return SimpleNamespace(server=server, block=block, lock=lock, cpu=cpu, measured=measured)


def polled(server, stacks, kind):
    """Only the call's arguments say what is polled."""
    return of_kind(stacks, kind if sees_calls(server) else "socket or pipe").total()


def location_of(server, name):
    """nginx reads it from the callers."""
    return f"/{name}" if name in WITH_CALLERS or server.kind != "nginx" else "[none]"


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_is_found(run, name):
    kind, function, _, _ = WAITS[name]
    stacks = run.block.stacks(location=location_of(run.server, name))
    if function == "read_to_end" and not sees_calls(run.server) and not has_wchan(run.server):
        assert of_kind(stacks, "other").total() in run.measured[name], stacks
        assert "wchan" in " ".join(run.block.json()["notes"])
        return
    found = polled(run.server, stacks, kind) if "poll" in name else of_kind(stacks, kind).total()
    assert found in run.measured[name], stacks
    assert stacks.total() in run.measured[name], stacks
    if name not in WITH_CALLERS:
        assert max(stacks, key=stacks.get)[:-1] in ((), ("[unwind stopped]", "flock")), stacks
        return
    assert stacks.under(function) in run.measured[name], stacks
    assert "[unwind stopped]" not in max(stacks, key=stacks.get)


def test_a_search_is_doubted_only_on_arm64(run):
    is_doubted = any("finished call" in note for note in run.block.json()["notes"])
    assert is_doubted == (IS_ARM64 and not sees_calls(run.server))


def test_lock_holds_only_locks(run):
    stacks = run.lock.stacks()
    assert {stack[-1] for stack in stacks} == {"[wait: lock]"}
    for name, (kind, *_) in WAITS.items():
        found = run.lock.stacks(location=location_of(run.server, name)).total()
        waits = run.measured[name]
        assert found in waits if kind == "lock" else found <= waits.besides + waits.late + 20 * MS


def test_a_wait_is_counted_once_however_often_it_is_seen(run):
    counts, waits = run.block.stacks(location="/sleep", value="count"), run.measured["sleep"]
    assert waits.surely_seen <= of_kind(counts, "sleep").total() <= waits.count


def test_computing_is_not_waiting(run):
    assert run.block.stacks(location="/busy").total() < 150 * MS
    assert run.cpu.stacks(location="/busy").under("workload_burn") > 200 * MS
    assert "[wait: sleep]" not in run.cpu.stacks().names()


def test_text_says_which_function_waits_and_for_what(run):
    text = run.block.get(format="text").text
    for name in WITH_CALLERS:
        kind, function, _, _ = WAITS[name]
        kind = kind if sees_calls(run.server) or "poll" not in name else "socket or pipe"
        assert re.search(rf"s +{function} +{kind} in ", text), text
    assert len(text.splitlines()) <= 40


def test_every_format(run):
    for name in ("text", "json", "svg", "html", "dot"):
        assert "[wait: sleep]" in run.block.get(format=name).text, name
    profile = run.block.pprof()
    assert profile.sample_types == [("contentions", "count"), ("delay", "nanoseconds")]
    assert profile.stacks().total() == run.block.stacks().total()


def test_blocking_calls_from_lua(serve):
    locations = LUA % ("ffi", "timed(ffi.C.usleep, 300000)")
    # Starting and reaping the child are waits of another kind, which a busy machine draws out.
    locations += LUA % ("popen", 'local p = io.popen("sleep 0.4") timed(p.read, p, "*a") p:close()')
    locations += LUA % ("yield", "timed(ngx.sleep, 0.2)")
    server = serve("nginx", lua=True, workers=1, server=locations)
    with Capture(server, event="block", hz=500) as capture:
        wait_for_samplers(server)
        measured = {
            name: watch(server, lambda: waited(server.get(f"/lua_{name}")), is_own_wait=False)
            for name in ("ffi", "popen", "yield")
        }

    for name, kind, function in (("ffi", "sleep", "usleep"), ("popen", "pipe", "read")):
        stacks = of_kind(capture.stacks(location=f"/lua_{name}"), kind)
        assert stacks.total() in measured[name], capture.stacks(group="location")
        heaviest = max(stacks, key=stacks.get)
        assert function in "".join(heaviest) and "ngx_http_lua_run_thread" in heaviest
    assert capture.stacks(location="/lua_yield").total() < measured["yield"].late + 30 * MS


class SlowBackend(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        before = time.monotonic_ns()
        time.sleep(0.4)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n%d" % (time.monotonic_ns() - before))


@pytest.fixture(scope="module")
def backend():
    with http.server.HTTPServer(("127.0.0.1", 0), SlowBackend) as backend:
        threading.Thread(target=backend.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{backend.server_port}"
        backend.shutdown()


def test_a_slow_backend(httpd_kind, serve, backend):
    server = serve(httpd_kind, workers=2, proxy=backend)
    with Capture(server, event="block", hz=500) as capture:
        wait_for_samplers(server)
        measured = watch(server, lambda: waited(server.get("/proxy/")), is_own_wait=False)
    stacks = capture.stacks(location="/proxy/")
    assert polled(server, stacks, "socket") in measured, stacks
    assert stacks.under("proxy_run_scheme_handler") in measured, stacks


def test_a_wait_before_the_handler_goes_to_its_location(serve):
    script = "function check(r) r.usleep(400000) return apache2.DECLINED end"
    lines = "<Location /work/guarded>\nLuaHookAccessChecker @DIR@/check.lua check\n</Location>"
    server = serve("prefork", workers=2, lua=True, server=lines, files={"check.lua": script})
    with Capture(server, event="block", hz=500) as capture:
        wait_for_samplers(server)
        measured = watch(server, lambda: server.work("/work/guarded") and 400 * MS)
    assert of_kind(capture.stacks(location="/work/guarded"), "sleep").total() in measured


def test_a_search_finds_the_callers_that_the_kernel_gives(serve):
    """Each wait lies among the remains of the others. The second child's stacks are short."""

    def callers(lines, names):
        server = serve("event", workers=1, threads=2, main=lines)
        with Capture(server, event="block", hz=500) as capture:
            wait_for_samplers(server)
            for name in names:
                watch_workload(server, f"/work?{name}=100")
        stacks = capture.stacks()
        return {
            stack[: stack.index(f"workload_{name}")]
            for name in names
            for stack, _ in [stacks.where(lambda s: f"workload_{name}" in s).most_common()[0]]
        }

    given = callers("CoreDumpDirectory @DIR@", ["sleep"])
    assert callers("ThreadStackSize 200000", WITH_CALLERS) == given


def test_short_waits_keep_their_own_stack_and_label(serve):
    """The thread often wakes while it is looked at."""
    server = serve("nginx", workers=1, server=workload_locations("one", "two"))

    def has_enough():
        time.sleep(0.2)
        counts = capture.by("location", value="count")
        return all(name in counts and counts[name].total() >= 150 for name in ("/one", "/two"))

    with Capture(server, event="block", hz=1000) as capture:
        with Clients(server, "/one?sleep=1", 1), Clients(server, "/two?mutex=1", 1):
            wait_for(has_enough, "150 waits in each location")
    by_location = capture.by("location", value="count")
    one, two = by_location["/one"], by_location["/two"]
    assert one.under("workload_sleep") > 0 and one.under("workload_mutex") == 0
    assert two.under("workload_mutex") > 0 and two.under("workload_sleep") == 0
    assert not of_kind(two, "sleep")
    assert of_kind(one, "sleep").share("workload_sleep") > 0.5
