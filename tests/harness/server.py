"""The life of one private server. nginx.py and httpd.py add what differs."""

import contextlib
import os
import pwd
import random
import re
import shutil
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from . import processes
from .client import LOOPBACK, Connection, Requests
from .ports import reserve_port
from .processes import CpuMeter, wait_for

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
# The runtime that sanitized modules need. It must be the first library of a stock server.
SANITIZER = os.environ.get("SANITIZER_RUNTIME")
WORKER_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

ALARMING = re.compile(
    r"[\[:](crit|alert|emerg)\]|exited on signal|exit signal|exited with fatal|still did not exit"
    r"|Segmentation fault|Sanitizer|runtime error:"
)


def find_program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    assert path, f"{name} is not installed"
    return path


def words(size):
    """Text that makes gzip work."""
    generator = random.Random(1)
    vocabulary = [f"{generator.getrandbits(24):x}" for _ in range(500)]
    return " ".join(generator.choices(vocabulary, k=size // 4))[:size]


class Server(Requests):
    host: str  # "nginx" or "httpd"
    reload_signal: signal.Signals
    process: Any = None  # the master, once it has started

    def __init__(self, kind, settings):
        self.kind = kind
        self.settings = settings.for_host(self.host)
        self._expected_log = []
        self._resources = contextlib.ExitStack()
        self.port, self.tls_port, self.spare_port = (reserve_port(self._resources) for _ in "123")
        # Not pytest's tmp_path, which only its owner may enter.
        self.directory = Path(
            self._resources.enter_context(tempfile.TemporaryDirectory(prefix=f"profiler-{kind}-"))
        )
        self.directory.chmod(0o755)
        if WORKER_USER:
            os.chown(self.directory, WORKER_USER.pw_uid, WORKER_USER.pw_gid)
        self.config_path = self.directory / "server.conf"
        self.log_path = self.directory / "error.log"
        self.socket_path = self.directory / "server.sock"
        self.write("htdocs/index.html", "hello\n")
        self.write("htdocs/text.txt", words(64 * 1024))
        self.configure()

    # What each host supplies.

    def config_text(self):
        raise NotImplementedError

    def command(self):
        raise NotImplementedError

    def worker_pids(self):
        raise NotImplementedError

    def is_ready(self, pid):
        """Whether a worker has run its modules' start-up hooks."""
        raise NotImplementedError

    # Files and configuration.

    @property
    def mount(self):
        return self.settings.mount

    @property
    def worker_count(self):
        return self.settings.workers or (8 if self.kind == "prefork" else 2)

    @property
    def has_tls(self):
        return self.settings.tls or self.settings.http2

    def pick(self, nginx, httpd):
        return nginx if self.host == "nginx" else httpd

    def write(self, name, content):
        """Makes a file that workers can read. They see the old file or the new one, whole."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        for parent in Path(name).parents:
            (self.directory / parent).chmod(0o755)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as new:
            new.write(content if isinstance(content, bytes) else os.fsencode(content))
        os.chmod(new.name, 0o755)
        os.replace(new.name, path)
        return path

    def install(self, built):
        """A copy of a file in the build directory, which workers may be unable to read."""
        source = BUILD / built
        if not (self.directory / source.name).exists():
            assert source.exists(), f"{source} is missing: run `make all fixtures`"
            self.write(source.name, source.read_bytes())
        return self.directory / source.name

    def install_plugins(self):
        """The libraries that the workloads `plugins` and `exceptions` load."""
        for name in ("red", "blue", "throw"):
            self.install(f"fixtures/libplugin-{name}.so")

    def certificate(self):
        """The path of a file with both a key and its certificate."""
        path = self.directory / "tls.pem"
        if not path.exists():
            command = "openssl req -x509 -nodes -days 2 -subj /CN=example.test -keyout - -newkey ec"
            command += " -pkeyopt ec_paramgen_curve:prime256v1"
            made = subprocess.run(command.split(), check=True, capture_output=True)
            self.write(path.name, made.stdout)
        return path

    def configure(self, **changes):
        self.settings = replace(self.settings, **changes).for_host(self.host)
        if SANITIZER:
            self._preload_sanitizer()
        for name, content in self.settings.files.items():
            self.write(name, content)
        text = self.config_text()
        for name in ("port", "tls_port", "spare_port"):
            text = text.replace(f"@{name.upper()}@", str(getattr(self, name)))
        self.write(self.config_path.name, text.replace("@DIR@", str(self.directory)))

    def _preload_sanitizer(self):
        variables = dict(self.settings.environment)
        others = variables.get("LD_PRELOAD", "").removeprefix(SANITIZER).strip()
        if "malloc" in others:
            self.remove()
            pytest.skip("ASan is the allocator, so no other can be preloaded")
        variables["LD_PRELOAD"] = f"{SANITIZER} {others}".strip()
        common = os.environ["ASAN_OPTIONS"] + ":"
        variables["ASAN_OPTIONS"] = common + variables.get("ASAN_OPTIONS", "").removeprefix(common)
        self.settings = replace(self.settings, environment=variables)

    def _full_command(self):
        # The server ends with the test run, even one that is killed.
        command = ["setpriv", "--pdeathsig=TERM"]
        if WORKER_USER and self.settings.single_process:
            user = WORKER_USER
            command += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        variables = [f"{name}={value}" for name, value in self.settings.environment.items()]
        return [*command, *self.settings.wrapper, "env", *variables, *self.command()]

    def check_config(self):
        return subprocess.run(
            [*self._full_command(), "-t"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=60,
        )

    # Processes.

    def launch(self):
        with self.log_path.open("ab") as log:
            self.log_path.chmod(0o666)
            # Its own session, because httpd signals its whole process group.
            return subprocess.Popen(
                self._full_command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                start_new_session=True,
            )

    def start(self):
        self.process = self.launch()
        self.wait_for_workers()

    def wait_for_workers(self, other_than=()):
        """Waits for a full set of workers, not counting `other_than`, and returns their pids."""

        def full_set():
            assert self.process.poll() is None, f"{self.kind} exited:\n{self.log()}"
            pids = [pid for pid in self.worker_pids() if pid not in other_than]
            return pids if sum(map(self.is_ready, pids)) >= self.worker_count else None

        return wait_for(full_set, f"{self.kind}'s workers")

    def reload(self, wait=True, **changes):
        """Reloads gracefully with changed settings, and waits until only new workers are left.

        httpd takes a second for each child, so ask for few.
        """
        old = self.worker_pids()
        self.configure(**changes)
        self.process.send_signal(self.reload_signal)
        if wait:
            wait_for(lambda: not any(map(processes.is_alive, old)), "the old workers to exit")
            self.wait_for_workers()

    def signal_worker(self, pid, number):
        assert pid in self.worker_pids()
        os.kill(pid, number)

    def expect_kill(self, pid):
        self.expect_log(rf"process {pid} exited on signal 9|child pid {pid} exit signal Kill")

    def kill_worker(self, pid):
        self.expect_kill(pid)
        self.signal_worker(pid, signal.SIGKILL)
        wait_for(lambda: processes.is_gone(pid), "the worker to die")

    @contextlib.contextmanager
    def frozen(self, *pids):
        try:
            for pid in pids:
                self.signal_worker(pid, signal.SIGSTOP)
            # Every thread: a listener that has yet to stop still accepts a connection.
            threads = [thread for pid in pids for thread in processes.threads(pid)]
            wait_for(lambda: all(processes.state(t) in "TX" for t in threads), "workers to stop")
            yield
        finally:
            for pid in filter(processes.is_alive, pids):
                os.kill(pid, signal.SIGCONT)

    def cpu_meter(self):
        return CpuMeter(self.worker_pids())

    def stop(self):
        if self.process is None or self.process.poll() is not None:
            return
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def remove(self):
        self._resources.close()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            self.remove()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.stop()
            self.check_log()
            assert self.process.returncode == 0, f"{self.kind} ended badly:\n{self.log()[-3000:]}"
        finally:
            self.remove()

    # The error log.

    def log(self):
        return self.log_path.read_text(errors="replace")

    def expect_log(self, pattern):
        """Lets lines that match this expression pass `check_log`."""
        self._expected_log.append(re.compile(pattern))

    def alarms(self):
        return [
            line
            for line in self.log().splitlines()
            if ALARMING.search(line) and not any(each.search(line) for each in self._expected_log)
        ]

    def check_log(self):
        alarms = self.alarms()
        assert not alarms, f"{self.kind} logged:\n" + "\n".join(alarms[:20])

    # Requests.

    def url(self, path="", tls=False, port=None):
        if tls:
            return f"https://{LOOPBACK}:{port or self.tls_port}{path}"
        return f"http://{LOOPBACK}:{port or self.port}{path}"

    def connect(self, tls=False, unix=False, port=None, source=None):
        """`source` is another loopback address to connect from."""
        address = self.socket_path if unix else port or (self.tls_port if tls else self.port)
        return Connection(address, self.mount, tls, source)

    def connect_to(self, pid):
        """A connection that this worker accepts, because no other can.

        Not for httpd with two ports, where a frozen child may hold the accept mutex.
        """
        with self.frozen(*(other for other in self.worker_pids() if other != pid)):
            connection = self.connect()
            assert connection.work() == pid
        return connection

    def work_in_each_worker(self, **workloads):
        for pid in self.worker_pids():
            with self.connect_to(pid) as connection:
                connection.work(**workloads)

    def request(self, method, path, headers=None, body=None, **how):
        """One request on a new connection; `how` is passed to `connect`."""
        with self.connect(**how) as connection:
            return connection.request(method, path, headers, body)
