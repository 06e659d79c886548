"""Which server and location a piece of work is charged to, and how requests are counted."""

import pytest
from harness import Capture, Clients, h2load

NGINX_LOCATIONS = r"""
location /prefix/ { workload on; }
location = /exact { workload on; }
location ^~ /first/ { workload on; }
location ~ \.re$ { workload on; }
location ~* \.any$ { workload on; }
location /outer/ { location /outer/inner/ { workload on; } }
location /if { if ($arg_burn) { workload on; } }
location /try { try_files /missing @named; }
location @named { workload on; }
location /rewrite { rewrite ^ /second last; }
location /redirect { workload on; error_page 404 = /second?hidden=60; }
location /second { workload on; }
location /ssi/ { ssi on; }
"""

HTTPD_LOCATIONS = r"""
<Location /prefix/>
    Workload On
</Location>
<LocationMatch \.re$>
    Workload On
</LocationMatch>
<Location /outer/>
    Workload On
</Location>
<Location /outer/inner/>
</Location>
<Location /if>
    <If "-n %{QUERY_STRING}">
        Workload On
    </If>
</Location>
<Files handled>
    SetHandler special
    Workload On
</Files>
<Files unhandled>
    Workload On
</Files>
<Location /redirect>
    Workload On
    ErrorDocument 404 /second?hidden=60
</Location>
<Location /second>
    Workload On
</Location>
<Location /ssi/>
    Options +Includes
    SetOutputFilter INCLUDES
</Location>
"""

OTHER_SERVERS = {
    "nginx": """
        server {
            listen 127.0.0.1:@PORT@;
            server_name other.test alias.test *.wild.test;
            location /work { workload on; }
        }
        server { listen 127.0.0.1:@SPARE_PORT@; location /work { workload on; } }""",
    "httpd": """
        <VirtualHost 127.0.0.1:@PORT@>
            ServerName other.test
            ServerAlias alias.test *.wild.test
            <Location /work>
                Workload On
            </Location>
        </VirtualHost>""",
}

INCLUDE = '<!--#include virtual="/second?hidden=60" -->'

LABELS = {
    "nginx": {
        "/prefix/secret": "/prefix/",
        "/exact": "= /exact",
        "/first/a.re": "^~ /first/",
        "/prefix/a.re": r"~ \.re$",
        "/a.ANY": r"~* \.any$",
        "/outer/inner/a": "/outer/inner/",
        "/if": "/if",
        "/try": "@named",
        "/rewrite": "/second",
    },
    "httpd": {
        "/prefix/secret": "/prefix/",
        "/prefix/a.re": r"\.re$",
        "/outer/a": "/outer/",
        "/outer/inner/a": "/outer/inner/",
        "/if": "/if",
        "/handled": "handler:special",
        "/unhandled": "/",
    },
}


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    server = serve_shared(
        kind,
        server={"nginx": NGINX_LOCATIONS, "httpd": HTTPD_LOCATIONS},
        http=OTHER_SERVERS,
        modules={"httpd": ["include"]},
        gzip=True,
        tls=True,
        http2=kind != "prefork",
    )
    server.write("htdocs/ssi/long.shtml", INCLUDE + server.get("/text.txt").text * 100)
    return server


def locations_of(capture, function):
    return set(capture.by("location", focus=function))


def requests(capture):
    counts = {each["location"]: each["requests"] for each in capture.json()["locations"]}
    return {name: count for name, count in counts.items() if count and name != "/profiler"}


def test_the_location_is_the_configured_pattern(server):
    found = {}
    for path in LABELS[server.host]:
        with Capture(server) as capture:
            server.work(path, burn=50)
        found[path] = " and ".join(locations_of(capture, "workload_burn"))
        assert "secret" not in capture.get(format="json").text
    assert found == LABELS[server.host]


def test_an_internal_redirect_moves_on_to_its_location(server):
    with Capture(server) as capture:
        server.work("/redirect", burn=60, then_fail=1)
    assert locations_of(capture, "workload_burn") == {"/redirect"}
    assert locations_of(capture, "workload_hidden") == {"/second"}
    assert requests(capture) == {"/redirect": 1, "/second": 1}


def test_a_subrequest_has_its_own_location_and_the_parent_resumes(server):
    with Capture(server) as capture:
        response = server.get("/ssi/long.shtml", {"Accept-Encoding": "gzip"})
    assert response.headers["Content-Encoding"] == "gzip"
    assert locations_of(capture, "workload_hidden") == {"/second"}
    compressing = capture.stacks(group="location", focus="deflate")
    assert compressing.share("location=/ssi/") > 0.85
    assert requests(capture) == {"/ssi/": 1, "/second": 1}


def test_requests_are_counted_exactly(server):
    server.work("/prefix/before")
    with Capture(server) as capture:
        with (
            Clients(server, "/prefix/a") as kept_alive,
            Clients(server, "/if?burn=1", keep_alive=False, tls=True) as closing,
        ):
            h2load(server, "/outer/inner/", 3000, connections=2, http2=server.kind != "prefork")
    server.work("/prefix/after")
    expected = {"/prefix/": kept_alive.requests, "/if": closing.requests, "/outer/inner/": 3000}
    assert requests(capture) == expected


@pytest.mark.parametrize(
    "host, label",
    [("unknown.test", "example.test"), ("alias.test", "other.test"), ("a.wild.test", "other.test")],
)
def test_the_server_is_its_first_name_and_never_the_host_header(server, host, label):
    with Capture(server) as capture:
        assert server.get("/work?burn=50", {"Host": host}).status == 200
    assert capture.by("server", focus="workload_burn").keys() == {label}
    assert host not in capture.get(format="json").text


def test_a_server_with_no_name_is_its_listen_address(serve):
    server = serve("nginx", server_name=None)
    with Capture(server) as capture:
        assert server.get("/work?burn=50", {"Host": "unknown.test"}).status == 200
    assert capture.by("server", focus="workload_burn").keys() == {f"127.0.0.1:{server.port}"}


def test_http2_streams_are_sampled_and_labelled(server):
    """In httpd they run in mod_http2's own threads, which start on demand."""
    if server.kind == "prefork":
        pytest.skip("mod_http2 does not serve prefork")
    with Capture(server) as capture:
        h2load(server, "/prefix/?burn=50", 12, options=["-m4"])
    assert locations_of(capture, "workload_burn") == {"/prefix/"}
    assert capture.stacks().under("workload_burn") == pytest.approx(600e6, rel=0.2)
    assert requests(capture) == {"/prefix/": 12}
