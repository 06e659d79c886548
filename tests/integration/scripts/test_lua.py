"""LuaJIT's frames in nginx, against tests/fixtures/lua/workload.lua."""

import functools
import itertools
import os
import re

import pytest
from harness import BUILD, Capture, Stacks, lua, parse_collapsed, wait_for, wrk
from harness.perf import needs_perf
from pytest import approx

MODES = ("on", "off")
COLLECTOR, COMPILER = "[Lua garbage collector]", "[Lua trace compiler]"
STREAM_MODULE = os.environ.get("TEST_STREAM_LUA_MODULE")
OTHER_LIBRARY = os.environ.get("TEST_LUAJIT_DIRECTORY")
ENVIRONMENT = {"LD_LIBRARY_PATH": OTHER_LIBRARY} if OTHER_LIBRARY else {}

LOCATIONS = r"""
location /timer {
    content_by_lua_block {
        local done = require("ngx.semaphore").new()
        ngx.timer.at(0, function() SPLIT done:post() end)
        assert(done:wait(60))
    }
}
location /light {
    content_by_lua_block {
        ngx.thread.wait(ngx.thread.spawn(function()
            ngx.sleep(0.001)
            coroutine.wrap(function() SPLIT end)()
        end))
    }
}
location /filter {
    header_filter_by_lua_block { SPLIT }
    return 200;
}
location /fresh {
    lua_code_cache off;
    content_by_lua_block { run{name = "split", load = "garbage", n = 100, every = 200} }
}
location ~ ^/regex/(\w+\s?)+$ { return 200; }
location /backtrack {
    content_by_lua_block {
        for _ = 1, 300 do
            ngx.re.find(("a"):rep(ngx.var.arg_n) .. "!", [[^(\w+\s?)+$]], "jo")
        end
    }
}
""".replace(
    "SPLIT", 'run{name = "split", load = "loop", n = 100, every = 200}'
)


@pytest.fixture(scope="module")
def server(serve_shared):
    settings = lua.settings("profiler_continuous cpu;", LOCATIONS, main="pcre_jit on;")
    server = serve_shared("nginx", **settings, environment=ENVIRONMENT)
    server.expect_log("lua_code_cache is off")
    return server


def run(server, path, jit="on", **parameters):
    assert server.get(f"/mode?jit={jit}").status == 200
    with Capture(server, **parameters) as capture:
        assert server.get(path).status == 200
    return capture


def counts(capture):
    stacks = capture.stacks(value="count").sampled()
    return stacks.where(lambda stack: "workload_repeat_samples" not in stack)


@pytest.fixture(scope="module")
def split(server):
    """Gives a load's stacks by location: 3,000 samples of parts that are timed by the CPU clock."""

    @functools.cache
    def stacks_of(load, jit):
        capture = run(server, f"/run?name=split&load={load}&n=300&every=100", jit)
        return counts(capture), capture.by("location", value="count")

    return stacks_of


def share(stacks, test):
    return stacks.where(test).total() / stacks.total()


def share_in_order(stacks, *patterns):
    return stacks.in_order(*patterns).total() / stacks.total()


def check_callers(stacks, *patterns):
    """The last frame shows, and has the others above it. Its share depends on the machine."""
    own = stacks.in_order(patterns[-1])
    assert own.total() >= 20
    assert share_in_order(own, *patterns) > 0.9, own


def by_line(capture, column=-1):
    """A column of pprof, by the workload's innermost line."""
    lines = Stacks()
    for sample in capture.pprof().samples:
        own = [frame.line for frame in sample.frames if frame.file.endswith("/workload.lua")]
        lines[tuple(own[:1])] += sample.values[column]
    return lines


def test_status_lists_the_runtime(server):
    [runtime] = server.profiler("status").json()["runtimes"]
    assert (runtime["name"], runtime["recognised"]) == ("LuaJIT", True)
    assert runtime["version"].startswith("2.1.")


@pytest.mark.parametrize("jit", MODES)
@pytest.mark.parametrize("load", lua.LOADS)
def test_split_call_graph_and_location(split, load, jit):
    stacks, locations = split(load, jit)
    assert stacks.total() > 1000
    shares = {name: share(stacks, lambda each: name in lua.functions(each)) for name in lua.SPLIT}
    assert shares == approx(lua.SPLIT, abs=0.03)
    # The worst load has 0.7% of gaps, with a deviation of 0.15 points.
    assert share(stacks, lua.is_valid) >= 0.98, stacks.where(lambda each: not lua.is_valid(each))
    assert share(stacks, lambda each: f"loads.{load}" in lua.functions(each)) > 0.75  # or the clock
    assert locations["/run"].total() >= 0.99 * sum(each.total() for each in locations.values())


def test_generated_code_says_whose_it_is(split):
    assert split("loop", "on")[0].share("[jit: LuaJIT]") > 0.75
    assert split("loop", "off")[0].share("[jit: LuaJIT]") == 0
    assert split("regex", "off")[0].share("[jit: PCRE]") > 0.1  # the rest is Lua around the match


@pytest.mark.parametrize("jit", MODES)
def test_order_among_native_frames(split, jit):
    thread = "ngx_http_lua_run_thread"
    qsort = "(__interceptor_)?qsort"  # ASan's wrapper makes some of the comparisons itself
    check_callers(split("ffi", jit)[0], thread, "loads.ffi", "adler32")
    check_callers(split("qsort", jit)[0], thread, "loads.qsort", qsort, "compare")
    assert share_in_order(split("qsort", jit)[0], "compare", qsort) == 0
    check_callers(split("gsub", jit)[0], "string.gsub", "libluajit|lj_", "replace")
    check_callers(split("coroutines", jit)[0], "coroutine.resume", "produce")
    check_callers(split("errors", jit)[0], "loads.errors", "x?pcall", "fail")


def test_collector_and_compiler_are_named(split):
    for jit in MODES:
        check_callers(split("garbage", jit)[0], "loads.garbage", re.escape(COLLECTOR))
        assert split("loop", jit)[0].share(COLLECTOR) < 0.01
    check_callers(split("compile", "on")[0], "loads.compile", re.escape(COMPILER))
    assert split("compile", "off")[0].under(COMPILER) == 0


def test_source_text_never_shows(split):
    names = split("compile", "off")[0].names()
    assert "[string]" in names
    assert not [name for name in names if "secret" in name or "local sum" in name]


@pytest.mark.parametrize("jit", MODES)
def test_a_hot_line_is_named_and_a_cold_one_is_not(server, jit):
    lines = by_line(run(server, "/run?name=lines&n=300", jit))
    assert lines.most_common(1)[0][0] == (lua.line_marked("hot"),)
    lines = by_line(run(server, "/run?name=split&load=loop&n=100&every=100", jit))
    assert lines.under(lua.line_marked("cold")) == 0


def test_pcre_keeps_its_callers_under_a_trace(server):
    stacks = counts(run(server, "/backtrack?n=18"))
    callers = ("main", "content_by_lua", r"\[jit: LuaJIT", "pcre2?_", r"\[jit: PCRE")
    assert share_in_order(stacks, *callers) > 0.1  # the loop is compiled after some turns
    assert share_in_order(stacks.in_order(callers[-1]), *callers[:2], *callers[3:]) > 0.9


def test_pcre_keeps_its_callers_in_nginx(server):
    server.expect_log("No such file")
    with Capture(server, hz=250) as capture:
        for _ in range(60):
            assert server.get(f"/regex/{'a' * 20}!").status == 404
    check_callers(counts(capture), "main", "ngx_regex_exec", "pcre2?_", r"\[jit: PCRE")


def test_an_unknown_luajit_gives_a_reason_and_native_frames(serve):
    environment = {"LD_PRELOAD": str(BUILD / "fixtures/libluajit-impostor.so")}
    server = serve("nginx", workers=1, environment=environment)
    [runtime] = server.profiler("status").json()["runtimes"]
    assert not runtime["recognised"] and "functions" in runtime["reason"]
    with Capture(server) as capture:
        server.work(burn=100)
    assert capture.stacks().under("workload_burn") > 0
    assert any("LuaJIT" in note for note in capture.json()["notes"])


@pytest.mark.skipif(not OTHER_LIBRARY, reason="Debian's LuaJIT has all those modules built in")
def test_calibration_runs_no_file(serve):
    """Upstream LuaJIT lacks table.clone, and would look for it on its path."""
    server = serve(
        "nginx",
        workers=1,
        main="env LUA_PATH=@DIR@/?.lua;",
        files={"table/clone.lua": 'jit.version = "from-a-file"'},
        environment={"LD_PRELOAD": f"{OTHER_LIBRARY}/libluajit-5.1.so.2"},
    )
    [runtime] = server.profiler("status").json()["runtimes"]
    assert runtime["recognised"] and runtime["version"].startswith("2.1")


@pytest.mark.parametrize("place", ["timer", "light", "filter", "fresh"])
def test_other_places_where_lua_runs(server, place):
    capture = run(server, f"/{place}")
    assert share_in_order(counts(capture), "main", "M.split", "repeat_load") > 0.7
    if place != "timer":
        assert capture.by("location")[f"/{place}"].total() > 0.8 * capture.stacks().total()


@pytest.mark.parametrize("jit", MODES)
def test_waits_and_allocations(server, jit):
    # By count: a wait that ends while it is read has no stack, and weighs more if that was late.
    waits = by_line(run(server, "/run?name=sleep&n=300", jit, event="block", hz=500), column=0)
    assert waits.share(lua.line_marked("sleeps")) > 0.9
    heap = by_line(run(server, "/run?name=leak&n=1000", jit, event="heap"))
    assert heap.under(lua.line_marked("leaks")) == approx(1000 * 65536, rel=0.4)


@needs_perf
def test_perf_events(server):
    faults = by_line(run(server, "/run?name=touch&n=50", event="page-faults"))
    assert faults.share(lua.line_marked("faults")) > 0.9


def test_the_recent_past(server):
    def has_lua():
        server.get("/run?name=lines&n=100")
        stacks = parse_collapsed(server.profiler("recent", format="collapsed").text)
        return any("M.lines" in lua.functions(stack) for stack in stacks)

    wait_for(has_lua, "Lua in the recent past")


def test_a_gateway_with_resty_core_and_cjson(serve):
    server = serve("nginx", workers=1, **lua.GATEWAY)
    with Capture(server) as capture, wrk(server, "/gateway"):
        # The rarest stack below has 3 to 5%. A busy machine gives fewer samples for the same CPU.
        for seconds in itertools.count(1.5, 0.3):
            capture.wait_for_cpu(seconds)
            if counts(capture).total() >= 350:
                break
    stacks = counts(capture)
    assert share(stacks, lambda stack: any(map(lua.GAP.fullmatch, stack))) < 0.04
    assert share_in_order(stacks, "serve ", "parse ", ".*cjson|json_") > 0
    assert share_in_order(stacks, "serve ", "respond ", ".*cjson|json_") > 0
    assert share_in_order(stacks, "serve ", "redact ", "ngx_http_lua_ffi_") > 0
    assert share_in_order(stacks, "redact ", ".*cjson|json_") == 0


@pytest.mark.skipif(not STREAM_MODULE, reason="Debian has no Lua module for stream")
def test_stream(serve):
    main = """stream {
        lua_package_path "@DIR@/?.lua;;";
        server {
            listen 127.0.0.1:@SPARE_PORT@;
            content_by_lua_block {
                ngx.req.socket():receiveuntil("\\r\\n\\r\\n")()
                require("workload").split(400, "regex")
                ngx.print("HTTP/1.0 200 OK\\r\\n\\r\\n")
            }
        }
    }"""
    main = f"load_module {STREAM_MODULE};\n{main}"
    server = serve("nginx", **lua.settings(main=main, modules=["ngx_stream_module"]))
    with Capture(server) as capture:
        assert server.request("GET", "/", port=server.spare_port).status == 200
    callers = ("ngx_stream_lua_run_thread", "M.split", "loads.regex", "re_match_helper")
    assert share_in_order(counts(capture), *callers) > 0.8
