"""Whatever the host withholds, each engine gives a profile or says why not, and service goes on."""

import contextlib
import gzip
import os
import re
import subprocess

import pytest
from harness import BUILD, Capture, features, parse_collapsed
from harness.client import Requests
from harness.contract import complaint, emptied
from harness.engines import check_answer, record, rounds, start, visit_routes, working
from harness.processes import is_alive, read_proc, threads
from harness.server import WORKER_USER

# The leak is 22 samples at the allocators' own interval. The waits outlast a sampler's turn in the
# queue for a busy core.
ACTIVITY = {"burn": 60, "churn": 20_000_000, "leak": 12_000_000, "sleep": 150, "mutex": 150}
BY_EVENT = {
    "cpu": "workload_burn",
    "alloc": "workload_churn",
    "heap": "workload_leak",
    "block": "workload_sleep",
    "lock": "workload_mutex",
    "page-faults": "workload_leak",
}

# These mounts exist only in the namespace that the server is started in. Its own folder stays
# writable, for the master's pid file.
READ_ONLY = """mount --bind "$PWD" "$PWD" && cd "$PWD" && chown root . &&
    for folder in / /tmp /var/tmp /dev/shm; do
        ! mountpoint -q $folder || mount -o remount,bind,ro $folder || exit
    done"""
NO_PROC = "mount -t tmpfs -o ro none /proc"

both_hosts = pytest.mark.parametrize("kind", ["nginx", "event"])
each_allocator = pytest.mark.parametrize(
    "kind, allocator", [("nginx", "glibc"), ("nginx", "jemalloc"), ("event", "tcmalloc")]
)


def in_mount_namespace(commands):
    if not features.can_run("unshare", "--mount"):
        pytest.skip("needs permission to make a mount namespace")
    return [
        "unshare",
        "--mount",
        "--propagation=private",
        "sh",
        "-c",
        f'{commands} && exec "$@"',
        "sh",
    ]


def memory(size):
    return {"nginx": f"profiler_memory {size};", "httpd": f"ProfilerMemory {size}"}


class OpenAlready(Requests):
    """Connections that the server has accepted. It takes many, as httpd closes one on an error."""

    def __init__(self, server, stack):
        self.mount = server.mount
        self._connections = [stack.enter_context(server.connect()) for _ in range(30)]
        for connection in self._connections:
            connection.work()

    def request(self, *request):
        return next(each for each in self._connections if not each.closed).request(*request)


def survey(client):
    """Tries every source, and returns the names of those whose profile shows the known work.

    Any other must refuse, or else say in its profile that something is missing.
    """
    sound = set()
    for group in rounds(features.sources(client)):
        started = {source: start(client, source, expect=None) for source in group}
        client.work(**ACTIVITY)
        for source, response in started.items():
            if check_answer(response) and shows_the_work(client, source, response.json()["id"]):
                sound.add(str(source))
    return sound


def shows_the_work(client, source, capture):
    response = client.profiler("stop", None, id=capture, format="collapsed")
    if not check_answer(response):
        return False
    if source.event not in BY_EVENT or parse_collapsed(response.text).under(BY_EVENT[source.event]):
        return True
    profile = client.profiler(f"profiles/{capture}", format="json").json()
    said = " ".join(profile["notes"])
    assert re.search(
        "cannot|could not|no stack|not sampled", said
    ), f"{source}: {said}\n{response.text}"
    return False


def check_all_routes(server):
    assert "top" not in visit_routes(server, features.routes(server))


@both_hosts
def test_no_capabilities(kind, serve):
    wrapper = ["setpriv", "--no-new-privs", "--pdeathsig=TERM"]
    if WORKER_USER:
        wrapper += [f"--reuid={WORKER_USER.pw_uid}", f"--regid={WORKER_USER.pw_gid}"]
        wrapper += ["--clear-groups", "--bounding-set=-all", "--inh-caps=-all"]
    server = serve(kind, wrapper=wrapper, workers=1)
    assert re.search(r"CapPrm:\s+0+\n", read_proc(server.process.pid, "status"))
    assert survey(server) >= {"cpu/timer", "heap/builtin", "alloc/builtin"}
    check_all_routes(server)


@each_allocator
def test_nowhere_to_write(kind, allocator, serve):
    wrapper = in_mount_namespace(READ_ONLY)
    server = serve(kind, wrapper=wrapper, workers=1, environment=features.ALLOCATORS[allocator])
    for folder in ("", "tmp", "var/tmp", "dev/shm"):
        assert os.statvfs(f"/proc/{server.process.pid}/root/{folder}").f_flag & os.ST_RDONLY
    engine = "builtin" if allocator == "glibc" else allocator
    assert survey(server) >= {"cpu/timer", f"heap/{engine}"}
    check_all_routes(server)


@each_allocator
def test_no_proc(kind, allocator, serve):
    wrapper = in_mount_namespace(NO_PROC)
    server = serve(kind, wrapper=wrapper, workers=1, environment=features.ALLOCATORS[allocator])
    assert os.listdir(f"/proc/{server.process.pid}/root/proc") == []
    assert "cpu/timer" in survey(server)
    check_all_routes(server)


@pytest.mark.parametrize("action", ["errno", "kill"])
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_a_strict_seccomp_filter(serve, action, allocator):
    """httpd cannot start under it, for want of a pipe."""
    wrapper = [str(BUILD / "fixtures/deny-calls"), action, "all"]
    server = serve("nginx", wrapper=wrapper, workers=1, environment=features.ALLOCATORS[allocator])
    pids = server.worker_pids()
    assert survey(server) >= {"cpu/timer", "heap/builtin", "alloc/builtin"}
    check_all_routes(server)
    if action == "kill":
        refusal = server.profiler("profile", None, event="block")
        assert "SystemCallFilter=process_vm_readv" in complaint(refusal, 501)
    assert server.worker_pids() == pids


@each_allocator
def test_no_free_descriptors(kind, allocator, serve):
    no_files = {"httpd": "<Directory />\nAllowOverride None\n</Directory>"}
    environment = features.ALLOCATORS[allocator]
    server = serve(kind, workers=1, threads=40, http=no_files, environment=environment)
    with contextlib.ExitStack() as stack:
        client = OpenAlready(server, stack)
        pid = client.work(descriptor_limit=3)
        assert re.search(r"Max open files +3 ", read_proc(pid, "limits"))
        survey(client)
        visit_routes(client, features.routes(client))
        client.work(descriptor_limit=1000)
    assert survey(emptied(server)) >= {"cpu/timer", "heap/builtin"}


@both_hosts
def test_a_full_region(kind, serve):
    server = serve(kind, http=memory("1m"), workers=1)
    with Capture(server) as capture:
        others = [
            server.profiler("start", event=event, interval="1m").json()["id"]
            for event in ("alloc", "heap")
        ]
        server.work(maze=500)
        refusal = server.profiler("profile", None, seconds=0.01)
        assert server.pick("profiler_memory", "ProfilerMemory") in complaint(refusal, 503)
        visit_routes(server, {"status": (), "profiles": (), "profiles/latest": ()})
        allocations = server.profiler(f"profiles/{others[0]}", format="json").json()

    assert allocations["lost"] > 0
    assert allocations["total"] == pytest.approx(500 * 4 * 2**20, rel=0.2)
    assert capture.stacks().under("[lost]") > 0
    assert capture.stacks().total() == pytest.approx(capture.kernel_total, rel=0.3)
    stacks = record(emptied(server), working(server)[:1], lambda: server.work(burn=100))
    assert stacks["cpu/timer"].under("workload_burn") > 0 == stacks["cpu/timer"].under("[lost]")


@both_hosts
@pytest.mark.parametrize("spare_mb", [40, 66, 70, 130, 135, 200])
def test_little_address_space(kind, spare_mb, serve):
    """Too little for the 64 MB arena that glibc wants for a thread, or little beside some."""
    server = serve(kind, workers=1)
    pid = server.work(burn=1)
    used_kb = int(re.search(r"VmSize:\s*(\d+)", read_proc(pid, "status"))[1])
    limit = (used_kb << 10) + (spare_mb << 20)
    user = {"user": WORKER_USER.pw_uid, "group": WORKER_USER.pw_gid} if WORKER_USER else {}
    subprocess.run(["prlimit", f"--pid={pid}", f"--as={limit}"], check=True, **user)
    with Capture(server) as capture:
        server.work(burn=100)
    assert capture.stacks().under("workload_burn") > 0
    assert b"workload_burn" in gzip.decompress(capture.get(format="pprof").body)


@pytest.mark.skipif(not WORKER_USER, reason="only root may change its root")
def test_a_chroot_is_not_taken_for_an_upgrade(serve):
    server = serve("prefork", workers=1, main="ChrootDir @DIR@")
    with Capture(server) as capture:
        server.work(hidden=100)
    (note,) = [each for each in capture.json()["notes"] if "libworkload.so" in each]
    assert "chroot" in note and "Replaced" not in note

    # The advice works.
    library = server.install("fixtures/libworkload.so")
    server.write(library.relative_to("/"), library.read_bytes())
    assert "libworkload.so" not in " ".join(capture.json()["notes"])


@pytest.mark.skipif(not WORKER_USER, reason="only a child that changed its user needs wchan")
def test_a_kernel_that_names_no_wait(serve):
    server = serve("event", workers=1, threads=2, wrapper=in_mount_namespace("true"))

    def notes(event):
        with Capture(server, event=event) as capture:
            server.work(sleep=200)
        return " ".join(capture.json()["notes"])

    assert "wchan" not in notes("block")
    (pid,) = server.worker_pids()
    zero = server.write("wchan", "0")
    enter = ["nsenter", f"--target={server.process.pid}", "--mount"]
    for thread in threads(pid):
        mount = ["mount", "--bind", zero, f"/proc/{pid}/task/{thread}/wchan"]
        # The thread that rendered the last answer may be just ending.
        assert subprocess.run([*enter, *mount]).returncode == 0 or not is_alive(thread)
    for event in ("block", "lock"):
        said = notes(event)
        assert "no wchan" in said and "busy core" not in said
