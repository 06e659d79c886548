"""The longest turn of an nginx event loop while each route is served. See preload/pauses.c."""

import contextlib
import re
import resource
import socket
import statistics
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from harness import Clients, make_server
from harness.client import LOOPBACK

from . import report
from .job import EVERY_ALLOCATION, STACKS_SETTINGS
from .options import Options

CPU_LIMIT_MS = 2
HEAP_LIMIT_MS = 10
SECONDS = 0.2
TURNS = struct.Struct("qqq")
IP_BIND_ADDRESS_NO_PORT = 24
FLOOR = "no route"
ADDRESSES = b"+".join(b"0x%x" % (0x4000_0000_0000_0000 + 16 * n) for n in range(200_000))

# By row and round, the longest turn in milliseconds: running; or blocked; or waiting for a core.
Pauses = dict[str, list[list[float]]]


class Watch:
    """Notes the longest turn of any worker, from a request until just after its answer."""

    def __init__(self, server: Any, pauses: Pauses) -> None:
        self.server = server
        self._pauses = pauses

    @contextlib.contextmanager
    def row(self, name: str) -> Iterator[None]:
        with (self.server.directory / "pauses").open("r+b", buffering=0) as file:
            file.write(bytes(TURNS.size))
            yield
            time.sleep(0.05)
            file.seek(0)
            turns = TURNS.unpack(file.read())
        assert all(turns), "no turn of the event loop was seen"
        self._pauses[name].append([ns / 1e6 for ns in turns])

    def ask(self, request: str, remark: str = "", body: bytes | None = None) -> None:
        method, target = request.split()
        with self.row(f"`{request}`{remark}"):
            response = self.server.request(method, self.server.mount + target, body=body)
            assert response.status == 200, f"{request}: {response.status} {response.text}"


@contextlib.contextmanager
def watched(pauses: Pauses, **settings: Any) -> Iterator[Watch]:
    """A fresh nginx under a light load, so that whatever a route does only once is counted."""
    server = make_server("nginx", tls=True, files={"pauses": bytes(TURNS.size)}, **settings)
    shim = str(server.install("bench/libpauses.so"))
    server.configure(environment={"LD_PRELOAD": shim, "PAUSES_FILE": "pauses"})
    with server, Clients(server, "/work", keep_alive=False, pause=0.002):
        time.sleep(SECONDS)
        yield Watch(server, pauses)


def listed_requests(server: Any) -> Iterator[str]:
    """Every route's own example, made brief. DELETE comes last, since others need the capture."""
    paths = server.profiler("openapi.json").json()["paths"]
    for methods in paths.values():
        operation = methods["get"]
        example = operation["responses"]["200"]["description"].split()[1].rstrip(":")
        path, _, query = example.partition("?")
        fields = dict(field.split("=") for field in query.split("&") if field)
        takes_time = any(each["name"] == "seconds" for each in operation["parameters"])
        if takes_time and not path.endswith(("/start", "/recent")):
            fields["seconds"] = SECONDS
        yield f"GET {path}?{'&'.join(f'{k}={v}' for k, v in fields.items())}".rstrip("?")
    for path, methods in paths.items():
        if "delete" in methods:
            yield f"DELETE {re.sub('{.*}', 'latest', path)}"


def needs_continuous(request: str) -> bool:
    return "/recent" in request


def watch_routes(pauses: Pauses) -> list[str]:
    with watched(pauses) as watch:
        with watch.row(FLOOR):
            time.sleep(SECONDS)
        with make_server("nginx") as other:
            requests = list(listed_requests(other))
        for request in requests:
            if not needs_continuous(request):
                watch.ask(request)
        watch.ask("GET /memory/statistics?detail=full")
        watch.ask("POST /pprof/symbol", ", 200,000 addresses", ADDRESSES)
        for event in watch.server.profiler("status").json()["events"]:
            if event["engines"][0]["available"]:
                watch.ask(f"GET /profile?event={event['event']}&seconds={SECONDS}")
    return requests


def watch_continuous(pauses: Pauses, requests: list[str]) -> None:
    with watched(pauses, http="profiler_continuous cpu heap;") as watch:
        for request in [*filter(needs_continuous, requests), "GET /metrics", "GET /pprof/heap"]:
            watch.ask(request, ", continuous")


def watch_many_stacks(pauses: Pauses, stacks: int) -> None:
    remark = f", {stacks:,} stacks"
    with watched(pauses, **STACKS_SETTINGS) as watch:
        watch.server.profiler("start", **EVERY_ALLOCATION)
        watch.server.work(stacks=stacks)
        time.sleep(SECONDS)
        watch.ask("GET /stop", remark)
        for name in watch.server.profiler("status").json()["formats"]:
            watch.ask(f"GET /profiles/latest?format={name}", remark)
        watch.ask("DELETE /profiles/latest", remark)


def watch_many_workers(pauses: Pauses, workers: int) -> None:
    locations = "\n".join(f"location /at/{number}/ {{ }}" for number in range(1000))
    with watched(pauses, workers=workers, server=locations) as watch:
        for route in ("start", "status", "profiles", "stop", "memory/start", "memory/stop"):
            watch.ask(f"GET /{route}", f", {workers} workers, 1,000 locations")


def watch_many_requests(pauses: Pauses, requests: int) -> None:
    """limit_req lets one through each minute, and holds the rest."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    requests = min(requests, files - 100)
    files = requests + 100
    settings = {
        "workers": 1,
        "connections": 2 * files,  # nginx closes new ones when few are left
        "http": "limit_req_zone $server_port zone=held:32k rate=1r/m; limit_req_log_level info;",
        "server": f"location /held {{ limit_req zone=held burst={files}; }}",
    }
    with watched(pauses, **settings) as watch, contextlib.ExitStack() as stack:
        watch.server.expect_log("exceed open file resource limit")
        for number in range(1 + requests):
            # The kernel is slow to find the last free ports of one address.
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
            client.bind((f"127.0.0.{1 + number % 8}", 0))
            client.connect((LOOPBACK, watch.server.port))
            client.sendall(b"GET /held HTTP/1.1\r\nHost: a\r\n\r\n")
            if number % 200 == 0:
                watch.server.get("/work")  # or the listener's queue overflows
        time.sleep(SECONDS)
        for seconds in 0, 3:
            route = f"top?event=latency&seconds={seconds}"
            watch.ask(f"GET /{route}", f", {requests:,} requests in flight")
            profile = watch.server.profiler("profiles/latest", format="json").json()
            counts = {row["location"]: row["in_flight"] for row in profile["locations"]}
            assert requests - 5 <= counts["/held"] <= requests, (counts, profile["notes"])


def watch_large_heap(pauses: Pauses, megabytes: int) -> None:
    with watched(pauses, workers=1) as watch:
        watch.server.profiler("memory/start")
        watch.server.work(leak=8 * megabytes << 20)
        time.sleep(SECONDS)
        for route in ("stop", "statistics"):
            watch.ask(f"GET /memory/{route}", f", {8 * megabytes} MiB in use")
    with watched(pauses, workers=1) as watch:
        watch.server.work(fragment=megabytes << 20)
        for _ in range(200):  # the server's own next allocations sort the free blocks
            watch.server.work(churn=1 << 16)
        time.sleep(SECONDS)
        watch.ask("GET /memory/statistics", f", {(megabytes << 20) // 64:,} free blocks")


def run(options: Options) -> None:
    rounds, divisor = (1, 8) if options.quick else (5, 1)
    pauses: Pauses = defaultdict(list)
    for _ in range(rounds):
        watch_continuous(pauses, watch_routes(pauses))
        watch_many_stacks(pauses, 100_000 // divisor)
        watch_many_workers(pauses, 64 // divisor)
        watch_many_requests(pauses, 20_000 // divisor)
        watch_large_heap(pauses, 64 // divisor)

    report.heading(
        "The longest pause of an nginx event loop",
        *("Request", "Running", "Running or blocked", "Target", "With waits for a core"),
    )
    for name, turns in pauses.items():
        cpu, own, wall = zip(*turns)
        limit = HEAP_LIMIT_MS if re.search("memory|heap|alloc", name) else CPU_LIMIT_MS
        report.row(
            name,
            report.figure(cpu, " ms", ".2f"),
            report.figure(own, " ms", ".2f"),
            report.verdict(statistics.median(own), limit, " ms") if name != FLOOR else "",
            report.figure(wall, " ms", ".2f"),
        )
