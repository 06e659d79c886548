"""No ordinary request fails or waits because of the profiler."""

import re
import select
import socket

from harness import Capture, Clients, wait_for, wrk
from harness.contract import running
from harness.processes import read_proc, threads

FORMATS = ("pprof", "text", "json", "collapsed", "svg", "html", "dot")


def has_answer(connection):
    return bool(select.select([connection.socket], [], [], 0)[0])


def test_starting_and_stopping_under_load(kind, serve):
    server = serve(kind, tls=True, gzip=True)
    with (
        wrk(server, "/text.txt", connections=1, headers={"Accept-Encoding": "gzip"}),
        wrk(server, "/index.html", connections=1),
        Clients(server, "/work?burn=2", tls=True, keep_alive=False),
    ):
        for name in FORMATS * 2:
            server.profiler("start", hz=1000)
            server.cpu_meter().wait(0.03)
            server.profiler("stop", format=name)


def test_requests_are_served_while_profile_waits_and_leaving_ends_it(kind, serve):
    server = serve(kind, workers=2 if kind == "prefork" else 1)
    with server.connect() as waiting:
        waiting.send("GET", "/profiler/profile?seconds=600")
        wait_for(lambda: running(server), "the capture to start")
        for _ in range(20):
            server.work(burn=2)
        assert not has_answer(waiting)
    wait_for(lambda: not running(server), "the capture to end")


def test_slow_clients_are_not_interrupted(server):
    """One EINTR while mod_reqtimeout waits for the next byte would turn these into a 400."""
    request = b"POST /work?burn=5 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8\r\n\r\n12345678"
    with server.connect() as first, server.connect() as second:
        for _ in range(2):
            with Capture(server, hz=1000):
                for byte in request[:-1]:
                    server.work(burn=2)
                    first.socket.sendall(bytes([byte]))
                    second.socket.sendall(bytes([byte]))
                assert first.exchange(request[-1:]).status == 200
            assert second.exchange(request[-1:]).status == 200


def test_a_client_that_does_not_read_its_profile_holds_no_one_up(kind, serve):
    server = serve(kind, workers=2 if kind == "prefork" else 1)
    with Capture(server) as capture:
        server.work(burn=50)
    expected = capture.get(format="html").body
    with server.connect() as slow:
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        slow.send("GET", f"/profiler/profiles/{capture.id}?format=html")
        wait_for(lambda: has_answer(slow), "the answer to begin")
        server.work()
        server.profiler("profile", seconds=0.05)
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        assert slow.receive().body == expected


PHP_FILES = {
    "htdocs/polite.php": """<?php
        set_time_limit(30);
        for ($round = 0; $round < 10; $round++) {
            for ($i = 0; $i < 100000; $i++) { md5("$i"); }
            if (time_nanosleep(0, 10000000) !== true) { exit("woken early"); }
        }
        echo "finished";""",
    "htdocs/endless.php": """<?php
        ini_set("display_errors", "1");
        set_time_limit(1);
        for ($end = time() + 50; time() < $end;) { md5("again"); }""",
}


def test_php_keeps_its_time_limit_and_its_sleep(serve):
    server = serve("prefork", php=True, files=PHP_FILES, workers=2)
    with server.connect() as connection, Capture(server) as capture:
        assert connection.get("/polite.php").text == "finished"
        assert "Maximum execution time of 1 second" in connection.get("/endless.php").text
        connection.work(burn=100)
    stacks = capture.stacks()
    assert stacks.under("php_execute_script") > 0.8 * (capture.kernel_total - 100e6)
    assert stacks.under("workload_burn") > 0, "PHP's own timer ended the sampling"


def footprint(server):
    """What the master and a worker hold that a profiler could have added."""

    def of_process(pid):
        return {
            "shared mappings": len(re.findall(r"^\S+ ...s ", read_proc(pid, "maps"), re.M)),
            "timers": read_proc(pid, "timers").count("ID:"),
            "threads": len(threads(pid)),
            "handlers": re.search(r"SigCgt:\s*(\w+)", read_proc(pid, "status"))[1],
        }

    return [of_process(pid) for pid in (server.process.pid, server.work())]


def test_with_no_location_on_the_module_holds_nothing(kind, serve):
    without = serve(kind, load_profiler=False)
    off = {
        "nginx": "location /p { profiler off; }",
        "httpd": "<Location /p>\nProfiler Off\n</Location>",
    }
    for server in (serve(kind, mount=None), serve(kind, mount=None, server=off)):
        # httpd starts a child's threads from one more thread, which then ends.
        wait_for(lambda: footprint(server) == footprint(without), "the same footprint")
    assert footprint(serve(kind))[1]["shared mappings"] > footprint(without)[1]["shared mappings"]
