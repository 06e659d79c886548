"""`profiler_directory`: what outlives the server, and what a bad disk costs."""

import os
import re
import shutil
import signal
import stat

import pytest
from harness import BUILD, Capture, check_config, lua, parse_collapsed, parse_pprof, processes
from harness import wait_for
from harness.pprof_clients import top
from harness.scheduling import favour
from pytest import approx

FORMATS = ("text", "json", "collapsed", "svg", "html", "dot", "raw")
# See tests/fixtures/disk/disk.c.
SWITCHES = {"LD_PRELOAD": f"{BUILD}/fixtures/libdisk.so"}


def directive(options="", continuous="off"):
    return {
        "nginx": f"profiler_directory @DIR@/saved {options}; profiler_continuous {continuous};",
        "httpd": f"ProfilerDirectory @DIR@/saved {options}\nProfilerContinuous {continuous}\n"
        "ProfilerMemory 512m",
    }


def files(server, pattern="capture-*.pb.gz"):
    return sorted((server.directory / "saved").glob(pattern))


def await_file(server, number):
    return wait_for(lambda: files(server, f"capture-*-{number}.pb.gz"), "the capture's file")[0]


def capture(server):
    return int(server.profiler("profile", seconds=0.01).headers["X-Profiler-Id"])


def restart(server):
    favour(server)  # a worker that exits has only a second for its writes
    server.stop()
    server.start()


def crash(server):
    pids = server.worker_pids()
    os.killpg(server.process.pid, signal.SIGKILL)
    server.process.wait()
    wait_for(lambda: all(map(processes.is_gone, pids)), "the workers to die")
    server.start()


def await_note(server, text):
    def note():
        return server.profiler("status").json()["directory"]["note"] or ""

    wait_for(lambda: text in note(), f"a note with {text!r}")


def await_log(server, text):
    wait_for(lambda: re.search(f"profiler_directory: .*{text}", server.log()), f"{text!r} logged")


@pytest.mark.parametrize("kind", ["nginx", "prefork", "event"])
def test_captures_and_the_recent_past_outlive_a_restart(kind, serve):
    server = serve(kind, http=directive(continuous="cpu"), workers=2)
    with Capture(server) as cpu:
        server.work(burn=400)
    with Capture(server, event="heap") as heap:
        server.work(leak=64)
    views = [{"format": each} for each in FORMATS]
    views += [{"format": "json", "group": "pid,thread,location"}]

    def everything():
        answers = [each.get(**view).body.splitlines() for each in (cpu, heap) for view in views]
        stacks = [each.pprof().stacks() for each in (cpu, heap)]
        return *answers, *stacks, server.profiler("profiles").json()

    for each in (cpu, heap):
        await_file(server, each.id)
    before = everything()
    recent = parse_collapsed(server.profiler("recent", format="collapsed").text)
    running = server.profiler("start", event="alloc").json()["id"]
    restart(server)

    assert server.profiler("profiles/latest").headers["X-Profiler-Id"] == str(running)
    assert "saved before its end" in server.profiler(f"profiles/{running}", format="json").text
    assert server.request("DELETE", f"/profiler/profiles/{running}").status == 200
    server.profiler(f"profiles/{running}", 404)
    for saved, original in zip(everything(), before):
        assert saved == original
    assert server.profiler("memory/download/raw").headers["X-Profiler-Id"] == str(heap.id)

    after = parse_collapsed(server.profiler("recent", format="collapsed").text)
    assert recent.under("workload_burn") > 0
    assert after.under("workload_burn") == approx(recent.under("workload_burn"), rel=0.25)
    locations = server.profiler("recent", format="json").json()["locations"]
    assert [each["requests"] for each in locations if each["location"] == "/work"] == [2]
    assert sum(step["cpu_seconds"] for step in server.profiler("recent/steps").json()) > 0.2
    starts = server.profiler("incidents", format="json").json()["incidents"]
    assert [each["kind"] for each in starts].count("start") == 2

    change = server.profiler(
        "profile", seconds=0.05, base=heap.id, event="heap", format="collapsed"
    )
    assert parse_collapsed(change.text, columns=2)[0] == heap.stacks()
    assert int(change.headers["X-Profiler-Id"]) > running
    server.profiler("profile", 404, seconds=600, base=12345)
    assert "is a capture of heap" in server.profiler("profile", 400, seconds=600, base=heap.id).text
    assert server.profiler("status").json()["directory"]["failures"] == 0


def test_a_file_is_private_opens_in_pprof_and_outlives_a_crash(serve):
    server = serve(
        "nginx", http=directive() | {"nginx": directive()["nginx"] + "profiler_history 1;"}
    )
    with Capture(server) as first:
        server.work(burn=100)
    expected = first.stacks()
    path = await_file(server, first.id)
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (
        0o600,
        server.directory.stat().st_uid,
    )
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert parse_pprof(path.read_bytes()).stacks() == first.pprof().stacks()
    assert "workload_burn" in top("go", path, unit="ms").cumulative

    second = capture(server)
    await_file(server, second)
    assert [each["id"] for each in server.profiler("profiles").json()] == [second, first.id]
    assert server.request("DELETE", f"/profiler/profiles/{second}").status == 200
    server.profiler(f"profiles/{second}", 410)
    assert files(server) == [path]
    crash(server)
    assert first.stacks() == expected

    path.write_bytes(path.read_bytes()[:-9])
    assert "is damaged" in server.profiler(f"profiles/{first.id}", 409).text
    path.write_bytes(b"\xa2\x06\x02\x08\x02")  # the heading of a later version
    assert "its version is 2" in server.profiler("profiles").headers["X-Profiler-Note"]
    assert server.request("DELETE", f"/profiler/profiles/{first.id}").status == 200
    assert files(server) == []


def test_captures_that_end_faster_than_they_are_written_all_get_there(serve):
    lines = directive()["nginx"] + "profiler_history 1;"
    server = serve("nginx", workers=1, http=lines, environment=SWITCHES)
    slow = server.write("slow", "")
    ids = [capture(server) for _ in range(5)]
    slow.unlink()
    for number in ids:
        await_file(server, number)
    wait_for(lambda: "captures_kept 1\n" in server.profiler("metrics").text, "the history to hold")


def test_a_saved_base_has_the_same_lua_functions(serve):
    server = serve("nginx", **lua.settings(http=directive()["nginx"]))

    def record():
        with Capture(server) as recording:
            assert server.get("/run?name=split&load=loop&n=100&every=100").status == 200
        return recording

    before = record()
    await_file(server, before.id)
    restart(server)
    functions = record().json(base=before.id)["functions"]
    names = [each["name"] for each in functions if ".lua:" in each["name"]]
    assert names and len(names) == len(set(names))


def test_a_stall_that_ends_only_with_the_server_is_found_afterwards(serve):
    lines = directive()["nginx"] + "profiler_stall 100ms;"
    server = serve("nginx", http=lines, workers=1)
    with server.connect() as connection:
        connection.send("GET", "/work?burn=60000")

        def has_stack():
            profiles = [parse_pprof(each.read_bytes()) for each in files(server, "incident-p*.gz")]
            return any(each.stacks().under("workload_burn") for each in profiles)

        wait_for(has_stack, "the stall's profile")
        crash(server)
    incidents = server.profiler("incidents", format="json").json()["incidents"]
    [stall] = [each for each in incidents if each["location"] == "/work"]
    assert (stall["kind"], stall["ongoing"]) == ("stall", False)
    assert stall["duration_seconds"] >= 0.1
    number = int(stall["profile"].split("/")[-1])
    assert "workload_burn" in server.profiler(f"profiles/{number}", format="collapsed").text
    assert number in [each["id"] for each in server.profiler("profiles").json()]


def test_keep_holds_and_spares_other_files(serve):
    server = serve("nginx", http=directive())
    path = await_file(server, capture(server))
    other = path.with_name("notes.pb.gz")
    shutil.copy(path, other)
    server.configure(http=directive("keep=1s max_size=1m"))
    restart(server)
    wait_for(lambda: not path.exists(), "the file to expire")
    assert other.exists()


def test_a_bad_disk_costs_only_that_file(serve):
    server = serve("nginx", http=directive(), workers=1, environment=SWITCHES)
    kept = await_file(server, capture(server))
    saved = kept.parent

    full = server.write("full", "")
    lost = capture(server)
    await_log(server, f"capture {lost} was not saved: .*No space left.*lower max_size")
    await_note(server, "No space left")
    full.unlink()
    server.profiler(f"profiles/{lost}")

    saved.chmod(0o500)
    capture(server)
    await_log(server, "Permission denied.*install -d")
    saved.chmod(0o700)

    slow = server.write("slow", "")
    hung = capture(server)
    wait_for(lambda: files(server, "*.tmp"), "the write to begin")
    dead = server.write("dead", "")
    with server.connect() as reader:
        reader.send("GET", "/profiler/incidents")
        await_note(server, "The disk is slow")
        await_log(server, "a write has taken over 5 s")
        server.profiler(f"profiles/{hung}")
        assert "incidents are missing: /" in server.profiler("incidents").text
        dead.unlink()
        assert b" start " in reader.receive().body
    listing = server.profiler("profiles")
    assert "missing" in listing.headers["X-Profiler-Note"] and listing.json()[0]["id"] == hung
    server.kill_worker(server.worker_pids()[0])
    slow.unlink()
    await_log(server, f"capture {hung} was not saved: worker \\d+ ended")
    assert files(server) == [kept]

    saved.rename(saved.with_name("gone"))
    await_file(server, capture(server))


def test_a_reload_hands_an_unfinished_write_to_the_new_worker(serve):
    server = serve("nginx", http=directive(), workers=1, environment=SWITCHES)
    wait_for(lambda: files(server, "incident-*.gz"), "the start to be saved")
    slow = server.write("slow", "")
    number = capture(server)
    wait_for(lambda: files(server, "capture-*.tmp"), "the write to begin")
    server.reload()
    slow.unlink()
    await_file(server, number)


def test_two_servers_share_the_directory(serve):
    old = serve("nginx", http=directive())
    new = serve("event", http=f"ProfilerDirectory {old.directory}/saved")
    ids = [capture(each) for each in (old, new, old, new)]
    for number in ids:
        await_file(old, number)
    for server in (old, new):
        assert sorted(each["id"] for each in server.profiler("profiles").json()) == sorted(ids)
    assert len(set(ids)) == 4
    new.stop()


def test_without_the_directive_no_file_is_written(serve):
    server = serve("nginx", http="profiler_continuous cpu;")
    before = set(server.directory.rglob("*"))
    capture(server)
    assert server.profiler("status").json()["directory"] is None
    server.stop()
    assert set(server.directory.rglob("*")) <= before


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_bad_options_are_refused(kind):
    for options, words in [
        ("keep=48", "keep=48h"),
        ("keep=1M", "s, m, h or d"),
        ("max_size=1k", "max_size=1g"),
        ("/another", "keep=TIME or max_size=SIZE"),
    ]:
        result = check_config(kind, http=directive(options))
        assert result.returncode != 0 and words in result.stdout and options in result.stdout
    result = check_config(
        kind, http={"nginx": "profiler_directory keep=1h;", "httpd": "ProfilerDirectory"}
    )
    assert result.returncode != 0 and "path of a directory" in result.stdout
