"""The servers under test."""

import contextlib
import ctypes
import os
import signal
import subprocess
from dataclasses import dataclass
from typing import Any

from harness import Server, Settings, make_server, php, processes, wait_for
from harness.features import ALLOCATORS
from harness.nginx import Nginx

from . import lua

PR_SET_CHILD_SUBREAPER = 36

# Replacing a killed child can take a threaded MPM beyond MaxRequestWorkers, and the next reload
# then forgets a child. So the limit is far above the two children that run.
ROOM_FOR_CHILDREN = "MaxRequestWorkers 64\nMinSpareThreads 1\n"
# Small enough for both limits to be reached.
DIRECTORY = "@DIR@/saved keep=5m max_size=2m"
# One label is copied by a sample, and the other has a new value for each connection.
LABELS = {
    "nginx": "profiler_label uri $uri; profiler_label client $remote_addr:$remote_port;",
    "httpd": "ProfilerLabel uri %{REQUEST_URI}\nProfilerLabel client %{REMOTE_ADDR}:%{REMOTE_PORT}",
}


@dataclass(frozen=True)
class Subject:
    kind: str
    allocator: str = "glibc"
    continuous: str = ""
    lua: bool = False
    php: bool = False
    stall: bool = False  # and labels

    @property
    def name(self) -> str:
        name = self.kind if self.allocator == "glibc" else f"{self.kind}+{self.allocator}"
        return name + "+lua" * self.lua + "+php" * self.php


SUBJECTS = (
    Subject("nginx"),
    Subject("nginx", "jemalloc", continuous="cpu", stall=True),
    Subject("nginx", continuous="cpu heap", lua=True, stall=True),
    Subject("prefork"),
    Subject("prefork", continuous="cpu", php=True, stall=True),
    Subject("worker", "tcmalloc"),
    Subject("event", continuous="cpu heap", stall=True),
)


class Adopted:
    """As much of Popen as a Server uses, for a daemon whose parent this process has become."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def wait(self, timeout: float = 60) -> int | None:
        wait_for(lambda: self.poll() is not None, "nginx's master to exit", timeout)
        return self.returncode


class NginxDaemon(Nginx):
    """nginx ignores the signal for a binary upgrade unless it runs as a daemon."""

    def config_text(self) -> str:
        return str(super().config_text()).replace("daemon off;", "daemon on;")

    def master_pid(self) -> int:
        """The newest master, or 0 while the pid file is being replaced."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((self.directory / "server.pid").read_text())
        return 0

    def start(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # A daemon would outlive a run that is killed. This ends it when the pipe closes.
        keeper = "cat; for file in server.pid*; do [ -f $file ] && kill $(cat $file); done"
        self._resources.enter_context(
            subprocess.Popen(
                ["sh", "-c", keeper],
                stdin=subprocess.PIPE,
                cwd=self.directory,
                start_new_session=True,
            )
        )
        self.launch().wait()
        self.process = Adopted(wait_for(self.master_pid, f"nginx to start\n{self.log()}"))
        self.wait_for_workers()

    def upgrade(self, roll_back: bool) -> None:
        """Starts a second master beside this one, then ends one of the two gracefully."""
        old = self.process
        old.send_signal(signal.SIGUSR2)
        new = wait_for(lambda: {self.master_pid()} - {0, old.pid}, "a new master").pop()
        wait_for(lambda: len(processes.children(new)) >= self.worker_count, "its workers")
        if roll_back:
            os.kill(new, signal.SIGQUIT)
            wait_for(lambda: self.master_pid() == old.pid, "the new master to exit")
        else:
            old.send_signal(signal.SIGQUIT)
            self.process = Adopted(new)
            assert old.wait() == 0, "the old master ended badly"
        self.wait_for_workers()


def make(subject: Subject, backend: Server, profiled: bool) -> Server:
    """A server that is not yet started. A control differs only in not loading the module."""
    continuous = subject.continuous if profiled else ""
    room = "" if subject.kind == "prefork" else ROOM_FOR_CHILDREN
    settings: dict[str, Any] = {
        "load_profiler": profiled,
        "tls": True,
        "gzip": True,
        "workers": 8 if subject.kind == "prefork" else 2,
        "threads": 8,
        "environment": ALLOCATORS[subject.allocator],
        "modules": {"httpd": ["proxy", "proxy_http"]},
        # httpd would keep a varying number of connections to the backend open.
        # Before 1.23.1, a reload can cut off a response that nginx buffers (its ticket 2367).
        "server": {
            "nginx": f"location /proxy/ {{ proxy_pass {backend.url()}/; proxy_buffering off; }}",
            "httpd": f"ProxyPass /proxy/ {backend.url()}/ disablereuse=on retry=0",
        },
        "http": {
            "nginx": f"profiler_continuous {continuous}; profiler_directory {DIRECTORY};"
            if continuous
            else "",
            "httpd": room
            + (
                f"ProfilerContinuous {continuous}\nProfilerDirectory {DIRECTORY}"
                if continuous
                else ""
            ),
        },
    }
    if subject.stall and profiled:
        settings["http"]["nginx"] += "profiler_stall 50ms;" + LABELS["nginx"]
        settings["http"]["httpd"] += "\nProfilerStall 50ms\n" + LABELS["httpd"]
    if subject.lua:
        settings |= {"lua": True, "main": lua.MAIN, "files": {"soak.lua": lua.MODULE}}
        settings["http"]["nginx"] += lua.HTTP
        settings["server"]["nginx"] += lua.LOCATIONS
    if subject.php:
        settings |= php.settings("tracing")
        # The disruptor replaces `main`.
        settings["http"]["httpd"] += "\n" + settings.pop("main")
    if subject.kind == "nginx":
        server: Server = NginxDaemon("nginx", Settings(**settings))
    else:
        server = make_server(subject.kind, **settings)
    server.install_plugins()
    server.expect_log("lua_code_cache is off")
    return server
