"""/diagnose as an offline file and in the console, in Chromium."""

import os
import re

import pytest
from harness import wait_for, wrk
from harness.diagnosis import seconds_to_use
from harness.server import words
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

pytestmark = pytest.mark.xdist_group("browser")

ODD = "</script><b>&"
CONFIGURATION = f"""
location ~ "^/catalog/|{ODD}" {{ gzip on; gzip_types text/plain; gzip_comp_level 9; }}
location /held {{ workload on; }}
"""


@pytest.fixture(scope="module")
def server(serve_shared):
    server = serve_shared("nginx", server=CONFIGURATION, http="profiler_stall 200ms;")
    server.write("htdocs/catalog/words.txt", words(400_000))
    return server


def compressing(server):
    return wrk(server, "/catalog/words.txt", headers={"Accept-Encoding": "gzip"})


@pytest.fixture(scope="module")
def answer(server):
    """With gzip as a finding, after a stall."""

    def has_stalled():
        return "/held" in server.profiler("incidents").text

    server.work("/held", burn=500)
    wait_for(has_stalled, "the stall")
    with compressing(server):
        return server.profiler("diagnose", format="html", seconds=seconds_to_use(server, 0.6))


@pytest.fixture
def page(answer, tmp_path):
    path = tmp_path / "diagnosis.html"
    path.write_bytes(answer.body)
    return path


def click_in_gzips_finding(browser, text):
    finding = "//ol/li[starts-with(strong, 'gzip in')]"
    wait_for(lambda: browser.find_elements(By.XPATH, finding), "the finding")
    browser.find_element(By.XPATH, f"{finding}//*[.='{text}']").click()


def click_link(browser, text):
    browser.find_element(By.LINK_TEXT, text).click()


def matched(browser, search):
    browser.press("/", search, Keys.ENTER)
    return float(re.search(r"([\d.]+)%", browser.text("#matched"))[1])


def test_the_file_is_a_download_that_has_the_viewer_once(answer):
    assert answer.headers["Content-Disposition"].startswith('attachment; filename="diagnosis-')
    assert "sandbox" in answer.headers["Content-Security-Policy"]
    assert answer.text.count("class FlameGraph") == 1
    assert answer.text.count('<div id="profile-') >= 3  # CPU, latency and the stall
    assert ODD not in answer.text
    assert "gzip_comp_level" in re.search("(?s)<noscript>.*</noscript>", answer.text)[0]


def test_the_file_leads_from_a_finding_to_its_evidence(browser, server, page):
    browser.visit(page.as_uri())
    status = server.profiler("status").json()
    host = os.uname()
    assert browser.texts("#host dd") == [
        host.nodename,
        f"Linux {host.release} {host.machine}",
        status["server"],
        status["version"],
    ]
    assert ODD in browser.text("#findings strong") and not browser.all("b")

    click_in_gzips_finding(browser, "Table")
    assert "compression" in browser.text("details[open] pre")
    click_in_gzips_finding(browser, "Flame graph")
    browser.wait_for_text("#title", "CPU profile")
    assert ODD in Select(browser.one("#location")).first_selected_option.text
    share = matched(browser, "=deflate")
    assert share > 50
    browser.refresh()
    assert f"{share}%" in browser.text("#matched")

    click_link(browser, "Latency")
    browser.wait_for_text("#title", "Latency profile")
    browser.press("t")  # a viewer that had been left listening would toggle it back
    assert not browser.one("#functions").is_displayed()
    browser.back()
    browser.wait_for_text("#title", "CPU profile")
    assert f"{share}%" in browser.text("#matched")

    click_link(browser, "Findings")
    browser.find_element(By.XPATH, "//li[contains(., '/held')]/a[.='CPU profile']").click()
    browser.wait_for_text("#tabs [aria-current]", "Incident")
    assert matched(browser, "=workload_burn") > 50
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_file_saved_again_is_the_same_and_fits_a_phone(browser, page, tmp_path):
    def contents():
        return [browser.texts(each) for each in ("#tabs a", "#overview li", "dd", "summary")]

    def fits():
        return browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    browser.visit(page.as_uri())
    before = contents()
    click_link(browser, "CPU")
    browser.wait_for_text("#title", "CPU profile")
    saved = tmp_path / "saved.html"
    saved.write_text("<!doctype html>" + browser.page_source)
    with browser.phone():
        browser.visit(saved.as_uri())
        assert contents() == before and all(before)
        assert browser.is_in_sight("#findings strong") and not browser.one("#graph").is_displayed()
        click_in_gzips_finding(browser, "Table")
        assert fits()
        click_in_gzips_finding(browser, "Flame graph")
        browser.wait_for_text("#tabs [aria-current]", "CPU")
        assert fits() and browser.is_in_sight("#tabs") and matched(browser, "=deflate") > 50


def test_the_console_diagnoses_when_asked(browser, server, tmp_path):
    def captures_begun():
        return server.log().count("started: client=")

    before = captures_begun()
    browser.visit(server.url(server.mount))
    browser.wait_for_text("#connection", "Connected")
    assert browser.texts("h2")[0] == "Diagnose" and browser.is_in_sight("#diagnose-start")
    assert captures_begun() == before

    with compressing(server):
        option, seconds = browser.one("#diagnose-form :checked"), seconds_to_use(server, 0.6)
        browser.execute_script("arguments[0].value = arguments[1]", option, seconds)
        browser.double_click(browser.one("#diagnose-start"))
        download = browser.one("#diagnose-file")
    assert ODD in browser.text("#diagnose strong") and not browser.all("b")
    recorded = captures_begun()
    assert recorded > before

    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    download.click()
    (file,) = wait_for(lambda: list(tmp_path.glob("diagnosis-*.html")), "the download")
    findings = browser.texts("#diagnose strong")
    with browser.phone():
        assert browser.is_in_sight("#diagnose-file", scroll=True)
    click_in_gzips_finding(browser, "Flame graph")
    browser.follow_new_tab()
    browser.wait_for_text("#title", "CPU profile")
    assert matched(browser, "=deflate") > 50

    browser.visit(file.as_uri())
    assert browser.texts("#findings strong") == findings
    assert captures_begun() == recorded
