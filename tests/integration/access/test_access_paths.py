"""However a path is spelt, and however a request comes to it, the rules of its location hold."""

import pytest

from harness import each_of
from harness.contract import complaint, emptied, listed_ids

REMOTE = "192.0.2.1"  # a documentation address, which is only ever text in a header
FORWARDED = {"Via": "1.1 proxy"}

NGINX = """
location /open { profiler on; profiler_access any; }
location /closed { profiler on; profiler_access any; deny all; }
location /open/inner { profiler on; }
location /missing { error_page 404 = /profiler/start; }
location /sent { error_page 404 = /closed/start; }
"""
NGINX_RELAYED = f"""server {{
    listen 127.0.0.1:@SPARE_PORT@ proxy_protocol;
    set_real_ip_from 127.0.0.1;
    real_ip_header proxy_protocol;
    location /listed {{ profiler on; profiler_access any; allow {REMOTE}; deny all; }}
}}"""
HTTPD = """
<Location /open>\nProfiler On\nProfilerAccess any\n</Location>
<Location /closed>\nProfiler On\nProfilerAccess any\nRequire all denied\n</Location>
<Location /open/inner>\nProfiler On\nProfilerAccess local\n</Location>
<Directory @DIR@/htdocs>\nAllowOverride All\n</Directory>
"""
HTTPD_RELAYED = f"""Listen 127.0.0.1:@SPARE_PORT@
<VirtualHost 127.0.0.1:@SPARE_PORT@>
RemoteIPProxyProtocol On
<Location /listed>\nProfiler On\nProfilerAccess any\nRequire ip {REMOTE}\n</Location>
</VirtualHost>"""
HTACCESS = {
    "htdocs/missing/.htaccess": "ErrorDocument 404 /profiler/start\n",
    "htdocs/sent/.htaccess": "Require all granted\nRewriteEngine On\nRewriteRule . /closed/start\n",
    "htdocs/closed/.htaccess": "Require all granted\n",
}

kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(
        kind,
        server={"nginx": NGINX, "httpd": HTTPD},
        http={"nginx": NGINX_RELAYED, "httpd": HTTPD_RELAYED},
        modules={"httpd": ["remoteip", "rewrite"]},
        files=HTACCESS,
        workers=1,
    )


def spellings(mount):
    """Paths that both servers take for MOUNT/start."""
    encoded = "/" + "".join(f"%{ord(each):02x}" if each != "/" else each for each in mount[1:])
    return [
        f"{encoded}/start",
        f"{mount}/%73tart",
        f"/{mount}//start/",
        f"/.{mount}/./start",
        f"/open/..{mount}/start",
        f"/open/%2e%2e{mount}/start",
        f"/open/.%2E{mount}/x/../start",
        f"http://localhost{mount}/start",
    ]


def oddities(mount):
    """Paths on which the servers differ."""
    return [
        f"{mount}%2fstart",
        f"/open/..%2f{mount[1:]}/start",
        f"/open/%252e%252e{mount}/start",
        f"/open/..;{mount}/start",
        f"/open/..\\{mount[1:]}/start",
        f"/open/start%00/../..{mount}/start",
        f"/open%00{mount}/start",
        f"{mount.upper()}/start",
        f"/../{mount[1:]}/start",
    ]


def get(server, path, headers=None):
    return server.get(path, {"Host": "localhost", **(headers or {})})


def test_every_spelling_reaches_the_route(server):
    for path in spellings("/profiler"):
        assert get(server, path).json()["event"] == "cpu", path


@pytest.mark.parametrize("mount", ["/profiler", "/closed", "/open/inner"])
def test_no_spelling_gets_round_a_refusal(server, mount):
    emptied(server)
    for path in spellings(mount):
        assert get(server, path, FORWARDED).status == 403, path
    for path in oddities(mount):
        assert get(server, path, FORWARDED).status in (400, 403, 404), path
    assert listed_ids(server) == []


def test_dots_lead_out_of_the_mount_point_and_to_no_file_through_it(server):
    assert server.get("/profiler/../index.html", FORWARDED).text == "hello\n"
    for path in ("profiles/..%2f..%2f..%2fserver.conf", "%252e%252e/server.conf", "index.html"):
        assert server.get(f"/profiler/{path}").status in (400, 404), path


def test_a_host_in_the_request_line_counts(server):
    """It chooses the virtual host, whatever the header says."""
    complaint(get(server, "http://example.test/profiler/status"), 403)


def test_an_internal_redirect_keeps_the_rules(server):
    """In httpd these come from .htaccess, which someone else may own."""
    emptied(server)
    assert server.get("/missing/page", FORWARDED).status in (403, 404)
    assert server.get("/sent/page").status == 403
    assert listed_ids(server) == []


def test_any_lets_the_address_from_the_proxy_protocol_decide(server):
    for client, status in ((REMOTE, 200), ("192.0.2.2", 403), ("127.0.0.1", 403)):
        request = f"PROXY TCP4 {client} 127.0.0.1 1000 80\r\n"
        request += "GET /listed/status HTTP/1.1\r\nHost: localhost\r\n\r\n"
        with server.connect(port=server.spare_port) as connection:
            assert connection.exchange(request.encode()).status == status, client
