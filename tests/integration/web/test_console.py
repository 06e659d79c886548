"""The console's history, alerts and timeline, in Chromium."""

import json
import socket
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import wait_for
from selenium.webdriver.common.keys import Keys

pytestmark = pytest.mark.xdist_group("browser")

DAY = 86400
NOW = time.time() // 600 * 600
SPIKE = NOW - 2 * DAY
MARKUP = "<b>&"

# Three days cannot be waited for, so files stand in for two routes.
PAST = """
    location = /profiler/recent/steps { alias @DIR@/steps.json; }
    location = /profiler/incidents { alias @DIR@/incidents.json; }
"""


def steps():
    """A tenth of a core, but for one minute of two cores and a pause of six hours."""
    starts = range(int(NOW) - 3 * DAY, int(NOW), 60)
    return [
        {"from": at, "until": at + 60, "cpu_seconds": 120 if at == SPIKE else 6}
        for at in starts
        if not NOW - DAY <= at < NOW - 0.75 * DAY
    ]


def record(server, **parameters):
    return server.profiler("profile", seconds=0.01, format="json", **parameters).json()["id"]


@pytest.fixture(scope="module")
def server(serve_shared):
    files = {"steps.json": json.dumps(steps()), "incidents.json": '{"incidents": []}'}
    with socket.create_server(("127.0.0.1", 0)) as backend:
        backend.settimeout(60)
        held = f"location /held {{ proxy_pass http://127.0.0.1:{backend.getsockname()[1]}; }}"
        http = "profiler_continuous cpu;"
        server = serve_shared("nginx", http=http, server=PAST + held, files=files)
        server.backend = backend
        yield server


def open_console(browser, server):
    """Waits for the panels that come later, since each moves what is below it away from a click."""
    incidents = server.profiler("incidents").json()["incidents"]
    browser.visit(server.url(server.mount))
    browser.one("#timeline div")
    wait_for(lambda: len(browser.all("#incidents li")) == len(incidents), "the incidents")


def refresh(browser):
    """Spares the wait for the next poll."""
    browser.execute_async_script("refreshPanels().then(arguments[0])")


def test_nothing_happens_by_a_slip(browser, server):
    cpu, block = record(server), record(server, event="block")
    open_console(browser, server)
    browser.double_click(browser.one(f"#capture-{cpu} .delete"))
    browser.one(f"#capture-{cpu} select").send_keys(Keys.DOWN, Keys.DOWN, "s")
    refresh(browser)
    asked = browser.execute_script(
        "return performance.getEntriesByType('resource').map(e => e.name)"
    )
    assert any("/status" in url for url in asked) and not any(str(cpu) in url for url in asked)

    for kept in (cpu, block):
        offered = browser.texts(f"#capture-{kept} option")
        for name in server.profiler("status").json()["formats"]:
            status = server.profiler(f"profiles/{kept}", expect=None, format=name).status
            assert (name in offered) == (status == 200)


def test_days_of_the_past_with_their_incidents(browser, server):
    during, before = record(server), record(server)
    spike = {"id": 1, "kind": "cpu", "from": SPIKE, "until": SPIKE + 60, "summary": MARKUP}
    spike |= {"profile": f"http://inner/profiles/{during}", "base_profile": f"/profiles/{before}"}
    restart = {"id": 2, "kind": "start", "from": NOW - 0.75 * DAY, "until": NOW - 0.75 * DAY}
    incidents = [spike, restart | {"summary": ""}]
    server.write("incidents.json", json.dumps({"incidents": incidents}))

    open_console(browser, server)
    mark = browser.one("#timeline-incidents .cpu")
    assert MARKUP in mark.get_property("title") and MARKUP in browser.texts("#incidents li")[1]
    assert len(browser.all("#timeline div")) <= 240
    assert browser.text("#timeline-peak").endswith("peak 2.00")
    chart = browser.one("#timeline").rect
    middle = mark.rect["x"] + mark.rect["width"] / 2
    assert middle == pytest.approx(chart["x"] + chart["width"] / 3, abs=2)
    assert browser.all("#incidents a")[1].get_property("search") == f"?format=html&base={before}"

    mark.click()
    browser.one("#timeline-zoom").click()
    browser.execute_script("arguments[0].onclick()", mark)
    query = parse_qs(urlsplit(browser.one("#timeline-open").get_property("href")).query)
    assert SPIKE - 60 <= float(*query["from"]) <= SPIKE < float(*query["until"]) <= SPIKE + 120
    browser.follow_new_tab()
    browser.wait_for_text("#summary", f"capture {during}")


def test_latency_of_requests_in_flight_and_of_slow_ones(browser, server):
    open_console(browser, server)
    with server.connect() as connection:
        connection.send("GET", "/held")
        held = server.backend.accept()[0]
        browser.one("#latency-form [value='0']").click()
        browser.one("#latency-start").click()
        browser.one("#latency .slowest")
        held.close()
    location, _, status, _, cause = browser.texts("#latency .slowest tbody tr:first-child td")
    assert (location, status) == ("/held", "in flight") and cause.startswith("100.0% upstream")
    assert "Waiting for" in browser.texts("#latency .by-location th")

    browser.one("#event [value=latency]").click()
    refresh(browser)
    browser.one("#slower").send_keys("100ms", Keys.ENTER)
    browser.one("#running .stop")
    server.work(burn=200)
    profile = server.profiler("stop", format="json").json()
    assert profile["slower_ns"] == 100e6
    browser.visit(server.url(f"{server.mount}/profiles/{profile['id']}?focus=workload_burn"))
    browser.press(Keys.DOWN, Keys.DOWN)
    assert browser.text("#details").startswith("on the CPU")
    browser.press(Keys.DOWN)
    assert browser.text("#details").startswith("_start … ")


def test_on_a_phone(browser, server):
    record(server)
    with browser.phone():
        browser.visit(server.url(server.mount))
        for each in ("#history .open", "#history .download", "#history .delete", "#start"):
            assert browser.is_in_sight(each, scroll=True), each
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def test_a_restart_is_told_and_old_answers_fade(browser, server):
    record(server)
    kept = len(server.profiler("profiles").json())
    open_console(browser, server)
    browser.execute_script("arguments[0].value = 0.05", browser.one("#sched-form [selected]"))
    browser.one("#sched-start").click()
    browser.one("#sched:not(.old) .verdict")
    browser.execute_script("const now = Date.now; Date.now = () => now() + 200e3")
    refresh(browser)
    assert browser.text("#sched.old .stamp").endswith("3 min ago")
    assert not browser.one("#restart").is_displayed()

    server.stop()
    browser.one("#start").click()
    browser.wait_for_text("#connection", "Disconnected")
    assert browser.one("#error").is_displayed() and browser.one("#offline").is_displayed()
    server.start()
    refresh(browser)
    wait_for(browser.one("#restart").is_displayed, "the notice")
    assert f"cost {kept} capture" in browser.text("#restart")
    assert not browser.one("#error").is_displayed() and not browser.one("#offline").is_displayed()
    assert set(map(int, browser.texts("#workers td:first-child"))) == set(server.worker_pids())
    assert "before the server restarted" in browser.text("#sched .stamp")
    assert all("Failed to load resource" in each for each in browser.complaints())


def test_captures_that_outlive_a_restart(browser, serve):
    server = serve("nginx", http="profiler_directory @DIR@/saved;")
    saved = record(server)
    wait_for(lambda: list(server.directory.glob(f"saved/capture-*-{saved}.pb.gz")), "its file")
    browser.visit(server.url(server.mount))
    browser.wait_for_text("#history-limit", "on disk for 48 h")
    server.stop()
    server.start()
    refresh(browser)
    browser.wait_for_text("#restart", "restarted")
    assert "cost" not in browser.text("#restart") and browser.all(f"#capture-{saved} .open")
    browser.complaints()

    browser.visit(server.url(f"{server.mount}/profiles/latest"))
    assert browser.current_url == server.url(f"{server.mount}/profiles/{saved}?format=html")
