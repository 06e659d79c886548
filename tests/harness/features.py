"""What a running server says it can do, so that tests cover every engine and route it has."""

import functools
import subprocess
from dataclasses import dataclass

from .nginx import OTHER_BINARY
from .server import find_program

# What makes a server use an allocator, with that allocator's own profiler on.
ALLOCATORS = {
    "glibc": {},
    "jemalloc": {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": "prof:true,prof_accum:true"},
    "tcmalloc": {"LD_PRELOAD": "libtcmalloc.so.4", "TCMALLOC_SAMPLE_PARAMETER": "524288"},
}


@dataclass(frozen=True)
class Source:
    """One event, as one engine records it."""

    event: str
    engine: str
    available: bool

    def __str__(self):
        return f"{self.event}/{self.engine}"

    @property
    def parameters(self):
        return {"event": self.event, "engine": self.engine}


def sources(server):
    """Those that work here, and of those that do not, one for each engine."""
    found, refused = [], {}
    for event in server.profiler("status").json()["events"]:
        for engine in event["engines"]:
            source = Source(event["event"], engine["engine"], engine["available"])
            if source.available:
                found.append(source)
            else:
                refused.setdefault(source.engine, source)
    return found + list(refused.values())


def routes(server):
    """The parameters of each route that takes GET, by its path below the mount point."""
    paths = server.profiler("openapi.json").json()["paths"]
    return {
        path[1:].replace("{id}", "latest"): {each["name"] for each in methods["get"]["parameters"]}
        for path, methods in paths.items()
        if "get" in methods
    }


@functools.cache
def can_run(*wrapper):
    """Whether this machine lets a command such as `unshare --mount` run a program."""
    return subprocess.run([*wrapper, "true"], capture_output=True).returncode == 0


@functools.cache
def _nginx_options():
    command = [find_program(OTHER_BINARY or "nginx"), "-V"]
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).split()


def has_http3():
    """Whether the nginx under test has it. Debian 12's does not."""
    return "--with-http_v3_module" in _nginx_options()


def stream_modules():
    """What to load for a `stream` block."""
    return [] if "--with-stream" in _nginx_options() else ["ngx_stream_module"]
