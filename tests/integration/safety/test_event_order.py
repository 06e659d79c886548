"""nginx runs the same handlers in the same order, whatever the profiler is doing."""

import contextlib
import random
import socket
import socketserver
import threading

import pytest
from harness import Capture, Clients, check_config
from harness.features import stream_modules
from harness.perf import measuring

SEEDS = range(4)
TURNS = 25
CROWD = 300  # over half of the 512 events that nginx takes from epoll at once

LOOPS = {
    "epoll": {},
    "accept_mutex": {"environment": {"TRACER_MUTEX": "1"}},
    "poll": {"events": "use poll;"},
    "select": {"events": "use select;"},
}
ACTIVITIES = {
    "cpu": lambda server: Capture(server, hz=1000),
    "heap": lambda server: Capture(server, event="heap"),
    "block": lambda server: Capture(server, event="block"),
    "sched": lambda server: measuring(server, "sched"),
}


def start_tracer(serve, loop, **settings):
    settings.update(LOOPS[loop], workers=1, workload=False)
    if "invalid event type" in check_config("nginx", **settings).stdout:
        pytest.skip(f"this nginx was built without --with-{loop}_module")
    return serve("nginx", fixtures=["ngx_tracer_module.so"], **settings)


def connect(server):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    client.connect(str(server.directory / "tracer"))
    return client


def act(server, clients, chance):
    choice = chance.random()
    if choice < 0.25 or not clients:
        clients.append(connect(server))
    elif choice < 0.4:
        clients.pop(chance.randrange(len(clients))).close()
    else:
        commands = "".join(chance.choices("ppnttTTwku", k=chance.randint(1, 4)))
        with contextlib.suppress(ConnectionError):
            chance.choice(clients).send(commands.encode())


def trace(server):
    """All input arrives while the loop is held, so that the kernel has no choice of order."""
    words = []
    with connect(server) as gate, gate.makefile() as answers:

        def turn():
            gate.send(b"g")
            words.extend(answers.readline().split())

        turn()
        for seed in SEEDS:
            chance = random.Random(seed)
            clients = [connect(server) for _ in range(CROWD if seed == 0 else 0)]
            turn()
            for client in clients:
                client.send(b"t")
            for _ in range(TURNS):
                for _ in range(chance.randrange(12)):
                    act(server, clients, chance)
                turn()
            for client in clients:
                client.close()
        for _ in range(8):
            turn()
    return words


@pytest.mark.parametrize("loop", LOOPS)
def test_handlers_run_in_the_same_order_as_without_the_module(serve, loop):
    expected = trace(start_tracer(serve, loop, load_profiler=False))
    kinds = {word.rstrip("0123456789") for word in expected}
    assert kinds == {"accept", "read", "write", "close", "timer", "posted"}

    continuous = start_tracer(serve, loop, http="profiler_continuous cpu heap;")
    assert trace(continuous) == expected
    for name, activity in ACTIVITIES.items():
        server = start_tracer(serve, loop)
        with activity(server) as result:
            if loop in ("poll", "select"):
                # Such a worker looks for captures every 50 ms, and must have for this to end.
                server.profiler("profile", seconds=0.1)
            assert trace(server) == expected, name

    # /sched has timed them all the while, but for what the crowd left no room for.
    (timed,) = (each for each in result[0].json()["handlers"] if each["location"] == "[none]")
    runs = sum(word.startswith(("read", "timer", "posted")) for word in expected)
    assert runs - 2 * CROWD < timed["count"] < 1.2 * runs
    notes = result[0].json()["notes"]
    assert any("handlers were not timed" in note for note in notes) == (loop == "epoll")


@pytest.mark.parametrize("command", [b"z", b"Z"], ids=["zeros", "garbage"])
def test_a_sample_survives_a_connection_that_is_being_rewritten(serve, command):
    """As it is for a moment in ngx_get_connection, while outer frames still hold it."""
    server = start_tracer(serve, "epoll")
    with Capture(server, hz=1000) as capture, Capture(server, event="block"):
        with connect(server) as client:
            client.send(command * 10 + b"g")
            assert client.recv(1)
    assert capture.by("location", focus="scribble").keys() == {"[none]"}


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello")
        self.request.recv(1)


def test_a_close_is_handled_before_the_next_accept(serve):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as backend:
        threading.Thread(target=backend.serve_forever, args=[0.05], daemon=True).start()
        stream = f"""stream {{
            limit_conn_zone $binary_remote_addr zone=s:1m;
            server {{
                listen 127.0.0.1:@SPARE_PORT@;
                limit_conn s 1;
                proxy_pass 127.0.0.1:{backend.server_address[1]};
            }}
        }}"""
        settings = {"main": stream, "modules": stream_modules(), "workers": 1}
        server = serve("nginx", http="profiler_continuous cpu;", **settings)
        greetings = []
        with Clients(server, "/work?steps=100000", count=1):
            for _ in range(500):
                with socket.create_connection(("127.0.0.1", server.spare_port), 60) as client:
                    greetings.append(client.recv(5))
        backend.shutdown()
    assert greetings.count(b"hello") == 500
