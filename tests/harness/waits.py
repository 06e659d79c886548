"""What the tests of event=block and event=lock share."""

import pytest

from .processes import read_proc, threads, wait_for

MS = 1_000_000
SAMPLER = "profiler-wait"


def workload_locations(*names):
    return {
        "nginx": "\n".join(f"location /{name} {{ workload on; }}" for name in names),
        "httpd": "\n".join(f"<Location /{name}>\nWorkload On\n</Location>" for name in names),
    }


def waited(response):
    """The nanoseconds that a workload measured. It fails if its call was cut short."""
    assert response.status == 200, response.body[:300]
    nanoseconds = int(response.text.split()[-1])
    assert nanoseconds > 0
    return nanoseconds


def about(nanoseconds):
    return pytest.approx(nanoseconds, rel=0.15)


def of_kind(stacks, kind):
    return stacks.where(lambda stack: stack[-1] == f"[wait: {kind}]")


def thread_files(server, name, called=""):
    return [
        read_proc(pid, f"task/{thread}/{name}").strip()
        for pid in server.worker_pids()
        for thread in threads(pid)
        if called in read_proc(pid, f"task/{thread}/comm")
    ]


def sampler_count(server):
    return thread_files(server, "comm").count(SAMPLER)


def wait_for_samplers(server, captures=1):
    wanted = captures * len(server.worker_pids())
    wait_for(lambda: sampler_count(server) == wanted, f"{wanted} sampling threads")


def wait_until_asleep(server):
    wait_for(lambda: "nanosleep" in str(thread_files(server, "wchan")), "a request to sleep")


def sees_calls(server):
    """A threaded child that has changed its user may not see its threads' calls."""
    return server.kind in ("nginx", "prefork") or "User #" not in server.config_text()


def has_wchan(server):
    """Some kernels give 0 for every thread, such as Linux 5.10 without frame pointers."""
    return set(thread_files(server, "wchan")) != {"0"}
