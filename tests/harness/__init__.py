"""Private real servers, bounded loads and profile parsers.

    def test_example(kind, serve):
        server = serve(kind, tls=True, http={"nginx": "gzip_comp_level 9;", "httpd": ""})
        with Capture(server) as capture:
            server.work(burn=200)
        assert capture.stacks().share("workload_burn") > 0.9

`Settings` lists what `serve` takes. The modules come from $BUILD, or else from build/.
"""

import pytest

from .capture import Capture
from .client import Connection, Response
from .collapsed import Stacks, parse_collapsed
from .diagnosis import Diagnosis
from .httpd import Httpd
from .load import Clients, h2load, wrk
from .nginx import Nginx
from .pprof import parse_pprof
from .processes import CpuMeter, cpu_ns, wait_for
from .server import BUILD, Server
from .settings import Settings
from .statistics import check_pooled

HTTPD_KINDS = ("prefork", "worker", "event")
KINDS = ("nginx", *HTTPD_KINDS)


def each_of(*kinds):
    """A fixture that runs each test once for each kind of server. `kind = each_of("nginx")`
    in a test module replaces the default of all four."""

    @pytest.fixture(scope="module", params=kinds)
    def kind(request):
        return request.param

    return kind


def make_server(kind, **settings):
    """A configured server. `with` starts it, and afterwards stops it and checks its log."""
    return (Nginx if kind == "nginx" else Httpd)(kind, Settings(**settings))


def check_config(kind, **settings):
    """Runs the server's `-t`: the result has `returncode`, and all output in `stdout`."""
    server = make_server(kind, **settings)
    try:
        return server.check_config()
    finally:
        server.remove()


__all__ = [
    "BUILD",
    "HTTPD_KINDS",
    "KINDS",
    "Capture",
    "Clients",
    "Connection",
    "CpuMeter",
    "Diagnosis",
    "Response",
    "Server",
    "Settings",
    "Stacks",
    "check_config",
    "check_pooled",
    "cpu_ns",
    "each_of",
    "h2load",
    "make_server",
    "parse_collapsed",
    "parse_pprof",
    "wait_for",
    "wrk",
]
