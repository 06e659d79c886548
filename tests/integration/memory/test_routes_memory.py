"""The /memory routes, under each allocator."""

import re

import pytest
from harness.allocators import MB, ON_DEMAND, jemalloc
from harness.contract import complaint, content_type, emptied
from harness.processes import read_proc

LEAK = 32 * MB

# The environment; the allocator and heap engine that it gives; a part of that allocator's report.
SETUPS = {
    "glibc": ({}, "glibc", "builtin", "<malloc version"),
    "plain-jemalloc": ({"LD_PRELOAD": "libjemalloc.so.2"}, "jemalloc", "builtin", "Allocated:"),
    "jemalloc": (jemalloc("prof_active:false"), "jemalloc", "jemalloc", "Allocated:"),
    "plain-tcmalloc": ({"LD_PRELOAD": "libtcmalloc.so.4"}, "tcmalloc", "builtin", "MALLOC:"),
    "tcmalloc": (ON_DEMAND["tcmalloc"], "tcmalloc", "tcmalloc", "MALLOC:"),
    "minimal": (
        {**ON_DEMAND["tcmalloc"], "LD_PRELOAD": "libtcmalloc_minimal.so.4"},
        "tcmalloc_minimal",
        "builtin",
        "MALLOC:",
    ),
    "idle-jemalloc": (
        {"LD_PRELOAD": "libc.so.6 libjemalloc.so.2", "MALLOC_CONF": "prof:true"},
        "glibc",
        "builtin",
        "<malloc version",
    ),
}


def rss(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", read_proc(pid, "status"))[1]) * 1024


def check_statistics(server, report):
    before = server.profiler("memory/statistics").json()
    pid = server.work(leak=LEAK)
    after = server.profiler("memory/statistics", detail="full").json()

    workers = {each["pid"]: each for each in after["workers"]}
    assert sorted(workers) == sorted(server.worker_pids())
    assert workers[pid]["rss_bytes"] == pytest.approx(rss(pid), rel=0.15)
    for name in "rss_bytes", "pss_bytes", "allocated_bytes", "held_bytes":
        assert after["total"][name] == sum(each[name] for each in workers.values())
    # A sampled block takes up to two pages.
    assert 0.9 * LEAK < after["total"]["allocated_bytes"] - before["total"]["allocated_bytes"]
    assert after["total"]["allocated_bytes"] - before["total"]["allocated_bytes"] < 1.5 * LEAK
    for worker in workers.values():
        assert 0 < worker["pss_bytes"] < worker["rss_bytes"]
        assert worker["allocated_bytes"] <= worker["held_bytes"]
        assert report in "\n".join(worker["report"])
    assert "report" not in before["workers"][0]


def check_capture(server, engine):
    started = server.profiler("memory/start", interval="16k").json()
    assert (started["event"], started["engine"]) == ("heap", engine)
    assert server.profiler("memory/start").json()["already_running"]
    server.work(leak=LEAK)
    stopped = server.profiler("memory/stop").json()
    assert stopped["id"] == started["id"] == server.profiler("memory/stop").json()["id"]

    downloads = {
        name: server.get(url.removeprefix(server.url()))
        for name, url in stopped["download"].items()
    }
    assert downloads["raw"].body == server.profiler("profiles/latest", format="raw").body
    assert "workload_leak" in downloads["text"].text
    assert content_type(downloads["graph"]) == "image/svg+xml"
    assert "workload_leak" in downloads["graph"].text


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_every_route_works_with_every_allocator(kind, setup, serve):
    environment, allocator, engine, report = SETUPS[setup]
    server = serve(kind, threads=4, environment=environment)
    state = server.profiler("memory/state").json()
    assert (state["allocator"], state["heap_engine"]) == (allocator, engine)
    assert re.search(r"\d+\.\d+", state["version"])
    assert state["profiling"]["available"] == (engine != "builtin")
    assert state["since_start_engine"] == ("tcmalloc" if engine == "tcmalloc" else None)

    for other in {"jemalloc", "tcmalloc"} - {engine}:
        refusal = complaint(server.profiler("memory/start", expect=None, engine=other), 501)
        assert f"Environment=LD_PRELOAD=lib{other}.so" in refusal
        assert ("env LD_PRELOAD;" in refusal) == (kind == "nginx")
        assert refusal.endswith("a reload is not enough.")
    check_statistics(server, report)
    check_capture(server, engine)


def test_the_set_up_lines_give_what_they_promise(serve):
    for setup in serve("nginx", workers=1).profiler("memory/state").json()["setups"]:
        assert setup["systemd"][0] == "[Service]"
        environment = dict(line.split("=", 2)[1:] for line in setup["systemd"][1:])
        assert setup["nginx_conf"] == [f"env {name};" for name in environment]
        server = serve("nginx", workers=1, environment=environment)

        def status(event, seconds):
            parameters = {"event": event, "seconds": seconds, "engine": setup["engine"]}
            return server.profiler("profile", expect=None, format="json", **parameters).status

        assert status("heap", 0.01) == 200
        assert (status("alloc", 0.01) == 200) == ("alloc" in setup["gives"])
        assert (status("heap", 0) == 200) == ("since start" in setup["gives"])


def test_jemalloc_says_what_it_lacks(serve):
    server = serve("nginx", workers=1, environment=jemalloc("prof_active:false"))
    refused = server.profiler("start", expect=None, event="alloc", engine="jemalloc")
    assert "prof_active:false,prof_accum:true" in complaint(refused, 501)
    assert server.profiler("memory/start", interval=1000).json()["engine"] == "builtin"

    server = serve("nginx", workers=1, environment=jemalloc("prof_thread_active_init:false"))
    refused = server.profiler("memory/start", expect=None, engine="jemalloc")
    assert "prof_thread_active_init" in complaint(refused, 501)

    limit = ["prlimit", f"--fsize={MB}"]
    server = serve("nginx", workers=1, environment=jemalloc("prof_active:true"), wrapper=limit)
    refused = server.profiler("memory/start", expect=None, engine="jemalloc")
    assert "LimitFSIZE" in complaint(refused, 501)


@pytest.fixture(scope="module")
def nginx(serve_shared):
    return serve_shared(
        "nginx",
        http="limit_req_zone $arg_key zone=keys:1m rate=1000r/s;",
        server="location = /index.html { limit_req zone=keys burst=1000 nodelay; }",
    )


def test_a_shared_zone_shows_its_size_and_use(nginx):
    (before,) = nginx.profiler("memory/statistics").json()["shared_zones"]
    with nginx.connect() as connection:
        for key in range(100):
            assert connection.get(f"/index.html?key={key:03000}").status == 200
    (after,) = nginx.profiler("memory/statistics").json()["shared_zones"]
    assert (after["name"], after["size_bytes"]) == ("keys", MB)
    assert after["used_bytes"] - before["used_bytes"] == 100 * 4096


def test_statistics_leave_out_a_frozen_worker_and_say_so(nginx):
    frozen, awake = nginx.worker_pids()
    with nginx.frozen(frozen):
        response = nginx.profiler("memory/statistics")
    workers = {each["pid"]: each for each in response.json()["workers"]}
    assert workers[frozen] == {"pid": frozen, "state": "unresponsive"}
    assert response.json()["total"]["rss_bytes"] == workers[awake]["rss_bytes"]
    assert response.headers["X-Profiler-Workers"] == "1/2"


def test_downloads_take_only_captures_of_memory(nginx):
    emptied(nginx).profiler("memory/statistics")
    assert "no heap capture" in complaint(nginx.get("/profiler/memory/download/text"), 404)
    heap = nginx.profiler("profile", event="heap", seconds=0.01).headers["X-Profiler-Id"]
    cpu = nginx.profiler("profile", seconds=0.01).headers["X-Profiler-Id"]
    assert nginx.profiler("memory/download/text").headers["X-Profiler-Id"] == heap
    assert "not of memory" in complaint(nginx.get(f"/profiler/memory/download/raw?id={cpu}"), 400)


def test_zero_seconds_needs_a_heap_that_has_been_recorded(nginx):
    refusal = complaint(nginx.get("/profiler/profile?event=heap&seconds=0"), 409)
    assert "profiler_continuous heap;" in refusal and "jemalloc" in refusal
    assert "seconds" in complaint(nginx.get("/profiler/profile?event=alloc&seconds=0"), 400)
    assert "nothing to start" in complaint(nginx.get("/profiler/memory/start?seconds=0"), 400)


def test_zero_seconds_takes_the_continuous_recording(serve):
    server = serve("nginx", workers=1, http="profiler_continuous heap;")
    server.work(leak=LEAK)
    profile = server.profiler("profile", event="heap", seconds=0, format="json").json()
    assert profile["engine"] == "builtin"
    assert "workload_leak" in [each["name"] for each in profile["functions"]]


def test_a_fragmented_worker_is_not_paused_to_count(serve):
    server = serve("nginx", workers=1)
    server.work(leak=LEAK)
    server.work(fragment=MB // 2)
    answer = server.profiler("memory/statistics").json()
    assert answer["total"]["allocated_bytes"] > LEAK and not answer["notes"]

    server.work(fragment=16 * MB)  # 262,144 free blocks
    answer = server.profiler("memory/statistics").json()
    assert answer["total"]["free_bytes"] is None and answer["total"]["rss_bytes"] > 16 * MB
    assert 130 < int(re.search(r"roughly (\d+) thousand free", answer["notes"][0])[1]) < 520
