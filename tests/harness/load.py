"""Loads on a private server. Each is bounded, and fails the test if a request fails."""

import http.client
import re
import signal
import subprocess
import threading
import time

LONGEST_SECONDS = 120


class Clients:
    """Python clients that repeat a request during a `with` block, with a pause between."""

    def __init__(self, server, path, count=2, keep_alive=True, tls=False, headers=None, pause=0):
        self.requests = 0
        self.failures = []
        self._connect = lambda: server.connect(tls=tls)
        self._path = path
        self._headers = {**(headers or {}), **({} if keep_alive else {"Connection": "close"})}
        self._pause = pause
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(count)]

    def _run(self):
        deadline = time.monotonic() + LONGEST_SECONDS
        while not self._done.is_set() and time.monotonic() < deadline and len(self.failures) < 20:
            try:
                with self._connect() as connection:
                    self._repeat(connection, deadline)
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(repr(error))

    def _repeat(self, connection, deadline):
        while not connection.closed and time.monotonic() < deadline:
            response = connection.get(self._path, self._headers)
            if response.status != 200:
                raise http.client.HTTPException(f"{response.status} {response.body[:200]}")
            with self._lock:
                self.requests += 1
            if self._done.wait(self._pause):
                return

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()
        if error is None:
            assert not self.failures, f"{self._path}: {self.failures}"
            assert self.requests > 0


def header_options(headers):
    return [f"-H{name}: {value}" for name, value in (headers or {}).items()]


class Wrk:
    """wrk, running during a `with` block. `requests` is known afterwards."""

    def __init__(self, command):
        self.requests = 0
        self._command = command
        self._is_interrupted = False

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        return self

    def interrupt(self):
        if not self._is_interrupted:
            self._process.send_signal(signal.SIGINT)
        self._is_interrupted = True

    def __exit__(self, error, *_):
        self.interrupt()
        output = self._process.communicate()[0]
        if error is None:
            assert not re.search("Socket errors|Non-2xx", output), output
            self.requests = int(re.search(r"(\d+) requests in", output)[1])
            assert self.requests > 0, output


def wrk(server, path, connections=2, keep_alive=True, tls=False, headers=None):
    headers = {**(headers or {}), **({} if keep_alive else {"Connection": "close"})}
    options = ["-t1", f"-c{connections}", f"-d{LONGEST_SECONDS}s", "--timeout=60s"]
    return Wrk(["wrk", *options, *header_options(headers), server.url(path, tls)])


def h2load(server, path, requests, connections=1, tls=True, http2=True, port=None, options=()):
    """Makes exactly that many requests, and returns when all have succeeded."""
    options = [f"-n{requests}", f"-c{connections}", *options] + ["--h1"] * (not http2)
    command = ["h2load", *options, server.url(path, tls, port)]
    output = subprocess.check_output(command, text=True, timeout=LONGEST_SECONDS)
    assert f"status codes: {requests} 2xx" in output and " 0 failed" in output, output
    assert not http2 or "Application protocol: h2" in output, output
