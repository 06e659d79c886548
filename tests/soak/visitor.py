"""Ordinary traffic, with every answer checked."""

import gzip
import re
import time

from harness import Response, Server, php
from harness.server import words

from . import lua
from .actor import Actor, Line
from .ledger import Ledger, Loss

TEXT = re.compile(re.escape(words(64 * 1024).encode()))
WORKED = re.compile(rb"\d+ \d+\n")
CUT_SHORT = re.compile(rb"\d+ -1\n")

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

# Each compiles and frees scripts, and some also reset opcache, with its generated code.
PHP_REQUESTS = tuple(
    (
        f"/work.php?loads={','.join(php.LOADS)}&ms=0{reset}",
        False,
        re.compile(b"compiled\n|interpreted\n"),
        weight,
    )
    for reset, weight in (("", 30), ("&reset", 5))
)


def content(response: Response) -> bytes:
    is_packed = response.headers["Content-Encoding"] == "gzip"
    return gzip.decompress(response.body) if is_packed else response.body


class Visitor(Actor):
    interval = 0.15

    def __init__(self, server: Server, ledger: Ledger, seed: str, tls: bool) -> None:
        super().__init__(server, ledger, seed)
        self._line = Line(server, ledger, tls)
        self._requests = REQUESTS + (lua.REQUESTS if server.settings.lua else ())
        self._requests += PHP_REQUESTS if server.settings.php else ()

    def turn(self) -> None:
        [(path, packed, expected, _)] = self.random.choices(
            self._requests, [each[3] for each in self._requests]
        )
        self.ledger.count("requests")
        began = time.monotonic()
        response = self._line.ask("GET", path, {"Accept-Encoding": "gzip"} if packed else {})
        if response and self.server.kind == "prefork" and CUT_SHORT.fullmatch(response.body):
            # A reload signals busy children too, so this is judged as a lost request is.
            self.ledger.losses.append(Loss(began, time.monotonic(), False, f"{path}: cut short"))
        elif response and (response.status != 200 or not expected.fullmatch(content(response))):
            self.ledger.fault(f"{path}: {response.status} {response.body[:200]!r}")
        if self.random.random() < 0.2:
            self._line.close()

    def rest(self) -> None:
        self._line.close()
