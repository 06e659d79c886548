"""The rules about whole processes and their memory: planted, found first, mended and gone."""

import contextlib
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Clients, php, processes, wait_for, wrk
from harness.diagnosis import Diagnosis, seconds_to_use
from harness.latency import open_peers
from harness.scheduling import favour, favour_session

BOTH = pytest.mark.parametrize("name", ["nginx", "event"])
PINNED = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
# Memory must still rise in the last quarter of this if the client stands still for half a second.
TREND_SECONDS = 3


@contextlib.contextmanager
def hogs(count):
    # Each in a session of its own, like the server: with autogroups, sessions share a core equally.
    command = [*PINNED, "timeout", "60", "sh", "-c", "while :; do :; done"]
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen(command, start_new_session=True))
            stack.callback(process.terminate)
        yield


@BOTH
def test_starvation(name, serve):
    """Other tests may starve it too, so only the unit test can show that it goes."""
    server = serve(name, wrapper=PINNED, workers=1)
    with Clients(server, "/work?burn=30", count=1), hogs(3):
        diagnosis = Diagnosis(server, seconds=1.5)
    if "throttling" in diagnosis.rules("throttling"):
        pytest.skip("the tests run in a cgroup that is throttled")
    finding = diagnosis.first("starvation")
    assert finding["amount"]["share"] > 0.5 and finding["evidence"].endswith("/sched?format=text")


def test_one_worker_does_all_the_work(serve):
    server = serve("nginx", workers=2)
    busy = server.worker_pids()[0]
    done = threading.Event()

    def repeat(connection):
        with connection:
            while not done.is_set():
                connection.work(burn=5)

    with ThreadPoolExecutor(12) as pool:
        clients = pool.map(repeat, [server.connect_to(busy) for _ in range(12)])
        try:
            diagnosis = Diagnosis(server, seconds=3)
        finally:
            done.set()
    list(clients)  # raises their failures
    finding = diagnosis.first("one-worker")
    assert finding["what"] == f"Worker {busy}" and "reuseport" in finding["advice"]
    assert "workload_burn" in diagnosis.evidence(finding)

    server.reload(server="listen 127.0.0.1:@SPARE_PORT@ reuseport;")
    server.port = server.spare_port
    with wrk(server, "/work?burn=1", connections=32):
        assert Diagnosis(server, seconds_to_use(server, 0.6)).rules() == []


@BOTH
def test_a_leak(name, serve):
    server = serve(name, workers=1)
    with Clients(server, "/work?leak=500000", count=1, pause=0.03):
        diagnosis = Diagnosis(server, TREND_SECONDS)
    finding = diagnosis.first("leak")
    assert "by workload_leak in /work (" in finding["summary"]
    assert "workload_leak" in diagnosis.evidence(finding)

    with Clients(server, "/work?churn=100000", count=1, pause=0.005):
        assert Diagnosis(server).rules() == []


def test_a_cache_that_fills_once_is_no_leak(serve):
    server = serve("nginx", workers=1)

    def fill():
        wait_for(lambda: server.profiler("status").json()["running"], "the recording")
        server.work(leak=16_000_000)

    filler = threading.Thread(target=fill)
    filler.start()
    with Clients(server, "/index.html", count=1, pause=0.02):
        diagnosis = Diagnosis(server)
    filler.join()
    assert diagnosis.rules() == [], diagnosis


def test_a_shared_zone_that_fills_and_is_full(serve):
    lines = """location /add { content_by_lua_block {
        for i = 1, ngx.var.arg_n do ngx.shared.sessions:set(ngx.var.request_id .. i, 1) end } }"""
    server = serve("nginx", lua=True, workers=1, http="lua_shared_dict sessions 4m;", server=lines)

    def diagnosed(seconds):
        with Clients(server, "/add?n=100", count=1, pause=0.02):
            return Diagnosis(server, seconds)

    finding = diagnosed(TREND_SECONDS).first("shared-zone")
    assert "zone sessions, of 4.00 MiB, is" in finding["summary"]
    assert "at this rate is full in" in finding["summary"]

    assert server.get("/add?n=40000").status == 200
    finding = diagnosed(1).first("shared-zone")
    assert "is full: it had no room" in finding["summary"]
    [zone] = server.profiler("memory/statistics").json()["shared_zones"]
    assert zone["failed_allocations"] > 100

    server.reload(http="lua_shared_dict sessions 128m;")
    assert diagnosed(0.5).rules() == []


@BOTH
def test_workers_that_never_finish_draining(name, serve):
    def drain(server, clients):
        [old] = server.worker_pids()
        client = clients.enter_context(server.connect())
        assert client.get("/upgrade", {"Upgrade": "echo", "Connection": "Upgrade"}).status == 101
        server.reload(wait=False, workers=2)
        server.wait_for_workers(other_than=[old])
        return old

    with open_peers() as peers, contextlib.ExitStack() as clients:
        url = f"http://{peers['BACKEND']}/upgrade"
        settings = {
            "server": {
                "nginx": f"""location /upgrade {{ proxy_pass {url}; proxy_http_version 1.1;
                    proxy_set_header Upgrade echo; }}""",
                "httpd": f"<Location /upgrade>\nProxyPass {url} upgrade=echo\n</Location>",
            },
            "modules": {"httpd": ["proxy", "proxy_http"]},
            "workers": 1,
        }
        server = serve(name, **settings)
        old = drain(server, clients)
        # nginx's old worker accepts for 100 ms more, so it may be the one that answers.
        wait_for(
            lambda: any(each["draining"] for each in server.profiler("status").json()["workers"]),
            "the old worker to drain",
        )
        finding = Diagnosis(server).first("draining")
        assert "tunnel in /upgrade (" in finding["summary"] and str(old) in finding["summary"]
        assert server.pick("worker_shutdown_timeout", "ProxyTimeout") in finding["advice"]

        limit = {"nginx": "worker_shutdown_timeout 100ms;", "httpd": "ProxyTimeout 1\nTimeout 1"}
        server = serve(name, main=limit, **settings)
        old = drain(server, clients)
        wait_for(lambda: not processes.is_alive(old), "the old worker to exit")
        Diagnosis(server, seconds=0.2).assert_gone("draining")


def backend_finding(server, path):
    """The rule needs a tenth of a core. A favoured backend gets about half of one from this."""
    with Clients(server, path, count=1, pause=0.05):
        return Diagnosis(server, seconds=2).first("backend")


def test_php_fpm_outweighs_nginx(serve):
    files = {"htdocs/a.php": "<?php for ($i = 0; $i < 15000000; $i++); echo 'done';"}
    lines = """location /a.php { fastcgi_pass unix:@DIR@/fpm.sock; fastcgi_param REQUEST_METHOD GET;
        fastcgi_param SCRIPT_FILENAME @DIR@/htdocs/a.php; %s }"""
    cache = "fastcgi_cache_path @DIR@/cache keys_zone=pages:1m;"
    server = serve("nginx", workers=1, http=cache, server=lines % "", files=files)
    with php.fpm(server, children=4) as pids:
        favour_session(*pids)
        finding = backend_finding(server, "/a.php")
        assert php.fpm_name(server) in finding["what"] and "fastcgi_cache" in finding["advice"]

        server.reload(
            server=lines % "fastcgi_cache pages; fastcgi_cache_key a; fastcgi_cache_valid 1h;"
        )
        assert server.get("/a.php").text == "done"
        with Clients(server, "/a.php", count=4, pause=0.005):
            Diagnosis(server).assert_gone("backend")


def test_cgi_outweighs_httpd(serve):
    script = """#!/bin/sh
i=0; while [ $i -lt 40000 ]; do i=$((i + 1)); done
printf 'Content-Type: text/plain\\nCache-Control: max-age=3600\\n\\nok'
"""
    lines = "Options +ExecCGI\nAddHandler cgi-script .cgi\n"
    settings = {"modules": ["cgi", "cache", "cache_disk"], "files": {"htdocs/a.cgi": script}}
    settings["workers"] = 5
    server = serve("prefork", server=lines, **settings)
    favour(server)
    finding = backend_finding(server, "/a.cgi")
    assert "descendants" in finding["what"] and "CacheEnable" in finding["advice"]

    server = serve("prefork", server=lines + "CacheRoot @DIR@\nCacheEnable disk /a.cgi", **settings)
    assert server.get("/a.cgi").text == "ok"
    with Clients(server, "/a.cgi", count=4, pause=0.005):
        Diagnosis(server).assert_gone("backend")
