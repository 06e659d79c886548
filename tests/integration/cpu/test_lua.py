"""LuaJIT's frames, against the call graph and the marked lines of tests/fixtures/scripts."""

import re
from pathlib import Path

import pytest
from harness import Capture, Stacks
from pytest import approx

SOURCE = (Path(__file__).parents[2] / "fixtures/scripts/workload.lua").read_text()
SPLIT = {"fifty": 0.5, "thirty": 0.3, "twenty": 0.2}
LOADS = re.findall(r"^function (loads\.\w+)", SOURCE, re.M)
CALLS = {
    (caller, callee)
    for caller, callees in re.findall(r"([\w.]+)(?:\(.*\) --)? calls:(.*)", SOURCE)
    for callee in (LOADS if callees == " loads" else callees.split())
}
COLLECTOR, COMPILER = "[Lua garbage collector]", "[Lua trace compiler]"

HTTP = """
lua_package_path "@DIR@/?.lua;;";
init_by_lua_block { workload = require "workload" }
"""
SERVER = """
location /mode { content_by_lua_block { jit.flush() jit[ngx.var.arg_jit]() } }
location /split { content_by_lua_block { workload.split(ngx.var.arg_load, ngx.var.arg_ms) } }
location /run { content_by_lua_block { workload[ngx.var.arg_name](tonumber(ngx.var.arg_n)) } }
"""


@pytest.fixture(scope="module")
def lua(serve_shared):
    files = {"workload.lua": SOURCE}
    return serve_shared("nginx", lua=True, workers=1, http=HTTP, server=SERVER, files=files)


def run(server, path, jit="on", **parameters):
    assert server.get(f"/mode?jit={jit}").status == 200
    with Capture(server, **parameters) as capture:
        assert server.get(path).status == 200
    return capture


def functions(stack):
    """The workload's functions in a stack."""
    found = (re.fullmatch(r"(\S+) \(.*workload\.lua:\d+\)", frame) for frame in stack)
    return [each[1] for each in found if each]


def is_valid(stack):
    chain = functions(stack)
    return (
        chain[:1] == ["M.split"]
        and set(zip(chain, chain[1:])) <= CALLS
        and "ngx_http_lua_run_thread" in stack
        and not any(re.match(r"\[(unwind|script|jit\])", frame) for frame in stack)
    )
