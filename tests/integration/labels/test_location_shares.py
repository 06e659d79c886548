"""CPU by location, with a separate population of clients for each location."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Capture, check_pooled, h2load, wrk
from harness.server import words

LOCATIONS = {
    "nginx": "location /secure/ {} location /plain/ {} listen 127.0.0.1:@SPARE_PORT@ http2;",
    "httpd": "<Location /secure/>\n</Location>\n<Location /plain/>\n</Location>\n"
    "Protocols h2 h2c http/1.1",
}
# A request that is nothing but system calls really costs a fifth more beside other work than alone,
# so the plain one has something to compress.
FILES = {"htdocs/secure/a.txt": "hello\n", "htdocs/plain/a.txt": words(8192)}
SLICE_NS = 0.15e9
# Well under a child's threads: with none idle, the event MPM closes the other load's connections.
AT_ONCE = 16
READING = {"ngx_event_pipe", "proxy_run_scheme_handler"}


def secure(server, http2, requests):
    """A TLS connection for each request."""
    if http2:
        for done in range(0, requests, AT_ONCE):
            count = min(AT_ONCE, requests - done)
            h2load(server, "/secure/a.txt", count, connections=count)
    else:
        h2load(server, "/secure/a.txt", requests, 2, http2=False, options=["-HConnection: close"])


def plain(server, http2, requests):
    port = server.pick(server.spare_port, server.port) if http2 else server.port
    options = ["-HAccept-Encoding: gzip"]
    h2load(server, "/plain/a.txt", requests, 4, tls=False, http2=http2, port=port, options=options)


def cost(server, load, *arguments):
    meter = server.cpu_meter()
    load(server, *arguments)
    return meter.total()


# A round has about 80 samples, and a share deviates by 6.5 points. On a busy machine the mean is
# also up to 4 points from the twins'. The tolerance is 4 + 4 * 6.5 / sqrt(rounds), rounded up.
@pytest.mark.parametrize(
    "kind, protocol, rounds, points",
    [(kind, "http1", 16, 11) for kind in ("nginx", "prefork")]
    + [(kind, "http2", 9, 13) for kind in ("nginx", "event")],
)
def test_shares_match_the_cost_of_each_location_alone(kind, serve, protocol, rounds, points):
    """Twins serve one location each meanwhile, so that the machine's moods affect all alike."""
    http2 = protocol == "http2"
    settings = {"tls": True, "http2": http2, "gzip": True, "server": LOCATIONS, "files": FILES}
    server, *twins = (serve(kind, threads=64, **settings) for _ in range(3))
    counts = {}
    for twin, load, trial in zip(twins, (secure, plain), (40, 200)):
        for each in (server, twin):
            load(each, http2, trial)
        counts[load] = round(trial * SLICE_NS / cost(twin, load, http2, trial))

    def measure():
        with Capture(server) as capture, Capture(twins[0]), Capture(twins[1]):
            with ThreadPoolExecutor(4) as pool:
                together = [pool.submit(load, server, http2, n) for load, n in counts.items()]
                apart = {
                    f"{load.__name__} alone": pool.submit(cost, twin, load, http2, counts[load])
                    for twin, load in zip(twins, counts)
                }
        alone = {name: each.result() for name, each in apart.items()}
        for each in together:
            each.result()
        locations = capture.by("location").items()
        for location, function in (("/secure/", "deflate"), ("/plain/", "SSL_do_handshake")):
            assert capture.stacks(location=location).under(function) == 0
        return {
            **alone,
            **{name: stacks.sampled().total() for name, stacks in locations},
            "unsampled": capture.stacks().under("[unsampled]"),
        }

    def check(sums):
        total = sums["/secure/"] + sums["/plain/"] + sums["[none]"]
        expected = sums["secure alone"] / (sums["secure alone"] + sums["plain alone"])
        assert sums["/secure/"] / total == pytest.approx(expected, abs=points / 100)
        assert sums["/plain/"] / total == pytest.approx(1 - expected, abs=points / 100)
        assert sums["[none]"] / total < 0.05

    check_pooled(measure, check, rounds)


def test_reading_from_an_upstream_is_charged_to_the_request(kind, serve):
    """Between two reads the same worker serves another location, whose label must not stick."""
    backend = serve("nginx", load_profiler=False, workers=1, files={"htdocs/big": bytes(4 << 20)})
    server = serve(kind, proxy=backend.url(), workers=4 if kind == "prefork" else 1)

    def measure():
        with Capture(server) as capture:
            with wrk(server, "/proxy/big", 1), wrk(server, "/work?steps=500000", 1):
                capture.wait_for_cpu(1)
        stacks = capture.stacks(group="location")
        proxying = stacks.where(lambda stack: not READING.isdisjoint(stack))
        working = stacks.where(lambda stack: "workload_steps" in stack)
        assert working.share("location=/work") == 1
        return {"all": proxying.total(), "charged": proxying.under("location=/proxy/")}

    def check(sums):
        assert sums["all"] > 100e6
        assert sums["charged"] / sums["all"] > 0.95

    check_pooled(measure, check, rounds=1)
