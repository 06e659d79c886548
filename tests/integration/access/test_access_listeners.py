"""Access rules that need a listener, a peer or a directory of their own."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.contract import complaint
from harness.features import has_http3
from harness.server import ROOT

# These addresses exist only in the network namespace that the server is started in.
REMOTE, REMOTE_6 = "192.0.2.1", "2001:db8::1"
HAS_IPV6 = Path("/proc/net/if_inet6").exists()
NETWORK = f"ip link set lo up && ip address add {REMOTE} dev lo"
NETWORK += f" && ip address add {REMOTE_6} dev lo nodad" * HAS_IPV6
ISOLATED = ["unshare", "--net", "sh", "-c", f'{NETWORK} && exec "$@"', "sh"]

REALIP = {
    "nginx": "set_real_ip_from 0.0.0.0/0; real_ip_header X-Client;\n"
    "location /any { profiler on; profiler_access any; }",
    "httpd": f"RemoteIPHeader X-Client\nRemoteIPInternalProxy {REMOTE}\n"
    "<Location /any>\nProfiler On\nProfilerAccess any\n</Location>",
}
DUAL_STACK = {
    "nginx": "server { listen [::]:@SPARE_PORT@ ipv6only=off; location /profiler { profiler on; }}",
    "httpd": "Listen [::]:@SPARE_PORT@\n<Location /profiler>\nProfiler On\n</Location>",
}
PROXY_PROTOCOL = {
    "nginx": "server { listen 127.0.0.1:@SPARE_PORT@ proxy_protocol;\n"
    "location /profiler { profiler on; } }",
    "httpd": "Listen 127.0.0.1:@SPARE_PORT@\n<VirtualHost 127.0.0.1:@SPARE_PORT@>\n"
    "RemoteIPProxyProtocol On\n<Location /profiler>\nProfiler On\n</Location>\n</VirtualHost>",
}


def require_namespace():
    if os.geteuid() != 0 or subprocess.run([*ISOLATED, "true"]).returncode != 0:
        pytest.skip("needs root, and permission to make a network namespace")


@pytest.fixture(scope="module")
def isolated(kind, serve_shared):
    require_namespace()
    return serve_shared(
        kind,
        wrapper=ISOLATED,
        server=REALIP,
        http=DUAL_STACK if HAS_IPV6 else "",
        modules={"httpd": ["remoteip"]},
        workers=1,
    )


def curl(server, source, url, *options):
    """The status and body of a request made inside the server's namespace."""
    command = ["nsenter", "--net", f"--target={server.process.pid}", "curl", "-qsSg", "--noproxy"]
    command += ["*", "--interface", source, "--write-out", "%{http_code}", *options, url]
    output = subprocess.check_output(command, text=True, timeout=60)
    return int(output[-3:]), output[:-3]


def test_a_remote_peer_is_refused_without_advice(isolated):
    assert curl(isolated, "127.0.0.1", isolated.url("/profiler/status"))[0] == 200
    assert curl(isolated, REMOTE, isolated.url("/any/status"))[0] == 200
    status, body = curl(isolated, REMOTE, isolated.url("/profiler/status"))
    assert status == 403 and "access any" not in body.lower()


def test_a_remote_peer_is_refused_even_if_realip_says_loopback(isolated):
    url = isolated.url("/profiler/status")
    assert curl(isolated, REMOTE, url, "--header", "X-Client: 127.0.0.1")[0] == 403


@pytest.mark.skipif(not HAS_IPV6, reason="this kernel has no IPv6")
def test_ipv6_and_mapped_ipv4(isolated):
    for source, host, status in (
        ("::1", "[::1]", 200),
        (REMOTE_6, "[::1]", 403),
        ("127.0.0.1", "127.0.0.1", 200),
        (REMOTE, "127.0.0.1", 403),
    ):
        url = f"http://{host}:{isolated.spare_port}/profiler/status"
        assert curl(isolated, source, url)[0] == status, source


@pytest.mark.skipif(not has_http3(), reason="this nginx has no HTTP/3")
def test_http_3_is_local_only_from_loopback(serve):
    require_namespace()
    server = serve("nginx", wrapper=ISOLATED, tls=True, server="listen @TLS_PORT@ quic;", workers=1)
    command = ["nsenter", "--net", f"--target={server.process.pid}", "gtlsclient"]
    command += ["--no-quic-dump", "--no-http-dump", "--exit-on-all-streams-close"]
    for address, status in (("127.0.0.1", 200), (REMOTE, 403)):
        target = [address, str(server.tls_port), "https://localhost/profiler/status"]
        log = subprocess.check_output([*command, *target], stderr=subprocess.STDOUT, timeout=60)
        assert f"[:status: {status}]".encode() in log


def test_the_proxy_protocol_is_refused(kind, serve):
    server = serve(kind, http=PROXY_PROTOCOL, modules={"httpd": ["remoteip"]}, workers=1)
    request = b"PROXY TCP4 127.0.0.1 127.0.0.1 1000 80\r\n"
    request += b"GET /profiler/status HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with server.connect(port=server.spare_port) as connection:
        assert "PROXY" in complaint(connection.exchange(request), 403)


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_http_2_hides_no_relay(kind, serve):
    relayed = {
        "nginx": "server { listen 127.0.0.1:@SPARE_PORT@ proxy_protocol http2;\n"
        "location /profiler { profiler on; } }",
        "httpd": PROXY_PROTOCOL["httpd"] + "\nProtocols h2c",
    }
    realip = {"httpd": "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.1"}
    server = serve(kind, http2=True, http=relayed, server=realip, modules={"httpd": ["remoteip"]})
    for url, *options in (
        (server.url(port=server.spare_port), "--haproxy-protocol", "--http2-prior-knowledge"),
        (server.url(tls=True), "--header", "X-Forwarded-For: 127.0.0.1"),
    ):
        command = ["curl", "-qsSk", "--noproxy", "*", *options, f"{url}/profiler/status"]
        command += ["--write-out", "%{http_version} %{http_code}"]
        output = subprocess.check_output(command, text=True, timeout=60)
        assert output.endswith("2 403") and "forwarded" in output, options


def test_a_forwarded_header_that_realip_consumed_still_counts(kind, serve):
    realip = {
        "nginx": "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;",
        "httpd": "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.1",
    }
    server = serve(kind, server=realip, modules={"httpd": ["remoteip"]}, workers=1)
    complaint(server.get("/profiler/status", {"X-Forwarded-For": "127.0.0.1"}), 403)


def test_tls_and_http_2_follow_the_same_rules(kind, serve):
    server = serve(kind, http2=True, workers=1)
    url = server.url("/profiler/profile?seconds=0.01", tls=True)
    command = ["curl", "-qsk", "--noproxy", "*", "-o", os.devnull, url]
    command += ["--write-out", "%{http_version} %{http_code}"]
    version = "1.1" if kind == "prefork" else "2"  # mod_http2 declines prefork
    for header, status in (("X-Other: 1", 200), ("Host: example.test", 403), ("Via: 2 a", 403)):
        output = subprocess.check_output([*command, "--header", header], text=True, timeout=60)
        assert output == f"{version} {status}", header


def first_example(kind):
    if kind == "nginx":
        return re.search(r"(?m)^    (.*profiler on;.*)", (ROOT / "README.md").read_text())[1]
    return (ROOT / "examples/httpd.conf").read_text()


@pytest.mark.parametrize("kind", ["nginx", "event"])
@pytest.mark.parametrize("front", ["nginx", "event"])
def test_the_readmes_example_is_safe_behind_a_bare_proxy(front, kind, serve):
    example = re.sub(r":606[01]\b", ":@SPARE_PORT@", first_example(kind))
    site = serve(kind, mount="/exposed", http=example, workers=1)
    bare = {"nginx": "proxy_http_version 1.1;", "httpd": "ProxyAddHeaders Off"}
    proxy = serve(front, proxy=site.url(), server=bare, load_profiler=False, workers=1)

    assert site.request("GET", "/profiler/status", port=site.spare_port).status == 200
    assert proxy.get("/proxy/profiler/status").status == 404
    # What docs/security.md warns of: a location on the port that the proxy uses.
    assert proxy.get("/proxy/exposed/status").status == 200


def test_a_unix_socket_takes_any_host_but_no_forwarded_request(serve):
    server = serve("nginx", unix_socket=True)
    with server.connect(unix=True) as connection:
        assert connection.get("/profiler/status", {"Host": "example.test"}).status == 200
        complaint(connection.get("/profiler/status", {"X-Forwarded-For": REMOTE}), 403)


def test_htaccess_and_sethandler_cannot_turn_it_on(httpd_kind, serve):
    handlers = ("profiler", "profiler-handler", "profiler_module")
    files = {f"htdocs/{name}/.htaccess": f"SetHandler {name}\n" for name in handlers}
    files["htdocs/on/.htaccess"] = "Profiler On\n"
    files["htdocs/mounted/.htaccess"] = "ProfilerAccess any\n"
    files |= {name.replace(".htaccess", "status"): "a file" for name in files}
    overrides = "<Directory @DIR@/htdocs>\nAllowOverride All\n</Directory>"
    server = serve(httpd_kind, mount="/mounted", server=overrides, files=files, workers=1)
    server.expect_log(r"\.htaccess: Profiler\w* not allowed here")

    for name in handlers:
        assert server.get(f"/{name}/status").text == "a file"
    assert server.get("/on/status").status == 500
    assert server.get("/mounted/status", {"Via": "1.1 proxy"}).status in (403, 500)
