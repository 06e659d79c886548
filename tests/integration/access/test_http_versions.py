"""What the adapters read from a request is the same in HTTP/1.1, HTTP/2 and HTTP/3."""

import json
import re
import signal
import subprocess

import pytest
from harness import make_server, wait_for
from harness.contract import emptied, running
from harness.features import has_http3
from harness.processes import INTERRUPTIBLE

QUIC = "listen 127.0.0.1:@TLS_PORT@ quic;"


class Client:
    """Asks 127.0.0.1 in one version of HTTP, under any host name."""

    def __init__(self, server, version):
        self.server = server
        self.version = version
        self.authority = f"localhost:{server.tls_port}"

    def command(self, route, authority=None, body=None):
        url = f"https://{authority or self.authority}/profiler/{route}"
        port = str(self.server.tls_port)
        upload = body is not None and self.server.write("upload", body)
        if self.version == "3":
            command = ["gtlsclient", "--no-quic-dump", "--no-http-dump"]
            command += ["--exit-on-all-streams-close", f"--download={self.server.directory}"]
            command += ["--http-method=POST", f"--data={upload}"] if upload else []
            return [*command, "127.0.0.1", port, url]
        command = ["curl", "-qsSk", "--noproxy", "*", f"--http{self.version}"]
        command += ["--connect-to", f"::127.0.0.1:{port}"]
        command += ["--write-out", "%{http_version} [:status: %{http_code}]"]
        command += ["--data-binary", f"@{upload}"] if upload else []
        return [*command, "--output", self._download(route), url]

    def _download(self, route):
        return self.server.directory / route.split("/")[-1]

    def ask(self, route, **request):
        """The status and the body."""
        command = self.command(route, **request)
        log = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=60)
        assert self.version == "3" or log.startswith(f"{self.version} "), log
        return int(re.search(r"\[:status: (\d+)]", log)[1]), self._download(route).read_text()


@pytest.fixture(
    scope="module",
    params=["nginx-1.1", "nginx-2", "nginx-3", "event-1.1", "event-2", "worker-2"],
)
def client(request):
    kind, version = request.param.split("-")
    if version == "3" and not has_http3():
        pytest.skip("this nginx has no HTTP/3")
    with make_server(kind, http2=True, workers=1, server=QUIC * (version == "3")) as server:
        yield Client(server, version)


def test_printed_urls_have_the_scheme_and_the_port(client):
    status, text = client.ask("nonsense")
    assert status == 404 and f"https://{client.authority}/profiler/help" in text


def test_only_a_local_host_name_is_served(client):
    assert client.ask("status")[0] == 200
    status, text = client.ask("status", authority="example.test:8443")
    assert status == 403 and "example.test:8443" in text


def test_a_request_waits_for_its_capture(client):
    status, text = client.ask("profile", body="seconds=0.05&format=json")
    assert status == 200 and json.loads(text)["event"] == "cpu"


def test_a_body_larger_than_the_buffers_arrives_whole(client):
    body = "0x1+" * 100_000 + "last"
    status, text = client.ask("pprof/symbol", body=body)
    assert status == 400 and "at byte 400000" in text


def test_a_client_that_leaves_ends_its_capture(client):
    server = emptied(client.server)
    command = [*INTERRUPTIBLE, *client.command("profile?seconds=50")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: running(server), "the capture to start", 10)
        finally:
            process.send_signal(signal.SIGINT)
        process.wait(timeout=20)
    wait_for(lambda: not running(server), "the capture to stop", 10)


def test_the_host_in_the_request_line_wins(kind, serve):
    server = serve(kind, workers=1)
    for target, header, status in (
        ("localhost:81", "example.test", 404),
        ("example.test:81", "localhost", 403),
    ):
        request = f"GET http://{target}/profiler/nonsense HTTP/1.1\r\nHost: {header}\r\n\r\n"
        with server.connect() as connection:
            response = connection.exchange(request.encode())
        assert response.status == status and target in response.text


def test_the_authority_and_the_path_may_be_far_apart_in_memory(serve):
    """jemalloc puts blocks of different sizes in different mappings."""
    server = serve("nginx", http2=True, environment={"LD_PRELOAD": "libjemalloc.so.2"})
    urls = [server.url(f"/profiler/status?x={'y' * size}", True) for size in range(1000, 4000, 500)]
    command = ["h2load", "-n1200", "-c200", *urls]
    output = subprocess.check_output(command, text=True, timeout=60)
    assert "0 2xx, 0 3xx, 1200 4xx" in output, output
