"""The programs of tests/fixtures/lua in nginx, and what their stacks must look like."""

import re
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures/lua"
SOURCE = (FIXTURES / "workload.lua").read_text()
SPLIT = {"fifty": 0.5, "thirty": 0.3, "twenty": 0.2}
LOADS = re.findall(r"^function loads\.(\w+)", SOURCE, re.M)
CALLS = {
    (caller, callee)
    for caller, callees in re.findall(r"([\w.]+)(?:\(.*\) --)? calls:(.*)", SOURCE)
    for callee in ([f"loads.{each}" for each in LOADS] if callees == " loads" else callees.split())
}
GAP = re.compile(r"\[(unwind stopped|script frames unreadable|jit|truncated|lost)\]")

HTTP = """
lua_package_path "@DIR@/?.lua;;";
init_by_lua_block {
    local ffi = require "ffi"
    ffi.cdef "long workload_repeat_samples(long microseconds);"
    local library = ffi.load("@DIR@/libworkload.so")
    workload = require "workload"

    function run(arguments)
        local every = tonumber(arguments.every)
        assert(not every or library.workload_repeat_samples(every) == 0)
        workload[arguments.name](tonumber(arguments.n), arguments.load)
        assert(not every or library.workload_repeat_samples(0) == 0)
    end
}
"""
SERVER = """
location /mode { content_by_lua_block { jit.flush() jit[ngx.var.arg_jit]() } }
location /run { content_by_lua_block { run(ngx.req.get_uri_args()) } }
"""

GATEWAY = {
    "lua": True,
    "files": {"gateway.lua": (FIXTURES / "gateway.lua").read_text()},
    "http": {"nginx": 'lua_package_path "@DIR@/?.lua;;"; lua_shared_dict limits 1m;'},
    "server": 'location /gateway { content_by_lua_block { require("gateway")() } }',
}


def settings(http="", server="", **others):
    """For make_server. /run calls the workload's `name` with `n` and `load`."""
    files = {"workload.lua": SOURCE, **others.pop("files", {})}
    lines = {"http": HTTP + http, "server": SERVER + server}
    return {"lua": True, "workers": 1, "files": files, **lines, **others}


def line_marked(mark):
    [number] = [n for n, line in enumerate(SOURCE.splitlines(), 1) if line.endswith(f"-- {mark}")]
    return number


def functions(stack):
    """The names of the workload's functions in a stack."""
    found = (re.fullmatch(r"(\S+) \(.*workload\.lua:\d+\)", frame) for frame in stack)
    return [each[1] for each in found if each]


def is_valid(stack):
    """Whether a stack of `split` is whole, and each call in it is in the call graph."""
    chain = functions(stack)
    return (
        "ngx_http_lua_run_thread" in stack
        and chain[:1] == ["M.split"]
        and set(zip(chain, chain[1:])) <= CALLS
        and not any(map(GAP.fullmatch, stack))
    )
