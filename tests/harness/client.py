"""An HTTP/1.1 client that sends what it is given, and only to this machine."""

import http.client
import json
import socket
import ssl
from dataclasses import dataclass
from urllib.parse import quote, urlencode

LOOPBACK = "127.0.0.1"
TIMEOUT = 60

# The servers' certificates are made for the test and signed by no one.
TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS_CONTEXT.check_hostname = False
TLS_CONTEXT.verify_mode = ssl.CERT_NONE


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        """Strict, since no answer may hold bytes that are not UTF-8."""
        return self.body.decode()

    def json(self):
        return json.loads(self.text)


def with_query(path, parameters):
    return f"{path}?{urlencode(parameters, quote_via=quote)}" if parameters else path


class Requests:
    """The requests that both a server and one connection to it can make."""

    mount: str | None

    def request(self, method, path, headers=None, body=None):
        raise NotImplementedError

    def get(self, path, headers=None):
        return self.request("GET", path, headers)

    def profiler(self, route, expect=200, **parameters):
        """GETs a route below the mount point. `expect=None` accepts any status."""
        path = with_query(f"{self.mount.rstrip('/')}/{route}", parameters)
        response = self.get(path)
        assert expect in (None, response.status), f"{path}: {response.status} {response.body[:600]}"
        return response

    def work(self, path="/work", **workloads):
        """Runs workloads, as in `work(burn=20)`, and returns the pid of the worker."""
        response = self.get(with_query(path, workloads))
        assert response.status == 200, f"{path} {workloads}: {response.status}"
        return int(response.text.split()[0])


class Connection(Requests):
    """Stays with one worker for as long as it is open. `address` is a port or a socket's path."""

    def __init__(self, address, mount=None, tls=False, source=None):
        self.mount = mount
        if isinstance(address, int):
            self.socket = socket.create_connection(
                (LOOPBACK, address), TIMEOUT, source and (source, 0)
            )
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._http = http.client.HTTPConnection(LOOPBACK, address)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(TIMEOUT)
            self.socket.connect(str(address))
            self._http = http.client.HTTPConnection("localhost")
        if tls:
            self.socket = TLS_CONTEXT.wrap_socket(self.socket)
        self._http.sock = self.socket
        self._http.auto_open = False

    def send(self, method, path, headers=None, body=None):
        self._http.request(method, path, body, headers or {})

    def receive(self):
        response = self._http.getresponse()
        return Response(response.status, response.headers, response.read())

    def request(self, method, path, headers=None, body=None):
        self.send(method, path, headers, body)
        return self.receive()

    def exchange(self, data):
        """Sends raw bytes and parses the answer."""
        self.socket.sendall(data)
        with http.client.HTTPResponse(self.socket) as response:
            response.begin()
            return Response(response.status, response.headers, response.read())

    @property
    def closed(self):
        return self._http.sock is None

    def close(self):
        self._http.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
