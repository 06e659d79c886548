"""What clients have in common: a seeded, paced loop, and a connection whose loss is recorded."""

import http.client
import random
import ssl
import threading
import time

from harness import Connection, Response, Server

from .ledger import Ledger, Loss

# A close that came before any byte of the answer.
CLOSED = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)

interrupted = threading.Event()


class Actor:
    """Takes a turn every `interval` seconds on average, however long the turns take."""

    interval: float

    def __init__(self, server: Server, ledger: Ledger, seed: str) -> None:
        self.server = server
        self.ledger = ledger
        self.random = random.Random(seed)

    def turn(self) -> None:
        raise NotImplementedError

    def rest(self) -> None:
        """Lets go of whatever it holds in the server."""

    def run(self, until: float) -> None:
        due = time.monotonic()
        while not interrupted.wait(max(0, min(due, until) - time.monotonic())):
            if time.monotonic() >= until:
                break
            try:
                self.turn()
            except Exception as error:
                self.ledger.fault(f"{type(self).__name__}: {error!r}"[:800])
            due += self.random.uniform(0, 2 * self.interval)
            due = max(due, time.monotonic() - 10 * self.interval)
        self.rest()


class Line:
    """A connection that opens when it is first used."""

    def __init__(self, server: Server, ledger: Ledger, tls: bool = False) -> None:
        self._server = server
        self._ledger = ledger
        self._tls = tls
        self._connection: Connection | None = None
        self._sound = self._sent = 0.0
        self._was_used = False
        self._asked = ""

    def send(self, method: str, path: str, headers: dict[str, str] | None = None) -> bool:
        self._asked = f"{method} {path}"
        try:
            if self._connection is None:
                self._sound, self._was_used = time.monotonic(), False
                self._connection = self._server.connect(tls=self._tls)
            self._sent = time.monotonic()
            self._connection.send(method, path, headers)
        except OSError as error:
            self._lose(error)
        return self._connection is not None

    def ask(self, method: str, path: str, headers: dict[str, str] | None = None) -> Response | None:
        return self.receive() if self.send(method, path, headers) else None

    def receive(self) -> Response | None:
        assert self._connection is not None
        try:
            response: Response = self._connection.receive()
        except (OSError, http.client.HTTPException) as error:
            self._lose(error)
            return None
        # A worker can die after it has answered and before the answer is read.
        self._sound, self._was_used = self._sent, True
        if self._connection.closed:
            self.close()
        return response

    def _lose(self, error: Exception) -> None:
        what = f"{self._asked}: {error!r}"
        if isinstance(error, TimeoutError | ConnectionRefusedError):
            self._ledger.fault(what)
        else:
            was_idle = self._was_used and isinstance(error, CLOSED)
            self._ledger.losses.append(Loss(self._sound, time.monotonic(), was_idle, what))
        self.close()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
