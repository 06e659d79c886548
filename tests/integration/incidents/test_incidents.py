"""Planted incidents are found with their location, code and time.

A rise needs half a minute of calm before it, which passes while the tests of stalls run.
"""

import fcntl
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import parse_collapsed, wait_for
from harness.waits import thread_files, waited, workload_locations

pytestmark = [pytest.mark.xdist_group("incidents"), pytest.mark.usefixtures("calm")]

STALL = {
    "nginx": "profiler_stall 250ms; profiler_directory @DIR@/saved;",
    "httpd": "ProfilerStall 250ms\nProfilerDirectory @DIR@/saved",
}
CONTINUOUS = {
    "nginx": "profiler_continuous cpu heap; profiler_directory @DIR@/saved;",
    "httpd": "ProfilerContinuous cpu heap\nProfilerDirectory @DIR@/saved",
}
STEP = 10
MIB = 1 << 20

METRICS_LUA = """\
local M = {}

function M.flush()
    local child = io.popen("sleep 1.5; echo flushed")
    local answer = child:read("*a")
    child:close()
    return answer
end

return M
"""
LOCK_PHP = """<?php
function take_lock($file)
{
    return flock($file, LOCK_EX) ? 'locked' : 'interrupted';
}
echo take_lock(fopen(__DIR__ . '/index.html', 'r'));
"""


def incidents(server, kind=None, **span):
    listed = server.profiler("incidents", format="json", **span).json()["incidents"]
    return [each for each in listed if kind in (None, each["kind"])]


def found(server, kind, summary, **fields):
    """Waits for an incident with these fields, whose summary matches."""

    def match():
        for each in incidents(server, kind):
            if re.search(summary, each["summary"]) and fields.items() <= each.items():
                return each

    try:
        return wait_for(match, f"a {kind} with {summary} and {fields}")
    except AssertionError as error:
        pytest.fail(f"{error}:\n{server.profiler('incidents').text}")


def capture_id(url):
    return url.rpartition("/")[2]


def stacks(server, url, **view):
    text = server.profiler(f"profiles/{capture_id(url)}", format="collapsed", **view).text
    return parse_collapsed(text)


def check_after_restart(server, *planted):
    """The finished incidents in `planted` keep their fields and their profiles."""

    def read():
        fields = ("id", "kind", "from", "duration_seconds", "pid", "server", "location")
        listed = {each["id"]: each for each in incidents(server)}
        for each in (listed[each["id"]] for each in planted):
            yield [each[name] for name in fields]
            yield each["summary"].partition(", for ")[0]  # a stall's share may still be written
            for url in filter(None, (each[name] for name in each if name.endswith("profile"))):
                yield url, stacks(server, url, group="location")

    before = list(read())
    server.stop()
    server.start()
    assert list(read()) == before


def logged(server, kind):
    return re.findall(rf"profiler incident: {kind} .*", server.log())


def counted(server, kind):
    text = server.profiler("metrics").text
    return int(re.search(rf'^profiler_incidents_total{{kind="{kind}"}} (\d+)$', text, re.M)[1])


@pytest.fixture(scope="module")
def calm(serve_shared):
    """Idle servers that record, and the time at which they have had three steps."""
    settings = {"http": CONTINUOUS, "server": workload_locations("search", "cache")}
    servers = [serve_shared(kind, **settings) for kind in ("nginx", "event")]
    return servers, ((time.time() + 2.2) // STEP + 3) * STEP


def test_a_lone_worker_that_reads_a_pipe_from_lua(serve):
    server = serve(
        "nginx",
        lua=True,
        workers=1,
        files={"metrics.lua": METRICS_LUA},
        http=STALL["nginx"] + 'lua_package_path "@DIR@/?.lua;;";',
        server='location /report { content_by_lua_block { ngx.print(require("metrics").flush()) }}',
    )
    before = time.time()
    assert server.get("/report").text == "flushed\n"
    after = time.time()

    code = r"^pipe in \w*read < \S*flush \(\S*metrics.lua:3\)"
    stall = found(server, "stall", code, location="/report", ongoing=False)
    assert (stall["server"], [stall["pid"]]) == ("example.test", server.worker_pids())
    assert 1.45 <= stall["duration_seconds"] and stall["until"] <= after + 1
    assert before - 1 <= stall["from"] <= after - 1.45
    assert stacks(server, stall["profile"], location="/report").under("[wait: pipe]") > 0.5e9

    path = f"/profiles/{capture_id(stall['profile'])}"
    assert re.search(rf"stall .* /report  pipe in .*{path}", server.profiler("incidents").text)
    assert len([line for line in logged(server, "stall") if path in line]) == 1
    assert stall in incidents(server, **{"from": after - 0.5, "until": after})
    assert stall not in incidents(server, until=before - 1)
    assert stall not in incidents(server, **{"from": after + 5})
    origins = {each["id"]: each["origin"] for each in server.profiler("profiles").json()}
    assert origins[int(capture_id(stall["profile"]))] == "incident"
    server.profiler("profiles/latest", expect=404)
    check_after_restart(server, stall)


def test_a_spinning_handler_is_logged_while_it_spins(kind, serve):
    server = serve(kind, workers=1, http=STALL, server=workload_locations("loop"))
    with server.connect() as connection:
        before = time.time()
        connection.send("GET", "/loop?spin=30000")
        line = r"stall .* so far .* /loop  spinning in workload_spin"
        wait_for(lambda: re.search(line, server.log()), "the line in the log")
        released = time.time()
        server.write("release", "")
        assert connection.receive().status == 200

    stall = found(server, "stall", "^spinning in workload_spin", location="/loop", ongoing=False)
    assert before - 1 <= stall["from"] <= released - 0.25 <= stall["until"]
    assert stacks(server, stall["profile"]).under("workload_spin") > 0
    if kind in ("nginx", "event"):
        check_after_restart(server, stall)


def test_a_php_script_that_is_stuck_in_flock(serve):
    server = serve(
        "prefork",
        php=True,
        workers=2,
        http=STALL,
        server="<Location /lock.php>\n</Location>",
        files={"htdocs/lock.php": LOCK_PHP},
    )
    with server.connect() as connection, (server.directory / "htdocs/index.html").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = time.time()
        connection.send("GET", "/lock.php")
        code = r"^lock in flock < take_lock \(\S*lock.php:2\)"
        stall = found(server, "stall", code, ongoing=True)
        assert stacks(server, stall["profile"]).under("[wait: lock]") > 0
        released = time.time()
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert connection.receive().text == "locked"

    stall = found(server, "stall", code, id=stall["id"], ongoing=False)
    assert "lock.php" in stall["location"]
    assert before <= stall["from"] <= released - 0.25 and released <= stall["until"] + 0.01
    check_after_restart(server, stall)


def test_only_repeats_of_one_cause_are_folded(serve):
    server = serve("nginx", workers=1, http=STALL)
    server.work(sleep=600)
    server.work(sleep=500)
    server.work(spin=600)
    found(server, "stall", "^spinning in workload_spin", location="/work", count=1, ongoing=False)
    found(server, "stall", "^sleep in nanosleep < workload_sleep", location="/work", count=2)

    with server.frozen(*server.worker_pids()):
        time.sleep(0.3)
    found(server, "stall", "^no stack", location=None, profile=None)


def test_a_storm_is_folded(serve):
    places = [f"p{n}" for n in range(4)]
    paths = [f"/{place}" for place in places]
    server = serve(
        "event",
        workers=1,
        threads=32,
        http="ProfilerStall 50ms",
        server=workload_locations(*places),
    )
    with ThreadPoolExecutor(24) as pool:
        for response in pool.map(server.get, [f"{path}?sleep=600" for path in paths] * 12):
            assert waited(response) > 0

    def stalls():
        return [each for each in incidents(server, "stall") if each["location"] in paths]

    wait_for(lambda: sum(each["count"] for each in stalls()) == 48, "all stalls to be counted")
    assert {each["location"] for each in stalls()} == set(paths)
    assert len(stalls()) <= 3 * len(places)
    assert counted(server, "stall") >= 48
    wait_for(lambda: len(logged(server, "stall")) == len(incidents(server, "stall")), "the log")


def test_starts_reloads_and_deaths_need_no_directive_and_no_thread(serve):
    server = serve("nginx", workers=1)
    assert thread_files(server, "comm") == ["nginx"]
    server.reload()
    killed = []
    for _ in range(5):
        killed += server.worker_pids()
        server.kill_worker(killed[-1])
        server.wait_for_workers(other_than=killed)

    listed = incidents(server)
    assert [(each["kind"], each["pid"], each["count"]) for each in listed] == [
        ("start", None, 1),
        ("reload", None, 1),
        *(("death", pid, count) for pid, count in zip(killed, (1, 1, 3))),
    ]
    assert [len(logged(server, kind)) for kind in ("start", "reload", "death")] == [1, 1, 3]
    assert [counted(server, kind) for kind in ("start", "reload", "death")] == [1, 1, 5]
    assert "json, text" in server.profiler("incidents", 400, format="svg").text
    assert "not before" in server.profiler("incidents", 400, **{"from": 9, "until": 9}).text


def test_a_worker_whose_first_save_is_at_its_exit(serve):
    """nginx has let go of its configuration by then."""
    server = serve("nginx", workers=4, http=CONTINUOUS)
    server.reload()
    server.reload()
    server.check_log()
    assert [each["kind"] for each in incidents(server)] == ["start", "reload", "reload"]


def check_spike(server, start):
    cpu = found(server, "cpu", r"of the rise in workload_burn$", location="/search")
    assert cpu["from"] == pytest.approx(start, abs=1)
    assert stacks(server, cpu["base_profile"]).under("workload_burn") == 0
    span = {"from": start, "until": start + STEP, "format": "collapsed"}
    recorded = parse_collapsed(server.profiler("recent", **span).text).under("workload_burn")
    assert stacks(server, cpu["profile"]).under("workload_burn") == pytest.approx(recorded, 0.01)
    wait_for(lambda: len(logged(server, "cpu")) == 1, "one line in the log")
    return cpu


def spike_leak_and_kill(server, start):
    assert [each["kind"] for each in incidents(server)] == ["start"]
    pid = server.work("/cache", leak=200 * MIB)
    meter = server.cpu_meter()

    def spin():
        while time.time() < start + STEP:
            server.work("/search", burn=100)

    with ThreadPoolExecutor() as pool:
        for spinner in [pool.submit(spin) for _ in range(3)]:
            spinner.result()

    # A machine that is too busy cannot give the 0.2 cores that a rise needs.
    spikes = [check_spike(server, start)] if meter.total() >= 0.25 * STEP * 1e9 else []

    memory = found(server, "memory", r"heap from workload_leak$", location="/cache", pid=pid)
    assert start <= memory["from"] <= time.time()
    assert stacks(server, memory["base_profile"]).under("workload_leak") == 0

    time.sleep(max(0, memory["from"] + 2 - time.time()))  # for its next snapshot
    before = time.time()
    server.kill_worker(pid)
    death = found(server, "death", r"heap from workload_leak$", location="/cache", pid=pid)
    assert before - 0.01 <= death["from"] <= time.time()
    assert stacks(server, death["profile"]).under("workload_leak") == pytest.approx(200 * MIB, 0.25)
    last_cpu = stacks(server, death["other_profile"], group="pid")
    assert {stack[0] for stack in last_cpu} == {f"pid={pid}"}
    wait_for(lambda: logged(server, "death"), "the line in the log")
    assert [len(logged(server, kind)) for kind in ("memory", "death")] == [1, 1]
    check_after_restart(server, *spikes, memory, death)
    return bool(spikes)


def test_a_spike_and_a_leaking_worker_that_is_killed(calm):
    servers, calm_until = calm
    start = max(calm_until, -(-time.time() // STEP) * STEP)
    time.sleep(start + 0.1 - time.time())
    with ThreadPoolExecutor() as pool:
        spiked = list(pool.map(spike_leak_and_kill, servers, [start] * len(servers)))
    if not all(spiked):
        pytest.skip("the leak was found, but the machine had no CPU to spare for a spike")
