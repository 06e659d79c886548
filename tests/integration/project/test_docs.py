"""The README and docs/: their curl lines work, and their links and quotes are real."""

import contextlib
import re
import subprocess
import time
from urllib.parse import parse_qs

import pytest
from harness import Capture, wait_for
from harness.features import routes
from harness.server import ROOT

pytestmark = pytest.mark.xdist_group("docs")

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCED = re.compile(r"(?ms)^```.*?^```")
URL = re.compile(r"localhost(?::\d+)?/profiler/?([^?\s';]*)(?:\?([^\s';]*))?")
# Under an hour. Any other duration is left for the server to judge.
DURATION = re.compile(r"\bseconds=([1-9]\d{0,2}s?|[1-5]?\dm)(?=&|$)")

# Whatever address a line names, its request goes to the server under test.
SHELL = """
set -e -o pipefail
curl() { command curl -q -sS --fail-with-body --noproxy '*' --connect-to "::127.0.0.1:$PORT" "$@"; }
sleep() { :; }
"""


def curl_lines(text):
    """In the page's order, from code blocks and from code within a line."""
    found = re.findall(r"(?m)^ *(?:\$ )?(curl [-'\"hl].*)|`(curl [^`]+)`", text)
    return [block or inline for block, inline in found]


class Terminal:
    """Runs a line as it stands, but for its durations and what a reader would fill in."""

    def __init__(self, server):
        self.server = server
        self._routes = routes(server)
        self._capture = server.profiler("profile", seconds=0.05, format="json").json()["id"]

    def run(self, line, directory):
        assert URL.search(line), f"it does not ask localhost/profiler: {line}"
        line = re.sub(r"-u (\w+) ", r"-u \1:password ", line)
        return subprocess.run(
            ["bash", "-c", SHELL + URL.sub(self._adapt, line)],
            cwd=directory,
            env={"PATH": "/usr/bin:/bin", "PORT": str(self.server.port)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=120,
        )

    def _has_a_past(self):
        """A difference needs a step before all that it covers, and a date is up to 2 s ago."""
        steps = self.server.profiler("recent/steps").json()
        return len(steps) > 1 and steps[1]["from"] < time.time() - 2

    def _adapt(self, url):
        route, query = url[1], url[2] or ""
        if route == "recent":
            wait_for(self._has_a_past, "two steps")
        if "seconds=" not in query and "seconds" in self._routes.get(route, ()):
            query += "&seconds=1"
        if not route.endswith("start"):
            query = DURATION.sub("seconds=0.05", query)
        query = re.sub(r"=ID\b", f"={self._capture}", query)
        query = re.sub(r"=PID\b", f"={self.server.worker_pids()[0]}", query)
        earlier = time.strftime("%FT%T", time.gmtime(time.time() - 1))
        query = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", earlier, query).lstrip("&")
        return url[0].partition("?")[0] + (f"?{query}" if query else "")

    def is_impossible_here(self, line):
        """Whether /status says so of the line's event and engine, as of a hardware counter."""
        query = {name: values[0] for name, values in parse_qs(URL.search(line)[2] or "").items()}
        return any(
            not engine["available"]
            for event in self.server.profiler("status").json()["events"]
            for engine in event["engines"]
            if event["event"] == query.get("event", "cpu")
            and (engine["engine"] == query["engine"] if "engine" in query else engine["default"])
        )

    def failure(self, line, directory):
        if "&" in re.sub(r"'.*?'|\".*?\"|&&", "", line):
            return "the shell would take the & for itself"
        result = self.run(line, directory)
        if result.returncode == 0:
            return None
        if "error: 422" in result.stdout and "Verdict: record longer" in result.stdout:
            return None  # as it must, for so short a time with no load
        if "error: 501" in result.stdout and self.is_impossible_here(line):
            return None
        return result.stdout


@pytest.fixture(scope="module")
def terminals(serve_shared):
    recording = {
        "nginx": "profiler_continuous cpu; profiler_history 256;"
        "profiler_label uri $uri; profiler_label client $remote_addr;",
        "httpd": "ProfilerContinuous cpu\nProfilerHistory 256\n"
        "ProfilerLabel uri %{REQUEST_URI}\nProfilerLabel client %{REMOTE_ADDR}",
    }
    return {kind: Terminal(serve_shared(kind, http=recording)) for kind in ("nginx", "event")}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if curl_lines(text)])
def test_the_curl_lines_work(terminals, page, tmp_path):
    for kind, terminal in terminals.items():
        for line in curl_lines(PAGES[page]):
            assert terminal.failure(line, tmp_path) is None, f"{kind}: {line}"


def test_no_curl_line_is_overlooked():
    for page, text in PAGES.items():
        mentions = re.findall(r"curl [^`\n]*?/profiler", text)
        assert len(mentions) == "".join(curl_lines(text)).count("curl "), page
    assert curl_lines(PAGES["README.md"])


@pytest.mark.parametrize(
    "line",
    [
        "curl localhost/profiler/tpo",
        "curl 'localhost/profiler/top?second=10'",
        "curl 'localhost/profiler/top?seconds=10x'",
        "curl 'localhost/profiler/top?seconds=2h'",
        "curl 'localhost/profiler/top?event=cache-miss'",
        "curl --no-such-option localhost/profiler/top",
        "curl localhost/profiler/tpo; curl localhost/profiler/help",
        "curl localhost/profiler/top?seconds=10&format=svg",
        "curl 'localhost/profiler/profiles/latest?format=text' | dot -Tsvg",
    ],
)
def test_a_wrong_line_fails(terminals, line, tmp_path):
    assert terminals["nginx"].failure(line, tmp_path)


def anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", text)):
            name, _, anchor = link.partition("#")
            target = (ROOT / page).parent / name if name else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
                broken.append(f"{page}: {link}")
    assert broken == []


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([^#)]+)\)", PAGES["docs/README.md"])
    assert sorted(["README.md", *listed]) == sorted(path.name for path in ROOT.glob("docs/*.md"))


def test_troubleshooting_quotes_real_messages():
    folders = ("core", "ngx_module", "apache_module")
    code = "".join(path.read_text() for each in folders for path in (ROOT / each).rglob("*.c"))
    code = re.sub(r'"\s+"', "", code).replace('\\"', '"')
    messages = PAGES["docs/troubleshooting.md"].partition("\n## Function names")[0]
    cells = re.findall(r"(?m)^\| (?:\d+ \| )?(`.*?) \|", messages)
    quotes = re.findall("`(.*?)`", "".join(cells))
    assert quotes and [quote for quote in quotes if quote not in code] == []


# The keys of these objects are the operator's or the allocator's own.
FREE_KEYS = {"labels", "settings"}


def fields_of(value):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each)}
    if not isinstance(value, dict):
        return set()
    return set(value).union(*(fields_of(value[key]) for key in value.keys() - FREE_KEYS))


def undocumented(answers):
    """The fields that no page names as code."""
    code = re.findall(r"`([^`]+)`", "".join(FENCED.sub("", text) for text in PAGES.values()))
    return sorted(fields_of(answers) - set(re.findall(r"[\w-]+", " ".join(code))))


def json_answers(server):
    """Of every route and event, with and without a base, while the server has work."""
    captures = [Capture(server, event=event) for event in ("cpu", "heap", "latency", "block")]
    with contextlib.ExitStack() as running:
        for capture in captures:
            running.enter_context(capture)
        server.work(burn=100, leak=2_000_000, sleep=50)
        yield server.profiler("status")
    for capture in captures:
        yield capture.get(format="json", group="location,pid,thread,activity")
        yield capture.get(format="json", group="location", base=capture.id)
    yield captures[0].get(format="json", base=captures[0].id, max="10%", expect=422)
    for route, names in routes(server).items():
        wanted = {"format": "json", "seconds": 0.05, "detail": "full"}
        if "pprof" not in route and route != "openapi.json":
            given = {name: wanted[name] for name in names & wanted.keys()}
            yield server.profiler(route, expect=None, **given)
    yield server.request("DELETE", f"{server.mount}/profiles/{captures[0].id}")
    yield server.profiler("profile", format="json", event="heap", seconds=0)
    yield server.profiler("start", seconds="wrong", expect=400)


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_every_json_field_is_documented(serve, kind):
    recording = {
        "nginx": "profiler_continuous cpu heap; profiler_directory @DIR@/saved;",
        "httpd": "ProfilerContinuous cpu heap\nProfilerDirectory @DIR@/saved",
    }
    answers = [
        answer.json()
        for answer in json_answers(serve(kind, http=recording))
        if "json" in answer.headers.get("Content-Type", "")
    ]
    assert {"verdict", "slowest", "setups", "keep_seconds", "deleted"} <= fields_of(answers)
    assert undocumented(answers) == []
    assert undocumented({"workers": [{"new_field": 1}]}) == ["new_field"]
