"""The console's panels for /sched and /counters, in Chromium."""

import os

import pytest
from harness import Clients, wait_for
from harness.perf import PARANOIA, needs_perf
from selenium.webdriver.support.select import Select

pytestmark = [pytest.mark.xdist_group("browser"), needs_perf]


def measure(browser, route):
    Select(browser.one(f"#{route}-form [name=seconds]")).select_by_value("1")
    browser.one(f"#{route}-start:enabled").click()


def record(browser, server, event, rate_field, **workloads):
    """Captures with the form, and returns the profile."""
    kept = len(browser.all("#history tr"))
    browser.one(f"#event [value={event}]").click()
    browser.wait_for_text("#command", f"event={event}")
    assert [f for f in ("hz", "interval") if browser.one(f"#{f}").is_displayed()] == [rate_field]
    browser.one("#start:enabled").click()
    bar = browser.one("#running progress")
    wait_for(lambda: bar.get_property("value") > 0, "progress")
    server.work(**workloads)
    browser.one("#running .stop").click()
    wait_for(lambda: len(browser.all("#history tr")) == kept + 1, "a row in the history")
    return server.profiler("profiles/latest", format="json").json()


def test_panels(browser, serve):
    # Two busy workers on one core preempt each other.
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    server = serve("nginx", wrapper=pinned, server='location "/<b>" { workload on; }')
    rows = ["All", *map(str, server.worker_pids())]
    browser.visit(server.url(server.mount))
    browser.wait_for_text("#connection", "Connected")
    with Clients(server, "/%3Cb%3E?burn=20&fresh_pages=100", count=4, keep_alive=False):
        # The lower panel first, since an answer moves what is below it away from a click.
        measure(browser, "counters")
        measure(browser, "sched")
        bars = browser.one("#sched .histogram") and browser.all("#sched .histogram i")
        browser.one("#counters table")

    assert max(bar.size["height"] for bar in bars) == 80
    assert "p99" in browser.text("#sched figcaption")
    assert browser.text("#sched .verdict").startswith(("Starved: ", "Stalled: "))
    assert browser.texts("#sched .by-worker td:first-child") == rows
    assert "/<b> · example.test" in browser.texts("#sched .by-location td:first-child")
    assert browser.texts("#counters td:first-child") == rows
    assert browser.texts("#counters th")[1:3] == ["task-clock", "page-faults"]
    assert "cycles" in browser.text("#counters")
    assert browser.complaints() == []

    for event, field, workload, function in (
        ("lock", "hz", "mutex", "take_mutex"),
        ("page-faults", "interval", "fresh_pages", "workload_fresh_pages"),
    ):
        profile = record(browser, server, event, field, **{workload: 200})
        assert profile["event"] == event and function in str(profile["functions"])

    if PARANOIA > 0:
        Select(browser.one("#counters-form [name=scope]")).select_by_value("cgroup")
        measure(browser, "counters")
        browser.wait_for_text("#error", "CAP_PERFMON")
        browser.one("#counters-start:enabled")
        browser.complaints()
