"""The processes that are not sampled, draining workers, and what an empty profile says."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from datetime import datetime

import pytest

from harness import BUILD, Capture, CpuMeter, cpu_ns, php, processes, wait_for
from harness.features import can_run, stream_modules

MS = 1_000_000
# Spins until it has used so many of the kernel's 10 ms ticks.
SPIN = """spin() {
    while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/self/stat; do
        [ $((user + system)) -lt "$1" ] || break
    done
}
"""


def wait_for_census(server, capture_id):
    """On a busy machine /start answers before the processes have been read for the first time."""

    def scope():
        return server.profiler(f"profiles/{capture_id}", format="json").json()["processes_scope"]

    wait_for(lambda: scope() != "none", "the first census")


@contextlib.contextmanager
def counting(server):
    with Capture(server) as capture:
        wait_for_census(server, capture.id)
        yield capture


def rows(document, role):
    return {each["name"]: each for each in document["processes"] if each["role"] == role}


def only(document, role):
    (found,) = (each for each in document["processes"] if each["role"] == role)
    return found


def unwrapped(response):
    return " ".join(response.text.split())


def rss(pid):
    return int(processes.read_proc(pid, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_short_capture_has_both_readings_in_their_order(serve):
    server = serve("nginx", workers=1)
    for _ in range(40):
        profile = server.profiler("profile", seconds=0.002, format="json").json()
        assert profile["processes_scope"] != "none" and "processes_seconds" in profile


def test_status_and_every_kind_of_profile_list_the_master(kind, serve):
    lines = {"nginx": "profiler_continuous cpu heap;", "httpd": "ProfilerContinuous cpu heap"}
    server = serve(kind, http=lines, workers=2)
    master = server.process.pid
    before = cpu_ns(master)
    status = server.profiler("status").json()
    row = only(status, "master")
    assert (row["pid"], row["name"]) == (master, server.pick("nginx", "apache2"))
    assert before <= row["kernel_cpu_ns"] <= cpu_ns(master)
    assert row["rss_after_bytes"] == pytest.approx(rss(master), rel=0.1)
    assert row["rss_before_bytes"] == pytest.approx(rss(master), rel=0.2)
    assert [worker["draining"] for worker in status["workers"]] == [None, None]

    with counting(server) as capture:
        pass
    for route, scope, parameters in (
        (f"profiles/{capture.id}", "all", {}),
        ("profile", "all", {"seconds": 0, "event": "heap"}),
        ("recent", "master", {}),
    ):
        profile = server.profiler(route, format="json", **parameters).json()
        assert (only(profile, "master")["pid"], profile["processes_scope"]) == (master, scope)
        assert not {each["pid"] for each in profile["processes"]} & set(server.worker_pids())


def test_a_slow_reload_and_a_growing_master_are_shown(serve):
    server = serve("nginx")
    pem = server.certificate().read_text()
    server.write("ca.pem", pem[pem.index("-----BEGIN CERTIFICATE") :] * 20)
    location = "location /%d {proxy_pass https://127.0.0.1:@SPARE_PORT@; proxy_ssl_verify on;"
    location += " proxy_ssl_trusted_certificate @DIR@/ca.pem;}"
    master = server.process.pid
    small = rss(master)
    with counting(server) as capture:
        server.work(burn=200)
        before = cpu_ns(master)
        server.reload(server="\n".join(location % i for i in range(70)))
        used = cpu_ns(master) - before

    row = only(capture.json(), "master")
    assert row["kernel_cpu_ns"] == pytest.approx(used, rel=0.05)
    assert row["rss_before_bytes"] == pytest.approx(small, rel=0.05)
    assert row["rss_after_bytes"] == pytest.approx(rss(master), rel=0.05)
    exiting = sum(each["kernel_cpu_ns"] for each in rows(capture.json(), "descendant").values())
    assert exiting < 150 * MS, "the old workers are counted twice"
    line = rf"Not sampled: the master \(pid {master}\) used .* of CPU .* and grew from"
    assert re.search(line, unwrapped(capture.get(format="text")))
    now = only(server.profiler("status").json(), "master")
    assert now["rss_after_bytes"] - now["rss_before_bytes"] > 1 << 20


def test_the_cache_manager_and_loader_have_their_roles(serve):
    server = serve("nginx", http="proxy_cache_path @DIR@/cache keys_zone=one:1m;")
    roles = ("cache manager", "cache loader")
    pids = {role: wait_for(lambda: server.pids_titled(role), role)[0] for role in roles}
    before = cpu_ns(pids["cache manager"])
    status = server.profiler("status").json()
    profile = server.profiler("profile", seconds=1, format="json").json()
    for document in (status, profile):
        assert {role: only(document, role)["pid"] for role in roles} == pids
    used = only(profile, "cache manager")["kernel_cpu_ns"]
    assert 0 <= used <= cpu_ns(pids["cache manager"]) - before


def test_a_busy_cache_manager_is_counted(serve):
    """A reload starts a new manager, which at once evicts what no longer fits."""
    path = "proxy_cache_path @DIR@/cache keys_zone=one:2m manager_files=9999 manager_threshold=9s"
    lines = "location /c { proxy_pass http://127.0.0.1:@PORT@/index.html; proxy_cache one;"
    lines += " proxy_cache_valid 1h; proxy_cache_key $request_id; }"
    server = serve("nginx", http=f"{path};", server=lines)
    with server.connect() as connection:
        for _ in range(1000):
            assert connection.get("/c").status == 200
    (old,) = server.pids_titled("cache manager")
    with counting(server) as capture:
        server.reload(http=f"{path} max_size=1;")
        wait_for(lambda: not os.listdir(server.directory / "cache"), "the eviction")
        wait_for(lambda: processes.state(old) == "X", "the old manager to exit")
        (new,) = server.pids_titled("cache manager")
        used = cpu_ns(new)
    found = {
        each["pid"]: each["kernel_cpu_ns"]
        for each in capture.json()["processes"]
        if each["role"] == "cache manager"
    }
    assert found.keys() == {old, new} and found[old] is None
    assert 2 * MS < used <= found[new] <= cpu_ns(new)


def test_cgi_is_counted_whether_it_lives_on_or_exits(serve):
    head = f"#!/bin/sh\n{SPIN}printf 'Content-Type: text/plain\\n\\n'\n"
    files = {
        "htdocs/exits.cgi": head + "spin 10\necho $$\n",
        "htdocs/stays.cgi": head + "spin 20\necho $$ >pid\nread -r _\n",
    }
    lines = "Options +ExecCGI\nAddHandler cgi-script .cgi"
    server = serve("prefork", modules=["cgi"], server=lines, files=files, workers=3)
    pid_file = server.write("htdocs/pid", "")
    pid_file.chmod(0o666)
    with server.connect() as connection:
        with counting(server) as capture:
            exited = [int(server.get("/exits.cgi").text) for _ in range(3)]
            connection.send("POST", "/stays.cgi", {"Content-Length": "1"})
            pid = int(wait_for(pid_file.read_text, "the script to finish spinning"))
            wait_for(lambda: {*map(processes.state, exited)} == {"X"}, "the others to be reaped")
        used = cpu_ns(pid)
        ticks = [each for pid in server.worker_pids() for each in processes.stat_fields(pid)[13:15]]
        reaped_ns = sum(map(int, ticks)) * 10 * MS
    found = rows(capture.json(), "descendant")
    assert found["stays.cgi"]["pid"] == pid
    assert found["stays.cgi"]["kernel_cpu_ns"] == pytest.approx(used, abs=5 * MS)
    assert 240 * MS <= found["[exited]"]["kernel_cpu_ns"] == reaped_ns
    text = unwrapped(capture.get(format="text"))
    assert f"Not sampled: stays.cgi (pid {pid}, the server's) used" in text
    assert "Not sampled: the server's exited descendants used" in text


def test_a_pool_that_outweighs_the_workers_is_named(serve, tmp_path):
    """The capture ends by itself, and is read only after the pool has gone."""
    server = serve("nginx")
    program = shutil.copy("/bin/sh", tmp_path / "pool) \x1b[1m")
    # Other tests' processes compete for the list, so the pool has many members.
    command = [program, "-c", SPIN + "read -r _; spin 10; kill -STOP $$", "a-secret-argument"]
    # With autogroups, sessions share the cores equally.
    pool = [
        subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) for _ in range(8)
    ]
    try:
        ends = time.monotonic() + 2.5
        capture = server.profiler("start", seconds=2.5).json()["id"]
        wait_for_census(server, capture)
        for member in pool:
            member.stdin.close()
        time.sleep(max(0, ends - time.monotonic()))  # polling would add to the workers' CPU
        wait_for(lambda: not server.profiler("status").json()["running"], "the capture's end")
        server.profiler(f"profiles/{capture}")
        used = sum(cpu_ns(member.pid) for member in pool)
    finally:
        for member in pool:
            member.kill()
            member.wait()
    answer = server.profiler(f"profiles/{capture}", format="json")
    row = rows(answer.json(), "other")["pool) \\x1b[1m"]
    assert (row["pid"], row["count"]) == (None, 8)
    assert used / 4 <= row["kernel_cpu_ns"] <= used
    assert "secret" not in answer.text
    text = unwrapped(server.profiler(f"profiles/{capture}", format="text"))
    busiest = next(iter(rows(answer.json(), "other")))
    assert re.search(rf"Not sampled: .*{re.escape(busiest.removesuffix(' [exited]'))} \(", text)


def test_php_fpm_is_named_when_it_outweighs_the_workers(serve):
    files = {"htdocs/a.php": "<?php for ($i = 0; $i < 10000000; $i++); echo 'done';"}
    lines = "location /a.php { fastcgi_pass unix:@DIR@/fpm.sock; fastcgi_param REQUEST_METHOD GET;"
    lines += " fastcgi_param SCRIPT_FILENAME @DIR@/htdocs/a.php; }"
    server = serve("nginx", server=lines, files=files)
    with php.fpm(server, children=2) as pids:
        meter = CpuMeter(pids)
        with counting(server) as capture:
            before = meter.total()
            while meter.total() - before < 500 * MS:
                assert server.get("/a.php").text == "done"
            used = meter.total() - before
    row = rows(capture.json(), "other")[php.fpm_name(server)]
    assert (row["count"], row["kernel_cpu_ns"]) == (3, pytest.approx(used, rel=0.05))


def test_a_wsgi_daemon_is_a_descendant(serve):
    application = """import os, time
def application(environ, start_response):
    until = time.process_time() + float(environ["QUERY_STRING"])
    while time.process_time() < until: pass
    start_response("200 OK", [])
    return [b"%d" % os.getpid()]
"""
    lines = "WSGISocketPrefix @DIR@/wsgi\nWSGIRestrictEmbedded On\nWSGIDaemonProcess app threads=1"
    lines += "\nWSGIScriptAlias /app @DIR@/app.py process-group=app application-group=%{GLOBAL}"
    server = serve("event", modules=["wsgi"], main=lines, files={"app.py": application})
    daemon = int(server.get("/app?0").text)
    before = cpu_ns(daemon)
    wait_for_census(server, server.profiler("start").json()["id"])
    server.get("/app?0.3")
    profile = server.profiler("stop", format="json").json()
    row = only(profile, "descendant")
    assert row["pid"] == daemon and 300 * MS <= row["kernel_cpu_ns"] <= cpu_ns(daemon) - before
    text = unwrapped(server.profiler("stop", format="text"))
    assert f"Not sampled: apache2 (pid {daemon}, the server's) used" in text


@pytest.mark.parametrize(
    "mount, scope", [("-t proc -o hidepid=2 proc", "visible"), ("-t tmpfs none", "master")]
)
def test_the_master_is_listed_where_proc_hides_it(mount, scope, serve):
    if os.geteuid() != 0 or not can_run("unshare", "--mount"):
        pytest.skip("it takes root to give the server a /proc of its own")
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount {mount} /proc && exec "$@"', "sh"]
    server = serve("nginx", wrapper=wrapper)
    with counting(server) as capture:
        before = cpu_ns(server.process.pid)
        server.reload()
    profile = capture.json()
    row = only(profile, "master")
    assert (profile["processes_scope"], row["rss_after_bytes"]) == (scope, None)
    assert 0 < row["kernel_cpu_ns"] <= cpu_ns(server.process.pid) - before + MS


@contextlib.contextmanager
def websocket_backend():
    """Upgrades two connections, and leaves them open."""
    accepted = []

    def upgrade():
        for _ in range(2):
            accepted.append(listener.accept()[0])
            accepted[-1].recv(4096)
            accepted[-1].sendall(
                b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                b"Connection: Upgrade\r\n\r\n"
            )

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        threading.Thread(target=upgrade, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            for each in accepted:
                each.close()


def draining(document):
    return {each["pid"]: each["draining"] for each in document["workers"] if each["draining"]}


def wait_until_deaf(pid):
    """nginx's old worker accepts for 100 ms more, and would count the test's own requests."""
    wait_for(lambda: "shutting down" in processes.read_proc(pid, "cmdline"), "it to stop accepting")


def test_old_workers_say_since_when_they_drain_and_what_holds_them(kind, serve):
    with websocket_backend() as backend, contextlib.ExitStack() as clients:
        lines = {
            "nginx": f"location /ws {{ proxy_pass {backend}; proxy_http_version 1.1;"
            " proxy_set_header Upgrade websocket; proxy_set_header Connection upgrade; }",
            "httpd": f"<Location /ws>\nProxyPass {backend} upgrade=websocket\n</Location>",
        }
        modules = {"httpd": ["proxy", "proxy_http"]}
        server = serve(kind, server=lines, modules=modules, workers=3 if kind == "prefork" else 1)
        old = server.worker_pids()
        for _ in range(2):
            client = clients.enter_context(server.connect())
            client.send("GET", "/ws", {"Upgrade": "websocket", "Connection": "Upgrade"})
            assert client.socket.recv(4096).startswith(b"HTTP/1.1 101")
        reloaded = time.time()
        server.reload(wait=False, workers=4 if kind == "prefork" else 2)

        def held():
            found = draining(server.profiler("status").json())
            counts = [each["requests"] for each in found.values()]
            is_quiet = all(each["connections"] in (None, 2) for each in found.values())
            return found if all(counts) and sum(counts) == 2 and is_quiet else None

        wait_for(lambda: set(server.worker_pids()) - set(old), "a new worker")
        if kind == "nginx":
            wait_until_deaf(*old)
        wait_for(lambda: len(list(filter(processes.is_alive, old))) <= 2, "idle children to exit")
        found = wait_for(held, "the old workers to report")
        assert set(found) == set(filter(processes.is_alive, old))
        for each in found.values():
            since = datetime.fromisoformat(each["since"]).timestamp()
            assert reloaded - 1 <= since <= time.time()
            assert (each["server"], each["location"]) == ("example.test", "/ws")
            assert each["upgraded"] == server.pick(2, None)
        profile = server.profiler("profile", seconds=0.1, format="json").json()
        assert draining(profile) == found

    wait_for(lambda: not any(map(processes.is_alive, old)), "the old workers to exit")
    assert not draining(server.profiler("status").json())
    text = unwrapped(server.profiler(f"profiles/{profile['id']}", format="text"))
    for pid, each in found.items():
        assert f"{pid} draining" in text
        assert f"Draining: worker {pid} since {each['since']}, held by {each['requests']}" in text


def test_an_old_worker_names_the_stream_server_that_holds_it(serve):
    with socket.create_server(("127.0.0.1", 0)) as backend, contextlib.ExitStack() as sockets:
        backend.settimeout(30)
        stream = f"""stream {{
            server {{ listen 127.0.0.1:@TLS_PORT@; return unused; }}
            server {{
                listen 127.0.0.1:@SPARE_PORT@;
                proxy_pass 127.0.0.1:{backend.getsockname()[1]};
            }}
        }}"""
        server = serve("nginx", workers=1, main=stream, modules=stream_modules())
        (old,) = server.worker_pids()
        for _ in range(2):
            sockets.enter_context(socket.create_connection(("127.0.0.1", server.spare_port), 30))
            sockets.enter_context(backend.accept()[0])
        server.reload(wait=False)
        server.wait_for_workers(other_than=[old])
        wait_until_deaf(old)

        def held():
            found = draining(server.profiler("status").json()).get(old, {})
            return found if found.get("connections") == 2 else None

        found = wait_for(held, "the old worker to report")
        text = unwrapped(server.profiler("profile", seconds=0.1, format="text"))
    name = f"stream 127.0.0.1:{server.spare_port}"
    assert (found["requests"], found["server"], found["location"]) == (2, name, name)
    assert f"held by 2 requests, for example in {name}" in text


def test_a_frozen_old_worker_is_marked_though_it_cannot_report(serve):
    server = serve("nginx", workers=1)
    (old,) = server.worker_pids()
    with server.frozen(old):
        server.reload(wait=False)
        server.wait_for_workers(other_than=[old])
        found = draining(server.profiler("status").json())
    assert list(found) == [old] and found[old]["requests"] is None


def test_a_worker_may_start_after_its_successor(serve):
    server = serve(
        "nginx", workers=1, environment={"LD_PRELOAD": f"{BUILD}/fixtures/liblate-child.so"}
    )
    (first,) = server.worker_pids()
    server.write("stop-child", "")
    server.reload(wait=False)
    (late,) = wait_for(
        lambda: [
            pid for pid in processes.children(server.process.pid) if processes.state(pid) == "T"
        ],
        "the worker to stop",
    )
    try:
        wait_for(lambda: not processes.is_alive(first), "the first worker to exit")
        server.reload(http="profiler_continuous cpu;")
    finally:
        os.kill(late, signal.SIGCONT)
    wait_for(lambda: f"process {late} exited" in server.log(), "the late worker to exit")
    assert f"process {late} exited with code 0" in server.log()
    server.profiler("recent")  # its configuration, which records nothing, has not come back


def test_a_child_that_has_served_its_connections_drains_without_a_reload(serve):
    server = serve("event", main="MaxConnectionsPerChild 1\nMaxRequestWorkers 48", workers=1)
    (old,) = server.worker_pids()
    with server.connect() as slow:
        slow.send("POST", "/index.html", {"Content-Length": "1"})

        def held():
            return draining(server.profiler("status").json()).get(old, {}).get("requests")

        assert wait_for(held, "the child to report") == 1


@pytest.mark.parametrize("name", ["nginx", "event"])
def test_an_empty_profile_says_what_was_empty_and_what_did_happen(name, serve):
    server = serve(name)
    with Capture(server, event="alloc", interval="1024g") as capture:
        for _ in range(21):
            server.work(burn=2)
    for format_ in ("text", "json", "svg", "html", "dot"):
        assert "No samples: no allocation was sampled" in capture.get(format=format_).text
    note = capture.json()["notes"][-1]
    requests = sum(each["requests"] for each in capture.json()["locations"])
    assert requests >= 21 and f"; {requests} requests were served; the workers used " in note
    assert note.endswith("Try more seconds or a smaller interval.") and "idle" not in note
