"""Who may use the profiler. 192.0.2.1, a documentation address, stands for a remote client."""

import base64
import hashlib

import pytest

from harness.contract import capture, complaint, emptied, listed_ids

REMOTE = "192.0.2.1"
PROXY_HEADERS = {
    "Forwarded": f"for={REMOTE}",
    "X-Forwarded-For": REMOTE,
    "x-forwarded-for": "127.0.0.1",
    "X-Real-IP": REMOTE,
    "Via": "1.1 proxy",
    "VIA": "",
}
PASSWORDS = b"ops:{SHA}" + base64.b64encode(hashlib.sha1(b"secret").digest())

NGINX = """
set_real_ip_from 127.0.0.2;
real_ip_header X-Client;
auth_basic_user_file @DIR@/passwords;
location /any { profiler on; profiler_access any; }
location /any-listed { profiler on; profiler_access any; allow 127.0.0.3; deny all; }
location /local-listed { profiler on; allow 127.0.0.3; deny all; }
location /any-password { profiler on; profiler_access any; auth_basic profiler; }
location /local-password { profiler on; auth_basic profiler; }
location /local-either { profiler on; satisfy any; allow all; auth_basic profiler; }
location /page.shtml { ssi on; }
location /mirrored.txt { mirror /any/start; }
location /guarded.txt { auth_request /any/start; }
location /proxied/ { proxy_pass http://127.0.0.1:@PORT@/profiler/; }
"""
HTTPD_PASSWORD = "AuthType Basic\nAuthName profiler\nAuthUserFile @DIR@/passwords\nRequire user ops"
HTTPD_LOCATIONS = {
    "/any": "ProfilerAccess any",
    "/any-listed": "ProfilerAccess any\nRequire ip 127.0.0.3",
    "/local-listed": "Require ip 127.0.0.3",
    "/any-password": f"ProfilerAccess any\n{HTTPD_PASSWORD}",
    "/local-password": HTTPD_PASSWORD,
    "/local-either": f"{HTTPD_PASSWORD}\nRequire all granted",
}
HTTPD = "".join(
    f"<Location {path}>\nProfiler On\n{lines}\n</Location>\n"
    for path, lines in HTTPD_LOCATIONS.items()
)
HTTPD += """
RemoteIPHeader X-Client
RemoteIPInternalProxy 127.0.0.2
<Location /page.shtml>
Options +Includes
SetOutputFilter INCLUDES
</Location>
ProxyPass /proxied/ http://127.0.0.1:@PORT@/profiler/ disablereuse=on
"""
HTTPD_MODULES = "remoteip auth_basic authn_core authn_file authz_user include proxy proxy_http"


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(
        kind,
        server={"nginx": NGINX, "httpd": HTTPD},
        modules={"httpd": HTTPD_MODULES.split()},
        files={
            "passwords": PASSWORDS,
            "htdocs/page.shtml": 'before <!--#include virtual="/any/start" --> after',
            "htdocs/mirrored.txt": "a file",
            "htdocs/guarded.txt": "a file",
        },
    )


def login(password):
    return {"Authorization": "Basic " + base64.b64encode(b"ops:" + password).decode()}


def check_explained(server, response, rule):
    said = complaint(response, 403)
    assert rule.lower() in said.lower()
    assert server.pick("profiler_access any", "ProfilerAccess any").lower() in said.lower()


def test_loopback_is_served(server):
    assert server.request("GET", "/profiler/status", source="127.8.9.10").status == 200
    for host in ("localhost", "LocalHost:8080", "127.0.0.1", "127.1.2.3:80", "[::1]", "[::1]:80"):
        assert server.get("/profiler/status", {"Host": host}).status == 200, host


def test_another_host_is_refused(server):
    for host in (
        "example.test",
        "localhost.example.test",
        "127.0.0.1.example.test",
        "127.example.test",
        "notlocalhost",
        REMOTE,
        "0.0.0.0",
        "[2001:db8::1]",
    ):
        print(host)
        check_explained(server, server.get("/profiler/status", {"Host": host}), "Host")


def test_a_forwarded_request_is_refused(server):
    for name, value in PROXY_HEADERS.items():
        check_explained(server, server.get("/profiler/status", {name: value}), name)


def test_http_1_0_is_refused(server):
    with server.connect() as connection:
        response = connection.exchange(b"GET /profiler/status HTTP/1.0\r\nHost: localhost\r\n\r\n")
    check_explained(server, response, "HTTP/1.0")


def test_a_bare_proxy_in_front_does_not_expose_it(server, request):
    if server.host == "nginx" and server.version >= (1, 29, 7):
        reason = "proxy_pass speaks HTTP/1.1, and so looks like a local client"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    complaint(server.get("/proxied/status"), 403)


def test_the_client_address_after_realip_counts(server):
    for source, status in (("127.0.0.2", 403), ("127.0.0.1", 200)):  # only the first is believed
        response = server.request("GET", "/profiler/status", {"X-Client": REMOTE}, source=source)
        assert response.status == status


def test_a_refusal_does_nothing_and_tells_nothing(server):
    kept = capture(emptied(server))
    for method, route in (
        ("POST", "start"),
        ("GET", "top"),
        ("HEAD", "status"),
        ("OPTIONS", "status"),
        ("GET", ""),
        ("GET", "nonsense"),
        ("PUT", "status?nonsense=1"),
        ("DELETE", f"profiles/{kept}"),
    ):
        assert server.request(method, f"/profiler/{route}", {"Via": "1.1 proxy"}).status == 403
    assert listed_ids(server) == [kept]


def test_any_drops_the_local_rules(server):
    headers = {**PROXY_HEADERS, "Host": "example.test", "X-Client": REMOTE}
    assert server.request("GET", "/any/status", headers, source="127.0.0.2").status == 200
    with server.connect() as connection:
        assert connection.exchange(b"GET /any/status HTTP/1.0\r\n\r\n").status == 200


@pytest.mark.parametrize("mode", ["any", "local"])
def test_the_servers_own_rules_apply(server, mode):
    assert server.get(f"/{mode}-listed/status").status == 403
    assert server.request("GET", f"/{mode}-listed/status", source="127.0.0.3").status == 200
    assert server.get(f"/{mode}-password/status").status == 401
    assert server.get(f"/{mode}-password/status", login(b"wrong")).status == 401
    assert server.get(f"/{mode}-password/status", login(b"secret")).status == 200


def test_the_servers_own_rules_cannot_lift_local(server):
    assert server.get("/local-either/status").status == 200
    for mount in ("/local-either", "/local-password"):
        response = server.get(f"{mount}/status", {"Via": "1.1 proxy", **login(b"secret")})
        check_explained(server, response, "Via")


@pytest.mark.parametrize("mount", ["/profiler", "/any"])
def test_another_sites_page_is_refused(server, mount):
    for site in ("same-origin", "same-site", "none"):
        assert server.get(f"{mount}/status", {"Sec-Fetch-Site": site}).status == 200
    response = server.get(f"{mount}/status", {"Sec-Fetch-Site": "cross-site"})
    assert "cross-site" in complaint(response, 403)


LINK = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}


def test_a_link_on_another_site_only_opens_pages(server):
    kept = emptied(server).profiler("profile", seconds=0.01, format="json").json()["id"]
    page = f"/profiler/profiles/{kept}?format=html"
    assert server.get(page, LINK).status == 200
    for unlike_a_link in (
        {"Sec-Fetch-Mode": "no-cors"},
        {"Sec-Fetch-Dest": "iframe"},
        {"Sec-Purpose": "prefetch"},
        {"Host": "rebound.test"},
    ):
        assert server.get(page, LINK | unlike_a_link).status == 403
    for method in ("DELETE", "POST"):
        assert server.request(method, page, LINK).status == 403

    opened = {
        path
        for path in server.profiler("openapi.json").json()["paths"]
        for query in ("", "?format=html")
        if server.get(f"/profiler{path}{query}", LINK).status != 403
    }
    downloads = {f"/memory/download/{each}" for each in ("text", "graph")}
    assert opened == {"/", "/help", "/incidents", "/profiles/{id}", "/recent"} | downloads
    assert listed_ids(server) == [kept]


def test_a_subrequest_is_refused(server):
    emptied(server)
    page = server.get("/page.shtml").text
    assert page.startswith("before") and page.endswith("after") and "remaining" not in page
    if server.host == "nginx":
        assert server.get("/guarded.txt").status == 403
        with server.connect() as connection:
            assert connection.get("/mirrored.txt").text == "a file"
            connection.get("/index.html")  # answered only after the mirror has ended
    assert listed_ids(server) == []


def test_a_profile_holds_nothing_of_the_requests(server):
    emptied(server).profiler("start", hz=250)
    private = {"Host": "private.test", "Cookie": "private=1", "User-Agent": "private"}
    assert server.get("/work/private?burn=50", private).status == 200
    for form in ("collapsed", "json", "text", "html"):
        text = server.profiler("stop", format=form, group="server,location").text
        assert "burn" in text and "/private" not in text and "private.test" not in text
        assert "private=1" not in text
