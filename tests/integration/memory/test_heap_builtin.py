"""The builtin heap engine finds what is known to leak, and nothing else."""

import ctypes.util

import pytest
from harness import KINDS, Capture, Clients, h2load, parse_collapsed, parse_pprof, wait_for

MB = 1 << 20
BLOCK = 4096
PLUGINS = ["lazy", "now", "noplt", "cxx"]
ALLOCATORS = ["jemalloc", "tcmalloc"]
FAMILY = "malloc calloc realloc reallocarray posix_memalign aligned_alloc memalign valloc strdup"

# Where the two locations differ only in their names.
LOCATIONS = {
    "nginx": "location /one { workload on; } location /two { workload on; }",
    "httpd": "<Location /one>\nWorkload On\n</Location>\n<Location /two>\nWorkload On\n</Location>",
}


def near(expected, tolerance=0.15):
    """With the amounts and intervals below, the tolerance is five standard errors or more."""
    return pytest.approx(expected, rel=tolerance)


def heap(server, **parameters):
    return Capture(server, event="heap", **parameters)


def alloc(server, **parameters):
    return Capture(server, event="alloc", **parameters)


def run(client, **workloads):
    """Runs workloads one by one, and returns the result of the last."""
    for name, argument in workloads.items():
        result = int(client.get(f"/work?{name}={argument}").text.split()[1])
        assert result >= 0, name
    return result


def start(serve, kind, allocator="glibc", **settings):
    if allocator != "glibc":
        settings["environment"] = {"LD_PRELOAD": ctypes.util.find_library(allocator)}
    server = serve(kind, **{"workers": 2, "server": LOCATIONS, **settings})
    for name in PLUGINS:
        server.install(f"fixtures/libheap_{name}.so")
    return server


def on(kind, *more):
    """A parameter that keeps the tests of one server in one process."""
    name = "-".join([kind, *more])
    return pytest.param((kind, *more), id=name, marks=pytest.mark.xdist_group(f"heap-{name}"))


@pytest.fixture(
    scope="module",
    params=[on(kind) for kind in KINDS]
    + [on(kind, allocator) for kind in ("nginx", "event") for allocator in ALLOCATORS],
)
def server(request, serve_shared):
    return start(serve_shared, *request.param)


def test_leak_and_churn_beside_a_cpu_capture(server):
    with heap(server) as live, alloc(server, interval="32k") as allocated, Capture(server) as cpu:
        run(server, leak=40 * MB, churn=160 * MB, burn=50)
    assert live.json()["engine"] == "builtin"
    assert live.stacks().under("workload_leak") == near(40 * MB)
    assert live.stacks().under("workload_churn") == 0
    assert live.stacks(value="count").under("workload_leak") == near(40 * MB / BLOCK)
    assert allocated.stacks().under("workload_leak") == near(40 * MB)
    assert allocated.stacks().under("workload_churn") == near(160 * MB)
    assert allocated.stacks().total() == near(200 * MB)  # not the allocator's mappings as well
    assert cpu.stacks().under("workload_burn") > 0

    for stack in allocated.stacks():
        assert not any(name.startswith("prof_") for name in stack), stack
        assert "workload_leak" not in stack[:-1] and "[unwind stopped]" not in stack, stack

    with heap(server) as second:
        run(server, churn=8 * MB)
    assert second.stacks().total() < MB and second.stacks().under("workload_leak") == 0


def test_freed_samples_lengthen_the_default_interval_and_live_ones_do_not(tls_server):
    """Either has 1,024 samples at 32k: half a burst, but three churns."""
    for workload, is_lengthened in ("churn", True), ("leak", False):
        with heap(tls_server) as capture:
            run(tls_server, **{workload: 32 * MB})
        assert (capture.json()["period"] > 32768) == is_lengthened


def test_only_the_default_interval_grows_and_amounts_hold(server):
    with alloc(server) as paced, heap(server, interval="32k") as fixed:
        run(server, churn=1600 * MB)
    assert paced.json()["period"] > 32768
    assert paced.stacks().under("workload_churn") == near(1600 * MB, 0.1)
    assert any("interval=32k" in note for note in paced.json()["notes"])
    assert fixed.json()["period"] == 32768


def test_the_whole_family(server):
    with heap(server, interval=BLOCK) as live, alloc(server, interval=BLOCK) as allocated:
        run(server, family=4 * MB, cxx=4 * MB)
    live, allocated = live.stacks(), allocated.stacks()
    for name in FAMILY.split():
        assert live.under(f"by_{name}") == near(4 * MB), name
        assert allocated.under(f"by_{name}") == near(8 * MB), name
    assert live.under("plugin_new") == near(4 * MB)
    assert live.under("plugin_new_and_delete") == 0
    assert allocated.under("plugin_new_and_delete") == near(4 * MB)


def test_frees_by_stored_pointers_and_by_a_new_library(server):
    with heap(server, interval=BLOCK) as capture:
        run(server, free_by_variable=4 * MB, free_by_plugin=4 * MB, free_by_heap_pointer=200 * MB)
    stacks = capture.stacks()
    assert stacks.under("workload_free_by_variable") == near(4 * MB)
    assert stacks.under("workload_free_by_plugin") == near(4 * MB)
    # Such a free is noticed when its address is used again, so at most the free lists remain.
    assert stacks.under("workload_free_by_heap_pointer") < 20 * MB


def test_mappings_and_pools(server):
    with heap(server, interval=2 * BLOCK) as capture:
        run(server, mappings=8 * MB)
        if server.host == "httpd":
            run(server, pool_leak=10 * MB)
    stacks = capture.stacks()
    for name in ("map_and_trim", "map_and_grow", "map_and_replace", "grow_unseen_mapping"):
        assert stacks.under(name) == 8 * MB, name
    assert stacks.under("map_other_things") == 0
    assert stacks.under("apr_palloc") == near(10 * MB) or server.host == "nginx"


def test_only_the_workers_frees_during_the_capture_count(server):
    with server.connect() as connection:
        with heap(server, interval=BLOCK) as capture:
            run(connection, hold=4 * MB, let_go_in_child=8 * MB)
            before = capture.stacks().under("workload_hold")
            assert before == near(4 * MB)
        with heap(server) as later:
            run(connection, let_go=0)
    assert capture.stacks().under("workload_hold") == before
    assert later.stacks().under("workload_hold") == 0


@pytest.fixture(scope="module", params=[on("nginx", "glibc"), on("event", "glibc")])
def tls_server(request, serve_shared):
    return start(serve_shared, *request.param, tls=True)


def test_intervals_side_by_side(tls_server):
    server = tls_server
    with heap(server, interval="2k") as fine, alloc(server, interval="256k") as coarse:
        run(server, leak=4 * MB, churn=400 * MB)
    assert fine.stacks().under("workload_leak") == near(4 * MB)
    assert coarse.stacks().under("workload_churn") == near(400 * MB)


def test_labels_formats_and_views(tls_server):
    server = tls_server
    with heap(server, interval=BLOCK) as first:
        server.work("/one", leak=4 * MB)
    with heap(server, interval=BLOCK) as capture:
        pid = server.work("/one", leak=8 * MB)
        server.work("/two", leak=4 * MB)
    locations = capture.by("location")
    assert locations["/one"].under("workload_leak") == near(8 * MB)
    assert locations["/two"].under("workload_leak") == near(4 * MB)
    assert capture.stacks(pid=pid, location="/one").under("workload_leak") == near(8 * MB)
    assert capture.stacks(ignore="workload_leak").total() < MB
    assert capture.json()["unit"] == "bytes"
    assert capture.json()["total"] == capture.stacks().total()
    for name in ("text", "svg", "html", "dot"):
        assert "workload_leak" in capture.get(format=name).text, name
    assert capture.get(format="raw").text.startswith("heap")
    assert capture.pprof().stacks().under("workload_leak") == near(12 * MB)

    lines = capture.get(format="collapsed", base=first.id, focus="workload_leak").text.splitlines()
    before, after = (sum(int(line.split()[column]) for line in lines) for column in (-2, -1))
    assert (before, after) == (near(4 * MB), near(12 * MB))


def test_a_steady_tls_load_leaks_nothing_and_its_handshakes_find_their_location(tls_server):
    server = tls_server
    load = {"http2": False, "options": ["-HConnection: close"], "connections": 4}
    h2load(server, "/one", 40, **load)
    with heap(server, interval="32k") as live, alloc(server, interval="32k") as allocated:
        h2load(server, "/one", 300, **load)
    assert allocated.stacks().total() > 20 * MB
    assert live.stacks().total() < 0.05 * allocated.stacks().total()
    handshakes = {
        name: stacks.total() for name, stacks in allocated.by("location", focus="SSL_").items()
    }
    assert handshakes["/one"] > 0.9 * sum(handshakes.values()), handshakes


def test_what_a_handshake_keeps_moves_to_its_location_and_is_freed_there(tls_server):
    server = tls_server
    connections = []
    # The connection's keys. APR's free blocks and each thread's random generator outlive it.
    handshake = {"focus": "EVP_CipherInit_ex", "ignore": "RAND_"}
    with heap(server, interval=256) as capture:
        for _ in range(8):
            connections.append(server.connect(tls=True))
            connections[-1].work("/two")
        held = capture.by("location", **handshake)
        assert held["/two"].total() > 0.8 * sum(stacks.total() for stacks in held.values())
        for connection in connections:
            connection.close()
        wait_for(lambda: capture.stacks(**handshake).total() < held["/two"].total() / 2, "frees")


def test_the_profilers_own_work_stays_out(tls_server):
    server = tls_server
    with alloc(server, interval=64) as capture:
        for name in ("pprof", "text", "json", "html"):
            capture.get(format=name)
            server.profiler("status")
            server.profiler("openapi.json")
        run(server, churn=BLOCK)
    names = capture.stacks().names()
    assert "workload_churn" in names
    assert not [name for name in names if name.startswith(("prof_", "cJSON", "dwarf"))]


def test_a_full_table_is_reported_and_invents_no_leak(tls_server):
    with tls_server.connect() as connection, heap(tls_server, interval=1) as capture:
        run(connection, hold=70000 * BLOCK)
        assert 60000 * BLOCK < capture.stacks().under("workload_hold") < 66000 * BLOCK
        run(connection, let_go=0, leak=MB)
    assert capture.stacks().under("workload_hold") == 0
    assert capture.stacks().under("workload_leak") == MB
    assert "longer interval" in capture.get(format="text").text


# Not tcmalloc: even with no profiler, the child of a threaded process can hang in its malloc.
@pytest.mark.parametrize("kind, allocator", [("nginx", "glibc"), ("event", "jemalloc")])
def test_200_cycles_under_load_with_forks_and_libraries_coming_and_going(serve, kind, allocator):
    server = start(serve, kind, allocator, workers=1, tls=True)
    run(server, unrest_begin=0)
    seen = 0
    load = Clients(server, "/work?churn=200000", keep_alive=False, tls=True, pause=0.01)
    with load, server.connect() as control:
        for cycle in range(200):
            event = ("heap", "alloc")[cycle % 2]
            seconds = "50ms" if cycle > 100 and seen <= 10 else "5ms"  # for a busy machine
            answer = control.profiler("profile", event=event, seconds=seconds, format="collapsed")
            seen += answer.text != ""
    assert run(server, unrest_end=0) > 20 and seen > 10


@pytest.mark.parametrize("kind", ["nginx", "prefork"])
def test_a_killed_worker_is_reported_and_has_delivered(serve, kind):
    server = start(serve, kind)
    with heap(server, interval=BLOCK) as capture:
        pid = server.work(leak=4 * MB)
        server.kill_worker(pid)
    assert capture.workers()[pid]["state"] == "exited"
    assert capture.stacks(pid=pid).under("workload_leak") == near(4 * MB)


PHP = """<?php
$rows = [];
for ($i = 0; $i < 20000; $i++) { $rows[] = str_repeat("x", 200) . $i; }
$large = str_repeat("y", 3000000);
echo strlen(gzcompress(preg_replace('/x+/', 'z', $rows[0]))), count($rows);
"""


def test_php(serve):
    server = serve("prefork", php=True, workers=2, files={"htdocs/a.php": PHP})
    with server.connect() as connection:
        for _ in range(10):
            assert connection.get("/a.php").text.endswith("20000")
        with heap(server, interval="32k") as live, alloc(server) as allocated:
            for _ in range(50):
                connection.get("/a.php")
            connection.work()  # PHP has cleaned up by then
    assert allocated.stacks().under("php_execute_script") > 50 * 3000000
    assert live.stacks().total() < MB


CONTINUOUS = {"nginx": "profiler_continuous heap;", "httpd": "ProfilerContinuous heap"}


def test_a_snapshot_needs_a_recording(tls_server):
    answer = tls_server.profiler("profile", expect=409, event="heap", seconds=0, engine="builtin")
    assert CONTINUOUS[tls_server.host] in answer.text


@pytest.mark.parametrize("kind", ["nginx", "prefork"])
def test_since_start_forgets_a_dead_workers_heap_but_not_what_it_allocated(serve, kind):
    server = start(serve, kind, http=CONTINUOUS)

    def leaked():
        profile = parse_pprof(server.profiler("debug/pprof/heap").body)
        return [
            profile.stacks(profile.sample_types.index((name, "bytes"))).under("map_and_grow")
            for name in ("inuse_space", "alloc_space")
        ]

    pid = server.work(mappings=64 * MB, churn=64 * MB)
    snapshot = server.profiler("profile", event="heap", seconds=0, format="collapsed", pid=pid)
    assert parse_collapsed(snapshot.text).under("map_and_grow") == 64 * MB
    assert "workload_churn" not in snapshot.text
    assert leaked() == [64 * MB, 80 * MB]
    server.kill_worker(pid)
    assert leaked() == [0, 80 * MB]
    server.wait_for_workers()
    server.work(mappings=64 * MB)
    assert leaked() == [64 * MB, 160 * MB]
