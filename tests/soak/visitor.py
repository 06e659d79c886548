"""Ordinary traffic, with every answer checked."""

import gzip
import re

from harness import Response, Server
from harness.server import words

from .actor import Actor, Line
from .ledger import Ledger

TEXT = re.compile(re.escape(words(64 * 1024).encode()))
WORKED = re.compile(rb"\d+ \d+\n")  # a workload that fails answers with a negative number

# The path, whether to ask for gzip, the answer, and how often.
REQUESTS = (
    ("/index.html", False, re.compile(b"hello\n"), 30),
    ("/text.txt", False, TEXT, 10),
    ("/text.txt", True, TEXT, 4),
    ("/proxy/text.txt", False, TEXT, 10),
    ("/work?burn=4", False, WORKED, 8),
    ("/work?churn=4000000", False, WORKED, 8),
    ("/work?sleep=20&mutex=10", False, WORKED, 3),
    ("/work?plugins=1", False, WORKED, 4),
    ("/work?exceptions=2", False, WORKED, 1),
    ("/work?deep=1000", False, WORKED, 1),
)


def content(response: Response) -> bytes:
    is_packed = response.headers["Content-Encoding"] == "gzip"
    return gzip.decompress(response.body) if is_packed else response.body


class Visitor(Actor):
    interval = 0.15

    def __init__(self, server: Server, ledger: Ledger, seed: str, tls: bool) -> None:
        super().__init__(server, ledger, seed)
        self._line = Line(server, ledger, tls)

    def turn(self) -> None:
        [(path, packed, expected, _)] = self.random.choices(
            REQUESTS, [each[3] for each in REQUESTS]
        )
        self.ledger.count("requests")
        response = self._line.ask("GET", path, {"Accept-Encoding": "gzip"} if packed else {})
        if response and (response.status != 200 or not expected.fullmatch(content(response))):
            self.ledger.fault(f"{path}: {response.status} {response.body[:200]!r}")
        if self.random.random() < 0.2:
            self._line.close()

    def rest(self) -> None:
        self._line.close()
