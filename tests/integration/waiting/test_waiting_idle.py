"""What event=block leaves out, what it finds already waiting, and what it leaves behind."""

import os
import socket
import subprocess
import time
from collections import Counter

import pytest

from harness import Capture, wait_for
from harness.contract import complaint, running
from harness.processes import read_proc
from harness.waits import MS, SAMPLER, holding, of_kind, sampler_count, thread_files
from harness.waits import wait_for_samplers, waited, watch, watch_workload

# A request on a busy machine may really wait a moment. An idle thread would show 300 ms.
NOTHING = 150 * MS

H2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"
H2_UPGRADE = (
    b"GET /index.html HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\n"
    b"Upgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n"
)


def request(path):
    return b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % path


def read_until(connection, wanted):
    received = b""
    while wanted not in received:
        assert (more := connection.socket.recv(65536)), received
        received += more


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(kind)


def test_idle_connections_and_the_profilers_own_requests_show_nothing(server):
    with server.connect() as before, server.connect() as during, server.connect() as refused:
        before.work()
        with Capture(server, event="block") as capture, server.connect():
            wait_for_samplers(server)
            during.work()
            assert refused.get("/missing").status == 404
            own = server.profiler("profile", event="block", seconds=0.3, format="json").json()
    assert own["total"] < NOTHING and own["engine"] == "wait"
    assert capture.stacks().total() < NOTHING, capture.stacks(group="location")


@pytest.mark.parametrize("mpm", ["worker", "event"])
def test_http2_shows_its_requests_and_not_its_idle_threads(mpm, serve):
    server = serve(mpm, workers=1, modules=["http2"], main="Protocols h2c http/1.1")
    with Capture(server, event="block", hz=500) as capture, server.connect() as upgraded:
        wait_for_samplers(server)
        upgraded.socket.sendall(H2_UPGRADE)
        read_until(upgraded, b"101 Switching")
        upgraded.socket.sendall(H2_PREFACE)
        command = ["curl", "-sSm60", "--http2-prior-knowledge", server.url("/work?sleep=300")]
        measured = watch(server, lambda: int(subprocess.check_output(command).split()[1]))
        time.sleep(0.3)
    assert of_kind(capture.stacks(location="/work"), "sleep").total() in measured
    assert capture.stacks().total() in measured, capture.stacks(group="location")


def test_a_request_that_is_already_waiting_is_found(server):
    """nginx's worker cannot join, so another measures it."""
    capture = Capture(server)

    def found(**view):
        return of_kind(capture.stacks(location=server.pick("[unknown]", "/work"), **view), "lock")

    with server.connect() as client:
        with holding(server) as await_blocked:
            client.send("GET", "/work?held=0")
            await_blocked()
            began = time.monotonic_ns()
            capture.id = server.profiler("start", event="block", hz=500).json()["id"]
            before = wait_for(found, "the wait to be seen").total()
            meanwhile = watch(server, lambda: time.sleep(0.4) or 400 * MS)
            stacks, counts = found(), found(value="count")
            elapsed = time.monotonic_ns() - began
        assert waited(client.receive()) > 400 * MS
    server.profiler("stop", id=capture.id)
    assert before + meanwhile.least <= stacks.total() <= elapsed, stacks
    assert counts.total() == 1
    assert server.kind == "nginx" or stacks.under("workload_held") == stacks.total(), stacks


def test_logging_a_pipelined_request_does_not_end_the_next(serve):
    server = serve("prefork", workers=2)

    def pipeline():
        paths = (b"/work", b"/work?sleep=300", b"/index.html")
        connection.socket.sendall(b"".join(map(request, paths)))
        read_until(connection, b"hello")
        return 300 * MS

    with Capture(server, event="block", hz=500) as capture, server.connect() as connection:
        wait_for_samplers(server)
        measured = watch(server, pipeline)
    assert of_kind(capture.stacks(location="/work"), "sleep").total() in measured


def test_a_sampler_rests_and_the_next_request_wakes_it(serve):
    server = serve("prefork", workers=2)

    def is_resting():
        before = thread_files(server, "schedstat", SAMPLER)
        time.sleep(0.2)
        return before == thread_files(server, "schedstat", SAMPLER)

    with Capture(server, event="block", hz=500) as capture:
        wait_for_samplers(server)
        wait_for(is_resting, "the samplers to rest")
        measured = watch_workload(server, "/work?sleep=300")
    assert capture.stacks().under("workload_sleep") in measured
    wait_for_samplers(server, 0)


def descriptors(server):
    """Without sockets, which clients open and close."""
    links = []
    for pid in server.worker_pids():
        for name in os.listdir(f"/proc/{pid}/fd"):
            try:
                links.append((pid, name, os.readlink(f"/proc/{pid}/fd/{name}")))
            except FileNotFoundError:
                pass
    return sorted(link for link in links if not link[2].startswith("socket:"))


def test_nothing_is_left_when_the_client_leaves(server):
    def opened():
        return Counter((pid, link) for pid, _, link in descriptors(server))

    wait_for_samplers(server, 0)
    before = opened()
    with server.connect() as client:
        client.send("GET", "/profiler/profile?event=block&seconds=600&hz=1")
        wait_for_samplers(server)
        server.work(sleep=20)
        client.socket.shutdown(socket.SHUT_RDWR)
    wait_for(lambda: not running(server) and sampler_count(server) == 0, "the samplers to go")
    wait_for(lambda: opened() <= before, "descriptors to close")


def test_only_prefork_keeps_a_descriptor_and_no_program_inherits_it(server):
    wait_for_samplers(server, 0)
    kept = [(pid, fd) for pid, fd, link in descriptors(server) if link.endswith("/syscall")]
    assert [pid for pid, _ in kept] == (server.worker_pids() if server.kind == "prefork" else [])
    for pid, fd in kept:
        assert int(read_proc(pid, f"fdinfo/{fd}").split()[3], 8) & os.O_CLOEXEC
        assert os.stat(f"/proc/{pid}/syscall").st_uid == os.geteuid()  # so root's is not dumpable


def test_prefork_opens_nothing_with_the_profiler_off(serve):
    server = serve("prefork", workers=1, mount=None)
    assert not [link for _, _, link in descriptors(server) if link.startswith("/proc")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can chroot")
def test_without_proc_it_says_what_to_mount(serve):
    server = serve("prefork", workers=2, main="ChrootDir @DIR@")
    response = server.profiler("profile", expect=None, event="block", seconds=0.1)
    assert "Mount /proc" in complaint(response, 501)
