"""The routes are found below any mount point, and nowhere else."""

import pytest

from harness.contract import complaint, emptied

MOUNTS = ["/slash/", "/a/b.c/d-e", "/Mixed", "/status", "/with space", "/outer", "/outer/inner"]

NGINX = "".join(f'location "{mount}" {{ profiler on; }}\n' for mount in MOUNTS)
NGINX += """
location ^~ /caret { profiler on; }
location /parent/ { location /parent/child { profiler on; } }
location /outer/off { profiler off; }
location /outer/if { profiler on; if ($http_x_test) { set $unused 1; } }
location /outer/limited { profiler on; limit_except GET { allow all; } }
location /old/ { rewrite ^/old/(.*) /outer/$1 last; }
"""
HTTPD = "".join(f'<Location "{mount}">\nProfiler On\n</Location>\n' for mount in MOUNTS)
HTTPD += """
<Location /outer/off>
Profiler Off
</Location>
<Location /outer/top>
Require all granted
</Location>
RewriteEngine On
RewriteRule ^/old/(.*) /outer/$1 [PT]
"""


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    return serve_shared(
        kind,
        server={"nginx": NGINX, "httpd": HTTPD},
        modules={"httpd": ["rewrite"]},
        files={"htdocs/outer/off/status": "a file"},
    )


def test_each_mount_point_serves_the_routes_and_names_itself(server):
    for mount in MOUNTS + server.pick(["/caret", "/parent/child"], []):
        path = mount.rstrip("/").replace(" ", "%20")
        assert server.get(f"{path}/status").json()["version"], mount
        assert f"{path}/top" in server.get(f"{path}/").text, mount


def test_mount_points_share_their_captures(server):
    started = emptied(server).get("/slash/start").json()
    assert server.get("/outer/inner/stop?format=json").json()["id"] == started["id"]


def test_off_gives_the_path_back_to_the_server(server):
    assert server.get("/outer/off/status").text == "a file"


def test_a_longer_name_is_not_below_the_mount_point(server):
    assert server.get("/profilerstatus").status == 404


def test_a_rewritten_path(server):
    assert server.get("/old/status").json()["version"]


def test_a_block_inside_the_location_does_not_move_the_mount_point(server):
    if server.host == "nginx":
        assert server.get("/outer/if/status", {"X-Test": "1"}).json()["version"]
        complaint(server.request("PUT", "/outer/limited/status"), 405)
    else:
        assert server.get("/outer/top?seconds=0.01").headers["X-Profiler-Id"]


def test_the_root_as_mount_point(kind, serve):
    server = serve(kind, mount="/", workers=1)
    assert server.get("/status").json()["version"]
    page = server.get("/").text
    assert "/top" in page and "//top" not in page


def test_a_rule_for_one_route_holds_for_its_other_spellings(kind, serve):
    server = serve(
        kind,
        location={"nginx": "location /profiler/start { deny all; }"},
        server={"httpd": "<Location /profiler/start>\nRequire all denied\n</Location>"},
    )
    for route in ("start", "Start", "START/", "/start"):
        server.profiler(route, expect=403)
    assert server.profiler("STATUS").json()["running"] == []


@pytest.mark.parametrize("padding", [0, 40000])
def test_a_body_that_nginx_has_already_read(serve, padding):
    server = serve("nginx", location="mirror /index.html;")
    body = "seconds=0.1&format=json" + "\n" * padding
    assert server.request("POST", "/profiler/profile", body=body).json()["duration_seconds"] == 0.1
