"""The routes that describe the others, and what all routes have in common."""

import re
import shlex
import subprocess

import pytest

from harness.contract import BROWSER, complaint, content_type, emptied, listed_ids

METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}
CAPTURE_ROUTES = ["/top", "/profile", "/start", "/stop", "/status", "/profiles"]


def openapi_paths(server):
    return server.profiler("openapi.json").json()["paths"]


def allowed(response):
    return set(re.split(r",\s*", response.headers["Allow"]))


def test_the_mount_point_is_help(server):
    pages = [server.get(path) for path in ("/profiler", "/profiler/", "/profiler/help")]
    assert [(page.status, content_type(page)) for page in pages] == [(200, "text/plain")] * 3
    assert len({page.body for page in pages}) == 1


def test_a_browser_at_the_mount_point_gets_the_console(server):
    for path in ("/profiler", "/profiler/"):
        page = server.get(path, BROWSER)
        assert (page.status, content_type(page)) == (200, "text/html")
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert content_type(server.get("/profiler/help", BROWSER)) == "text/plain"


def help_entries(server):
    """Each route's paragraph, by its path."""
    paragraphs = server.profiler("help").text.split("\n\n")
    return {each.split()[0]: each for each in paragraphs if each.startswith("/")}


def test_help_describes_what_openapi_does(server):
    entries, paths = help_entries(server), openapi_paths(server)
    assert set(entries) == set(paths)
    for path, operations in paths.items():
        entry = entries[path]
        methods = set(re.findall(r"\w+", entry.splitlines()[0])) & METHODS
        assert methods == {name.upper() for name in operations} & METHODS
        for pattern in (r"Parameters: +\w", r"Returns: +\w+/\w+", r"curl .*http", r"Example: +\S"):
            assert re.search(pattern, entry), entry


def test_the_curl_lines_in_help_work(server):
    """The other routes need an allocator or a setting, and have tests of their own."""
    entries = help_entries(emptied(server))
    for path in ["/help", "/openapi.json", *CAPTURE_ROUTES, "/profiles/{id}"]:
        command = shlex.split(re.search(r"(?m)^ +curl .*", entries[path])[0])
        assert command[-1].startswith(server.url("/profiler/"))
        if path == "/top":
            command += ["--data", "seconds=0.1"]
        command += ["--silent", "--fail", "--noproxy", "*"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=60)


def test_openapi_is_complete(server):
    document = server.profiler("openapi.json").json()
    assert document["openapi"].startswith("3.")
    assert document["info"]["version"] == server.profiler("status").json()["version"]
    assert document["servers"][0]["url"].rstrip("/").endswith("/profiler")
    assert {*CAPTURE_ROUTES, "/help", "/openapi.json", "/profiles/{id}"} <= set(document["paths"])
    for path, operations in document["paths"].items():
        assert operations["get"]["summary"], path
        assert operations["get"]["responses"]["200"]["content"], path


def test_openapi_has_the_methods_that_the_router_allows(server):
    for path, operations in openapi_paths(server).items():
        response = server.request("PUT", "/profiler" + path.replace("{id}", "1"))
        assert "PUT" in complaint(response, 405), path
        assert allowed(response) & METHODS == {name.upper() for name in operations} & METHODS, path


def test_head_and_options_start_nothing(server):
    emptied(server)
    for path in openapi_paths(server):
        url = "/profiler" + path.replace("{id}", "latest")
        options = server.request("OPTIONS", url)
        assert options.status in (200, 204) and "GET" in allowed(options), path
        assert server.request("HEAD", url).status not in (400, 405, 500), path
        assert listed_ids(server) == [], path


def test_head_has_no_body_and_keeps_the_connection_usable(server):
    with server.connect() as connection:
        for route, status in (("help", 200), ("top", 200), ("nonsense", 404), ("status", 200)):
            assert connection.request("HEAD", f"/profiler/{route}").status == status
        assert connection.get("/index.html").text == "hello\n"


@pytest.mark.parametrize("route", ["tpo", "profile/cpu", "status/1", "profiles/1/2", "top.txt"])
def test_an_unknown_route_points_to_help(server, route):
    assert "/help" in complaint(server.profiler(route, expect=None), 404)


def test_an_error_shows_the_request_as_text(server):
    response = server.get("/profiler/%3Cscript%3E%ff%1b", BROWSER)
    assert "\x1b" not in complaint(response, 404)
    assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_errors_are_json_where_success_is(server):
    for route, form in (("start", "json"), ("status", "json"), ("top", ""), ("profile", "")):
        response = server.profiler(route, expect=None, nonsense=1)
        assert "nonsense" in complaint(response, 400)
        assert content_type(response) == ("application/json" if form else "text/plain"), route
    response = server.profiler("profile", expect=None, format="json", nonsense=1)
    assert content_type(response) == "application/json"
