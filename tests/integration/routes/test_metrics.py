"""/metrics, as promtool and a real Prometheus read it."""

import json
import subprocess
import urllib.parse
import urllib.request

import pytest
from harness import cpu_ns, wait_for
from pytest import approx

pytestmark = pytest.mark.xdist_group("metrics")

HOSTILE = b'/a"\\\xff'
LOOKALIKE = b'/a"\\\\xff'  # what HOSTILE becomes as text


@pytest.fixture(scope="module")
def servers(serve_shared):
    started = {
        kind: serve_shared(
            kind,
            http={
                "nginx": "profiler_continuous cpu;",
                "httpd": "ProfilerContinuous cpu\nProfilerMemory 512m",
            },
            server={
                "nginx": 'location "/a\\"\\\\\udcff" { workload on; }'
                r' location "/a\"\\\\xff" { workload on; }'
            },
        )
        for kind in ("nginx", "event")
    }
    for server in started.values():
        server.work(burn=1000)
        server.profiler("top", seconds=0.1)
    for path in (HOSTILE, LOOKALIKE):
        started["nginx"].work(urllib.parse.quote(path), burn=1)
    return started


def metrics(server):
    lines = server.profiler("metrics").text.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("profiler_"): float(value) for name, value in pairs}


@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_the_figures_are_right(servers, kind):
    server = servers[kind]
    work = '{server="example.test",location="/work"}'

    def is_counted():
        found = metrics(server)
        seconds = found.get("location_cpu_seconds_total" + work, 0)
        return seconds > 0.7 and found.get("location_requests_total" + work)

    wait_for(is_counted, "the burn's steps to end")
    before = {pid: cpu_ns(pid) / 1e9 for pid in server.worker_pids()}
    found = metrics(server)
    assert found["location_cpu_seconds_total" + work] < 1.3
    assert found["location_requests_total" + work] == 1
    assert found["workers"] == 2
    for pid in server.worker_pids():
        cpu = found[f'worker_cpu_seconds_total{{pid="{pid}"}}']
        assert before[pid] - 0.05 < cpu < cpu_ns(pid) / 1e9 + 0.05
        assert 1e6 < found[f'worker_resident_memory_bytes{{pid="{pid}"}}'] < 1e9
    assert (found['captures_total{event="cpu"}'], found["captures_kept"]) == (1, 1)
    assert found["lost_samples_total"] == 0
    assert found["cpu_samples_total"] >= 10
    assert found["cpu_sampling_seconds_total"] > 0 and found["render_cpu_seconds_total"] > 0

    body = server.profiler("metrics").body
    checked = subprocess.run(["promtool", "check", "metrics"], input=body, capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_lost_samples_are_counted_and_outlive_their_capture(serve):
    server = serve("nginx", http="profiler_memory 1m;", workers=1)
    started = server.profiler("start", event="alloc", interval="1m").json()
    server.work(maze=500)
    profile = server.profiler("stop", format="json").json()
    lost = metrics(server)["lost_samples_total"]
    assert 0 < lost == approx(profile["lost_total"] / 2**20, rel=0.2)
    assert server.request("DELETE", f"/profiler/profiles/{started['id']}").status < 300
    assert metrics(server)["lost_samples_total"] == lost


def test_prometheus_scrapes_it(servers, tmp_path):
    targets = [f"127.0.0.1:{server.port}" for server in servers.values()]
    job = {
        "job_name": "profiler",
        "scrape_interval": "1s",
        "metrics_path": "/profiler/metrics",
        "static_configs": [{"targets": targets}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{servers['nginx'].spare_port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}"
        try:
            return [each["metric"] for each in json.load(direct.open(url))["data"]["result"]]
        except OSError:
            return []

    command = [
        "prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", *command], stderr=subprocess.DEVNULL
    ) as child:
        try:
            wait_for(lambda: len(query("profiler_workers == 2")) == 2, "both servers to be scraped")
            wait_for(
                lambda: '/a"\\\\xff'
                in {each["location"] for each in query("profiler_location_requests_total == 2")},
                "the odd locations, as one series of text",
            )
        finally:
            child.kill()
