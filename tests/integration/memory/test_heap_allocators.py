"""The jemalloc and tcmalloc engines, on servers that were started with those allocators."""

import contextlib
import os

import pytest
from harness import Capture, Clients, h2load, parse_collapsed, parse_pprof, wait_for
from harness.allocators import FROM_START, INTERVAL, MB, ON_DEMAND, jemalloc
from harness.contract import answer_after, complaint
from harness.processes import state

LEAK = 24 * MB

engines = pytest.mark.parametrize("engine", ["jemalloc", "tcmalloc"])
two_kinds = pytest.mark.parametrize("kind", ["nginx", "event"])


def about(amount):
    return pytest.approx(amount, rel=0.15)


def is_sampling(server):
    return server.profiler("memory/state").json()["settings"]["prof.active"]


def since_start(server, **view):
    response = server.profiler("profile", event="heap", seconds=0, format="collapsed", **view)
    return parse_collapsed(response.text)


@engines
def test_a_leak_is_found_and_churn_is_not(kind, engine, serve):
    server = serve(kind, workers=2, environment=ON_DEMAND[engine])
    files = set(server.directory.rglob("*"))
    with contextlib.ExitStack() as stack:
        heap = stack.enter_context(Capture(server, event="heap", engine=engine))
        cpu = stack.enter_context(Capture(server))
        if engine == "jemalloc":
            alloc = stack.enter_context(Capture(server, event="alloc", engine=engine))
        server.work_in_each_worker(leak=LEAK, churn=4 * LEAK, burn=50)

    stacks = heap.stacks()
    assert stacks.under("workload_leak") == about(2 * LEAK)
    assert stacks.under("workload_churn") == 0
    assert stacks.share("workload_leak") > 0.97
    assert {each[-1] for each in stacks if "workload_leak" in each} == {"workload_leak"}
    assert heap.stacks(value="count").under("workload_leak") == about(2 * LEAK / 4096)
    assert [each["total"] for each in heap.workers().values()] == [about(LEAK)] * 2
    assert cpu.stacks().under("workload_burn") > 0
    if engine == "jemalloc":
        assert alloc.stacks().under("workload_leak") == about(2 * LEAK)
        assert alloc.stacks().under("workload_churn") == about(8 * LEAK)

    with Capture(server, event="heap", engine=engine) as second:
        server.work(churn=LEAK)
    assert second.stacks().under("workload_leak") == 0
    assert set(server.directory.rglob("*")) == files


@engines
def test_the_client_of_a_deleted_capture_gets_its_samples(engine, serve):
    server = serve("nginx", workers=1, environment=ON_DEMAND[engine])
    route = f"profile?event=heap&engine={engine}&seconds=600&format=collapsed"
    answer = answer_after(server, route, leak=2 * LEAK)
    assert answer.headers["X-Profiler-Workers"] == "1/1"
    assert parse_collapsed(answer.text).under("workload_leak") == about(2 * LEAK)


@engines
def test_freeing_old_objects_hides_no_new_leak(engine, serve):
    server = serve("nginx", workers=1, environment=FROM_START[engine])
    server.work(hold=2 * LEAK)
    with Capture(server, event="heap", engine=engine) as capture:
        server.work(let_go=0, leak=LEAK)
    assert capture.json()["total"] == about(LEAK)


@pytest.mark.parametrize("was_on", [False, True])
def test_jemalloc_samples_until_the_last_capture_ends_and_is_left_as_found(was_on, serve):
    environment = jemalloc(f"prof_active:{str(was_on).lower()},prof_accum:true")
    server = serve("nginx", workers=1, environment=environment)
    assert is_sampling(server) == was_on
    with Capture(server, event="heap", engine="jemalloc") as outer:
        server.work(hold=LEAK)
        with Capture(server, event="alloc", engine="jemalloc") as inner:
            assert is_sampling(server)
        server.work(leak=LEAK)
    assert is_sampling(server) == was_on
    assert outer.stacks().under("workload_leak") == about(LEAK)
    assert inner.stacks().under("workload_hold") == 0


def test_jemalloc_keeps_no_record_of_the_threads_that_answer(serve):
    environment = jemalloc("prof_accum:true,tcache:false", interval=4096)
    server = serve("nginx", workers=1, environment=environment)
    server.profiler("profile", seconds=0.05)

    def allocated_after(answers):
        for _ in range(answers):
            server.profiler("profiles/latest", format="json")
        return server.profiler("memory/statistics").json()["total"]["allocated_bytes"]

    before = allocated_after(200)
    assert allocated_after(200) - before < 200 * 1024


@pytest.mark.parametrize("unbias", ["true", "false"])
def test_jemalloc_is_unbiased_exactly_once(unbias, serve):
    # At twice the size of a block, samples alone would give 39% and unbiasing twice 254%.
    environment = jemalloc(f"prof_active:false,prof_unbias:{unbias}", interval=8192)
    server = serve("nginx", workers=1, environment=environment)
    with Capture(server, event="heap", engine="jemalloc") as capture:
        server.work(leak=LEAK)
    assert capture.stacks().under("workload_leak") == about(LEAK)


@engines
@two_kinds
def test_the_heap_since_start_counts_the_master_once(kind, engine, serve):
    environment = {**FROM_START[engine], "WORKLOAD_MASTER_BYTES": str(LEAK)}
    server = serve(kind, workers=3, environment=environment)
    server.work_in_each_worker(leak=LEAK)
    stacks = since_start(server)
    assert stacks.under("workload_hold") == about(LEAK)
    assert stacks.under("workload_leak") == about(3 * LEAK)


@engines
@two_kinds
def test_the_profiler_leaves_its_own_allocations_out(kind, engine, serve):
    server = serve(kind, workers=1, environment=FROM_START[engine])
    event = "alloc" if engine == "jemalloc" else "heap"
    with Capture(server, event=event, engine=engine) as capture:
        for _ in range(3):
            since_start(server)
            server.profiler("memory/statistics", detail="full")
        server.work(leak=MB)
    for stacks in capture.stacks(), since_start(server):
        assert stacks.under("workload_leak") > 0
        assert not [name for name in stacks.names() if name.startswith(("prof_", "cJSON", "elf_"))]


@engines
def test_a_builtin_capture_alongside_changes_nothing(engine, serve):
    server = serve("nginx", workers=1, environment=ON_DEMAND[engine])
    with Capture(server, event="heap", engine=engine) as own:
        with Capture(server, event="alloc", engine="builtin", interval=INTERVAL) as builtin:
            server.work(leak=LEAK)
    for capture in own, builtin:
        assert capture.stacks().where(lambda each: each[-1] == "workload_leak").total() == about(
            LEAK
        )


@engines
def test_a_library_that_was_unloaded_brings_a_warning(engine, serve):
    server = serve("nginx", workers=1, environment=FROM_START[engine])
    for times in 0, 1:
        with Capture(server, event="heap", engine=engine) as capture:
            server.work(leak_and_unload=times)
        snapshot = server.profiler("profile", event="heap", seconds=0, format="text")
        for response in capture.get(format="text"), snapshot:
            assert ("A library was unloaded" in response.text) == (times > 0)


STEADY = {
    "tls": ("nginx", "/index.html", {"tls": True}),
    "httpd-tls": ("event", "/index.html", {"tls": True}),
    "php": (
        "prefork",
        "/a.php",
        {"php": True, "files": {"htdocs/a.php": "<?php echo md5(str_repeat('a', 100000));"}},
    ),
    "lua": (
        "nginx",
        "/lua",
        {
            "lua": True,
            "server": "location /lua { content_by_lua_block { ngx.say(('a'):rep(50000)) } }",
        },
    ),
}


@engines
@pytest.mark.parametrize("load", STEADY)
def test_a_steady_load_shows_no_leak(load, engine, serve):
    kind, path, settings = STEADY[load]
    # PHP's extensions bind to glibc's malloc, and crash beside any preloaded allocator.
    environment = {**ON_DEMAND[engine], "PHP_INI_SCAN_DIR": ""}
    server = serve(kind, workers=1, environment=environment, **settings)

    def run():
        for _ in range(3):
            h2load(server, path, 200, connections=8, tls=server.has_tls, http2=False)

    run()
    with Capture(server, event="heap", engine=engine) as capture:
        run()
        server.work(leak=4 * MB)
    stacks = capture.stacks()
    assert stacks.under("workload_leak") > 2 * MB
    assert stacks.total() - stacks.under("workload_leak") < MB / 2


@engines
@two_kinds
def test_200_cycles_beside_forks_and_unloading_fail_no_request(kind, engine, serve):
    # libgcc's unwinder takes no lock. A child that inherits libunwind's hangs in tcmalloc.
    preloads = "libgcc_s.so.1 " + ON_DEMAND[engine]["LD_PRELOAD"]
    server = serve(kind, threads=8, environment=ON_DEMAND[engine] | {"LD_PRELOAD": preloads})
    pids = server.worker_pids()
    if kind == "nginx":  # its master is still to give each worker a channel to the later ones
        wait_for(lambda: state(server.process.pid) == "S", "the master to rest")
        server.work_in_each_worker()
    descriptors = [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]
    with contextlib.ExitStack() as stack:
        for work in "churn=100000", "leak_and_unload=2", "fork_and_allocate=1":
            stack.enter_context(Clients(server, f"/work?{work}", count=1, pause=0.01))
        connection = stack.enter_context(server.connect())
        for _ in range(200):
            assert connection.profiler("memory/start").json()["engine"] == engine
            connection.profiler("memory/stop")
        assert connection.profiler("memory/download/text").headers["X-Profiler-Workers"] == "2/2"
    assert server.worker_pids() == pids
    wait_for(
        lambda: all(len(os.listdir(f"/proc/{p}/fd")) <= n for p, n in zip(pids, descriptors)),
        "descriptors to be closed",
    )


@engines
@two_kinds
def test_a_worker_that_is_killed_is_reported_as_missing(kind, engine, serve):
    server = serve(kind, environment=ON_DEMAND[engine])
    victim, survivor = server.worker_pids()
    with Capture(server, event="heap", engine=engine) as capture:
        server.work_in_each_worker(leak=LEAK)
        server.kill_worker(victim)
    workers = capture.workers()
    assert (workers[victim]["state"], workers[victim]["total"]) == ("exited", 0)
    assert workers[survivor]["total"] == about(LEAK)
    assert "died before delivering" in capture.get(format="text").text


@engines
@two_kinds
def test_a_worker_that_exits_cleanly_delivers(kind, engine, serve):
    server = serve(kind, workers=1, environment=ON_DEMAND[engine])
    with Capture(server, event="heap", engine=engine) as capture:
        pid = server.work(leak=LEAK)
        server.reload()
    assert capture.workers()[pid]["state"] == "exited"
    assert capture.stacks().under("workload_leak") == about(LEAK)


def allocated_by_churn(server):
    profile = parse_pprof(server.profiler("debug/pprof/allocs").body)
    return profile.stacks(profile.sample_types.index(("alloc_space", "bytes"))).under(
        "workload_churn"
    )


@two_kinds
def test_jemallocs_totals_never_fall_as_workers_come_and_go(kind, serve):
    server = serve(kind, environment=FROM_START["jemalloc"])
    server.work_in_each_worker(churn=LEAK)
    first = allocated_by_churn(server)
    assert first == about(2 * LEAK)
    assert allocated_by_churn(server) == first
    collapsed = server.profiler("debug/pprof/allocs", format="collapsed").text
    assert parse_collapsed(collapsed).under("workload_churn") == first

    victim = server.worker_pids()[0]
    server.kill_worker(victim)
    server.wait_for_workers(other_than=[victim])
    assert allocated_by_churn(server) == first

    server.work(churn=LEAK)
    server.reload()
    assert allocated_by_churn(server) - first == about(LEAK)


@engines
def test_what_the_engine_cannot_honour_is_refused(engine, serve):
    server = serve("nginx", workers=1, environment=ON_DEMAND[engine])

    def ask(**parameters):
        parameters = {"event": "heap", "engine": engine, "seconds": 0.01, **parameters}
        return server.profiler("profile", expect=None, **parameters)

    assert ask(interval=INTERVAL, group="pid").status == 200
    assert f"every {INTERVAL} bytes" in complaint(ask(interval=1000), 400)
    assert "does not know a sample's location" in complaint(ask(group="location"), 400)
    assert "does not know a sample's server" in complaint(ask(server="example.test"), 400)
    assert "does not know servers or locations" in ask(format="text").text
    if engine == "tcmalloc":
        assert "does not record alloc" in complaint(ask(event="alloc"), 400)
        assert "only what is live" in complaint(server.get("/profiler/debug/pprof/allocs"), 409)
    else:
        assert "prof_active:true" in complaint(ask(seconds=0), 409)
