"""A private httpd with one of the three MPMs."""

import signal
from pathlib import Path

from . import processes
from .server import WORKER_USER, Server, find_program

MODULES = Path("/usr/lib/apache2/modules")


class Httpd(Server):
    host = "httpd"
    reload_signal = signal.SIGUSR1

    def command(self):
        program = find_program("apache2")
        return [program, "-d", str(self.directory), "-f", str(self.config_path), "-DFOREGROUND"]

    def worker_pids(self):
        return processes.children(self.process.pid)

    def is_ready(self, pid):
        if self.kind != "prefork":
            return len(processes.threads(pid)) >= self.settings.threads + 2
        # Nothing shows that a prefork child is past its hooks, except that it has gone to sleep.
        return processes.state(pid) == "S"

    def config_text(self):
        settings = self.settings
        addresses = ["127.0.0.1:@PORT@"] + ["127.0.0.1:@TLS_PORT@"] * self.has_tls
        lines = [f"LoadModule {name}_module {path}" for name, path in self._modules()]
        lines += [f"Listen {address}" for address in addresses]
        lines += [*self._mpm_lines(), *self._global_lines(), settings.main]
        for address in addresses:
            lines += [f"<VirtualHost {address}>", *self._server_lines("TLS" in address)]
            lines += ["</VirtualHost>"]
        return "\n".join(filter(None, [*lines, settings.http])) + "\n"

    def _modules(self):
        settings = self.settings
        names = [f"mpm_{self.kind}", "authz_core", "authz_host", "mime", "dir", "reqtimeout"]
        names += ["ssl"] * self.has_tls + ["http2"] * settings.http2 + ["lua"] * settings.lua
        names += ["filter", "deflate"] * settings.gzip
        names += ["proxy", "proxy_http"] * bool(settings.proxy)
        for name in dict.fromkeys(names + settings.modules):
            yield name, MODULES / f"mod_{name}.so"
        if settings.php:
            yield "php", max(MODULES.glob("libphp*.so"))
        if settings.load_profiler:
            yield "profiler", self.install("mod_profiler.so")
        if settings.workload:
            yield "workload", self.install("fixtures/mod_workload.so")

    def _mpm_lines(self):
        """A fixed number of children, so that none comes or goes unless a test makes it."""
        count, threads = self.worker_count, self.settings.threads
        yield f"StartServers {count}"
        if self.kind == "prefork":
            yield f"ServerLimit {4 * count}\nMaxRequestWorkers {count}"
            yield f"MinSpareServers {count}\nMaxSpareServers {4 * count}"
        else:
            yield f"ServerLimit {4 * count}\nThreadLimit {threads}\nThreadsPerChild {threads}"
            yield f"MaxRequestWorkers {count * threads}"
            yield f"MinSpareThreads {count * threads}\nMaxSpareThreads {4 * count * threads}"

    def _global_lines(self):
        settings = self.settings
        if WORKER_USER:
            yield f"User #{WORKER_USER.pw_uid}\nGroup #{WORKER_USER.pw_gid}"
        yield "ServerName localhost"
        yield "DefaultRuntimeDir @DIR@\nPidFile @DIR@/server.pid"
        yield f"ErrorLog {self.log_path}\nLogLevel notice"
        yield "DocumentRoot @DIR@/htdocs"
        yield "TypesConfig /dev/null\nAddType text/html .html .shtml\nAddType text/plain .txt"
        yield "KeepAlive On\nMaxKeepAliveRequests 0\nKeepAliveTimeout 60"
        # Debian's own settings for mod_reqtimeout.
        yield "RequestReadTimeout header=20-40,minrate=500 body=10,minrate=500"
        if settings.workload:
            yield f"WorkloadLibrary {self.install('fixtures/' + settings.library)}"
        if settings.gzip:
            yield "AddOutputFilterByType DEFLATE text/plain text/html"
        if settings.http2:
            yield "Protocols h2 http/1.1"
        if settings.php:
            yield "AddHandler application/x-httpd-php .php"
        if settings.lua:
            yield "AddHandler lua-script .lua"

    def _server_lines(self, tls):
        settings = self.settings
        if settings.server_name:
            yield f"ServerName {settings.server_name}"
        if tls:
            yield f"SSLEngine On\nSSLCertificateFile {self.certificate()}"
        if settings.mount and settings.load_profiler:
            yield f"<Location {settings.mount}>\nProfiler On\n{settings.location}\n</Location>"
        if settings.workload:
            yield "<Location /work>\nWorkload On\n</Location>"
        if settings.proxy:
            yield f"<Location /proxy/>\nProxyPass {settings.proxy}/\n</Location>"
        yield settings.server
