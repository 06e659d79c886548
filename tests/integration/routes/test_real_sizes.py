"""Continuous recording with many workers, locations and reloads, and with little memory."""

import contextlib
import re
import signal
from collections import Counter

import pytest
from harness import Capture, wait_for
from harness.scheduling import favour

SMALL = {
    "nginx": "profiler_memory 1m; profiler_continuous cpu;",
    "httpd": "ProfilerMemory 1m\nProfilerContinuous cpu",
}


def locations(names):
    return {
        "nginx": "".join(f"location {name} {{ return 204; }}\n" for name in names),
        "httpd": "".join(f"<Location {name}>\n</Location>\n" for name in names),
    }


def visit(server, names):
    for start in range(0, len(names), 50):
        with server.connect() as connection:
            for name in names[start : start + 50]:
                assert connection.get(name).status == server.pick(204, 404)


def add_up(pairs):
    sums = Counter()
    for name, count in pairs:
        sums[name] += count
    return +sums


def requests_in(profile):
    """By location, without the test's questions to the profiler."""
    rows = (row for row in profile["locations"] if row["location"].startswith(("/r", "[lost]")))
    return add_up((row["location"], row["requests"]) for row in rows)


def series(server, location="/r.*"):
    pattern = rf'^profiler_location_requests_total{{.*location="({location})"}} (\d+)$'
    found = re.findall(pattern, server.profiler("metrics").text, re.MULTILINE)
    return add_up((name, int(count)) for name, count in found)


def test_sixteen_workers_by_500_locations_are_counted_exactly(serve):
    names = [f"/r{i}/" for i in range(500)]
    server = serve("nginx", workers=16, http="profiler_continuous cpu;", server=locations(names))
    pids = server.worker_pids()
    for pid in pids:
        with server.frozen(*set(pids) - {pid}), server.connect() as connection:
            for name in names:
                assert connection.get(name).status == 204
            connection.work(burn=30)
    expected = dict.fromkeys(names, 16)
    wait_for(lambda: sum(series(server).values()) >= 8000, "the step to end")
    assert series(server) == expected

    profile = server.profiler("recent", format="json").json()
    assert requests_in(profile) == expected
    assert profile["lost_total"] == 0 < profile["total"]
    assert not [note for note in profile["notes"] if "lost" in note]

    by_worker = server.profiler("recent", format="json", group="pid").json()
    assert {row["pid"] for row in by_worker["groups"]} == set(pids)
    assert all(row["requests"] >= 501 for row in by_worker["groups"])
    crossed = server.profiler("recent", format="json", group="pid,location").json()
    assert any("not by both" in note for note in crossed["notes"])
    assert all(row["requests"] >= 0 for row in crossed["groups"])


def test_recording_goes_on_beside_a_capture_and_a_heap_that_fill_their_shares(serve):
    both = "profiler_memory 1m; profiler_continuous cpu heap;"
    server = serve("nginx", workers=1, http=both, server=locations(["/r"]))
    kept = server.profiler("start", event="alloc", interval="64k").json()["id"]
    server.work(maze=500)
    assert server.profiler("stop", format="json").json()["lost_total"] > 0

    # Turning it off and on begins a step at once. Together they are more than the memory holds.
    for _ in range(16):
        server.reload(http=both.replace("cpu ", ""))
        server.reload(http=both)
    visit(server, ["/r"] * 3)
    assert requests_in(server.profiler("recent", format="json").json()) == {"/r": 3}
    server.profiler(f"profiles/{kept}", format="json")


def test_renamed_locations_are_reclaimed_and_a_kept_capture_keeps_its_own(serve):
    def release(number):
        return [f"/r{number}/{'long/' * 30}{i}/" for i in range(100)]

    server = serve("nginx", workers=1, http=SMALL, server=locations(release(0)))
    kept = server.profiler("start").json()["id"]
    visit(server, release(0))
    server.profiler("stop")
    off = {host: lines.replace("cpu", "off") for host, lines in SMALL.items()}

    def is_named(names):
        visit(server, names)
        profile = server.profiler("recent", format="json").json()
        return set(names) <= set(requests_in(profile))

    # Each release takes a fifth of the cells.
    for number in range(1, 7):
        server.reload(http=off)
        server.reload(http=SMALL, server=locations(release(number)))
        wait_for(lambda: is_named(release(number)), "the new names to find room")

    profile = server.profiler(f"profiles/{kept}", format="json").json()
    assert requests_in(profile) == dict.fromkeys(release(0), 1)
    assert not set(series(server)) & {*release(0), *release(1)}


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_a_reload_ends_only_the_series_of_locations_that_it_removes(serve, kind):
    # With over half the cells in use, series end without the minute's grace.
    gone = [f"/r/{'long/' * 40}{i}/" for i in range(220)]
    server = serve(kind, workers=1, http=SMALL, server=locations(["/rest", *gone]))
    visit(server, ["/rest", "/rest", *gone])
    off = {host: lines.replace("cpu", "off") for host, lines in SMALL.items()}
    server.reload(http=off, server=locations(["/rest"]))

    def is_left_alone():
        server.profiler("top", seconds=0.01)  # which adds up the last step, and sweeps
        return series(server) == {"/rest": 2}

    wait_for(is_left_alone, "the other series to end")


def test_more_locations_than_fit_keep_the_total_and_say_so(serve):
    names = [f"/r{i}/" for i in range(3000)]
    server = serve("nginx", workers=1, http=SMALL, server=locations(names))
    visit(server, names)
    profile = server.profiler("recent", format="json").json()
    assert sum(row["requests"] for row in profile["locations"]) == 3001
    lost = requests_in(profile)["[lost]"]
    assert lost > 0 and any(note.startswith(f"{lost} requests") for note in profile["notes"])

    server.reload(http="profiler_memory 1m;")  # which ends the step
    server.profiler("top", seconds=0.01)  # which adds it up
    found = series(server, location=".*")
    assert sum(found.values()) == 3001 and found["[lost]"] >= lost


def test_workers_without_a_slot_are_counted_and_try_again(serve):
    server = serve("prefork", workers=100, http="ProfilerMemory 1m")
    server.expect_log("will not be profiled until another exits")
    favour(server)  # all children have 0.75 s to answer, and 3 s to exit

    with contextlib.ExitStack() as stack:
        # A child without a slot cannot answer. Each open connection takes a child of its own.
        connections = (stack.enter_context(server.connect()) for _ in range(37))
        connection = next(c for c in connections if c.get("/profiler/status").status == 200)

        def profile():
            # A child that wakes after the end is complete if it has used less than a period.
            return connection.profiler("profile", seconds=0.1, hz=1, format="json")

        def in_state(state):
            return {each["pid"] for each in profile().json()["workers"] if each["state"] == state}

        wait_for(lambda: len(profile().json()["workers"]) == 100, "every child to start")
        first = profile()
        assert first.headers["X-Profiler-Workers"] == "64/100"
        assert any("36 of 100 workers had no slot" in note for note in first.json()["notes"])
        assert "\nprofiler_workers_unprofiled 36\n" in connection.profiler("metrics").text

        # httpd starts no child while its parent is stopped, so only one that waits can join.
        waiting = in_state("unprofiled")
        victim = min(in_state("complete") - {connection.work(burn=1)})
        server.process.send_signal(signal.SIGSTOP)
        try:
            server.kill_worker(victim)
            wait_for(lambda: waiting & in_state("complete"), "a waiting child to take the slot")
        finally:
            server.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_long_names_stay_distinct_and_are_marked_as_cut(serve, kind):
    # nginx cannot match a prefix that is longer than 255 bytes, so these are patterns.
    stem = "/r|" + "x" * 2100
    server = serve(
        kind,
        server={
            "nginx": "".join(f'location ~ "^{stem}|^/{e}$" {{ return 204; }}' for e in "ab"),
            "httpd": "".join(f'<LocationMatch "^{stem}|^/{e}$">\n</LocationMatch>\n' for e in "ab"),
        },
    )
    with Capture(server) as capture:
        visit(server, ["/a", "/b", "/b"])
    rows = capture.json()["locations"]
    cut = [row for row in rows if re.search(r"x\.\.\.\[cut [0-9a-f]{16}\]$", row["location"])]
    assert sorted(row["requests"] for row in cut) == [1, 2]
