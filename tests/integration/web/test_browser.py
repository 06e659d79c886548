"""The SVG, the viewer and the console in Chromium, with real clicks and keys."""

import re

import pytest
from harness import Capture, wait_for
from pytest import approx
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "</script>&\"'<!--]]>"
ROW_HEIGHT = 20
TYPE_AT_ONCE = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"


@pytest.fixture(scope="module")
def server(serve_shared):
    quoted = MARKUP.replace('"', '\\"')
    odd = f'location ~ "^/odd|{quoted}" {{ workload on; }}'
    return serve_shared("nginx", server=odd, http="profiler_label search $uri;")


@pytest.fixture(scope="module")
def capture(server):
    with Capture(server) as capture:
        server.work(burn=300)
        server.work("/odd", hostile=100)
    return capture


def url_of(server, capture, query):
    return server.url(f"/profiler/profiles/{capture.id}?{query}")


def matched(browser):
    return float(re.search(r"([\d.]+)%", browser.text("#matched"))[1]) / 100


def burn_share(capture):
    return approx(capture.stacks().share("workload_burn"), abs=0.001)


def test_svg_zooms_and_searches(browser, server, capture):
    browser.visit(url_of(server, capture, "format=svg&group=location"))
    assert any(MARKUP in title for title in browser.texts("#frames title"))
    burn = browser.find_element(
        By.XPATH, "//*[local-name()='g'][starts-with(*[1], 'workload_burn\n')]/*[2]"
    )
    whole = browser.one("#frames rect").rect["width"]
    assert burn.rect["width"] < 0.9 * whole
    burn.click()
    assert burn.rect["width"] == approx(whole, abs=1)
    assert browser.text("#details").startswith("workload_burn: ")
    browser.press("/", "WORKLOAD_BURN ")
    assert matched(browser) == burn_share(capture)
    browser.press(Keys.ESCAPE)
    assert burn.rect["width"] < 0.9 * whole
    assert browser.text("#matched") == ""


def test_viewer_works_from_a_file(browser, server, capture, tmp_path):
    page = tmp_path / "profile.html"
    page.write_bytes(server.profiler(f"profiles/{capture.id}", format="html").body)
    browser.visit(page.as_uri())
    browser.press("/", " =workload_burn ")
    assert matched(browser) == burn_share(capture)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_viewer_counts_nested_matches_once(browser, server, capture):
    browser.visit(url_of(server, capture, "format=html#search=ngx_"))
    assert 0.9 < matched(browser) <= 1


def test_viewer_filters_by_location_and_worker(browser, server, capture):
    browser.visit(url_of(server, capture, "format=html#search=workload_burn"))
    locations = Select(browser.one("#location"))
    next(option for option in locations.options if MARKUP in option.text).click()
    assert matched(browser) == 0
    locations.select_by_index(1)
    assert matched(browser) > 0.9
    locations.select_by_index(0)
    Select(browser.one("#pid")).select_by_index(1)
    busiest = max(capture.json()["workers"], key=lambda worker: worker["total"])
    assert f"pid={busiest['pid']}" in browser.current_url


def test_viewer_groups_and_filters_by_a_label_named_like_its_state(browser, server, capture):
    browser.visit(url_of(server, capture, "format=html#search=search%3D/odd"))
    assert matched(browser) == 0
    Select(browser.one("#group")).select_by_value("search")
    odd = capture.json(label="search:/odd")["total"]
    assert matched(browser) == approx(odd / capture.json()["total"], abs=0.001)

    values = Select(browser.one("#label-search"))
    next(option for option in values.options if option.text.endswith("% · /odd")).click()
    browser.visit(browser.current_url)
    assert "label.search=%2Fodd" in browser.current_url and matched(browser) == 1
    assert Select(browser.one("#label-search")).first_selected_option.text.endswith("/odd")
    assert "/work" not in browser.text("#location")


def test_viewer_table_sorts(browser, server, capture):
    browser.visit(url_of(server, capture, "format=html"))
    document = capture.json()
    top = max(each["self"] for each in document["functions"]) / document["total"]
    assert float(browser.texts("#rows td")[1].rstrip("%")) == approx(100 * top, abs=0.1)
    browser.one("#by-function button").click()
    assert browser.texts("#rows button") == sorted(each["name"] for each in document["functions"])
    browser.one("#rows button").click()
    assert matched(browser) > 0


def test_viewer_link_restores_what_mouse_and_keys_chose(browser, server, capture):
    browser.visit(url_of(server, capture, "format=html&group=location"))
    browser.press(Keys.DOWN)
    assert browser.text("#details").startswith("location=/work")
    graph = browser.one("#graph").rect
    browser.click_at(graph["x"] + graph["width"] - 5, graph["y"] + 1.5 * ROW_HEIGHT)
    assert MARKUP in browser.text("#details")
    browser.back()
    browser.wait_for_text("#details", "all · 100.0%")

    browser.press("i", "d", Keys.DOWN, Keys.DOWN, Keys.ENTER, "/", "burn", Keys.ENTER, "l")
    chosen = browser.text("#details, #matched")
    assert "burn" in browser.text("#details")
    browser.visit(browser.one("#link-text").get_property("value"))
    assert browser.text("#details, #matched") == chosen
    assert browser.one("html").get_attribute("data-theme") == "dark"
    browser.refresh()
    assert browser.text("#details, #matched") == chosen
    browser.press(Keys.BACKSPACE)
    assert browser.text("#details").startswith("location=/work")


@pytest.mark.parametrize("form, selector", [("svg", ".note"), ("html", "#notes")])
def test_empty_profile_says_why(browser, server, capture, form, selector):
    browser.visit(url_of(server, capture, f"format={form}&focus=no_such_function"))
    assert "no_such_function" in browser.text(selector)
    assert browser.one(".empty, #empty").is_displayed()


def test_viewer_opens_by_location_with_the_trunk_folded(browser, server, capture):
    def descend():
        browser.press(Keys.DOWN)
        return browser.text("#details").split(" · ")[0]

    stack = max(capture.stacks().items(), key=lambda each: each[1])[0]
    browser.visit(url_of(server, capture, "format=html"))
    assert descend() == "location=/work"
    folded = int(re.fullmatch(rf"{re.escape(stack[0])} … (\d+) frames", descend())[1])
    assert "main" in stack[:folded]
    assert [descend() for _ in stack[folded:]] == list(stack[folded:])

    browser.visit(url_of(server, capture, "format=html#search==main"))
    assert matched(browser) == approx(capture.stacks().share("main"), abs=0.001)
    browser.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert [descend() for _ in stack] == list(stack)


@pytest.fixture(scope="module")
def later(server, capture):
    """Each of the two workers serves one location."""
    first, second = server.worker_pids()
    with server.connect_to(first) as one, server.connect_to(second) as other:
        with Capture(server) as later:
            one.work(burn=100, steps=15_000_000)
            other.work("/odd", hidden=300)
    return later


def test_menus_follow_the_other_filters(browser, server, later):
    first, second = server.worker_pids()
    browser.visit(url_of(server, later, f"format=html#pid={first}"))
    own = later.json(pid=first)
    share, name = browser.texts("#location option")[1].split("% · ")
    assert name == "/work" and MARKUP not in browser.text("#location")
    assert float(share) == approx(100 * own["locations"][0]["total"] / own["total"], abs=0.1)

    browser.visit(url_of(server, later, "format=html"))
    Select(browser.one("#location")).select_by_index(1)
    assert browser.texts("#pid option")[1:] == [f"100.0% · pid {second}"]
    browser.execute_script("arguments[0].focus()", browser.one("#location"))
    browser.press("i", "/", "x")
    assert "invert=1" in browser.current_url and "search=x" in browser.current_url


def test_a_difference_shows_changes(browser, server, capture, later):
    query = f"base={later.id}&ignore=workload_burn&format="
    browser.visit(url_of(server, capture, query + "svg"))
    browser.press("/", "=workload_hidden")
    change = browser.text("#matched")
    assert re.match(r"Matched: ([\d.]+ m?s) → 0 \(-\1", change)
    browser.visit(url_of(server, capture, query + "html#search==workload_hidden"))
    assert browser.text("#matched").startswith(change)

    browser.visit(url_of(server, capture, f"base={later.id}&ignore=hostile&format=html"))
    rows = capture.json(base=later.id, ignore="hostile")["locations"]
    changed = [row["location"] for row in rows if row["total"] != row["base_total"]]
    options = browser.texts("#location option")[1:]
    assert options[0].endswith(changed[0]) and options[1].endswith(changed[1])
    assert next(each for each in options if MARKUP in each).startswith("-")


def test_a_difference_shows_its_margins(browser, server, capture, later):
    """workload_hidden ran only in the base, as did a few samples' worth of workload_steps.

    The base is scaled to the same duration, so the machine's pace decides what is within chance.
    """
    rows = {row["name"]: row for row in capture.json(base=later.id)["functions"]}
    assert not rows["workload_hidden"]["within_chance"]
    known = ("main", "workload_steps", "workload_burn")
    by_chance = next(name for name in known if name in rows and rows[name]["within_chance"])
    for name in ("workload_hidden", by_chance):
        margin, is_chance = approx(rows[name]["margin"] / 1e6, rel=0.01), name == by_chance
        for page in ("svg", "html"):
            browser.visit(url_of(server, capture, f"base={later.id}&format={page}"))
            browser.press("/", f"={name}")
            shown = re.search(r"\+/- ([\d.]+) (m?s)(, within chance)?", browser.text("#matched"))
            assert float(shown[1]) * (1000 if shown[2] == "s" else 1) == margin
            assert bool(shown[3]) == is_chance
        browser.execute_script(TYPE_AT_ONCE, browser.one("#search"), name)
        cell = browser.texts("#rows td:last-child")[browser.texts("#rows button").index(name)]
        assert cell.endswith(f"{'?' * is_chance}+/- {shown[1]} {shown[2]}")
        assert ("?" in cell) == is_chance


def test_svg_of_a_deep_varied_profile(browser, server):
    with Capture(server, event="alloc", interval="64k") as deep:
        server.work(maze=150, churn=50_000_000)
    # Inverted, the maze's entrance lies below 200 frames that no two stacks share.
    browser.visit(url_of(server, deep, "format=svg&reverse=1"))
    assert len(browser.texts("#frames title")) == 8000
    stacks = deep.stacks()
    for name in ("workload_churn", "workload_maze"):
        browser.execute_script(TYPE_AT_ONCE, browser.one("input"), name)
        assert 0 < matched(browser) == approx(stacks.share(name), abs=0.001)
        assert ("not all drawn" in browser.text("#matched")) == (name == "workload_maze")
    browser.execute_script("scrollTo(0, 1e6)")
    assert browser.execute_script("return scrollY") > 100
    wait_for(lambda: all(map(browser.is_in_sight, ("input", "#matched", "#details"))), "the bar")


def test_viewer_on_a_phone(browser, server, capture):
    with browser.phone():
        browser.visit(url_of(server, capture, "format=html&group=server,location"))
        # It is the last in its row, where a stray sample may have put [none] before it.
        browser.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.RIGHT)
        assert MARKUP in browser.text("#details")
        browser.execute_script("arguments[0].append('x'.repeat(300))", browser.one("#details *"))
        assert browser.is_in_sight("#details .figures")
        assert browser.is_in_sight("#rows button", scroll=True)
        assert browser.one("#rows button").size["width"] > 200
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def record(browser, server, **workloads):
    """Starts and stops a capture with the console's buttons."""
    kept = len(browser.all("#history tr"))
    browser.one("#start:enabled").click()
    bar = browser.one("#running progress")
    server.work(**workloads)
    wait_for(lambda: bar.get_property("value") > 0, "progress")
    browser.one("#running .stop").click()
    wait_for(lambda: len(browser.all("#history tr")) == kept + 1, "a row in the history")


@pytest.mark.parametrize("host, slash", [("nginx", ""), ("event", "/")])
def test_console(browser, serve, tmp_path, host, slash):
    server = serve(host, mount="/a.b/~odd+one")
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    browser.visit(server.url(server.mount + slash))
    browser.wait_for_text("#events", "CPU")
    assert set(map(int, browser.texts("#workers td:first-child"))) == set(server.worker_pids())

    record(browser, server, burn=100)
    record(browser, server, hidden=100)
    Select(browser.one("#history select")).select_by_value("collapsed")
    browser.one("#history .download").click()
    wait_for(
        lambda: [
            f for f in tmp_path.glob("[!.]*") if f.suffix != ".crdownload" and f.stat().st_size
        ],
        "the download",
    )
    assert any("workload_hidden" in file.read_text() for file in tmp_path.iterdir())

    for box in browser.all("#history input"):
        box.click()
    browser.one("#compare").click()
    browser.follow_new_tab()
    browser.wait_for_text("h1", "difference")
    browser.press("/", "=workload_hidden")
    assert browser.text("#matched").startswith("Matched: 0 → ")

    browser.visit(server.url(server.mount + slash))
    delete = browser.one("#history .delete")
    delete.click()
    assert len(server.profiler("profiles").json()) == 2
    delete.click()
    wait_for(lambda: len(browser.all("#history tr")) == 1, "the row to go")
    browser.one("#history .open").click()
    browser.follow_new_tab()
    browser.wait_for_text("#rows", "workload_burn")


def test_console_shows_errors(browser, server):
    browser.visit(server.url(server.mount))
    browser.one("#start:enabled")
    browser.one("#hz").send_keys("<b>", Keys.ENTER)
    refusal = server.profiler("start", expect=400, hz="<b>").json()
    browser.wait_for_text("#error", refusal["message"] + refusal["hint"])
    assert all("Failed to load resource" in each for each in browser.complaints())


def test_viewer_hides_native_frames(browser, serve):
    page = "<?php function spin() { for ($i = 0; $i < 1e6; $i++) md5($i); } spin();"
    server = serve("prefork", php=True, workers=2, files={"htdocs/a.php": page})
    with Capture(server) as capture:
        server.get("/a.php")
        server.work(burn=100)
    scripts = capture.stacks(frames="script")
    browser.visit(url_of(server, capture, "format=html#search==[native code]"))
    assert "workload_burn" in browser.texts("#rows button")
    browser.one("#scripts").click()
    assert set(browser.texts("#rows button")) == scripts.names()
    assert "spin (htdocs/a.php:1)" in scripts.names()
    assert matched(browser) == approx(scripts.share("[native code]"), abs=0.001)
