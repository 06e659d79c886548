"""The builtin heap engine tells Lua's leaks from its garbage, and leaves its collector alone."""

import re
from collections import Counter

import pytest
from harness import Capture, h2load, parse_collapsed, processes

MB = 1 << 20
KEPT = 540  # bytes for each request to /leaks: a string, its header and its place in KEEP
GARBAGE = 20 * 545

LEAKS = """jit.off(true, true) return function() -- compiled code has only approximate lines
    local _ = ("w"):rep(500) .. math.random()
    KEEP[#KEEP+1] = ("x"):rep(500) .. #KEEP
end
"""
IN_THREADS = """
local kept = {}
return {leak = function()
    for i = 1, 256 do kept[#kept + 1] = ("k"):rep(975) .. math.random() end
    for i = 1, 2048 do local _ = ("g"):rep(975) .. math.random() end
    collectgarbage()
    return true
end}
"""
INIT = """
lua_package_path "@DIR@/?.lua;;";
init_by_lua_block {
    KEEP = {}
    ffi = require "ffi"
    ffi.cdef "void *lua_getallocf(uintptr_t state, void **arena);"
    function strings(megabytes)
        local made = {}
        for i = 1, megabytes * 1024 do made[i] = ("z"):rep(975) .. math.random() end
        return made
    end
}
"""
LOCATIONS = """
location /leaks { content_by_lua_block { require("leaks")() } }
location /garbage {
    content_by_lua_block {
        local t = {} for i = 1, 20 do t[i] = ("y"):rep(500) .. math.random() end
    }
}
location /run {
    content_by_lua_block {
        ngx.req.read_body()
        ngx.print(tostring((assert(loadstring(ngx.req.get_body_data()))())))
    }
}
"""
ALLOCATOR = "return ffi.C.lua_getallocf(tonumber(tostring(coroutine.running()):sub(9)), nil)"


def near(expected):
    """With the amounts and intervals below, 15% is five standard errors or more."""
    return pytest.approx(expected, rel=0.15)


def start(serve, http="", **settings):
    settings |= {"http": INIT + http, "files": {"leaks.lua": LEAKS, "task.lua": IN_THREADS}}
    return serve("nginx", lua=True, workers=1, server=LOCATIONS, **settings)


def heap(server):
    return Capture(server, event="heap", interval="4k")


def run(server, code):
    response = server.request("POST", "/run", body=code.encode())
    assert response.status == 200, server.log()
    return response.text


def undecided(profile):
    found = [re.match(r"([\d.]+) MiB of Lua's objects", note) for note in profile["notes"]]
    return sum(float(each[1]) * MB for each in found if each)


def load_both(server, requests):
    h2load(server, "/leaks", 2 * requests, tls=False, http2=False, options=[server.url("/garbage")])


@pytest.fixture(scope="module")
def shared(serve_shared):
    return start(serve_shared)


@pytest.fixture
def server(shared):
    run(shared, "KEEP = {} for _ = 1, 12 do collectgarbage() end")
    return shared


pytestmark = pytest.mark.xdist_group("heap-lua")


def test_the_leak_is_not_blamed_on_the_garbage(server):
    requests = 20000
    with heap(server) as live, Capture(server, event="alloc", interval="32k") as allocated:
        load_both(server, requests)
    assert live.stacks(location="/leaks").total() == near(requests * KEPT)
    assert live.stacks(location="/garbage").total() < 0.02 * requests * KEPT
    assert live.stacks().total() == near(requests * KEPT)
    lines = Counter()
    profile = live.pprof()
    in_use = profile.sample_types.index(("inuse_space", "bytes"))
    for sample in profile.samples:
        for frame in sample.frames:
            lines[frame.line] += sample.values[in_use] * frame.file.endswith("leaks.lua")
    assert lines[3] == near(requests * KEPT) and lines[2] < 0.02 * requests * KEPT
    made = allocated.stacks(location="/garbage").under("ngx_http_lua_run_thread")
    assert made == near(requests * GARBAGE)


def test_what_is_not_collected_yet_is_stated_and_a_stopped_collector_stays_so(server):
    with heap(server) as stopped:
        run(server, "collectgarbage('stop') KEEP = strings(8) strings(8)")
    assert run(server, "return collectgarbage('isrunning')") == "false"
    assert float(run(server, "return collectgarbage('count')")) > 16 * 1024
    assert stopped.stacks().total() < MB
    assert undecided(stopped.json()) == near(16 * MB)

    with heap(server) as collected, Capture(server, event="alloc", interval="4k") as allocated:
        run(server, "KEEP = strings(8) strings(8) collectgarbage()")
    assert collected.stacks(location="/run").total() == near(8 * MB)
    assert undecided(collected.json()) < MB / 4
    assert allocated.stacks().total() == near(16 * MB)  # not the arenas as well


def test_a_survivor_counts_until_it_is_collected(server):
    with heap(server) as capture:
        run(server, "KEEP = strings(8) collectgarbage()")
        processes.wait_for(lambda: capture.stacks().total() > 6 * MB, "the survivors to show")
        run(server, "KEEP = {} collectgarbage()")
    assert capture.stacks().total() < MB / 2


@pytest.mark.parametrize(
    "make",
    ["ffi.gc(ffi.new('char[100]'), count)", "newproxy(PROXY)"],
    ids=["cdata", "userdata"],
)
def test_garbage_that_awaits_its_finalizer_is_no_leak(server, make):
    run(
        server,
        """FINALIZED = 0
        function count() FINALIZED = FINALIZED + 1 end
        PROXY = newproxy(true) getmetatable(PROXY).__gc = count""",
    )
    with heap(server) as capture:
        run(server, f"collectgarbage('stop') for _ = 1, 200000 do local _ = {make} end")
        assert int(run(server, "collectgarbage() return FINALIZED")) >= 200000
    assert undecided(capture.json()) > 8 * MB
    assert capture.stacks().total() < MB


def test_the_table_of_strings_is_nobodys(server):
    with heap(server) as capture:
        run(server, "for i = 1, 300000 do KEEP[i] = 's' .. i end")
    assert capture.by("location")["[none]"].under("[Lua string table]") == 8 * 2**19


def test_luajit_gets_its_allocator_back(server):
    own = run(server, ALLOCATOR)
    with heap(server):
        assert run(server, ALLOCATOR) != own
    assert run(server, ALLOCATOR) == own


def mapped(server):
    [pid] = server.worker_pids()
    return int(processes.read_proc(pid, "statm").split()[0]) * 4096


def test_a_state_that_is_closed_leaves_nothing(serve):
    server = start(serve, "lua_code_cache off;")
    server.expect_log("lua_code_cache is off")
    code = "KEEP = strings(1) collectgarbage()"
    with heap(server) as live, Capture(server, event="alloc") as allocated:
        run(server, code)
        before = mapped(server)
        for _ in range(50):
            run(server, code)
        assert mapped(server) - before < 3 * MB  # a state's first arena alone has 128 kB
    assert allocated.stacks().total() > 50 * MB
    assert live.stacks().total() + undecided(live.json()) < 2 * MB


def test_states_in_a_thread_pool(serve):
    server = start(
        serve,
        """server {
            listen 127.0.0.1:@SPARE_PORT@;
            location / {
                content_by_lua_block { assert(ngx.run_worker_thread("lua", "task", "leak")) }
            }
        }""",
        main="thread_pool lua threads=4;",
    )
    load = {"connections": 4, "tls": False, "http2": False, "port": server.spare_port}
    h2load(server, "/", 2, **{**load, "connections": 2})  # the capture sees the others made
    with heap(server) as capture:
        h2load(server, "/", 96, **load)
    assert capture.stacks().total() == near(24 * MB)


def test_since_start(serve):
    server = start(serve, "profiler_continuous heap;")

    def snapshot(**view):
        return server.profiler("profile", event="heap", seconds=0, **view)

    # Each is many intervals long, and so is sampled for certain.
    make = "KEEP[#KEEP + 1] = ffi.new('char[?]', 16 * 2^20) ffi.new('char[?]', 48 * 2^20)"
    run(server, f"collectgarbage('stop') {make}")
    assert undecided(snapshot(format="json").json()) == near(64 * MB)
    assert parse_collapsed(snapshot(format="collapsed").text).total() < 8 * MB
    run(server, "collectgarbage() collectgarbage()")
    kept = snapshot(format="json", location="/run").json()
    assert kept["total"] == near(16 * MB)
    assert kept["script_lines"][0]["total"] == near(16 * MB)


def test_a_state_that_cannot_be_sampled_is_noted(serve):
    server = start(serve)
    with heap(server) as usual:
        run(server, "strings(1)")
    with heap(server) as crowded:
        run(
            server,
            """ffi.cdef "void *luaL_newstate(void); void lua_close(void *state);"
            for i = 1, 1024 do KEEP[i] = ffi.C.luaL_newstate() end
            for i = 1, 1024 do ffi.C.lua_close(KEEP[i]) end""",
        )
    assert "who grew the heap" not in str(usual.json()["notes"])
    assert "who grew the heap" in str(crowded.json()["notes"])
