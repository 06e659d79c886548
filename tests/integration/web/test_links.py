"""Reloading, saving and linking to a page, and what another site can do with the profiler."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from harness import Capture, wait_for
from selenium.webdriver.common.keys import Keys

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def server(serve_shared):
    log = "access_log @DIR@/answers.log;"
    labels = "profiler_label uri $uri; profiler_label verb $request_method;"
    return serve_shared("nginx", http="profiler_continuous cpu heap;" + labels, location=log)


@pytest.fixture(scope="module")
def capture(server):
    with Capture(server) as capture:
        server.work(burn=100)
    return capture


def kept(server):
    return {each["id"]: each["state"] for each in server.profiler("profiles").json()}


def visit_other_site(browser, server, markup):
    """The profiler is at 127.0.0.1, which is another site than localhost."""
    server.write("htdocs/ticket.html", f"<!doctype html>{markup}")
    browser.visit(f"http://localhost:{server.port}/ticket.html?{hash(markup)}")


def link_of(browser):
    browser.one("#link").click()
    return browser.one("#link-text").get_property("value")


def test_reload_and_back_keep_the_view(browser, server, capture):
    browser.visit(server.url(f"/profiler/profiles/{capture.id}?format=html"))
    browser.press(Keys.DOWN, Keys.ENTER, "/", "burn", Keys.ENTER)
    chosen = browser.text("#details, #matched")
    assert "location=/work" in chosen and "Matched" in chosen
    browser.refresh()
    assert browser.text("#details, #matched") == chosen
    browser.get(server.url("/index.html"))
    browser.back()
    browser.wait_for_text("#details, #matched", chosen)


@pytest.mark.parametrize(
    "route",
    ["profile?seconds=0.05&", "debug/pprof/profile?seconds=0.05&", "debug/pprof/heap?", "stop?"],
)
def test_a_page_that_recorded_takes_its_captures_address(browser, server, capture, route):
    browser.visit(server.url(f"/profiler/{route}format=html&ignore=a%26b+c"))
    captures = kept(server)
    shown = capture.id if route == "stop?" else max(captures)
    lasting = server.url(f"/profiler/profiles/{shown}?format=html&ignore=a%26b%20c")
    assert browser.current_url == lasting
    browser.press("i")
    browser.refresh()
    assert f"capture {shown}" in browser.text("#summary")
    assert link_of(browser) == lasting + "#invert=1"
    assert kept(server) == captures


def test_an_svg_does_too(browser, server):
    view = "format=svg&group=pid&group=uri&label=uri:/work&label=verb:GET"
    browser.visit(server.url(f"/profiler/profile?seconds=0.05&{view}"))
    lasting = server.url(f"/profiler/profiles/{max(kept(server))}?{view}")
    assert unquote(browser.current_url) == lasting


def test_what_is_not_kept_has_no_link_and_still_reloads(browser, server):
    address = server.url("/profiler/debug/pprof/allocs?format=html")
    browser.visit(address)
    browser.press("i", "l")
    assert browser.one("#no-link").is_displayed() and not browser.one("#link-text").is_displayed()
    browser.refresh()
    assert browser.current_url == address and browser.all("#summary")


def test_the_link_to_the_recent_past_pins_the_time(browser, server, capture):
    browser.visit(server.url("/profiler/recent?seconds=20m&group=pid"))
    link = link_of(browser)
    query = {name: value for name, (value,) in parse_qs(urlsplit(link).query).items()}
    assert float(query.pop("until")) - float(query.pop("from")) == pytest.approx(1200, abs=0.01)
    assert query == {"format": "html", "group": "pid"}
    browser.visit(link)
    assert link_of(browser) == link


def test_a_saved_page_is_the_same_page(browser, server, capture, tmp_path):
    def contents():
        return [browser.texts(each) for each in ("th", "option", "#notes li", "td", "#legend > *")]

    browser.visit(server.url("/profiler/recent?format=html&from=0"))
    before = contents()
    link_of(browser)
    # "Complete" saves the document as it stands, and not as it was sent.
    saved = tmp_path / "saved.html"
    saved.write_text("<!doctype html>" + browser.page_source)
    browser.visit(saved.as_uri())
    assert contents() == before and all(before)
    browser.press("/", "w")
    assert "Matched" in browser.text("#matched")


def test_a_link_on_another_site_opens_what_is_kept(browser, server, capture):
    captures = kept(server)
    for route, selector, text in (
        (f"/profiles/{capture.id}#search=burn", "#matched", "Matched"),
        (f"/profiles/{capture.id}?format=svg", "#frames", "workload_burn"),
        ("/recent", "#notes", "continuous recording"),
        ("", "#history", str(capture.id)),
    ):
        visit_other_site(browser, server, f'<a href="{server.url(server.mount + route)}">See</a>')
        browser.one("a").click()
        browser.wait_for_text(selector, text)
    assert kept(server) == captures


def test_another_site_can_neither_change_nor_read(browser, server, capture):
    mount = server.url(server.mount)
    page = f"{mount}/profiles/{capture.id}?format=svg"
    server.profiler("start")
    captures = kept(server)
    log = server.directory / "answers.log"

    def statuses():
        lines = [line for line in log.read_text().splitlines() if "Chrome" in line]
        return [int(line.split()[8]) for line in lines]

    earlier = len(statuses())
    for route in ("start?event=heap", "stop", "profile", f"profiles/{capture.id}?format=pprof"):
        visit_other_site(browser, server, f'<a href="{mount}/{route}">See</a>')
        browser.one("a").click()
        browser.wait_for_text("body", "another site")
    visit_other_site(browser, server, f'<form method=post action="{mount}/stop"><button>Go')
    browser.one("button").click()
    browser.wait_for_text("body", "another site")
    visit_other_site(
        browser,
        server,
        f"""<iframe src="{page}&pid=1"></iframe><object data="{page}&pid=2"></object>
        <img src="{page}&pid=3"><script src="{page}&pid=4"></script><button>Open</button><script>
        fetch("{page}&pid=5", {{mode: "no-cors"}});
        fetch("{mount}/profiles/{capture.id}", {{method: "DELETE"}}).catch(() => 0);
        document.querySelector("button").onclick = () => window.tab = open({json.dumps(page)});
        </script>""",
    )
    wait_for(lambda: len(statuses()) >= earlier + 11, "the hidden requests")
    assert set(statuses()[earlier:]) == {403}

    browser.one("button").click()
    peek = "try { return tab.document.title } catch (error) { return error.name }"
    wait_for(lambda: browser.execute_script(peek) == "SecurityError", "the tab to load")
    browser.complaints()
    browser.follow_new_tab()
    browser.wait_for_text("#frames", "workload_burn")
    assert kept(server) == captures
    server.profiler("stop", format="json")
    browser.complaints()
