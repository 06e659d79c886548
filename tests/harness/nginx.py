"""A private nginx."""

import functools
import grp
import os
import re
import signal
import subprocess

import pytest

from . import processes
from .server import WORKER_USER, Server, find_program

MODULES = "/usr/lib/nginx/modules"
# Another nginx than the installed one. Test::Nginx reads the same variable.
OTHER_BINARY = os.environ.get("TEST_NGINX_BINARY")


class Nginx(Server):
    host = "nginx"
    reload_signal = signal.SIGHUP

    def command(self):
        program = find_program(OTHER_BINARY or "nginx")
        return [os.path.abspath(program), "-p", str(self.directory), "-c", str(self.config_path)]

    @functools.cached_property
    def version(self):
        banner = subprocess.check_output([self.command()[0], "-v"], stderr=subprocess.STDOUT)
        return tuple(map(int, re.search(rb"/(\d+)\.(\d+)\.(\d+)", banner).groups()))

    @functools.cached_property
    def needs_lua_module(self):
        """False where Lua is built in, as in OpenResty."""
        about = subprocess.check_output([self.command()[0], "-V"], stderr=subprocess.STDOUT)
        return not re.search(rb"--add-module=\S*(ngx_lua|lua-nginx-module)", about)

    def configure(self, **changes):
        # A default build opens logs/error.log before it reads its configuration.
        self.write("logs/error.log", "").chmod(0o666)
        super().configure(**changes)
        if self.has_tls and self.version < (1, 21, 2):  # it predates this error of OpenSSL 3
            self.expect_log("unexpected eof while reading")
        if OTHER_BINARY and self._debian_modules():
            self.remove()
            pytest.skip("Debian's modules load only into Debian's nginx")

    def worker_pids(self):
        if self.settings.single_process:
            return [self.process.pid]
        return self.pids_titled("worker process")

    def pids_titled(self, title):
        pids = processes.children(self.process.pid)
        return [pid for pid in pids if title in processes.read_proc(pid, "cmdline")]

    def is_ready(self, pid):
        if self.settings.single_process:
            return (self.directory / "server.pid").exists() and processes.state(pid) == "S"
        return True  # A worker takes its title after the hooks.

    def config_text(self):
        settings = self.settings
        lines = [f"load_module {path};" for path in self._modules()]
        if WORKER_USER and not settings.single_process:
            lines.append(f"user {WORKER_USER.pw_name} {grp.getgrgid(WORKER_USER.pw_gid).gr_name};")
        lines += [f"env {name};" for name in settings.environment]
        lines += [
            "daemon off;",
            "master_process off;" if settings.single_process else "",
            f"worker_processes {self.worker_count};",
            "pid @DIR@/server.pid;",
            "error_log stderr notice;",
            settings.main,
            f"events {{ worker_connections {settings.connections}; {settings.events} }}",
            "http {",
            *self._http_lines(),
            "server {",
            *self._server_lines(),
            "}",
            settings.http,
            "}",
        ]
        return "\n".join(filter(None, lines)) + "\n"

    @property
    def worker_count(self):
        return 1 if self.settings.single_process else super().worker_count

    def _debian_modules(self):
        needs_lua = self.settings.lua and self.needs_lua_module
        lua = ["ndk_http_module", "ngx_http_lua_module"] if needs_lua else []
        return lua + self.settings.modules

    def _modules(self):
        yield from (f"{MODULES}/{name}.so" for name in self._debian_modules())
        if self.settings.load_profiler:
            yield self.install("ngx_http_profiler_module.so")
        if self.settings.workload:
            yield self.install("fixtures/ngx_http_workload_module.so")
        yield from (self.install(f"fixtures/{name}") for name in self.settings.fixtures)

    def _http_lines(self):
        yield "access_log off;"
        yield "types { text/html html shtml; text/plain txt; }"
        yield "root @DIR@/htdocs;"
        yield "keepalive_requests 100000000;"
        if self.settings.http2 and self.version < (1, 19, 7):
            yield "http2_max_requests 100000000;"
        for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"):
            yield f"{name}_temp_path @DIR@/{name}_temp;"
        if self.settings.workload:
            yield f"workload_library {self.install('fixtures/' + self.settings.library)};"
        if self.settings.gzip:
            yield "gzip on; gzip_types text/plain;"
        if self.has_tls:
            yield f"ssl_certificate {self.certificate()};"
            yield f"ssl_certificate_key {self.certificate()};"
            yield "ssl_protocols TLSv1.2 TLSv1.3;"

    def _server_lines(self):
        settings = self.settings
        yield "listen 127.0.0.1:@PORT@;"
        if self.has_tls:
            yield f"listen 127.0.0.1:@TLS_PORT@ ssl{' http2' if settings.http2 else ''};"
        if settings.unix_socket:
            yield f"listen unix:{self.socket_path};"
        if settings.server_name:
            yield f"server_name {settings.server_name};"
        if settings.mount and settings.load_profiler:
            yield f"location {settings.mount} {{\nprofiler on;\n{settings.location}\n}}"
        if settings.workload:
            yield "location /work { workload on; }"
        if settings.proxy:
            yield f"location /proxy/ {{ proxy_pass {settings.proxy}/; }}"
        yield settings.server
