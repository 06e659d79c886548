"""An answer of over 8 MiB is kept compressed and sent in pieces, and arrives whole all the same."""

import gzip
import socket
import subprocess

import pytest
from harness import Capture

STACKS = 4200
PACKED_FROM = 8 << 20
SETTINGS = {
    "workers": 1,
    "http2": True,
    "gzip": True,
    "http": {"nginx": "profiler_memory 64m;", "httpd": "ProfilerMemory 64m"},
    "location": {"nginx": "limit_rate $http_x_rate; send_timeout 30s;"},
    "server": {
        "nginx": "location /edited { profiler on; send_timeout 30s;"
        "sub_filter_types *; sub_filter_once off; sub_filter maze_left MAZE_LEFT; }"
    },
}


@pytest.fixture(scope="module", params=["nginx", "event"])
def server(request, serve_shared):
    server = serve_shared(request.param, **SETTINGS)
    with Capture(server, event="alloc", interval="512k"):
        server.work(quick_maze=STACKS)
    return server


PATH = "/profiler/profiles/latest?format=collapsed&focus=workload_quick_maze"


@pytest.fixture(scope="module")
def whole(server):
    return server.get(PATH).body


def test_every_stack_arrives_once(server, whole):
    lines = whole.splitlines()
    assert len(whole) > PACKED_FROM and whole.endswith(b"\n")
    assert len(lines) == len(set(lines)) > 0.99 * STACKS  # a few may be cut to the same frames
    focused = {"focus": "workload_quick_maze"}
    total = server.profiler("profiles/latest", format="json", **focused).json()["total"]
    assert sum(int(line.rsplit(b" ", 1)[1]) for line in lines) == total

    raw = server.profiler("profiles/latest", format="raw", **focused).body
    rows = [line.split() for line in raw.splitlines() if b"@ 0x" in line]
    assert len(raw) > PACKED_FROM and sum(int(row[1]) for row in rows) == total


def test_through_the_servers_filters(server, whole):
    zipped = server.get(PATH, {"Accept-Encoding": "gzip", "X-Rate": "20m"})
    assert gzip.decompress(zipped.body) == whole
    command = ["curl", "-qsSk", "--noproxy", "*", "--http2", "--max-time", "100"]
    command += ["-HX-Rate: 50m", "-w", "%{http_version}", server.url(PATH, tls=True)]
    assert subprocess.check_output(command) == whole + b"2"
    if server.host == "nginx":  # many small buffers, in chunks that end anywhere in a TLS record
        edited = server.request("GET", PATH.replace("/profiler", "/edited"), tls=True)
        assert edited.body == whole.replace(b"maze_left", b"MAZE_LEFT")


def test_a_reader_that_waits_and_one_that_leaves(server, whole):
    with server.connect() as patient:
        with server.connect() as leaving:
            for connection in patient, leaving:
                connection.send("GET", PATH)
                connection.socket.recv(1, socket.MSG_PEEK)
        assert patient.receive().body == whole
        assert patient.get("/index.html").status == 200
