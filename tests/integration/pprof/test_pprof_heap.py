"""Heap profiles through both pprof protocols and format=raw, as the real clients see them."""

import time

import pytest

from harness import Capture, each_of, parse_pprof
from harness.contract import await_workers, complaint, end, waiting
from harness.pprof_clients import CLIENTS, top

MIB = 1 << 20
LEAKED, CHURNED = 128 * MIB, 384 * MIB  # by each worker
CONTINUOUS = {"nginx": "profiler_continuous heap;", "httpd": "ProfilerContinuous heap"}
TYPES = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]


def about(size):
    """Over four standard deviations for the smallest amount here, sampled every 512 KiB."""
    return pytest.approx(size, rel=0.2)


kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    server = serve_shared(kind, http=CONTINUOUS)
    server.work_in_each_worker(leak=LEAKED, churn=CHURNED)
    return server


def scraped(client, route, **parameters):
    return parse_pprof(client.profiler(f"debug/pprof/{route}", **parameters).body)


def test_go_opens_each_route_on_its_own_amount(server):
    live = top("go", server.url("/profiler/debug/pprof/heap?gc=1"))
    assert "Type: inuse_space" in live.output and "workload_churn" not in live.flat
    assert live.flat["workload_leak"] == about(2 * LEAKED)
    allocated = top("go", server.url("/profiler/debug/pprof/allocs"))
    assert "Type: alloc_space" in allocated.output
    assert allocated.flat["workload_churn"] == about(2 * CHURNED)


@pytest.mark.parametrize("client", CLIENTS)
def test_no_client_scales_the_legacy_format_again(server, client):
    stacks = [scraped(server, "heap").stacks(column) for column in range(4)]
    for name, column, function in (("inuse_space", 3, "leak"), ("alloc_objects", 0, "churn")):
        table = top(client, f"--{name}", server.url("/profiler/pprof/heap"))
        function = f"workload_{function}"
        assert table.flat[function] == stacks[column].under(function) > 0, table.output


def test_go_reads_the_text_form(server):
    url = "/profiler/debug/pprof/heap?debug=1"
    assert "\tworkload_leak\t" in server.get(url).text
    live = scraped(server, "heap").stacks().under("workload_leak")
    assert top("go", server.url(url)).flat["workload_leak"] == live


def test_allocs_in_another_format_shows_what_was_allocated(server):
    profile = server.profiler("debug/pprof/allocs", format="json").json()
    assert profile["event"] == "alloc"
    churn = next(each for each in profile["functions"] if each["name"] == "workload_churn")
    assert churn["total"] == scraped(server, "allocs").stacks(1).under("workload_churn") > 0


def test_a_cumulative_profile_has_a_time_and_no_duration(server):
    for route in ("heap", "allocs"):
        profile = scraped(server, route)
        assert [name for name, _ in profile.sample_types] == TYPES
        assert profile.duration_nanos == 0
        assert profile.time_nanos == pytest.approx(time.time_ns(), abs=5e9)


def test_seconds_makes_it_a_delta(server):
    with (
        waiting(server, "debug/pprof/heap?seconds=600") as heap,
        waiting(server, "debug/pprof/allocs?seconds=600") as allocs,
    ):
        await_workers(server)
        server.work_in_each_worker(churn=LEAKED)
        live, allocated = (parse_pprof(end(server, *each).body) for each in (heap, allocs))
    for route in ("heap", "allocs"):
        assert scraped(server, route, seconds=0.02).duration_nanos == 20_000_000
    assert live.stacks().under("workload_leak") == live.stacks().under("workload_churn") == 0
    assert allocated.sample_types[-1] == ("alloc_space", "bytes")
    assert allocated.stacks().under("workload_churn") == about(2 * LEAKED)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_raw_file_names_local_binaries(server, client, tmp_path):
    with Capture(server, event="alloc") as capture:
        server.work(churn=16 * MIB)
    path = tmp_path / "alloc.prof"
    path.write_bytes(capture.get(format="raw").body)
    table = top(client, server.profiler("pprof/cmdline").text, path)
    assert table.cumulative["workload_churn"] == capture.stacks().under("workload_churn") > 0


def test_what_was_allocated_never_falls_for_any_stack(serve, kind):
    server = serve(kind, http=CONTINUOUS)
    last = {}

    def check():
        """Alloy tells stacks apart by their addresses and labels."""
        nonlocal last
        for pid in server.worker_pids():
            with server.connect_to(pid) as connection:
                samples = scraped(connection, "allocs").samples
            now = {
                (*(frame.address for frame in each.frames), *each.labels.items()): each.values[:2]
                for each in samples
            }
            assert len(now) == len(samples)
            for key, (objects, size) in last.items():
                assert objects == 0 or (now[key][0] >= objects and now[key][1] >= size)
            last = now

    for change in (lambda: server.kill_worker(server.worker_pids()[0]), server.reload):
        server.work_in_each_worker(churn=LEAKED)
        check()
        change()
        server.wait_for_workers()
        check()
    assert scraped(server, "allocs").stacks(1).under("workload_churn") == about(4 * LEAKED)


def test_without_a_recording_the_answer_says_how_to_get_one(serve):
    server = serve("nginx")
    for route in ("debug/pprof/heap", "debug/pprof/allocs", "pprof/heap"):
        text = complaint(server.profiler(route, expect=None), 409)
        assert "profiler_continuous heap" in text and "seconds" in text
