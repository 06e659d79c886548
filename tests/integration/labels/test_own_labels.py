"""profiler_label: the operator's own labels, in every event and format."""

import re
import subprocess
from collections import Counter
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from harness import Capture, check_config, each_of, h2load, parse_pprof, perf, wait_for
from harness.scheduling import favour
from harness.server import words
from harness.waits import wait_for_samplers, waited, watch

MS = 1_000_000

# The last of them is known only when a request ends.
LABELS = {
    "nginx": """
        profiler_label uri $uri;
        profiler_label client $remote_addr;
        profiler_label trace id-$http_x_trace;
        profiler_label status ${status};""",
    "httpd": """
        ProfilerLabel uri %{REQUEST_URI}
        ProfilerLabel client %{REMOTE_ADDR}
        ProfilerLabel trace id-%{HTTP:X-Trace}
        ProfilerLabel status %{REQUEST_STATUS}""",
}


def directive(kind, name, nginx="$uri", httpd="%{REQUEST_URI}"):
    if kind == "nginx":
        return f"profiler_label {name} {nginx};\n"
    return f"ProfilerLabel {name} {httpd}\n"


kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(kind, http=LABELS, http2=True, workers=1)


def ask(server, path, trace="", **how):
    """The second answer comes only after the first request has been logged."""
    with server.connect(**how) as connection:
        assert connection.get(path, {"X-Trace": trace} if trace else {}).status == 200
        connection.get("/index.html")


def totals(capture, name, **view):
    return {row[name]: row["total"] for row in capture.json(group=name, **view)["groups"]}


@pytest.fixture(scope="module")
def cpu(server):
    with Capture(server) as capture:
        ask(server, "/work/export?burn=300", "a1", source="127.0.0.2")
        ask(server, "/work/list?burn=100", "b2")
    return capture


def test_each_label_divides_the_cpu(cpu):
    for label, heavy, light in [
        ("uri", "/work/export", "/work/list"),
        ("client", "127.0.0.2", "127.0.0.1"),
        ("trace", "id-a1", "id-b2"),
    ]:
        found = totals(cpu, label, focus="workload_burn")
        assert list(found) == [heavy, light]
        assert found[heavy] == pytest.approx(300 * MS, rel=0.25)
    assert list(totals(cpu, "status", focus="workload_burn")) == ["200"]


def by_location(rows):
    """`[none]` can have a row in each server, and one in none."""
    return sum((Counter({row["location"]: row["total"]}) for row in rows), Counter())


def test_groups_add_up_to_the_locations(cpu):
    report = cpu.json(group="location,uri,trace")
    assert by_location(report["groups"]) == by_location(report["locations"])
    assert not any("requests" in row for row in report["groups"])
    assert report["labels"] == ["uri", "client", "trace", "status"]


def test_filters_keep_what_has_every_value(cpu):
    export = totals(cpu, "uri")["/work/export"]
    assert totals(cpu, "uri", label="uri:/work/export") == {"/work/export": export}
    both = f"{cpu.server.mount}/profiles/{cpu.id}?format=json&label=uri:/work/export&label=trace:"
    assert cpu.server.get(both + "id-a1").json()["total"] == export
    nothing = cpu.server.get(both + "id-b2").json()
    assert nothing["total"] == 0
    assert any("label=trace:id-b2 matched nothing" in note for note in nothing["notes"])
    assert cpu.get(format="raw", label="uri:/work/list").body != cpu.get(format="raw").body


@pytest.mark.parametrize("name", ["text", "collapsed", "svg", "dot", "html"])
def test_formats_group_and_filter(cpu, name):
    text = cpu.get(format=name, group="uri", label="client:127.0.0.2").text
    assert "/work/export" in text and "/work/list" not in text


def test_pprof_has_every_label(cpu):
    heaviest = max(cpu.pprof().samples, key=lambda sample: sample.values[-1] * is_export(sample))
    assert is_export(heaviest) and heaviest.labels["location"] == "/work"
    assert {"client": "127.0.0.2", "trace": "id-a1"}.items() <= heaviest.labels.items()


def is_export(sample):
    return sample.labels.get("uri") == "/work/export" and sample.labels["status"] == "200"


@pytest.mark.parametrize("view", [{"group": "url"}, {"label": "url:/"}, {"label": "uri"}])
def test_an_unknown_label_is_refused_with_those_there_are(server, view):
    refusal = server.profiler("top", expect=400, seconds=60, **view).text
    assert "uri, client, trace, status" in refusal


@pytest.mark.parametrize(
    "event, workload, least",
    [
        ({"event": "heap", "interval": "64k"}, "leak=8000000", 4_000_000),
        ({"event": "alloc", "interval": "64k"}, "churn=8000000", 4_000_000),
        ({"event": "page-faults", "interval": 16}, "fresh_pages=2000", 1000),
    ],
)
def test_other_events(server, event, workload, least):
    if event["event"] == "page-faults" and not perf.host_counts("dummy"):
        pytest.skip("this machine forbids perf events")
    with Capture(server, **event) as capture:
        ask(server, f"/work/costly?{workload}")
        ask(server, "/work/transient?churn=8000000" if event["event"] == "heap" else "/index.html")
    first, *others = capture.json(group="uri,status")["groups"]
    assert (first["uri"], first["status"]) == ("/work/costly", "200")
    assert first["total"] > least > sum(row["total"] for row in others)


def test_waits(server):
    with Capture(server, event="block") as capture, server.connect() as connection:
        wait_for_samplers(server)
        waits = watch(server, lambda: waited(connection.get("/work/costly?sleep=200")))
        connection.get("/index.html")
    first, *others = capture.json(group="uri,status")["groups"]
    assert (first["uri"], first["status"]) == ("/work/costly", "200")
    assert first["total"] in waits and sum(row["total"] for row in others) < 100 * MS


def test_latency_names_its_slowest_requests(server):
    with Capture(server, event="latency") as capture:
        ask(server, "/work/slow?sleep=400", "d4")
    report = capture.json(group="uri", location="/work")
    assert report["groups"][0]["uri"] == "/work/slow"
    assert report["slowest"][0]["labels"] == {
        "uri": "/work/slow",
        "client": "127.0.0.1",
        "trace": "id-d4",
        "status": "200",
    }
    assert len(capture.json(label="trace:id-d4")["slowest"]) == 1
    assert "uri=/work/slow  client=127.0.0.1" in capture.get(format="text").text


def test_work_outside_any_location_is_evaluated_too(kind, serve):
    """In nginx such samples are still pending on their connection when the request ends."""
    server = serve(kind, http=LABELS, gzip=True, files={"htdocs/big.txt": words(100_000) * 40})
    with Capture(server) as capture, server.connect() as connection:
        connection.get("/big.txt", {"Accept-Encoding": "gzip"})
        connection.get("/missing")
        connection.get("/index.html")
    rows = capture.json(group="uri,status", focus="deflate")["groups"]
    assert (rows[0]["uri"], rows[0]["status"]) == ("/big.txt", "200")
    assert "[unread]" not in {row["status"] for row in rows}


def test_streams_of_one_connection_keep_their_own_values(server):
    urls = [server.url(f"/work/{name}?{work}", True) for name, work in STREAMS.items()]
    with Capture(server) as capture:
        command = ["h2load", "-n20", "-m10", *urls]
        assert "20 2xx" in subprocess.check_output(command, text=True, timeout=60)
    for name, work in STREAMS.items():
        assert list(totals(capture, "uri", focus="workload_" + work.split("=")[0])) == [
            f"/work/{name}"
        ]


STREAMS = {"one": "burn=15", "two": "system_calls=15"}


def test_an_unfinished_request_shows_what_needs_no_evaluation(kind, serve):
    server = serve(kind, http=LABELS, workers=2)
    stuck, free = (server.connect_to(pid) for pid in server.worker_pids())
    with stuck, free:
        meter = server.cpu_meter()
        stuck.send("GET", "/work/stuck?spin=60000", {"X-Trace": "c3"})
        meter.wait(0.05)
        started = free.profiler("start", hz=250).json()["id"]
        server.cpu_meter().wait(0.4)
        view = {"format": "json", "group": "uri,client,trace,status", "focus": "workload_spin"}
        report = free.profiler("stop", id=started, **view).json()
        server.write("release", "")
        assert stuck.receive().status == 200
    [row] = report["groups"]
    assert [row[name] for name in report["labels"]] == [
        "/work/stuck",
        "127.0.0.1",
        "id-c3",
        "[unread]",
    ]
    assert any(note.startswith("status=[unread] is 100.0%") for note in report["notes"])


def test_a_costly_url_after_a_flood_of_unique_ones_is_first(kind, serve):
    """Every request of the flood is sampled, and has an id of its own besides."""
    labels = directive(kind, "uri") + directive(kind, "id", "$request_id", "%{REQUEST_LOG_ID}")
    memory = "profiler_memory 8m;\n" if kind == "nginx" else "ProfilerMemory 8m\n"
    server = serve(kind, http=labels + memory)
    flood = 100_000 if kind == "nginx" else 10_000
    urls = "".join(server.url(f"/work/{number}?churn=1024") + "\n" for number in range(flood))
    with Capture(server, event="alloc", interval="4k") as capture:
        options = ["-m16", f"-i{server.write('urls', urls)}"]
        h2load(server, "/", flood, tls=False, http2=False, options=options)
        with server.connect() as connection:
            for _ in range(17):
                connection.work("/work/export", churn=flood * 250)
    report = capture.json(group="uri", focus="workload_churn")
    found = {row["uri"]: row["total"] for row in report["groups"]}
    assert next(iter(found)) == "/work/export"
    # In so small a region, about 1% of all that came before passes until it is admitted.
    assert 0.5 < found["/work/export"] / (17 * flood * 250) < 1.1
    everything = totals(capture, "uri")
    assert next(iter(everything)) == "/work/export"
    assert found["[other]"] > 0 and len(found) < flood / 3
    assert sum(found.values()) == report["total"] == report["locations"][0]["total"]
    assert report["lost"] == 0
    assert any(note.startswith("uri=[other] is ") for note in report["notes"])


HOSTILE = b'<script>&"a;b\\\x1b[31m\xff\n]]>'
SHOWN = '/work/<script>&"a;b\\\\x1b[31m\\xff\\x0a]]>'


def test_values_stay_text(server):
    long = "/work/" + "x" * 500
    with Capture(server) as capture:
        ask(server, f"/work/{quote(HOSTILE)}?burn=60")
        ask(server, f"{long}?burn=60")
    cut = long[:128] + "...[cut]"
    view = {"group": "uri", "focus": "workload_burn"}
    assert totals(capture, "uri", focus="workload_burn").keys() == {SHOWN, cut}
    assert list(totals(capture, "uri", label=f"uri:{SHOWN}")) == [SHOWN]
    assert list(totals(capture, "uri", label=f"uri:{long}")) == [cut]
    assert SHOWN in {sample.labels.get("uri") for sample in capture.pprof().samples}
    assert capture.by("uri", focus="workload_burn").keys() == {SHOWN.replace(";", "\\x3b"), cut}
    assert f"uri={SHOWN}" in "".join(
        ElementTree.fromstring(capture.get(format="svg", **view).body).itertext()
    )
    assert "/work/<script>" not in capture.get(format="html", **view).text
    assert not re.search(r"[\x00-\x09\x1b]", capture.get(format="text", **view).text)
    dot = capture.get(format="dot", **view).text
    assert 'script>&amp;\\"a;b\\\\' in dot


def test_scrapers_and_metrics_get_no_value_unasked(kind, serve):
    recording = (
        "profiler_continuous cpu heap;" if kind == "nginx" else "ProfilerContinuous cpu heap"
    )
    server = serve(kind, http=directive(kind, "uri") + recording, workers=1)

    def recent():
        response = server.profiler("recent", expect=None, format="json", group="uri")
        return response.status == 200 and response.json()["groups"]

    wait_for(lambda: ask(server, "/work/secret?burn=100") or recent(), "the recording")
    ask(server, "/work/secret?burn=300&leak=20000000")
    assert recent()[0]["uri"] == "/work/secret"

    def scraped(route, **asked):
        samples = parse_pprof(server.profiler(route, **asked).body).samples
        return {sample.labels.get("uri") for sample in samples}

    for route in ("debug/pprof/heap", "debug/pprof/allocs"):
        assert scraped(route) == scraped(route, format="pprof") == {None}
        assert "/work/secret" in scraped(route, group="uri")
    assert "secret" not in server.profiler("metrics").text


def test_a_kept_capture_has_the_names_of_its_time(kind, serve):
    server = serve(kind, http=directive(kind, "first") + directive(kind, "gone"), workers=1)
    with Capture(server) as capture:
        ask(server, "/work/before?burn=60")
        method = directive(kind, "new", "$request_method", "%{REQUEST_METHOD}")
        server.reload(http=method + directive(kind, "first"))
        capture.wait_for_workers()
        ask(server, "/work/after?burn=60")
    server.reload(http="")
    rows = capture.json(group="first,gone,new", focus="workload_burn")["groups"]
    assert {(row["first"], row["gone"], row["new"]) for row in rows} == {
        ("/work/before", "/work/before", "[none]"),
        ("/work/after", "[none]", "GET"),
    }
    with Capture(server) as plain:
        ask(server, "/work/private?burn=40")
    assert "labels" not in plain.json()
    assert all(sample.labels.keys() == {"server", "location"} for sample in plain.pprof().samples)


def test_saved_profiles_keep_their_labels(serve):
    saving = "profiler_directory @DIR@/saved; profiler_continuous cpu;"
    server = serve("nginx", http=LABELS["nginx"] + saving, workers=1)
    with Capture(server) as cpu, Capture(server, event="latency") as latency:
        ask(server, f"/work/{quote(HOSTILE)}?burn=400", "e5")

    def views():
        recent = server.profiler("recent", format="json", group="uri").json()["groups"][0]["uri"]
        return recent, cpu.json(group="uri,trace")["groups"], latency.json()["slowest"]

    before = views()
    favour(server)  # a worker that exits has only a second for its writes
    server.stop()
    server.start()
    assert views() == before and before[0] == before[2][0]["labels"]["uri"] == SHOWN


WATCHED = {
    "nginx": r"""
        js_import @DIR@/count.js;
        js_set $counted count.next;
        map $counted $of_script { default text; }
        map $uri $section { ~^/(?<top>\w+)/(\w+) $top-$2; }
        log_format all "$uri $section $top $request_id";
        server {
            listen 127.0.0.1:@SPARE_PORT@;
            access_log @DIR@/access.log all;
            location /old/ { rewrite ^/(\w+) /work/$1 last; }
            location /work/ { workload on; }
            location /unused { set $never 1; }
        }
        profiler_label section $section;
        profiler_label id $request_id;
        profiler_label unset "($never)";
        profiler_label script $of_script;""",
    "httpd": r"""
        CustomLog @DIR@/access.log "%U %>s %{Vary}o"
        ProfilerLabel section %{tolower:%{REQUEST_URI}}
        ProfilerLabel agent %{HTTP_USER_AGENT}%{req:X-Trace}""",
}


def test_the_server_answers_and_logs_the_same(kind, serve):
    server = serve(
        kind,
        http=WATCHED,
        server={"httpd": "RewriteEngine On\nRewriteRule ^/old/ /work/old [PT]"},
        modules={"nginx": ["ngx_http_js_module"], "httpd": ["rewrite"]},
        files={"count.js": "export default {next: r => ngx.log(ngx.ERR, 'ran')}", "access.log": ""},
        workers=1,
    )
    port = server.pick(server.spare_port, server.port)
    log = server.directory / "access.log"

    def observe():
        before = log.read_text().count("/work/old")
        response = server.request("GET", "/old/page?burn=60", port=port)
        wait_for(lambda: log.read_text().count("/work/old") > before, "the log")
        line = [each for each in log.read_text().splitlines() if "/work/old" in each][-1].split()
        headers = {name.lower(): value for name, value in response.headers.items()}
        del headers["date"]
        identifier = line.pop() if kind == "nginx" else None
        return (response.body, headers, line), identifier

    plain, _ = observe()
    with Capture(server) as capture:
        captured, identifier = observe()
        server.get("/index.html")
        wait_for(lambda: "[unread]" not in totals(capture, "section", focus="workload_burn"), "it")
    assert captured == plain
    if kind == "nginx":
        [row] = capture.json(group="section,id,unset,script", focus="workload_burn")["groups"]
        assert (row["section"], row["id"]) == ("work-old", identifier)
        assert (row["unset"], row["script"]) == ("()", "[unread]")
        assert not re.search("uninitialized|js: ran", server.log())
    else:
        assert list(totals(capture, "section", focus="workload_burn")) == ["/work/old"]
        assert "vary" not in captured[1]


@pytest.mark.parametrize(
    "names, message",
    [
        (["Uri"], "lower-case letters"),
        (["1st"], "begins with a letter"),
        (["x" * 24], "up to 23"),
        (["location"], "other than the profiler's own"),
        (["uri", "uri"], "no other label has"),
        (list("abcde"), "at most four"),
    ],
)
def test_bad_names(kind, names, message):
    result = check_config(kind, http="".join(directive(kind, name) for name in names))
    assert result.returncode != 0 and message in result.stdout and names[-1] in result.stdout


@pytest.mark.parametrize(
    "nginx, httpd, messages",
    [
        ("$no_such", "%{NO_SUCH}", ('unknown "no_such" variable', "must have an expression")),
        ("$1", "%{file:/etc/passwd}", ("give the capture a name", "restricted context")),
    ],
)
def test_bad_values(kind, nginx, httpd, messages):
    result = check_config(kind, http=directive(kind, "a", nginx, httpd))
    assert result.returncode != 0 and messages[kind != "nginx"] in result.stdout
