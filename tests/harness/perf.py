"""What the tests of /sched, /counters and perf events share."""

import contextlib
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from .contract import running
from .processes import read_proc, threads, wait_for
from .server import BUILD

SOFTWARE = ("task-clock", "page-faults", "context-switches", "cpu-migrations")
HARDWARE = ("cycles", "instructions", "ipc", "cache-misses", "branch-misses")
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def without_perf(action):
    """A server's `wrapper`. The action is "errno" or "kill"."""
    return [str(BUILD / "fixtures/deny-calls"), action, "perf"]


@functools.cache
def host_counts(event, cgroup=None):
    """Whether a worker may open this perf event, or root may for a cgroup's directory.

    Asked of Perl, so that no test is skipped on the profiler's own word.
    """
    number = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
    kind, config = {"cycles": (0, 0), "instructions": (0, 1), "dummy": (1, 9)}[event]
    script = f"$a = pack('LLQx24Qx16', {kind}, 64, {config}, 96);"
    if cgroup:
        cpu = min(os.sched_getaffinity(0))
        script += f"open(D, '<', shift); exit(syscall({number}, $a, fileno(D), {cpu}, -1, 4) < 0)"
    else:
        script += f"exit(syscall({number}, $a, 0, -1, -1, 0) < 0)"
    user = {"user": "nobody"} if os.geteuid() == 0 and not cgroup else {}
    return subprocess.run(["perl", "-e", script, cgroup or ""], **user).returncode == 0


HAS_PERF = host_counts("dummy")
needs_perf = pytest.mark.skipif(not HAS_PERF, reason="this machine forbids perf_event_open")


@contextlib.contextmanager
def measuring(server, route, **parameters):
    """Runs a route for exactly the `with` block. The list gets its response afterwards."""

    def ids():
        return [each["id"] for each in running(server) if each["event"] == route]

    answer = []
    query = "".join(f"&{name}={value}" for name, value in parameters.items())
    with server.connect() as connection:
        connection.send("GET", f"{server.mount}/{route}?seconds=100{query}")
        capture = f"profiles/{wait_for(ids, 'the capture')[0]}"

        # After one pass the worker that began it has woken all; after two, all have joined.
        for _ in range(2):
            for pid in server.worker_pids():
                wait_for(functools.partial(is_asleep, pid), "every worker to join")
        yield answer
        assert server.request("DELETE", f"{server.mount}/{capture}").status < 300
        answer.append(connection.receive())
    assert answer[0].status == 200, answer[0].text


def is_asleep(pid):
    states = (read_proc(pid, f"task/{each}/stat").rpartition(") ")[2][:1] for each in threads(pid))
    return not {"R", "D"} & set(states)


def by_pid(answer):
    return {worker["pid"]: worker for worker in answer["workers"]}


def open_files(pid):
    """The targets of a process's descriptors, but for those that it closes meanwhile."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def perf_resources(pid):
    """The numbers of a process's perf descriptors and mappings."""
    descriptors = open_files(pid).count("anon_inode:[perf_event]")
    return descriptors, read_proc(pid, "maps").count("[perf_event]")


def cgroup_mounts(controller):
    """(version, path) of each hierarchy that may have the controller, version 1 first."""
    rows = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    return sorted(
        (1 if kind == "cgroup" else 2, Path(path))
        for _, path, kind, options, *_ in rows
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(","))
    )


@contextlib.contextmanager
def new_cgroup(parent):
    try:
        path = Path(tempfile.mkdtemp(prefix="profiler test ", dir=parent))
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        path.chmod(0o755)
        yield path
    finally:
        wait_for(lambda: not (path / "cgroup.procs").read_text(), "the cgroup to empty")
        path.rmdir()


def inside(cgroup):
    """The start of a command that runs in the cgroup."""
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup)]
