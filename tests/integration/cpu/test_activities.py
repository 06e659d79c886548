"""Activities and a location's place, against real loads on the stock, stripped servers."""

import base64
import os
import re
import subprocess

import pytest

from harness import Capture, each_of, wrk
from harness.server import words

HEADERS = {
    "Authorization": "Basic " + base64.b64encode(b"u:pw").decode(),
    "Accept-Encoding": "gzip",
}
WAF = "SecRuleEngine On\n" + "".join(
    f'SecRule REQUEST_URI|REQUEST_HEADERS "@rx (a|b|.)+{i}z$" "id:{i + 1},phase:2,t:sha1,deny"\n'
    for i in range(500)
)
BACKTRACKS = '"^.*b.*(a|c).*z[0-9]$"'
LUA = "local n = 0 for i = 1, 50000 do n = n + #tostring(i) end"

NGINX = f"""
location /compression/ {{ gzip on; gzip_types text/plain; gzip_comp_level 9; }}
location /auth/ {{ auth_basic x; auth_basic_user_file @DIR@/passwords; }}
location /logging/ {{ {"".join(f"access_log @DIR@/{i}.log;" for i in range(200))} }}
location /waf/ {{ modsecurity on; modsecurity_rules_file @DIR@/waf.conf; }}
location /regex/ {{ {f"if ($args ~ {BACKTRACKS}) {{ return 500; }}" * 50} }}
location /script/ {{ content_by_lua_block {{ {LUA} }} }}
include @DIR@/site.conf;
"""
HTTPD = """
<Location /compression/>
SetOutputFilter DEFLATE
</Location>
<Location /auth/>
AuthType Basic
AuthName x
AuthUserFile @DIR@/passwords
Require valid-user
</Location>
<Location /waf/>
Include @DIR@/waf.conf
</Location>
<Directory @DIR@/htdocs/configuration>
AllowOverride All
</Directory>
<Directory @DIR@/htdocs/regex>
RewriteEngine On
</Directory>
<Location /logging/>
SetEnvIf Host . logged
</Location>
Include @DIR@/site.conf
"""
HTTPD += "".join(f"CustomLog @DIR@/{i}.log %h%r env=logged\n" for i in range(200))
HTTPD = HTTPD.replace(
    "RewriteEngine On\n",
    "RewriteEngine On\n"
    + f"RewriteCond %{{QUERY_STRING}} {BACKTRACKS}\nRewriteRule ^ - [F]\n" * 50,
)
SITE = {
    "nginx": "# a comment\n\nlocation /one/ { return 200; }\nlocation ~ ^/two { return 200; }\n",
    "httpd": '#\n\n<Location "/one/">\n</Location>\n<Location ~ ^/two>\n</Location>\n'
    "<Location /one/>\n</Location>\n",
}

# The activity that each path plants, and how to ask for it.
LOADS = {
    "compression": ("/compression/words.txt", {}),
    "auth": ("/auth/index.html", {}),
    "logging": ("/logging/index.html", {}),
    "waf": ("/waf/index.html", {}),
    "regex": ("/regex/index.html?" + "ab" * 30 + "zz", {}),
    "script": ("/script/a.lua", {}),
    "configuration": ("/configuration/index.html", {}),
    "tls-handshake": ("/index.html", {"tls": True, "keep_alive": False}),
}

kind = each_of("nginx", "event")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    hashed = subprocess.check_output("openssl passwd -6 pw".split(), text=True)
    files = {f"htdocs/{name}/index.html": "hello\n" for name in [*LOADS, "one", "two"]}
    files |= {
        "passwords": f"u:{hashed}",
        "waf.conf": WAF,
        "site.conf": SITE["nginx" if kind == "nginx" else "httpd"],
        "htdocs/large.bin": os.urandom(2 << 20),
        "htdocs/compression/words.txt": words(500_000),
        "htdocs/configuration/.htaccess": "RewriteRule ^/old/(.*)$ /new/$1\n" * 500,
        "htdocs/script/a.lua": f"function handle(r) {LUA} return apache2.OK end",
    }
    httpd = (
        "unique_id security2 auth_basic authn_file authn_core authz_user rewrite deflate setenvif"
    )
    modules = {"nginx": ["ngx_http_modsecurity_module"], "httpd": httpd.split()}
    lines = {"nginx": NGINX, "httpd": HTTPD}
    return serve_shared(kind, tls=True, lua=True, modules=modules, server=lines, files=files)


def record(server, path, seconds=0.4, **how):
    with Capture(server) as capture, wrk(server, path, connections=1, headers=HEADERS, **how):
        capture.wait_for_cpu(seconds)
    return capture


def names(activities):
    return [each["name"] for each in activities]


@pytest.mark.parametrize("activity", LOADS)
def test_a_planted_load_comes_first(server, activity):
    if (server.host, activity) == ("nginx", "configuration"):
        pytest.skip("nginx has no .htaccess")
    path, how = LOADS[activity]
    capture = record(server, path, **how)
    profile = capture.json()
    totals = {each["name"]: each["total"] for each in profile["activities"]}
    text = capture.get(format="text").text

    assert names(profile["activities"])[0] == activity, text
    assert list(totals.values()) == sorted(totals.values(), reverse=True)
    assert sum(totals.values()) == profile["total"]
    assert names(profile["locations"][0]["activities"])[0] == activity
    assert {name: stacks.total() for name, stacks in capture.by("activity").items()} == totals
    assert re.match(rf"Activities: {activity} \d+%", text.splitlines()[2])
    assert re.search(rf"PER REQ  LOCATION.*\n.*\n?.*  {activity} \d+%", text)
    assert not re.search(r" 0\.0% .*  (main|_start|start_thread|clone3?) ", text)


def test_bulk_tls_is_told_from_its_sockets_and_files(server):
    with server.connect(tls=True) as connection:
        connection.get("/index.html")
        with Capture(server) as capture:
            for _ in range(250):
                connection.get("/large.bin")
    everything = capture.stacks(group="activity")
    sending = capture.by("activity", focus="SSL_write")  # logs and pipes call write too

    assert everything.under("activity=file") > 0
    assert everything.share("activity=tls-handshake") < 0.02
    assert {"tls", "network"} <= sending.keys() and "tls-handshake" not in sending
    for name, stacks in sending.items():
        assert name == "tls" or not any("EVP_EncryptUpdate" in stack for stack in stacks)
        assert name == "network" or not any(stack[-1] in ("write", "writev") for stack in stacks)


def test_an_unnamed_function_shows_its_named_caller(server):
    capture = record(server, LOADS["compression"][0], seconds=0.2)
    first = capture.json()["functions"][0]
    if first["naming"] == "symbol":
        pytest.skip("zlib's debug symbols are installed")

    assert (first["object"], first["caller"]) == ("libz.so.1", "deflate")
    assert f"  {first['name']} in deflate\n" in capture.get(format="text").text


def test_a_location_gives_its_file_and_line(server):
    with Capture(server) as capture:
        for path in ("/one/index.html", "/two/index.html"):
            assert server.get(path).status == 200
    places = {each["location"]: each["config"] for each in capture.json()["locations"]}
    site = str(server.directory / "site.conf")
    one, two = server.pick(([3], [4]), ([3, 7], [5]))

    assert places["/one/"] == [{"file": site, "line": line} for line in one]
    assert places[server.pick("~ ^/two", "^/two")] == [{"file": site, "line": two[0]}]
    assert f" site.conf:{','.join(map(str, one))}\n" in capture.get(format="text").text
    [mount] = places["/profiler"][:1]
    assert "/profiler" in server.config_path.read_text().splitlines()[mount["line"] - 1]
