"""Requests that reach their handler by a detour are still charged to their own location."""

import pytest
from harness import Capture

SUBREQUESTS = """
location = /auth { return 204; }
location = /part { return 200 "part"; }
location /guarded { auth_request /auth; workload on; }
location /composed { access_by_lua_block { ngx.location.capture("/part") } workload on; }
"""

FRONT_CONTROLLER = """
<Directory @DIR@/htdocs>
    RewriteEngine On
    RewriteRule ^pretty$ /work [L]
    RewriteRule ^secret$ /denied [L]
</Directory>
<Location /denied>
    Require all denied
</Location>
<Location /moved>
    Redirect /elsewhere
</Location>
"""


@pytest.mark.parametrize("location", ["/guarded", "/composed"])
def test_a_parent_resumes_under_its_own_location(serve, location):
    server = serve("nginx", workers=1, lua=True, server=SUBREQUESTS)
    with Capture(server) as capture:
        server.work(location, burn=60)
    assert set(capture.by("location", focus="workload_burn")) == {location}


def test_a_per_directory_rewrite_is_one_request_of_its_target(serve):
    server = serve("event", workers=1, modules=["alias", "rewrite"], server=FRONT_CONTROLLER)
    with Capture(server) as capture, server.connect() as connection:
        connection.work("/pretty", burn=60)
        assert connection.get("/secret").status == 403
        assert connection.get("/moved").status == 302
        connection.profiler("status")  # by now the last one is logged
    counts = {each["location"]: each["requests"] for each in capture.json()["locations"]}
    del counts["/profiler"]
    counts = {name: count for name, count in counts.items() if count}
    assert counts == {"/work": 1, "/denied": 1, "/moved": 1}
    assert set(capture.by("location", focus="workload_burn")) == {"/work"}


def test_a_request_that_outlasts_a_capture_hides_none_in_the_next(serve):
    """The next has its address. The other worker gets all requests to the profiler."""
    unrouted = "server { listen 127.0.0.1:@PORT@; server_name unrouted.test; return 204; }"
    server = serve("nginx", server="location /now { return 204; }", http=unrouted)
    serving, asked = server.worker_pids()
    with server.connect_to(serving) as client, server.connect_to(asked) as operator:
        operator.worker_pids, operator.cpu_meter = server.worker_pids, server.cpu_meter
        with Capture(operator):
            for _ in range(20):
                client.get("/now")
            client.get("/now", {"Content-Length": "1"})  # it lasts until that byte comes
        client.socket.sendall(b"a")
        with Capture(operator) as capture:
            assert client.get("/", {"Host": "unrouted.test"}).status == 204
        counts = {each["server"]: each["requests"] for each in capture.json()["locations"]}
    assert counts["unrouted.test"] == 1
