"""What the tests of routes, parameters, access and directives all need."""

import contextlib

from .processes import wait_for

BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
START_PATIENCE = 0.15  # how long /start waits for the workers


def content_type(response):
    return response.headers.get_content_type()


def complaint(response, status):
    """All that an error says, after checking that it has one of the two forms."""
    assert response.status == status, response.body[:600]
    if content_type(response) == "application/json":
        error = response.json()
        assert error["error"] and error["message"] and error["hint"], error
        return f"{error['message']}\n{error['hint']}"
    assert content_type(response) == "text/plain", response.body[:600]
    assert response.headers["X-Go-Pprof"] == "1"
    return response.text


def running(server):
    return server.profiler("status").json()["running"]


def listed_ids(server):
    """The running and the kept captures, oldest first."""
    return sorted(each["id"] for each in server.profiler("profiles").json())


def capture(server):
    """Makes a very short capture and returns its id."""
    return server.profiler("profile", seconds=0.01, format="json").json()["id"]


def await_workers(server):
    """Lets every worker act on the captures that have begun or ended: a scrape waits for each."""
    server.profiler("debug/pprof/profile", None, seconds=0.001, hz=1)


def id_once_joined(server, started):
    """The id in an answer of /start, after waiting for any worker that /start gave up on."""
    if started.json()["duration_seconds"] >= START_PATIENCE:
        await_workers(server)
    return started.json()["id"]


def emptied(server):
    """The server with no capture, whatever an earlier test left on it."""
    for each in listed_ids(server):
        server.request("DELETE", f"{server.mount}/profiles/{each}")
    assert listed_ids(server) == []
    return server


@contextlib.contextmanager
def waiting(server, route, headers=None):
    """A client that waits for a profile. Gives its connection, and its entry in /status."""
    before = {each["id"] for each in running(server)}
    with server.connect() as connection:
        connection.send("GET", f"{server.mount}/{route}", headers)
        started = wait_for(
            lambda: [each for each in running(server) if each["id"] not in before], route, 10
        )
        yield connection, started[0]


def end(server, connection, entry):
    """Ends what `waiting` began, and returns its client's answer."""
    assert server.request("DELETE", f"{server.mount}/profiles/{entry['id']}").status == 200
    return connection.receive()


def answer_after(server, route, headers=None, **workloads):
    """The answer of a route that records until the workloads have run."""
    with waiting(server, route, headers) as client:
        await_workers(server)
        server.work(**workloads)
        return end(server, *client)
