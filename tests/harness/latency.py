"""Plants many causes of delay in one capture of event=latency, each under its own location."""

import contextlib
import re
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Callable

from .capture import Capture
from .client import LOOPBACK
from .processes import wait_for

# Long beside what a busy machine adds to it. The configuration spells it 2s, or 2.
DELAY = 2
MS = 1_000_000
DELAY_NS = DELAY * 1000 * MS

# The kernel tells in ticks when a request arrived, and a server cuts its start to milliseconds.
TICK = 12 * MS


class Backend(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/upgrade":
            self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n")
            self.rfile.read()
            self.close_connection = True
            return
        if self.path == "/large":
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                for _ in range(256):
                    self.wfile.write(bytes(1 << 20))
            return
        time.sleep(DELAY * (self.path == "/late"))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
        time.sleep(DELAY * (self.path == "/halting"))
        with contextlib.suppress(OSError):  # the server may have hung up
            self.wfile.write(b"k")

    def log_message(self, *_):
        pass


class Backends(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def open_peers():
    """Addresses: BACKEND answers, SILENT and DNS never do, and FULL accepts no connection."""
    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(Backends((LOOPBACK, 0), Backend))
        threading.Thread(target=backend.serve_forever).start()
        stack.callback(backend.shutdown)
        sockets = {
            "BACKEND": backend.socket,
            "SILENT": stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=512)),
            "FULL": stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=0)),
            "DNS": stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)),
        }
        sockets["DNS"].bind((LOOPBACK, 0))
        stack.enter_context(socket.create_connection(sockets["FULL"].getsockname()))
        yield {name: "%s:%d" % each.getsockname() for name, each in sockets.items()}


def filled(text, peers):
    return re.sub("|".join(peers), lambda name: peers[name[0]], text)


# Clients. Each returns when its request has ended, with the status if it has seen one.


def get(connection, path):
    return connection.get(path).status


def post_much(connection, path):
    return connection.request("POST", path, body=bytes(900_000)).status


def halt_after(beginning, end):
    def client(connection, path):
        connection.socket.sendall(f"POST {path} HTTP/1.1\r\nHost: a\r\n{beginning}".encode())
        time.sleep(DELAY)
        return connection.exchange(end.encode()).status

    return client


halt_in_header = halt_after("", "\r\n")
halt_in_body = halt_after("Content-Length: 2\r\n\r\na", "b")


def never_read(connection, path):
    connection.send("GET", path)
    time.sleep(DELAY)
    connection.close()


@dataclass
class Cause:
    lines: str  # of its location
    frames: str  # an expression for its stacks, with ";" between frames
    status: int | None = 200
    client: Callable = get


def latency(server, **parameters):
    return Capture(server, event="latency", **parameters)


def in_flight(server):
    """The stacks of the requests in flight, each under its location."""
    text = server.profiler(
        "profile", event="latency", seconds=0, format="collapsed", group="location"
    )
    return [line.rpartition(" ")[0] for line in text.text.splitlines()]


def await_state(server, expression):
    wait_for(lambda: any(re.search(expression, each) for each in in_flight(server)), expression)


def await_ends(server, *locations):
    """A request ends when it is logged, which can be well after its answer has arrived."""
    names = tuple(f"location={each};" for each in locations)
    wait_for(lambda: not any(each.startswith(names) for each in in_flight(server)), "ends")


def timed(server, path, cause):
    with server.connect() as connection:
        began = time.monotonic_ns()
        assert cause.client(connection, path) == cause.status, path
        return time.monotonic_ns() - began


class Planted:
    """A capture of one request for each cause, and the time that its client measured."""

    def __init__(self, server, peers, causes, before=lambda path: None):
        self.peers, self.causes = peers, causes
        self.prefix = server.pick("= ", "")
        with ThreadPoolExecutor(len(causes)) as pool, latency(server) as self.capture:
            clients = {}
            began = time.monotonic_ns()
            for path, cause in causes.items():
                before(path)
                clients[path] = pool.submit(timed, server, path, cause)
            self.client_ns = {path: each.result() for path, each in clients.items()}
            await_ends(server, *(self.prefix + path for path in causes))
            self.span_ns = time.monotonic_ns() - began
        self.stacks = self.capture.by("location")
        self.rows = {each["location"]: each for each in self.capture.json()["locations"]}

    def found_ns(self, path):
        frames = filled(self.causes[path].frames, self.peers)
        return matching_ns(self.stacks[self.prefix + path], frames)

    def max_ns(self, path):
        return self.rows[self.prefix + path]["max_ns"]

    def check(self, path):
        """A busy machine adds other states to any one request. A misread state has no time.

        A request whose peer answers at once is rightly ready for as long as the server lags.
        """
        stacks = self.stacks[self.prefix + path]
        least = min(self.client_ns[path], DELAY_NS) / 3
        lag = stacks.under("ready behind other work")
        assert max(least - lag, least / 10) < self.found_ns(path), stacks
        assert self.found_ns(path) - MS < self.max_ns(path) < self.span_ns + TICK

    def check_accuracy(self):
        """Of the typical request. A lag of the server or the clients adds to all of them."""
        ratios = [self.max_ns(path) / self.client_ns[path] for path in self.causes]
        assert statistics.median(map(self.found_ns, self.causes)) > 0.9 * DELAY_NS
        assert statistics.median(map(self.max_ns, self.causes)) > 0.95 * DELAY_NS
        assert statistics.median(ratios) < 1.05


def matching_ns(stacks, frames):
    return stacks.where(lambda stack: re.fullmatch(frames, ";".join(stack))).total()


def check_cause(stacks, frames, count, span_ns):
    """For `count` requests of DELAY, which all began and ended within `span_ns`."""
    found = matching_ns(stacks, frames)
    lag = stacks.under("ready behind other work") + stacks.under("on the CPU")
    assert max(0.6 * count * DELAY_NS, 0.6 * (stacks.total() - lag)) < found, stacks
    assert found < count * (span_ns + TICK), stacks


def check_percentiles(capture, location, count, span_ns):
    """For the same."""
    [row] = [each for each in capture.json()["locations"] if each["location"] == location]
    assert row["requests"] == count
    for percent in (50, 90, 99):
        assert 0.98 * DELAY_NS < row[f"p{percent}_ns"] < span_ns + TICK
