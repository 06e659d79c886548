"""The view parameters, and names that try to be markup, from the workers to the answer."""

import html.parser
import xml.etree.ElementTree as ElementTree
from collections import Counter
from urllib.parse import quote

import pytest
from harness import Capture, Stacks, parse_collapsed
from pytest import approx

MARKUP = "</script>&\"'"
ESCAPED = MARKUP.replace('"', '\\"')
NOT_UTF8 = b"/bytes\xff\xfe"
LOCATIONS = ["/other", f"/{ESCAPED}", NOT_UTF8.decode(errors="surrogateescape")]


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    lines = {
        "nginx": "".join(f'location "{name}" {{ workload on; }}\n' for name in LOCATIONS),
        "httpd": "".join(f'<Location "{name}">\nWorkload On\n</Location>\n' for name in LOCATIONS),
    }
    return serve_shared(kind, server=lines)


@pytest.fixture(scope="module")
def capture(server):
    """One worker runs `burn` in /work, and another runs `hidden` in /other."""
    pids = server.worker_pids()
    with server.connect_to(pids[0]) as first, server.connect_to(pids[1]) as second:
        with Capture(server) as capture:
            first.work(burn=200)
            second.work("/other", hidden=100)
    return capture


@pytest.fixture(scope="module")
def hostile(server):
    with Capture(server) as capture:
        server.work(quote(f"/{MARKUP}"), hostile=100)
        server.work(quote(NOT_UTF8), hostile=100)
    return capture


def workloads(stacks):
    return stacks.names() & {"workload_burn", "workload_hidden"}


def test_formats_agree(capture):
    stacks, document = capture.stacks(), capture.json()
    assert capture.pprof().stacks() == stacks
    assert document["total"] == stacks.total()
    for key in ("workers", "locations"):
        assert sum(each["total"] for each in document[key]) == stacks.total()
    functions = {each["name"]: each for each in document["functions"]}
    assert functions["workload_hidden"]["total"] == stacks.under("workload_hidden")
    leaves = stacks.where(lambda stack: stack[-1] == "hidden_inner")
    assert functions["hidden_inner"]["self"] == leaves.total()


def test_group_adds_root_frames_in_order(server, capture):
    grouped = capture.stacks(group="server,location,pid,thread")
    pid = server.worker_pids()[0]
    (roots,) = {stack[:4] for stack in grouped if "workload_burn" in stack}
    assert roots[:3] == ("server=example.test", "location=/work", f"pid={pid}")
    assert roots[3].startswith("thread=")
    assert (roots[3] == f"thread={pid}") == (server.kind in ("nginx", "prefork"))

    ungrouped = Stacks()
    for stack, value in grouped.items():
        ungrouped[stack[4:]] += value
    assert ungrouped == capture.stacks()


def test_pprof_always_has_server_and_location_labels(capture):
    samples = capture.pprof(focus="workload_burn").samples
    assert {(each.labels["server"], each.labels["location"]) for each in samples} == {
        ("example.test", "/work")
    }
    assert all("pid" in each.labels for each in capture.pprof(group="pid").samples)


def test_filters_keep_exactly_one_label(server, capture):
    pid = server.worker_pids()[1]
    assert capture.stacks(location="/work") == capture.by("location")["/work"]
    assert capture.stacks(pid=pid) == capture.by("pid")[str(pid)]
    assert capture.stacks(server="example.test") == capture.by("server")["example.test"]
    assert workloads(capture.stacks(location="/work")) == {"workload_burn"}
    assert workloads(capture.stacks(pid=pid)) == {"workload_hidden"}
    assert workloads(capture.stacks(pid=pid, location="/work")) == set()
    assert capture.json(location="/wor")["total"] == 0
    assert capture.json(server="example")["total"] == 0


def test_focus_and_ignore_divide_the_profile(capture):
    kept, rest = capture.stacks(focus="den_out"), capture.stacks(ignore="den_out")
    assert kept and kept == capture.stacks().where(lambda stack: "hidden_outer" in stack)
    assert kept + rest == capture.stacks()


def test_value_count_weighs_by_samples(capture):
    counts = capture.stacks(value="count")
    assert counts.total() == capture.json()["samples"]
    assert 10 < counts.under("workload_burn") < 150  # 50 ticks, which a busy machine skews


def test_reverse_puts_callees_at_the_root(capture):
    expected = {stack[::-1]: value for stack, value in capture.stacks().items()}
    assert capture.stacks(reverse=1) == expected


def test_base_is_scaled_to_the_same_duration(capture, hostile):
    text = hostile.get(format="collapsed", base=capture.id).text
    before, after = parse_collapsed(text, columns=2)
    scale = hostile.json()["duration_seconds"] / capture.json()["duration_seconds"]
    assert +after == hostile.stacks()
    burn = capture.stacks().under("workload_burn") * scale
    assert before.under("workload_burn") == approx(burn, rel=0.01)
    assert hostile.pprof(base=capture.id).stacks().under("workload_burn") == approx(-burn, rel=0.01)
    for name in ("text", "json", "svg", "html", "dot"):
        assert "workload_burn" in hostile.get(format=name, base=capture.id).text
    assert set(capture.pprof(base=capture.id).stacks().values()) <= {0}


def test_hostile_names_in_data_formats(hostile):
    document = hostile.json()
    assert MARKUP in [each["name"] for each in document["functions"]]
    assert f"/{MARKUP}" in [each["location"] for each in document["locations"]]
    for stacks in (hostile.stacks(), hostile.pprof().stacks()):
        assert stacks.under(MARKUP) > 0
        assert any(name.startswith("bytes_") for name in stacks.names())

    locations = hostile.by("location", focus="workload_hostile")
    assert len(locations) == 2
    for name, stacks in locations.items():
        assert hostile.stacks(location=name, focus="workload_hostile") == stacks
    assert hostile.get(format="text").text.count(MARKUP) >= 2


def test_hostile_names_in_dot(hostile):
    text = hostile.get(format="dot", group="location").text
    assert "script" in text and MARKUP not in text


def test_hostile_names_in_svg(hostile):
    texts = list(
        ElementTree.fromstring(hostile.get(format="svg", group="location").body).itertext()
    )
    assert any(text.startswith(MARKUP) for text in texts)
    assert any(text.startswith(f"location=/{MARKUP}") for text in texts)


class Tags(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.counts = Counter()
        self.feed(text)

    def handle_starttag(self, tag, _):
        self.counts[tag] += 1

    def handle_endtag(self, tag):
        self.counts[f"/{tag}"] += 1


def test_hostile_names_in_html(capture, hostile):
    page = hostile.get(format="html", group="location", focus=MARKUP).text
    assert "workload_hostile" in page and MARKUP not in page
    tags, harmless = Tags(page).counts, Tags(capture.get(format="html").text).counts
    assert tags.keys() == harmless.keys()
    assert tags["script"] == tags["/script"] == harmless["script"]
