"""`profiler_continuous cpu`, /recent, and the console's timeline."""

import datetime
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import parse_collapsed, wait_for
from harness.browser import Browser
from pytest import approx
from selenium.webdriver import ActionChains

pytestmark = pytest.mark.xdist_group("recent")

CONTINUOUS = {"nginx": "profiler_continuous cpu;", "httpd": "ProfilerContinuous cpu"}
# httpd's rate falls with the number of cores, unless it has the memory.
FULL_RATE = {**CONTINUOUS, "httpd": CONTINUOUS["httpd"] + "\nProfilerMemory 512m"}
STEP = 10


def burned(server, **span):
    text = server.profiler("recent", format="collapsed", **span).text
    return parse_collapsed(text).under("workload_burn") / 1e9


def sleep_until(moment):
    time.sleep(max(0, moment - time.time()))


def next_step(moment):
    return (moment // STEP + 1) * STEP


@pytest.fixture(scope="module")
def past(serve_shared):
    """Servers that burnt two seconds early in a step that is now over, and were reloaded."""
    servers = {
        kind: serve_shared(kind, http=FULL_RATE, workers=2)
        for kind in ("nginx", "prefork", "event")
    }
    start = next_step(time.time() + 1)
    sleep_until(start + 0.2)

    def burn(server):
        server.work(burn=2000)
        ended = time.time()
        # Children that start together after a step's end would begin the next, and not join it.
        if next_step(ended) - ended < 4:
            sleep_until(next_step(ended) + 0.2)
        reloads = time.time()
        server.reload()
        return ended, (reloads, time.time())

    with ThreadPoolExecutor() as pool:
        times = dict(zip(servers, pool.map(burn, servers.values())))
    last = max(ended for ended, _ in times.values())
    sleep_until(next_step(last) + 1)
    spans = {kind: (start, next_step(ended)) for kind, (ended, _) in times.items()}
    return servers, spans, last, {kind: reload for kind, (_, reload) in times.items()}


def test_times_as_people_type_them(past):
    server, (start, end) = past[0]["nginx"], past[1]["nginx"]
    expected = burned(server, **{"from": start, "until": end})
    zone = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    local = datetime.datetime.fromtimestamp(start, zone).isoformat()
    utc = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start))
    for spelling in (int(start), local, local.replace("+", " "), utc, utc.replace("T", " ")):
        assert burned(server, **{"from": spelling, "seconds": end - start}) == expected
    assert burned(server, until=end, seconds=end - start) == expected


def test_a_spike_is_compared_with_the_time_before(past):
    server, (start, end) = past[0]["event"], past[1]["event"]
    view = {"from": start, "until": end, "base": "before", "format": "collapsed"}
    before, after = parse_collapsed(server.profiler("recent", **view).text, columns=2)
    assert before.under("workload_burn") == 0
    assert "cannot show base" in server.profiler("recent", 400, **{**view, "format": "raw"}).text
    assert after.under("workload_burn") == approx(2e9, abs=0.4e9)


def test_bad_times_are_explained(past):
    server = past[0]["nginx"]
    now = time.time()
    assert "begins at" in server.profiler("recent", expect=410, until=now - 3600).text
    assert "begins at" in server.profiler("recent", expect=410, **{"from": now - 3600}).text
    assert burned(server, **{"from": 0}) > 0
    assert "until is 0" in server.profiler("recent", expect=400, until=0, seconds=5).text
    assert "it is now" in server.profiler("recent", expect=404, until=now + 3600).text
    assert "future" in server.profiler("recent", expect=400, **{"from": now * 2}).text
    assert "has no zone" in server.profiler("recent", expect=400, until="2026-01-01T00:00:00").text
    assert "RFC 3339" in server.profiler("recent", expect=400, until="2026-02-30T00:00:00Z").text
    server.profiler("recent", expect=400, **{"from": now - 9, "until": now, "seconds": 9})
    assert "/recent" in server.profiler("profile", expect=400, base="before").text


def test_the_timeline_opens_a_spike(past):
    server = past[0]["event"]
    with Browser() as browser:
        for button, heading in (("#timeline-open", "profile"), ("#timeline-compare", "difference")):
            browser.visit(server.url(server.mount))
            wait_for(lambda: len(browser.all("#timeline div")) > 2, "the timeline")
            # No further poll, since a new step would move the bars under the pointer.
            browser.execute_script("performance.now = () => 0")
            bars = browser.all("#timeline div")
            # One sample makes a short step tall, so this goes by area, without the running step.
            sizes = [each.size for each in browser.all("#timeline i")[:-1]]
            spike = max(range(len(sizes)), key=lambda i: sizes[i]["width"] * sizes[i]["height"])
            ActionChains(browser).drag_and_drop(bars[spike], bars[spike + 1]).perform()
            assert len(browser.all("#timeline .chosen")) == 2
            assert browser.all("#timeline .before")
            browser.one(button).click()
            browser.follow_new_tab()
            browser.wait_for_text("h1", heading)
            browser.wait_for_text("table", "workload_burn")
        assert browser.complaints() == []


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_a_reload_turns_it_on_and_off(serve, kind):
    server = serve(kind, workers=1)
    assert CONTINUOUS[server.host] in server.profiler("recent", expect=409).text
    server.reload(http=CONTINUOUS)
    server.work(burn=500)
    assert burned(server) > 0
    server.reload(http="")
    server.profiler("recent", expect=409)


def test_gaps_and_a_short_base_are_stated(serve):
    """It fills the minute that the last test waits for."""
    server = serve("nginx", workers=1, http=CONTINUOUS)
    began = time.time()
    time.sleep(0.3)
    server.reload(http="")
    time.sleep(1.6)
    resumed = time.time()
    server.reload(http=CONTINUOUS)
    time.sleep(time.time() - began + 1)  # so that the time before reaches back over the gap

    asked = time.time()
    answer = server.profiler("recent", format="json")
    whole = answer.json()
    assert whole["id"] is None and "X-Profiler-Id" not in answer.headers
    assert asked - 1 < whole["started"] + whole["span_seconds"] < time.time() + 1
    assert whole["span_seconds"] - whole["duration_seconds"] > 1.5
    missing = re.search(r"Of the 60 s asked for, (\d+) s were not", " ".join(whole["notes"]))
    assert int(missing[1]) == approx(60 - whole["duration_seconds"], abs=1)
    heading = " ".join(server.profiler("recent", format="text").text.split())
    assert re.match(r"CPU profile \S+Z to \S+Z: \S+ [\d.]+ s recorded in [\d.]+ s", heading)

    change = server.profiler("recent", format="json", base="before", **{"from": resumed}).json()
    assert change["base_id"] is None
    assert "The base holds only" in " ".join(change["notes"])


@pytest.mark.parametrize("kind", ["nginx", "prefork", "event"])
def test_a_burn_is_found_a_minute_later_in_its_own_step(past, kind):
    """Last, so that the other tests use that minute."""
    sleep_until(past[2] + 60)
    server, (start, end) = past[0][kind], past[1][kind]
    # A worker that is busy when a step ends loses or gains up to one sample.
    assert burned(server, **{"from": start, "until": end}) == approx(2, abs=0.4)
    assert burned(server, **{"from": end}) == 0
    assert burned(server, **{"from": start - STEP, "until": start}) == 0
    assert burned(server, seconds="5m") == approx(2, abs=0.4)

    report = server.profiler("recent", format="json", seconds="5m").json()
    assert report["locations"][0]["location"] == "/work"
    assert report["locations"][0]["requests"] == 1
    assert {worker["state"] for worker in report["workers"]} >= {"exited", "joined"}

    steps = server.profiler("recent/steps").json()
    assert start - 1 <= max(steps, key=lambda step: step["cpu_seconds"])["from"] < end
    for a, b in zip(steps, steps[1:]):
        # httpd may have no child to begin a step while it reloads.
        reloads, has_reloaded = past[3][kind]
        due = has_reloaded if reloads - 1 < a["until"] < has_reloaded else a["until"]
        assert a["until"] - 1 < b["from"] < due + 1
    assert {each["origin"] for each in server.profiler("profiles").json()} <= {"incident"}
