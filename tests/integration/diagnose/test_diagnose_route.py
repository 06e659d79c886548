"""/diagnose as a route: what it says of a sound server, and what it takes from other users."""

import contextlib
import re
import select

import pytest

from harness import Clients, Diagnosis, each_of, wait_for, wrk
from harness.contract import emptied, running
from harness.diagnosis import NO_OVERRIDES, seconds_to_use
from harness.server import words

EVENTS = ["cpu", "latency", "block", "heap", "sched"]
GZIP = {"Accept-Encoding": "gzip"}
# It needs escaping in a URL and in JSON.
ODD = "/a&b=<c>+d/"

kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(
        kind,
        workers=1,
        gzip=True,
        modules={"httpd": ["alias"]},
        http={
            "nginx": "profiler_directory @DIR@/saved;",
            "httpd": NO_OVERRIDES + "ProfilerDirectory @DIR@/saved",
        },
        server={
            "nginx": f"location {ODD} {{ }} location /down {{ return 503; }}",
            "httpd": f'<Location "{ODD}">\n</Location>\n'
            "<Location /down>\nRedirect 503\n</Location>",
        },
        files={f"htdocs{ODD}words.txt": words(2_000_000)},
    )


@contextlib.contextmanager
def occupied(server, places):
    with contextlib.ExitStack() as stack:
        for _ in range(places):
            stack.enter_context(server.connect()).send("GET", "/profiler/profile?seconds=600")
        wait_for(lambda: len(running(server)) == places, "the captures to start")
        yield
    wait_for(lambda: not running(server), "the captures to end")


def test_an_idle_server_is_told_so_and_nothing_is_kept(server):
    diagnosis = Diagnosis(emptied(server), 1)
    kept = server.profiler("profiles").json()
    text = server.profiler("diagnose", seconds=0.05).text

    assert diagnosis.json["recorded"] == EVENTS and diagnosis.json["requests"] == 0
    assert diagnosis.rules() == [], diagnosis
    assert text.startswith(f"Diagnosis of {diagnosis.json['server']} over ")
    if not diagnosis.findings and diagnosis.json["cpu_ns"] < 40e6:
        assert diagnosis.json["status"] == "idle" and "was idle" in diagnosis.json["verdict"]
        assert kept == []


def test_a_busy_server_of_static_files_has_no_finding(server):
    with wrk(server, "/index.html", connections=8):
        diagnosis = Diagnosis(server, seconds_to_use(server, 0.6))

    assert diagnosis.rules() == [] and diagnosis.json["status"] != "idle", diagnosis
    assert diagnosis.json["requests"] > 0


def test_a_server_whose_requests_all_fail_is_not_healthy(server):
    with server.connect() as connection:
        connection.send("GET", "/profiler/diagnose?seconds=1&format=json")
        while not select.select([connection.socket], [], [], 0.005)[0]:
            assert server.get("/down").status == 503
        answer = connection.receive().json()

    assert answer["status"] in ("partial", "findings"), answer
    told = server.pick("with status 503 in /down.", "with status 503")
    assert any(told in note for note in answer["notes"]), answer["notes"]


def test_only_the_evidence_is_kept_and_saved(server):
    own = emptied(server).profiler("top", seconds=0.01).headers["X-Profiler-Id"]
    with wrk(server, f"{ODD}words.txt", headers=GZIP):
        text = server.profiler("diagnose", seconds=seconds_to_use(server, 0.6)).text
    found = re.search(
        rf"^\d\. gzip in {re.escape(ODD)} \(server\.conf:\d+\) takes \d+% of the CPU, .+ a request"
        r"(?s:.+?)^   Evidence: http://[^/]+(/profiler/profiles/(\d+)\S+)$",
        text,
        re.M,
    )
    assert found, text
    evidence = server.get(found[1])
    listed = {str(each["id"]): each for each in server.profiler("profiles").json()}

    assert evidence.status == 200 and "compression" in evidence.text and ODD in evidence.text
    assert listed[found[2]]["origin"] == "diagnose"
    assert "heap" not in {each["event"] for each in listed.values()}
    assert server.profiler("profiles/latest").headers["X-Profiler-Id"] == own
    wait_for(lambda: any(server.directory.glob(f"saved/**/*{found[2]}*")), "the file")


def test_it_leaves_the_last_capture_and_says_what_it_could_not_see(server):
    with occupied(emptied(server), 5):
        answer = Diagnosis(server, 0.05).json
    missing = [note for note in answer["notes"] if note.startswith("Could not record ")]

    assert answer["recorded"] == ["cpu", "latency"] and answer["status"] in ("partial", "findings")
    assert [note.split()[3] for note in missing] == ["waits:", "heap:", "scheduling:"]
    assert all("too many captures" in note for note in missing)

    with occupied(emptied(server), 7):
        refusal = server.profiler("diagnose", expect=429, seconds=0.05)
        assert int(refusal.headers["Retry-After"]) > 0
        server.profiler("top", seconds=0.01)


def test_a_client_that_leaves_stops_it(server):
    with emptied(server).connect() as connection:
        connection.send("GET", "/profiler/diagnose")
        wait_for(lambda: len(running(server)) == len(EVENTS), "the captures to start")
        assert {each["seconds"] for each in running(server)} == {10}
    wait_for(lambda: server.profiler("profiles").json() == [], "the captures to go", timeout=8)


def test_it_records_at_the_cheap_rates(server):
    with emptied(server).connect() as connection:
        connection.send("GET", "/profiler/diagnose")
        wait_for(lambda: len(running(server)) == len(EVENTS), "the captures to start")
        rates = {each["event"]: each.get("hz") or each.get("interval") for each in running(server)}
    wait_for(lambda: not running(server), "the captures to end")
    with Clients(emptied(server), "/index.html", count=1, pause=0.01):
        page = server.profiler("diagnose", seconds=1.2, format="html").text

    assert rates == {"cpu": 100, "latency": 25, "block": 25, "heap": 512 * 1024, "sched": None}
    assert "VOLUNTARY" in page and "this has only totals" in page
    assert "HELD LOOP" not in page and "AFTER A PREEMPTION" not in page


def test_a_capture_that_someone_deletes_becomes_a_note(server):
    with emptied(server).connect() as connection:
        connection.send("GET", "/profiler/diagnose?seconds=600&format=json")
        wait_for(lambda: len(running(server)) == len(EVENTS), "the captures to start")
        for capture in running(server):
            assert server.request("DELETE", f"/profiler/profiles/{capture['id']}").status == 200
        answer = connection.receive().json()

    assert answer["recorded"] == ["sched"] and answer["cpu_ns"] is None
    assert re.match("Could not record CPU: .* deleted. Not checked: .*regex", answer["notes"][0])


def test_another_site_cannot_start_it(server):
    link = {
        "Sec-Fetch-Site": "cross-site",
        "Sec-Fetch-Mode": "navigate",
        "Sec-Fetch-Dest": "document",
    }
    assert server.get("/profiler/diagnose?seconds=0.05", link).status == 403
