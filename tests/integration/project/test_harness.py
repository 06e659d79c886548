"""The harness itself: every other test trusts its servers, its meter and its alarms."""

import os
import signal

import pytest
from harness import Clients, check_config, h2load, make_server, wait_for, wrk
from harness.processes import read_proc


def test_server_has_what_was_asked_for(kind, serve):
    backend = serve("nginx", load_profiler=False, workers=1)
    server = serve(
        kind,
        load_profiler=False,
        tls=True,
        http2=kind != "prefork",
        gzip=True,
        proxy=backend.url(),
    )
    pids = server.worker_pids()
    assert len(pids) == server.worker_count
    assert not any("Uid:\t0\t" in read_proc(pid, "status") for pid in pids)
    assert server.work("/proxy/work") in backend.worker_pids()
    compressed = server.get("/text.txt", {"Accept-Encoding": "gzip"})
    assert compressed.headers["Content-Encoding"] == "gzip"
    h2load(server, "/", 5, http2=kind != "prefork")

    meter = server.cpu_meter()
    pid = server.work(burn=100)
    assert meter.by_pid()[pid] == pytest.approx(100e6, rel=0.15)


def test_a_failed_request_fails_the_test(serve):
    server = serve("nginx", load_profiler=False)
    for load in (Clients, wrk):
        with pytest.raises(AssertionError, match="404|Non-2xx"):
            logged = server.log().count("/missing")
            with load(server, "/missing"):
                wait_for(lambda: server.log().count("/missing") > logged + 10, "some requests")


@pytest.mark.parametrize("host", ["nginx", "prefork"])
def test_a_crash_fails_the_test(host):
    with pytest.raises(AssertionError, match="signal"):
        with make_server(host, load_profiler=False, wrapper=["prlimit", "--core=0"]) as server:
            os.kill(server.worker_pids()[0], signal.SIGABRT)
            wait_for(lambda: " signal " in server.log(), "the log line")


def test_a_bad_configuration_is_reported(kind):
    assert check_config(kind, load_profiler=False).returncode == 0
    result = check_config(kind, load_profiler=False, server="no_such_directive on;")
    assert result.returncode != 0 and "no_such_directive" in result.stdout
