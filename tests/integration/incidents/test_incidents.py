"""Planted incidents are found with their location, code and time.

A rise needs half a minute of calm before it, which passes while the tests of stalls run.
"""

import contextlib
import fcntl
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import make_server, parse_collapsed, wait_for
from harness.scheduling import favour
from harness.server import SANITIZER
from harness.waits import holding, thread_files, waited, workload_locations

pytestmark = [pytest.mark.xdist_group("incidents"), pytest.mark.usefixtures("calm")]

STALL = {
    "nginx": "profiler_stall 250ms; profiler_directory @DIR@/saved;",
    "httpd": "ProfilerStall 250ms\nProfilerDirectory @DIR@/saved",
}
CONTINUOUS = {
    "nginx": "profiler_continuous cpu heap; profiler_directory @DIR@/saved;",
    "httpd": "ProfilerContinuous cpu heap\nProfilerDirectory @DIR@/saved\nProfilerMemory 512m",
}
STEP = 10
ROUNDING = 0.01  # times in JSON are cut to milliseconds
MIB = 1 << 20

# A rise is 64 MiB. httpd can see one halfway through the leak, and the rest must not be another.
# Under ASan a block takes half as much again.
LEAK = (72 if SANITIZER else 96) * MIB

# Twice what a rise needs, in rounds of 100 ms for each burner.
BURNERS = 4
ROUNDS = 10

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


def listed_ids(server, **span):
    return [each["id"] for each in incidents(server, **span)]


def found(server, kind, summary, **fields):
    """Waits for an incident with these fields, whose summary matches."""

    def match():
        for each in incidents(server, kind):
            if re.search(summary, each["summary"]) and fields.items() <= each.items():
                return each

    try:
        return wait_for(match, f"a {kind} with {summary} and {fields}")
    except AssertionError as error:
        steps = server.profiler("recent/steps", expect=None).text
        pytest.fail(f"{error}:\n{server.profiler('incidents').text}{steps}")


def capture_id(url):
    return url.rpartition("/")[2]


def stacks(server, url, **view):
    text = server.profiler(f"profiles/{capture_id(url)}", format="collapsed", **view).text
    return parse_collapsed(text)


def read_back(server, planted):
    """The fields and profiles of the incidents in `planted`, as far as `server` has them."""
    fields = ("id", "kind", "from", "duration_seconds", "pid", "server", "location")
    ids = [each["id"] for each in planted]
    for each in (each for each in incidents(server) if each["id"] in ids):
        yield [each[name] for name in fields]
        yield each["summary"].partition(", for ")[0]  # a stall's share may still be written
        for url in filter(None, (each[name] for name in each if name.endswith("profile"))):
            route = f"profiles/{capture_id(url)}"
            answer = server.profiler(route, None, format="collapsed", group="location")
            yield route, answer.status, sorted(answer.text.splitlines())


def await_saved(server, *planted):
    """Waits until another server reads the finished incidents in `planted` from their files.

    A worker that exits waits only a second for its writes, and one that is killed not at all.
    """
    expected = list(read_back(server, planted))
    assert {each[1] for each in expected if isinstance(each, tuple)} == {200}
    lines = f"profiler_directory {server.directory}/saved;"
    with make_server("nginx", workers=1, http=lines) as reader:
        wait_for(lambda: list(read_back(reader, planted)) == expected, f"the files of {planted}")
    return expected


def check_after_restart(server, *planted):
    expected = await_saved(server, *planted)
    server.stop()
    server.start()
    assert list(read_back(server, planted)) == expected


def logged(server, kind):
    return re.findall(rf"profiler incident: {kind} .*", server.log())


def counted(server, kind):
    text = server.profiler("metrics").text
    return int(re.search(rf'^profiler_incidents_total{{kind="{kind}"}} (\d+)$', text, re.M)[1])


@pytest.fixture(scope="module")
def calm(serve_shared):
    """Idle servers that record, and the time at which they have had three steps."""
    settings = {
        "http": CONTINUOUS,
        "server": workload_locations("search", "cache"),
        # What ASan keeps of freed memory would be a rise, too.
        "environment": {"ASAN_OPTIONS": "quarantine_size_mb=1"},
    }
    servers = [
        serve_shared("nginx", workers=BURNERS, **settings),
        serve_shared("event", workers=2, **settings),
    ]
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
    lines = wait_for(lambda: [each for each in logged(server, "stall") if path in each], "its line")
    assert len(lines) == 1
    within = {"from": stall["from"] + 0.5, "until": stall["from"] + 1}
    assert stall["id"] in listed_ids(server, **within)
    assert stall["id"] not in listed_ids(server, until=before - 1)
    assert stall["id"] not in listed_ids(server, **{"from": after + 5})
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
    assert before - ROUNDING <= stall["from"] <= released - 0.25
    assert released - ROUNDING <= stall["until"]
    check_after_restart(server, stall)


def test_only_repeats_of_one_cause_are_folded(serve):
    """Each stall lasts until the other worker lists it."""
    server = serve("nginx", workers=2, http=STALL)
    pids = server.worker_pids()
    with server.frozen(pids[0]):
        time.sleep(0.3)
    found(server, "stall", "^no stack", location=None, profile=None)

    code = r"^lock in \w*fcntl\w* < workload_held"
    with server.connect_to(pids[0]) as client, server.connect_to(pids[1]) as observer:
        with holding(server):
            client.send("GET", "/work?held=0")
            first = found(observer, "stall", code, location="/work")
            time.sleep(0.6)  # a repeat may last only twice as long
        assert waited(client.receive()) > 0
        found(observer, "stall", code, id=first["id"], count=1, ongoing=False)

        with holding(server):
            client.send("GET", "/work?held=0")
            found(observer, "stall", code, id=first["id"], count=2)
        assert waited(client.receive()) > 0
        for _ in range(2):
            client.work()  # a turn of the loop, so that the next stall is another

        client.send("GET", "/work?spin=30000")
        found(observer, "stall", "^spinning in workload_spin", location="/work", count=1)
        server.write("release", "")
        assert client.receive().status == 200


def test_a_storm_is_folded(serve):
    places = [f"p{n}" for n in range(4)]
    paths = [f"/{place}" for place in places]
    server = serve(
        "event",
        workers=1,
        threads=64,
        http="ProfilerStall 50ms",
        server=workload_locations(*places),
    )

    def stalls(*locations):
        return [each for each in incidents(server, "stall") if each["location"] in locations]

    def total(listed):
        return sum(each["count"] for each in listed)

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(48)]
        with holding(server):
            for client, path in zip(clients, paths * 12):
                client.send("GET", f"{path}?held=0")
            # On a busy machine a request can stall before it has a location.
            wait_for(lambda: total(stalls(*paths, None)) >= 48, "all stalls to be counted")
            storm = stalls(*paths)
        assert [client.receive().status for client in clients] == [200] * 48
    assert {each["location"] for each in storm} == set(paths)
    assert len(storm) <= 3 * len(places) and total(storm) <= 48
    wait_for(lambda: counted(server, "stall") == total(incidents(server, "stall")), "the counter")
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


def await_step(server, start):
    """Returns when the step that was due at `start` began."""
    time.sleep(max(0, start - time.time()))

    def begun():
        steps = server.profiler("recent/steps").json()
        return [each["from"] for each in steps if each["from"] > start - 0.1]

    return wait_for(begun, "the next step")[0]


def burn(connections, start):
    """Burns in turns, or with all at once where that falls behind, and only within the step."""

    def run(index):
        for turn in range(ROUNDS):
            time.sleep(max(0, start + 0.6 * (turn + index / BURNERS) - time.time()))
            if time.time() < start + STEP - 1.5:
                connections[index].work("/search", burn=100)

    with ThreadPoolExecutor(BURNERS) as pool:
        list(pool.map(run, range(BURNERS)))


def check_spike(server, began):
    cpu = found(server, "cpu", r"of the rise in workload_burn$", location="/search")
    assert cpu["from"] == pytest.approx(began, abs=ROUNDING)
    assert stacks(server, cpu["base_profile"]).under("workload_burn") == 0
    span = {"from": began, "until": cpu["until"], "format": "collapsed"}
    recorded = parse_collapsed(server.profiler("recent", **span).text).under("workload_burn")
    assert stacks(server, cpu["profile"]).under("workload_burn") == pytest.approx(recorded, 0.01)
    wait_for(lambda: len(logged(server, "cpu")) == 1, "one line in the log")
    return cpu


def await_snapshot(server, pid, due):
    """The worker has needed a snapshot of its heap since `due`, and looks once a second."""

    def has_begun_a_round():
        workers = server.profiler("memory/statistics").json()["workers"]
        return any(each["pid"] == pid and "rss_bytes" in each for each in workers)

    time.sleep(max(0, due + 1 - time.time()))
    for _ in range(2):
        wait_for(has_begun_a_round, "the worker to answer")


def spike_leak_and_kill(server, calm_until):
    assert [each["kind"] for each in incidents(server)] == ["start"]
    favour(server)
    pid, *_ = pids = server.worker_pids()
    with contextlib.ExitStack() as stack:
        connections = [
            stack.enter_context(server.connect_to(each)) for each in (pids * 2)[:BURNERS]
        ]
        start = max(calm_until, -(-time.time() // STEP) * STEP)
        began = await_step(server, start)
        connections[0].work("/cache", leak=LEAK)
        burn(connections, start)

        memory = found(server, "memory", r"heap from workload_leak$", location="/cache", pid=pid)
        taken = time.time()
        assert start <= memory["from"] <= taken
        assert stacks(server, memory["base_profile"]).under("workload_leak") == 0
        wait_for(lambda: logged(server, "memory"), "the line in the log")

        time.sleep(max(0, start + STEP - time.time()))
        spike = check_spike(server, began)
        await_saved(server, spike, memory)
        await_snapshot(server, pid, taken)  # the incident took those that it had

        # Now it has two snapshots that hold the leak, and recent CPU.
        connections[0].work("/cache", leak=7 * MIB)
        grown = time.time()
        connections[0].work(burn=200)
        await_snapshot(server, pid, grown)

    before = time.time()
    server.kill_worker(pid)
    death = found(server, "death", r"of heap from workload_leak$", location="/cache", pid=pid)
    assert before - ROUNDING <= death["from"] <= time.time()
    assert stacks(server, death["profile"]).under("workload_leak") == pytest.approx(
        LEAK + 7 * MIB, 0.4
    )
    last_cpu = stacks(server, death["other_profile"], group="pid")
    assert {stack[0] for stack in last_cpu} == {f"pid={pid}"}
    wait_for(lambda: logged(server, "death"), "the line in the log")
    assert [len(logged(server, kind)) for kind in ("memory", "death")] == [1, 1]
    check_after_restart(server, spike, memory, death)


def test_a_spike_and_a_leaking_worker_that_is_killed(calm):
    servers, calm_until = calm
    with ThreadPoolExecutor() as pool:
        list(pool.map(spike_leak_and_kill, servers, [calm_until] * len(servers)))
