"""engine=gperftools: real ProfilerStart and ProfilerStop, and where they are refused."""

from pathlib import Path

import pytest

from harness import Capture, Clients, check_pooled, wait_for, wrk
from harness.contract import complaint, listed_ids, waiting
from harness.perf import open_files

ENGINE = {"engine": "gperftools"}
SHARES = {"split_fifty": 0.5, "split_thirty": 0.3, "split_twenty": 0.2}


@pytest.fixture(scope="module")
def nginx(serve_shared):
    return serve_shared("nginx", tls=True, gzip=True)


def has_library(pid):
    return "libprofiler" in Path(f"/proc/{pid}/maps").read_text()


def status_of(server):
    cpu = next(
        each for each in server.profiler("status").json()["events"] if each["event"] == "cpu"
    )
    return next(each for each in cpu["engines"] if each["engine"] == "gperftools")


def refusal(server):
    """What a capture is told, which /status must tell too."""
    text = complaint(server.profiler("profile", expect=None, seconds=0.1, **ENGINE), 501)
    status = status_of(server)
    assert not status["available"] and status["reason"] in text
    assert listed_ids(server) == []
    return text


def test_the_library_is_loaded_by_the_first_capture_and_not_by_status(serve):
    server = serve("nginx")
    assert status_of(server)["available"]
    assert not any(map(has_library, server.worker_pids()))
    with Capture(server, **ENGINE):
        wait_for(lambda: all(map(has_library, server.worker_pids())), "the library")
    assert all(map(has_library, server.worker_pids()))
    assert not has_library(server.process.pid)
    assert status_of(server)["available"]


def test_both_engines_agree_side_by_side(nginx):
    def measure():
        timer = Capture(nginx)
        with Capture(nginx, **ENGINE) as capture, waiting(nginx, "profile?seconds=60") as (
            _,
            entry,
        ):
            timer.id = entry["id"]
            for pid in nginx.worker_pids():
                with nginx.connect_to(pid) as connection:
                    connection.work(split=700)
        sums = {}
        for engine, each in (("gperftools", capture), ("timer", timer)):
            stacks = each.stacks()
            sums |= {(engine, name): stacks.under(name) for name in (*SHARES, "workload_split")}
            # Elsewhere the timer may truly find the library, as it starts or stops.
            names = each.stacks(focus="workload_split").names()
            assert not any("Handler" in name or "libprofiler" in name for name in names)
        assert all(worker["total"] > 0 for worker in capture.workers().values())
        return sums | {"asked": 2 * 700e6}

    def check(sums):
        for engine in ("gperftools", "timer"):
            assert sums[engine, "workload_split"] == pytest.approx(sums["asked"], rel=0.1)
            for name, share in SHARES.items():
                assert sums[engine, name] / sums[engine, "workload_split"] == pytest.approx(
                    share, abs=0.05
                )

    check_pooled(measure, check, rounds=3)  # in one, a share deviates by 1.8 points


def test_stacks_are_whole_and_the_profile_says_that_it_has_no_labels(nginx):
    with Capture(nginx, **ENGINE) as capture:
        nginx.work(burn=200, bottomless=100)
    burning = capture.stacks().where(lambda stack: "workload_burn" in stack)
    assert burning and all(stack[0] == "_start" and "main" in stack for stack in burning)
    # A sample on the way down or up is whole.
    at_the_bottom = [stack for stack in capture.stacks() if "descend" in stack and len(stack) > 253]
    assert {stack[0] for stack in at_the_bottom} == {"[truncated]"}
    profile = capture.json()
    assert profile["engine"] == "gperftools"
    assert {each["location"] for each in profile["locations"] if each["total"]} == {"[none]"}
    assert "records no labels" in capture.get(format="text").text
    assert "unloaded" not in capture.get(format="text").text
    assert "location" in complaint(capture.get(expect=None, location="/work"), 400)


def test_one_capture_at_a_time_at_one_rate(nginx):
    assert "hz=100" in complaint(nginx.profiler("start", expect=None, hz=250, **ENGINE), 400)
    with Capture(nginx, hz=100, **ENGINE) as capture:
        second = nginx.profiler("profile", expect=None, seconds=0.1, **ENGINE)
        assert str(capture.id) in complaint(second, 409)


def test_repeated_captures_under_load_fail_no_request_and_leak_no_descriptor(nginx):
    gzip = {"Accept-Encoding": "gzip"}
    samples = 0
    with wrk(nginx, "/text.txt", tls=True, keep_alive=False, headers=gzip):
        for _ in range(8):
            with Capture(nginx, **ENGINE) as capture:
                capture.wait_for_cpu(0.04)
            samples += capture.json()["samples"]
    assert samples > 0
    for pid in nginx.worker_pids():
        assert [name for name in open_files(pid) if "memfd" in name] == []


def test_a_worker_delivers_when_it_exits_but_not_when_it_is_killed(serve):
    server = serve("nginx")
    killed, reloaded = server.worker_pids()
    with Capture(server, **ENGINE) as capture:
        for pid in (killed, reloaded):
            with server.connect_to(pid) as connection:
                connection.work(burn=100)
        server.kill_worker(killed)
        server.reload()
    assert capture.stacks(pid=reloaded).under("workload_burn") > 50e6
    assert capture.stacks(pid=killed).under("workload_burn") == 0
    assert "1 worker died before delivering" in capture.get(format="text").text


def test_a_thread_pool_is_unsampled_and_is_not_charged_to_the_event_loop(serve):
    server = serve(
        "nginx",
        workers=1,
        server="aio threads; sendfile off; output_buffers 1 4m;",
        files={"htdocs/large": bytes(16 << 20)},
    )
    with Capture(server, **ENGINE) as capture, Clients(server, "/large", count=1):
        capture.wait_for_cpu(0.8)
    stacks = capture.stacks()
    assert stacks.share("[unsampled]") > 0.1
    assert stacks.under("epoll_wait") < stacks.under("[unsampled]") / 2


def test_what_the_library_writes_early_is_taken_at_once_and_counted_once(serve):
    """It does so after minutes. A flush stands in for that, with the timer it restarts stopped."""
    server = serve("nginx", workers=1)
    with Capture(server, **ENGINE) as capture:
        server.work(burn=300)
        server.work(flush_gperftools=1)
        wait_for(lambda: capture.stacks().under("workload_burn"), "the first samples")
        server.work(split=300)
    stacks = capture.stacks()
    for name in ("workload_burn", "workload_split"):
        assert stacks.under(name) == pytest.approx(300e6, rel=0.3)


def test_the_profile_warns_of_a_library_that_was_unloaded(nginx):
    nginx.install_plugins()
    with Capture(nginx, **ENGINE) as capture:
        nginx.work(plugins=20)
    assert "A library was unloaded" in capture.get(format="text").text


def test_httpd_is_refused_and_mod_php_keeps_its_signal(serve):
    assert "threads" in refusal(serve("event"))
    server = serve("prefork", php=True, workers=2, files={"htdocs/a.php": "<?php echo 6 * 7;"})
    assert "mod_php" in refusal(server)
    assert server.get("/a.php").text == "42"
    assert not any(map(has_library, server.worker_pids()))


def test_another_owner_of_sigprof_is_named(serve):
    start = "local ffi = require 'ffi' ffi.cdef 'void *signal(int, void *); int getpid(void);' "
    start += "ffi.C.signal(27, ffi.cast('void *', ffi.C.getpid))"
    server = serve("nginx", lua=True, http=f"init_worker_by_lua_block {{ {start} }}")
    assert "libc.so.6 handles SIGPROF" in refusal(server)


def test_luajit_is_refused(serve):
    assert "LuaJIT" in refusal(serve("nginx", lua=True))


def test_settings_under_which_the_library_would_harm_a_worker_are_refused(serve):
    assert "CPUPROFILE_REALTIME" in refusal(serve("nginx", main="env CPUPROFILE_REALTIME=1;"))
    assert "file size" in refusal(serve("nginx", wrapper=["prlimit", "--fsize=1000000000"]))
