"""Each directive's values and places, and what they do."""

import re

import pytest

from harness import make_server, processes, wait_for
from harness.contract import complaint, running

# Configuration is read before any MPM runs, so one of them stands for all.
each_host = pytest.mark.parametrize("host_kind", ["nginx", "event"])

# A directive, a bad value, and words that show what is accepted.
BAD_VALUES = [
    ("profiler", "yes", ["on", "off"]),
    ("profiler_access", "all", ["local", "any"]),
    ("profiler_access", "127.0.0.1", ["local", "any"]),
    *[("profiler_memory", size, [r"\d+m"]) for size in ("lots", "0", "64", "-1m", "9" * 20 + "g")],
    *[("profiler_history", count, [r"1 to \d+"]) for count in ("all", "-1", "2.5", "9" * 12)],
    *[("profiler_stall", time, ["50ms to 1h"]) for time in ("on", "0", "10ms", "2h")],
    *[("profiler_max_duration", time, ["24 ?h"]) for time in ("forever", "0", "25h", "-5m")],
    *[
        ("profiler_continuous", event, ["cpu", "heap"])
        for event in ("on", "cpu,disk", "off cpu", "heap off")
    ],
]
GOOD_VALUES = [
    *[("profiler_continuous", events) for events in ("off", "cpu", "heap", "cpu heap")],
    *[("profiler_memory", size) for size in ("16m", "64M", "1g", "16384k", "33554432")],
    *[("profiler_stall", time) for time in ("off", "250ms", "2")],
    *[("profiler_history", count) for count in ("1", "64")],
    *[("profiler_max_duration", time) for time in ("30", "90s", "10m", "24h")],
    *[("profiler_access", mode) for mode in ("local", "any", "Any")],
    ("profiler_symbol_path", "/usr/lib"),
]
IN_LOCATION = ("profiler", "profiler_access")


def directive(name, value):
    """The line for each host, from nginx's spelling."""
    return {"nginx": f"{name} {value};", "httpd": f"{name.title().replace('_', '')} {value}"}


def in_its_place(name, value):
    lines = directive(name, value)
    if name not in IN_LOCATION:
        return {"http": lines}
    nginx, httpd = "location /a {{\n{nginx}\n}}", "<Location /a>\n{httpd}\n</Location>"
    return {"server": {"nginx": nginx.format(**lines), "httpd": httpd.format(**lines)}}


def check(kind, **settings):
    """The result of `-t`, and the lines of the file that it read."""
    server = make_server(kind, workload=False, **settings)
    try:
        return server.check_config(), server.config_path.read_text().splitlines()
    finally:
        server.remove()


def rejection(kind, line, **settings):
    """What `-t` says, after checking that it fails and points at the line."""
    result, lines = check(kind, mount=None, **settings)
    assert result.returncode == 1, result.stdout
    number = lines.index(line["nginx" if kind == "nginx" else "httpd"]) + 1
    place = rf"server\.conf:{number}\b|line {number} of \S+server\.conf"
    assert re.search(place, result.stdout), result.stdout
    return re.sub(r"\S*server\.conf\S*|error on line", "", result.stdout)


@each_host
@pytest.mark.parametrize("name, value, accepted", BAD_VALUES)
def test_a_bad_value(host_kind, name, value, accepted):
    said = rejection(host_kind, directive(name, value), **in_its_place(name, value))
    for pattern in accepted:
        assert re.search(rf"\b{pattern}\b", said, re.IGNORECASE), said


@each_host
def test_good_values(host_kind):
    for name, value in GOOD_VALUES:
        result, _ = check(host_kind, **in_its_place(name, value))
        assert result.returncode == 0 and "warn" not in result.stdout, result.stdout


@each_host
def test_a_missing_value(host_kind):
    for name in dict(GOOD_VALUES):
        rejection(host_kind, directive(name, ""), **in_its_place(name, ""))


@each_host
@pytest.mark.parametrize("place", ["server", "http"])
def test_profiler_outside_a_location(host_kind, place):
    line = directive("profiler", "on")
    rejection(host_kind, line, **{place: line})


@each_host
def test_a_global_directive_inside_a_server(host_kind):
    for name, value in dict(GOOD_VALUES).items():
        if name not in IN_LOCATION:
            rejection(host_kind, directive(name, value), server=directive(name, value))


@pytest.mark.parametrize("location", ["~ ^/profiler", "~* /profiler", "@profiler", "= /profiler"])
def test_an_nginx_location_with_no_prefix(location):
    block = f"location {location} {{\nprofiler on;\n}}"
    assert "prefix" in rejection("nginx", directive("profiler", "on"), server=block)


@pytest.mark.parametrize(
    "section",
    [
        "LocationMatch ^/profiler",
        "Location ~ ^/profiler",
        "Location /*/profiler",
        "Directory /srv",
        "Files profiler",
        "If true",
    ],
)
def test_an_httpd_section_with_no_prefix(section):
    block = f"<{section}>\nProfiler on\n</{section.split()[0]}>"
    assert "<Location" in rejection("event", directive("profiler", "on"), server=block)


def test_max_duration_caps_requests_and_defaults(kind, serve):
    server = serve(kind, workers=1, http=directive("profiler_max_duration", "1m"))
    for route in ("start", "profile", "top"):
        said = complaint(server.profiler(route, expect=None, seconds=61), 400)
        assert server.pick("profiler_max_duration", "ProfilerMaxDuration") in said
    assert 50 <= server.profiler("start").json()["remaining_seconds"] <= 60

    server.profiler("stop")
    server.reload(http=directive("profiler_max_duration", "2h"))
    assert server.profiler("start", seconds="2h").json()["remaining_seconds"] > 7100


@pytest.mark.parametrize(
    "lines, statuses",
    [("cpu off", [409, 409]), ("cpu heap", [200, 200]), ("cpu off heap", [409, 200])],
)
def test_httpd_lines_add_up_until_off(serve, lines, statuses):
    text = "".join(f"ProfilerContinuous {value}\n" for value in lines.split())
    server = serve("prefork", workers=1, http=text)
    routes = ("recent/steps", "debug/pprof/heap")
    assert [server.profiler(route, expect=None).status for route in routes] == statuses


def shared_mappings(pid):
    """The sizes of a process's anonymous shared mappings."""
    found = re.findall(r"^(\w+)-(\w+) ...s .*/dev/zero", processes.read_proc(pid, "maps"), re.M)
    return sorted(int(end, 16) - int(start, 16) for start, end in found)


def test_a_change_of_memory_warns_and_waits_for_a_restart(kind, serve):
    server = serve(kind, workers=1, http=directive("profiler_memory", "16m"))
    started = server.profiler("start").json()["id"]
    server.reload(http=directive("profiler_memory", "32m"))
    assert re.search(r"(?i)profiler_?memory.*restart", server.log())
    assert max(shared_mappings(server.process.pid)) == 16 << 20
    assert [each["id"] for each in running(server)] == [started]

    server.stop()
    server.start()
    assert max(shared_mappings(server.process.pid)) == 32 << 20


def footprint(server):
    assert server.get("/index.html").status == 200
    (pid,) = server.worker_pids()
    caught = re.search(r"SigCgt:\s*(\w+)", processes.read_proc(pid, "status"))[1]
    timers = processes.read_proc(pid, "timers")
    return len(shared_mappings(server.process.pid)), len(processes.threads(pid)), caught, timers


def test_with_no_location_on_the_module_does_nothing_until_a_reload_turns_one_on(kind, serve):
    without = serve(kind, workers=1, load_profiler=False)
    server = serve(kind, workers=1, mount=None, **in_its_place("profiler", "off"))
    # A child's thread that starts the others can outlive the first request.
    wait_for(lambda: footprint(server) == footprint(without), "the same footprint", 10)

    server.reload(mount="/profiler")
    assert footprint(server) != footprint(without)
    assert server.profiler("top", seconds=0.01).headers["X-Profiler-Id"]


def test_mpm_itk_is_refused_with_its_reason(serve):
    itk = "LoadModule mpm_itk_module /usr/lib/apache2/modules/mpm_itk.so"
    server = serve("prefork", workers=1, main=itk, http="ProfilerContinuous cpu heap")
    assert server.work() not in server.worker_pids()
    for route in ("top", "status", "recent"):
        assert "mpm-itk serves each connection" in complaint(server.profiler(route, None), 501)
    server.profiler("help")
    assert "the profiler is off: mpm-itk" in server.log()
    assert 64 << 20 not in shared_mappings(server.process.pid)
