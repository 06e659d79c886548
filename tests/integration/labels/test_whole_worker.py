"""All that an nginx worker does is sampled and labelled: start, exit, thread pools and streams."""

import socket
import threading

import pytest
from harness import Capture, wait_for, wrk
from harness.features import stream_modules
from harness.nginx import MODULES

LUA = """
lua_package_path "@DIR@/lua/?.lua;;";
init_by_lua_block { require "job" }
"""
JOB = """
local ffi = require "ffi"
ffi.cdef "double j0(double); double y0(double); double j1(double);"
local function burn(name, seconds)
    local stop = os.clock() + seconds
    while os.clock() < stop do
        for i = 1, 10000 do ffi.C[name](i) end
    end
end
return {burn = burn}
"""
# A Lua frame's name has its folder. The server's own is random, and could match `focus=j0`.
FILES = {"lua/job.lua": JOB}


def burnt(capture, function):
    return {name: each.total() for name, each in capture.by("location", focus=function).items()}


def about(seconds):
    """Nearly all of the loop is in the function."""
    return pytest.approx(seconds * 1e9, rel=0.35)


@pytest.mark.parametrize("first", ["lua", "profiler"])
def test_a_worker_is_sampled_from_its_fork_to_its_exit(serve, first):
    loads = {
        "lua": f"load_module {MODULES}/ndk_http_module.so; "
        f"load_module {MODULES}/ngx_http_lua_module.so;",
        "profiler": "load_module @DIR@/ngx_http_profiler_module.so;",
    }
    server = serve("nginx", workers=1, lua=True, files=FILES)
    hooks = """
        init_worker_by_lua_block { require("job").burn("j0", 0.5) }
        exit_worker_by_lua_block { require("job").burn("y0", 0.5) }"""
    settings = {
        "lua": False,
        "load_profiler": False,
        "main": loads.pop(first) + loads.popitem()[1],
        "server": "location /profiler { profiler on; }",
    }
    with Capture(server) as capture:
        server.reload(http=LUA + hooks, **settings)
        (pid,) = server.worker_pids()
        server.reload(http=LUA)
    for function in ("j0", "y0"):
        assert burnt(capture, function) == {"[none]": about(0.5)}
    assert capture.workers()[pid]["kernel_cpu_ns"] > 0.95e9


def test_a_worker_that_is_still_starting_joins_a_capture(serve):
    hook = """init_worker_by_lua_block {
        while ngx.worker.id() == 1 and not io.open("@DIR@/release") do
            require("job").burn("j0", 0.01)
        end
    }"""
    server = serve("nginx", workers=2, lua=True, files=FILES, http=LUA)
    old = set(server.worker_pids())
    server.reload(wait=False, http=LUA + hook)
    wait_for(lambda: not old & set(server.worker_pids()), "the old workers to exit")
    capture = Capture(server)
    capture.id = server.profiler("start", hz=250).json()["id"]
    wait_for(lambda: capture.stacks(focus="j0").total() > 0.2e9, "samples of the starting worker")
    server.write("release", "")


POOLS = """
location /file { aio threads; sendfile off; output_buffers 1 1m; alias @DIR@/htdocs/big; }
location /thread {
    content_by_lua_block { assert(ngx.run_worker_thread("default", "job", "burn", "j0", 0.4)) }
}
location /timer {
    content_by_lua_block {
        local done = require("ngx.semaphore").new()
        ngx.timer.at(0, function()
            local job = require "job"
            job.burn("y0", 0.1)
            ngx.sleep(0.001)
            job.burn("y0", 0.1)
            local socket = ngx.socket.tcp()
            assert(socket:connect("127.0.0.1", @PORT@))
            job.burn("y0", 0.1)
            assert(ngx.run_worker_thread("default", "job", "burn", "j1", 0.3))
            done:post()
        end)
        assert(done:wait(60))
    }
}
"""


@pytest.fixture(scope="module")
def pooled(serve_shared):
    files = {**FILES, "htdocs/big": bytes(32 << 20)}
    pool = "thread_pool default threads=4;"
    return serve_shared(
        "nginx", workers=1, lua=True, main=pool, http=LUA, server=POOLS, files=files
    )


def test_a_lua_thread_has_stacks_under_its_location(pooled):
    with Capture(pooled) as capture:
        assert pooled.get("/thread").status == 200
    assert burnt(capture, "j0") == {"/thread": about(0.4)}
    assert capture.stacks().share("[unsampled]") < 0.1


def test_aio_threads_have_stacks_under_their_location(pooled):
    with Capture(pooled) as capture, wrk(pooled, "/file", 8):
        capture.wait_for_cpu(0.4)
    assert burnt(capture, "pread").keys() == {"/file"}
    assert capture.stacks().share("[unsampled]") < 0.1


def test_a_lua_timer_has_a_label_of_its_own(pooled):
    with Capture(pooled) as capture:
        assert pooled.get("/timer").status == 200
    for function in ("y0", "j1"):
        assert burnt(capture, function) == {"[lua timer]": about(0.3)}


def drain(backend):
    with backend.accept()[0] as client:
        while client.recv(1 << 20):
            pass


def test_stream_sessions_are_labelled_by_their_server_and_counted(serve):
    with socket.create_server(("127.0.0.1", 0)) as backend:
        backend.settimeout(60)
        stream = f"""stream {{
            server {{
                listen 127.0.0.1:@SPARE_PORT@;
                proxy_pass 127.0.0.1:{backend.getsockname()[1]};
                proxy_buffer_size 1k;
            }}
            server {{ listen 127.0.0.1:@TLS_PORT@; return hello; }}
        }}"""
        server = serve("nginx", workers=1, main=stream, modules=stream_modules())
        with Capture(server) as capture:
            draining = threading.Thread(target=drain, args=[backend])
            draining.start()
            with socket.create_connection(("127.0.0.1", server.spare_port), 60) as client:
                while capture.stacks().total() < 0.4e9:
                    client.sendall(bytes(32 << 20))
            draining.join()
            for _ in range(7):
                with socket.create_connection(("127.0.0.1", server.tls_port), 60) as client:
                    assert client.recv(5) == b"hello"
    proxy, greeter = (f"stream 127.0.0.1:{port}" for port in (server.spare_port, server.tls_port))
    rows = {each["location"]: each for each in capture.json()["locations"]}
    assert (rows[proxy]["requests"], rows[greeter]["requests"]) == (1, 7)
    assert rows[proxy]["server"] == proxy
    assert capture.stacks(group="location").share(f"location={proxy}") > 0.85
