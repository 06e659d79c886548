"""The servers and the requests that the costs are measured on."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness import make_server
from harness.server import words


@dataclass(frozen=True)
class Load:
    name: str
    path: str
    settings: dict[str, Any]
    client: dict[str, Any] = field(default_factory=dict)  # arguments of harness.wrk


# httpd has no counterpart to "return", so it serves a file of six bytes.
SMALLEST = {
    "nginx": "location = /index.html { return 200 hello; }",
    "httpd": "<Location /index.html>\nRequire all granted\n</Location>",
}
MINIMAL = Load("minimal", "/index.html", {"server": SMALLEST})

# Full handshakes with a common curve, whatever the machine's OpenSSL prefers.
HANDSHAKES = {
    "nginx": "ssl_protocols TLSv1.2; ssl_session_tickets off; ssl_ecdh_curve X25519:prime256v1;",
    "httpd": "SSLProtocol TLSv1.2\nSSLSessionTickets Off\nSSLOpenSSLConfCmd Curves X25519:P-256",
}
TLS = Load(
    "tls",
    "/index.html",
    {"tls": True, "server": {host: f"{SMALLEST[host]}\n{HANDSHAKES[host]}" for host in SMALLEST}},
    {"tls": True, "keep_alive": False},
)


@contextlib.contextmanager
def all_loads() -> Iterator[list[Load]]:
    """The proxied load has an nginx of its own behind it, on the caller's cores."""
    files = {"htdocs/page.txt": words(8 * 1024)}
    with make_server("nginx", workers=1, load_profiler=False, workload=False, files=files) as back:
        # nginx keeps no connection to a backend unless it has an upstream block.
        reuse = f"upstream back {{ server 127.0.0.1:{back.port}; keepalive 32; }}"
        location = (
            'proxy_pass http://back/; proxy_http_version 1.1; proxy_set_header Connection "";'
        )
        settings = {
            "gzip": True,
            "modules": {"httpd": ["proxy", "proxy_http"]},
            "http": {"nginx": reuse},
            "server": {
                "nginx": f"location /proxy/ {{ {location} }}",
                "httpd": f"<Location /proxy/>\nProxyPass {back.url()}/\n</Location>",
            },
        }
        proxy = Load("proxy", "/proxy/page.txt", settings, {"headers": {"Accept-Encoding": "gzip"}})
        yield [MINIMAL, TLS, proxy]


@contextlib.contextmanager
def cores_apart() -> Iterator[list[str]]:
    """Moves this process and its load generators to one core; yields a wrapper for another."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise SystemExit("scripts/bench: this part needs two cores, and may use only one")
    os.sched_setaffinity(0, {allowed[-1]})
    try:
        yield ["taskset", "-c", str(allowed[0])]
    finally:
        os.sched_setaffinity(0, allowed)
