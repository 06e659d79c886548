"""A scraper that profiles all day must not get in a person's way."""

import base64
import contextlib
import gzip
import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Capture, Clients, each_of, parse_pprof, wait_for
from harness.contract import capture, complaint, emptied, listed_ids, running, waiting
from harness.pprof_clients import top
from harness.server import ROOT

HISTORY = {"nginx": "profiler_history 2;", "httpd": "ProfilerHistory 2"}

kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(kind, http=HISTORY)


def scrape(server, route, times):
    with server.connect() as connection:
        return [connection.profiler(route, seconds=0.02) for _ in range(times)]


def test_back_to_back_scrapes_leave_a_person_alone(server):
    kept = capture(emptied(server))
    with Capture(server) as own, ThreadPoolExecutor() as pool:
        routes = ["debug/pprof/profile", "debug/pprof/profile", "pprof/profile"]
        scrapers = [pool.submit(scrape, server, route, 25) for route in routes]
        server.work(burn=100)
        answers = [scraper.result() for scraper in scrapers]
    assert len({answer.headers["X-Profiler-Id"] for each in answers for answer in each}) == 75
    assert all(parse_pprof(answer.body).duration_nanos == 20_000_000 for answer in answers[0])
    scrape(server, "debug/pprof/profile", 3)
    assert listed_ids(server) == [kept, own.id]
    assert own.stacks().under("workload_burn") > 0
    with waiting(server, "debug/pprof/profile"):
        assert server.profiler("profiles/latest", format="json").json()["id"] == own.id


def test_scrapers_cannot_take_the_last_place(server):
    wait_for(lambda: not running(emptied(server)), "earlier captures to end")
    capture(server)  # a scrape keeps its place until every worker has seen its end
    places = server.profiler("status").json()["limits"]["captures"]
    with contextlib.ExitStack() as stack:
        for _ in range(places - 1):
            stack.enter_context(waiting(server, "debug/pprof/profile"))
        for route in ("debug/pprof/profile", "pprof/profile"):
            refusal = server.profiler(route, expect=None, seconds=1)
            assert "kept for people" in complaint(refusal, 429)
            assert 1 <= int(refusal.headers["Retry-After"]) <= 31
        server.profiler("sched", seconds=0.02)
        capture(server)
    wait_for(lambda: not running(server), "the scrapes to end with their clients")
    capture(server)  # the same for the next test


@pytest.mark.parametrize(
    "route, event, seconds",
    [
        ("pprof/profile", "cpu", 30),
        ("debug/pprof/profile", "cpu", 30),
        ("debug/pprof/block", "block", 5),
        ("debug/pprof/mutex", "lock", 5),
    ],
)
def test_what_a_route_records_by_default(server, route, event, seconds):
    with waiting(server, route) as (_, entry):
        assert entry["event"] == event
        assert entry["duration_seconds"] + entry["remaining_seconds"] == pytest.approx(seconds, 0.1)


def test_go_reads_waiting_in_both_forms(server):
    routes = [f"{name}?seconds=1&debug={debug}" for name in ("block", "mutex") for debug in (0, 1)]
    urls = [server.url(f"/profiler/debug/pprof/{route}") for route in routes]
    with Clients(server, "/work?sleep=30&mutex=30", count=1), ThreadPoolExecutor() as pool:
        tables = list(pool.map(lambda url: top("go", url, unit="ms"), urls))
    for route, table in zip(routes, tables):
        assert "Type: delay" in table.output
        assert 50 < table.cumulative["[wait: lock]"] < 1200, table.output
        assert ("[wait: sleep]" in table.cumulative) == route.startswith("block")


def test_the_listener_in_the_manual_asks_for_a_password(serve, kind):
    language = "nginx" if kind == "nginx" else "apache"
    lines = re.search(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/fleets.md").read_text())[1]
    lines = lines.replace("10.0.0.5:6060", "127.0.0.1:@SPARE_PORT@").replace(
        "10.0.0.0", "127.0.0.0"
    )
    digest = base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
    server = serve(
        kind,
        mount=None,
        http=lines.replace("/etc/", "@DIR@/"),
        modules={"httpd": ["auth_basic", "authn_core", "authn_file", "authz_host", "authz_user"]},
        files={"profiler.htpasswd": f"scraper:{{SHA}}{digest}\n"},
    )
    password = {"Authorization": f"Basic {base64.b64encode(b'scraper:secret').decode()}"}
    for route in ("profile?seconds=0.05", "allocs"):
        path = f"/profiler/debug/pprof/{route}"
        assert parse_pprof(
            server.request("GET", path, password, port=server.spare_port).body
        ).period
        assert server.request("GET", path, port=server.spare_port).status == 401
        assert server.request("GET", path, password).status == 404


def test_a_large_profile_fits_pyroscope(serve):
    paths = [f"/{number:04}{'x' * 1900}" for number in range(1200)]
    locations = "".join(f"location {path} {{ workload on; }}\n" for path in paths)
    server = serve("nginx", workers=1, server=locations, http="profiler_continuous heap;")
    with server.connect() as connection:
        for path in paths:
            connection.work(path, churn=8_000_000)
    whole = server.profiler("debug/pprof/allocs", format="pprof").body
    scraped = server.profiler("debug/pprof/allocs").body
    assert len(gzip.decompress(scraped)) < 2 << 20 < len(gzip.decompress(whole))
    assert len(set(re.findall(rb"/\d{4}x", gzip.decompress(scraped)))) in range(500, 1000)
