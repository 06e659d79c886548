"""Other code in the server goes on working under every engine, and shows in its profiles."""

import contextlib
import hashlib
import os

import pytest
from harness import h2load, wait_for
from harness.engines import record, working
from harness.features import ALLOCATORS

NGINX_HTTP = """
js_import @DIR@/sum.js;
proxy_cache_path @DIR@/cache keys_zone=cache:1m;
"""
NGINX_SERVER = r"""
location /lua { content_by_lua_file @DIR@/hot.lua; }
location /njs { js_content sum.answer; }
location ~ ^/regex/(?:a|aa)+$ { return 200 "all a"; }
location /regex/ { return 200 "not all a"; }
location /cached/ {
    proxy_pass BACKEND/;
    proxy_cache cache;
    proxy_cache_valid 1m;
    add_header X-Cache $upstream_cache_status;
}
"""
HTTPD_MAIN = "ThreadStackSize 131072\n"
HTTPD_SERVER = r"""
ScriptAlias /cgi/ @DIR@/cgi/
RewriteEngine On
RewriteRule ^/regex/(?:a|aa)+$ /all.txt
RewriteRule ^/regex/ /not-all.txt
ProxyPass /cached/ BACKEND/
CacheRoot @DIR@/cache
CacheEnable disk /cached/
CacheHeader On
"""
HTTPD_MODULES = "alias cgi rewrite proxy proxy_http cache cache_disk".split()

FILES = {
    # An error inside a trace unwinds through it, as a C++ exception would.
    "hot.lua": """
        local traces = 0
        local function count(what) if what == "stop" then traces = traces + 1 end end
        jit.flush()
        jit.attach(count, "trace")
        local sum, caught = 0, 0
        for round = 1, 100 do
            for i = 1, 500000 do sum = (sum + i) % 1000003 end
            if not pcall(error, string.rep("x", round)) then caught = caught + 1 end
        end
        jit.attach(count)
        ngx.print(sum, " ", caught, " ", traces > 0)""",
    "sum.js": """
        function answer(r) {
            var parts = [];
            for (var i = 0; i < 20000; i++) { parts.push(String(i).replace(/1/g, "22")); }
            r.return(200, String(parts.join("").length));
        }
        export default {answer};""",
    "htdocs/all.txt": "all a",
    "htdocs/not-all.txt": "not all a",
    "htdocs/sum.php": """<?php
        set_time_limit(30);
        for ($i = 0; $i < 600000; $i++) { $last = md5("$i"); }
        echo time_nanosleep(0, 50000000) === true ? $last : "woken early";""",
    "htdocs/endless.php": """<?php
        ini_set("display_errors", "1");
        set_time_limit(1);
        for ($end = time() + 50; time() < $end;) { md5("again"); }""",
    "cgi/inherited": """#!/bin/sh
        printf 'Content-Type: text/plain\\n\\n'
        sleep 0.05
        exec cat /proc/self/timers /proc/self/maps /proc/self/status""",
    "cgi/descriptors": """#!/bin/sh
        printf 'Content-Type: text/plain\\n\\n'
        exec ls -l /proc/self/fd""",
}

NGINX = ["nginx", "nginx+jemalloc", "nginx+tcmalloc"]
HTTPD = ["prefork", "event", "worker+jemalloc"]


def on(*names):
    marks = [
        pytest.param(name, marks=pytest.mark.xdist_group(f"neighbours-{name}")) for name in names
    ]
    return pytest.mark.parametrize("name", marks)


@pytest.fixture(scope="module")
def servers(serve_shared):
    backend = serve_shared("nginx", load_profiler=False, workers=1, server="expires 1m;")
    started = {}

    def get(name):
        kind, _, allocator = name.partition("+")
        if name not in started:
            started[name] = serve_shared(
                kind,
                workers=2 if kind == "prefork" else 1,
                http2=True,
                lua=kind == "nginx",
                php=kind == "prefork",
                main={"nginx": "pcre_jit on;", "httpd": HTTPD_MAIN * (kind != "prefork")},
                http={"nginx": NGINX_HTTP},
                server={
                    "nginx": NGINX_SERVER.replace("BACKEND", backend.url()),
                    "httpd": HTTPD_SERVER.replace("BACKEND", backend.url()),
                },
                modules={"nginx": ["ngx_http_js_module"], "httpd": HTTPD_MODULES},
                environment=ALLOCATORS[allocator or "glibc"],
                files=FILES,
            )
            started[name].install_plugins()
            (started[name].directory / "cache").mkdir(exist_ok=True)
            (started[name].directory / "cache").chmod(0o777)
        return started[name]

    return get


@pytest.fixture
def server(servers, name):
    return servers(name)


def watch(server, activity, **expected):
    """Runs the activity under each engine. `expected` is, by event, part of a frame's name."""
    sources = working(server)
    if server.settings.environment:
        sources = [each for each in sources if each.engine not in ("gperftools", "builtin")]
    pids = server.worker_pids()
    profiles = record(server, sources, activity)
    assert server.worker_pids() == pids
    for name, stacks in profiles.items():
        if part := expected.get(name.partition("/")[0]):
            assert any(part in frame for frame in stacks.names()), (name, stacks.most_common(3))
    return profiles


def answers(server, path, expected, times=1):
    def activity():
        with server.connect() as connection:
            for _ in range(times):
                assert connection.get(path).text == expected

    return activity


def works(client, **workloads):
    """A workload answers with a negative number if a call failed or was cut short."""
    query = "&".join(f"{name}={value}" for name, value in workloads.items())

    def activity():
        assert int(client.get(f"/work?{query}").text.split()[1]) >= 0

    return activity


@on(*NGINX)
def test_luajit_traces_and_errors(server):
    total = 100 * (500000 * 500001 // 2) % 1000003
    stacks = watch(server, answers(server, "/lua", f"{total} 100 true"))["cpu/timer"]
    assert stacks.share("[jit: LuaJIT]") > 0.5


@on(*NGINX)
def test_njs(server):
    length = sum(len(str(i).replace("1", "22")) for i in range(20000))
    watch(server, answers(server, "/njs", str(length)), cpu="njs_", alloc="njs_")


@on("nginx", "event")
def test_regular_expressions_that_backtrack(server):
    assert server.get("/regex/aaa").text == "all a"
    path = f"/regex/{'a' * server.pick(27, 22)}b"
    stacks = watch(server, answers(server, path, "not all a", 30))["cpu/timer"]
    if server.host == "nginx":  # httpd does not use PCRE's JIT
        assert stacks.under("[jit: PCRE]") > 0


@on("prefork")
def test_php_keeps_its_time_limit_and_its_sleep(server):
    def activity():
        assert server.get("/sum.php").text == hashlib.md5(b"599999").hexdigest()
        assert "Maximum execution time of 1 second" in server.get("/endless.php").text

    watch(server, activity, cpu="php_execute_script")


def test_prefork_stops_while_its_children_are_in_malloc(serve):
    """They exit from a signal handler, where PHP's cleanup would wait for their own lock."""
    server = serve("prefork", php=True, workers=6)
    pids = server.worker_pids()
    meter = server.cpu_meter()
    with contextlib.ExitStack() as stack:
        for _ in pids:
            stack.enter_context(server.connect()).send("GET", f"/work?churn={10**12}")
        wait_for(lambda: min(meter.by_pid().values()) > 20e6, "every child to be busy")
        server.stop()
    assert "did not exit" not in server.log()


@on(*HTTPD)
def test_a_cgi_program_inherits_nothing(server):
    def signals(text):
        return [line for line in text.splitlines() if line.startswith(("SigIgn", "SigPnd"))]

    usual = server.get("/cgi/inherited").text

    def activity():
        for _ in range(4):
            text = server.get("/cgi/inherited").text
            assert "ClockID" not in text and signals(text) == signals(usual) != []
            listing = server.get("/cgi/descriptors").text
            assert listing.count("->") == 4, listing  # the standard three, and ls's own

    watch(server, activity)


@on("nginx", "event", "worker+jemalloc")
def test_http_2(server):
    def activity():
        h2load(server, "/work?burn=1&churn=500000", 100, connections=2, options=["-m10"])

    watch(server, activity, cpu="workload_burn", alloc="workload_churn")


@on("nginx", "event")
def test_a_proxy_cache(server):
    text = server.get("/text.txt").text
    keys = iter(range(1000))

    def activity():
        with server.connect() as connection:
            for _, key in zip(range(50), keys):
                for outcome in ("MISS", "HIT"):
                    response = connection.get(f"/cached/text.txt?{key}")
                    assert response.text == text and outcome in response.headers["X-Cache"]

    watch(server, activity)


@on(*NGINX, *HTTPD)
def test_cxx_exceptions(server):
    stacks = watch(server, works(server, exceptions=100), cpu="_Unwind_")["cpu/timer"]
    assert stacks.under("plugin_run") > 40e6


def test_cxx_code_that_is_loaded_after_a_gperftools_capture(serve):
    """libprofiler brings libunwind, which must not take the place of the C++ runtime's unwinder."""
    server = serve("nginx", workers=1)
    server.install_plugins()
    server.profiler("profile", seconds=0.01, engine="gperftools")
    works(server, exceptions=1)()


@on(*NGINX, *HTTPD)
def test_a_stack_thousands_of_frames_deep(server):
    def activity():
        for _ in range(3):
            works(server, deep=3000)()

    profiles = watch(server, activity, cpu="descend", alloc="descend")
    deep = profiles["cpu/timer"].where(lambda stack: stack.count("descend") > 200)
    assert deep and {stack[0] for stack in deep} == {"[truncated]"}


@on(*NGINX, *HTTPD)
def test_libraries_that_take_turns_at_one_address_keep_their_names(server):
    stacks = watch(server, works(server, plugins=160))["cpu/timer"]
    assert 80e6 < stacks.under("plugin_red") < 240e6 and 80e6 < stacks.under("plugin_blue") < 240e6


@on("nginx", "nginx+jemalloc", "event")
def test_a_thread_that_unloads_libraries_while_captures_start_and_stop(server):
    works(server, loader_begin=256)()
    try:
        for _ in range(4):
            watch(server, works(server, sleep=10))
    finally:
        works(server, thread_end=0)()


@on("nginx", "event")
def test_a_thread_with_the_smallest_stack(server):
    works(server, thread_begin=os.sysconf("SC_THREAD_STACK_MIN") // 1024)()
    try:
        stacks = watch(server, lambda: server.cpu_meter().wait(0.15))["cpu/timer"]
    finally:
        works(server, thread_end=0)()
    assert stacks.under("neighbour_thread") > 0
