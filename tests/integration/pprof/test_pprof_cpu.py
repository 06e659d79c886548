"""CPU profiles through both pprof protocols and format=raw, as the real clients see them."""

import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Capture, Clients, each_of, parse_pprof
from harness.contract import BROWSER, FORM, answer_after, complaint, content_type, listed_ids
from harness.contract import running
from harness.pprof_clients import CLIENTS, PERL_CLIENTS, run, top

SPLIT = ("split_fifty", "split_thirty", "split_twenty")

kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def capture(server):
    """Both workers' share of the fixture, and functions that are hard to name."""
    with Capture(server) as capture:
        server.work_in_each_worker(split=250, hostile=80)
    return capture


def read_raw(body):
    """The period in microseconds, (count, addresses) for each stack, and the closing text."""
    words = iter(struct.unpack_from(f"{len(body) // 8}Q", body))
    records = []
    while not records or records[-1] != (0, [0]):
        count, depth = next(words), next(words)
        records.append((count, [next(words) for _ in range(depth)]))
    size = 8 * sum(2 + len(addresses) for _, addresses in records)
    assert records[0][0] == 0 and records[0][1][::2] == [0, 0]
    return records[0][1][1], records[1:-1], body[size:].decode()


def names_of(client, addresses, route="pprof/symbol"):
    body = "+".join(f"0x{address:016x}" for address in addresses)
    response = client.request("POST", f"/profiler/{route}", FORM, body)
    assert response.status == 200, response.body
    return {
        int(address, 16): name
        for address, name in re.findall(r"(?m)^(0x\w+)\s(.+)$", response.text)
    }


def test_every_client_profiles_a_live_server_by_url(server):
    def fetch(client, route):
        seconds = "-seconds=2" if client == "go" else "--seconds=2"
        return top(client, seconds, server.url(f"/profiler/{route}"), unit="ms")

    pairs = [("go", "debug/pprof/profile"), *((client, "pprof/profile") for client in CLIENTS)]
    with Clients(server, "/work?split=100", count=1), ThreadPoolExecutor() as pool:
        tables = list(pool.map(fetch, *zip(*pairs)))
    for table in tables:
        assert all(table.cumulative.get(name, 0) > 0 for name in SPLIT), table.output
        assert table.cumulative["workload_split"] > 0.5 * table.total, table.output


@pytest.mark.parametrize("client", CLIENTS)
def test_a_raw_file_names_local_binaries_and_keeps_the_amounts(server, capture, client, tmp_path):
    path = tmp_path / "cpu.prof"
    path.write_bytes(capture.get(format="raw").body)
    table = top(client, server.profiler("pprof/cmdline").text, path, unit="ms")
    stacks = capture.stacks()
    unit_ns = 1e6 if client == "go" else 4e6
    assert table.total * unit_ns == pytest.approx(stacks.total(), abs=4e6), table.output
    for name in (*SPLIT, "workload_split"):
        assert table.cumulative[name] * unit_ns == pytest.approx(stacks.under(name), abs=24e6)
    if client in PERL_CLIENTS:  # Go names nothing in a stripped program
        assert server.pick("ngx_http_core_content_phase", "ap_run_handler") in table.cumulative
    assert "Removing" not in table.output


def test_any_worker_names_any_address_as_profiles_do(server, capture):
    expected = {frame.address: frame.name for frame in capture.pprof().frames()}
    for pid in server.worker_pids():
        with server.connect_to(pid) as connection:
            assert names_of(connection, [*expected, 0, 0x1234], "debug/pprof/symbol") == expected
    address, name = next(iter(expected.items()))
    answer = server.get(f"/profiler/debug/pprof/symbol?{address:#x}+0x1").text
    assert answer == f"num_symbols: 1\n{address:#x} {name}\n"


def test_names_cannot_break_the_perl_clients(server, capture):
    _, records, _ = read_raw(capture.get(format="raw").body)
    names = set(names_of(server, {address for _, stack in records for address in stack}).values())
    assert {"</script>&\\x22'", "bytes_\\xff\\xfe\\xc0"} <= names


def test_addresses_are_synthetic_and_inside_the_listed_mappings(server, capture):
    period_us, records, text = read_raw(capture.get(format="raw", focus="workload_split").body)
    assert period_us == 4000
    ranges = [
        range(int(start, 16), int(end, 16) + 1)
        for start, end in re.findall(r"(?m)^(\w+)-(\w+) r-xp ", text)
    ]
    addresses = {address for _, stack in records for address in stack}
    assert addresses and all(any(address in each for each in ranges) for address in addresses)
    assert min(addresses) >= 1 << 62


def test_markers_have_names(server):
    with Capture(server) as capture:
        server.work(bottomless=60)
    _, records, _ = read_raw(capture.get(format="raw").body)
    deepest = max((stack for _, stack in records), key=len)
    roots = {deepest[-1] + step for step in (0, -1, -2)}
    assert list(names_of(server, roots).values()) == ["[truncated]"] * 3


def test_what_the_perl_clients_ask_first(server):
    for protocol in ("pprof", "debug/pprof"):
        assert re.fullmatch(r"num_symbols: [1-9]\d*\n", server.profiler(f"{protocol}/symbol").text)
        head = server.request("HEAD", f"/profiler/{protocol}/symbol")
        assert head.status == 200 and "Location" not in head.headers
        program = server.profiler(f"{protocol}/cmdline").text
        assert re.fullmatch(r"/[\w/.-]+/(nginx|apache2|httpd)", program)
    server.profiler("pprof/symbol", retain="a|b", exclude=".*")


def test_a_large_or_bad_request_for_symbols(server, capture):
    frame = next(each for each in capture.pprof().frames() if each.name == "split_fifty")
    addresses = [*range(1, 150_000), frame.address]
    assert names_of(server, addresses) == {frame.address: "split_fifty"}
    response = server.request("POST", "/profiler/pprof/symbol", FORM, b"0x10+0xg\xff")
    assert "0xg\\xff" in complaint(response, 400)


@pytest.mark.parametrize("client", PERL_CLIENTS)
def test_an_idle_server_gives_an_empty_profile(server, client):
    result = run(client, "--text", "--seconds=1", server.url("/profiler/pprof/profile"))
    assert result.returncode == 0, result.stderr


def test_go_gets_what_it_needs_to_ask_nothing_more(server):
    response = answer_after(server, "debug/pprof/profile?seconds=600&gc=1", BROWSER, burn=100)
    profile = parse_pprof(response.body)
    assert profile.sample_types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert profile.duration_nanos >= 100_000_000 and profile.time_nanos > 1.7e18
    assert profile.mappings[0].path == server.profiler("debug/pprof/cmdline").text
    assert all(mapping.has_functions for mapping in profile.mappings)
    assert profile.stacks().under("workload_burn") > 0
    short = parse_pprof(server.profiler("debug/pprof/profile", seconds=0.03).body)
    assert short.duration_nanos == 30_000_000
    read_raw(server.get("/profiler/pprof/profile?seconds=0.01", BROWSER).body)


def test_debug_is_text_with_names(server):
    text = answer_after(server, "debug/pprof/profile?seconds=600&debug=1", burn=100).text
    total = int(re.match(r"cpu_nanoseconds profile: total (\d+)\n", text)[1])
    assert total == sum(map(int, re.findall(r"(?m)^(\d+) @ 0x", text)))
    assert re.search(r"(?m)^#\t0x\w+\tworkload_burn\t(\S*cpu\.c:\d+|libworkload\.so)$", text)
    both = server.profiler("debug/pprof/profile", expect=None, debug=1, format="svg")
    assert "only one" in complaint(both, 400)


def test_the_index_links_to_routes_that_exist(server):
    page = server.get("/profiler/debug/pprof/", BROWSER)
    assert content_type(page) == "text/html"
    links = re.findall(r'href="(/profiler/debug/pprof/(\w+)[^"]*)"', page.text)
    assert [name for _, name in links] == "profile heap allocs block mutex symbol cmdline".split()
    plain = server.profiler("debug/pprof/").text
    for link, name in links:
        assert server.request("HEAD", link).status == 200
        assert f"\n{name} " in plain


def test_go_shows_why_there_are_no_goroutines(server):
    result = run("go", "tool", "pprof", "-top", server.url("/profiler/debug/pprof/goroutine"))
    assert result.returncode != 0
    assert "no goroutines" in result.stderr and "/debug/pprof/block" in result.stderr


@pytest.mark.parametrize(
    "view", [{"group": "pid"}, {"reverse": 1}, {"value": "count"}, {"base": 1}]
)
def test_what_raw_cannot_show_is_refused_before_anything_starts_or_stops(server, view):
    before = listed_ids(server)
    refusal = server.profiler("profile", expect=None, format="raw", **view)
    assert next(iter(view)) in complaint(refusal, 400)
    assert listed_ids(server) == before
    with Capture(server) as capture:
        complaint(server.profiler("stop", expect=None, format="raw", **view), 400)
        assert [each["id"] for each in running(server)] == [capture.id]
    server.request("DELETE", f"/profiler/profiles/{capture.id}")
