"""The rules on CPU. A fault is planted in /bad/FAULT/, and /good/FAULT/ follows its advice."""

import base64
import gzip
import hashlib
import subprocess

import pytest

from harness import Diagnosis, each_of, wrk
from harness.diagnosis import NO_OVERRIDES, seconds_to_use
from harness.server import words

HEADERS = {
    "Authorization": "Basic " + base64.b64encode(b"u:pw").decode(),
    "Accept-Encoding": "gzip",
}
TEXT = words(200_000)
OLD = [f"old-{i}.txt" for i in range(25)]
SLOW = "a[a-z]*[a-y][0-9]/OLD$"  # it backtracks through TAIL
TAIL = "a" * 200
WAF = "".join(
    f'SecRule REQUEST_URI|REQUEST_HEADERS "@rx (a|b|.)+{i}z$" "id:{i + 1},phase:2,t:sha1,deny"\n'
    for i in range(500)
)
HTACCESS = "".join(f"RewriteRule ^old-{i}/(.*)$ /new/$1\n" for i in range(1000))
LUA = """local M = {}
function M.checksum()
    local n = 0
    for i = 1, 30000 do n = n + #tostring(i) end
    return n
end
return M
"""
PHP = """<?php
function checksum() {
    $n = 0;
    for ($i = 0; $i < 1000000; $i++) { $n += $i % 7; }
    return $n;
}
"""


def each_old(line):
    return "".join(line.replace("SLOW", SLOW).replace("OLD", name) + "\n" for name in OLD)


NGINX_HTTP = f"""
lua_package_path "@DIR@/?.lua;;";
lua_shared_dict results 1m;
map_hash_bucket_size 256;
map $uri $by_regex {{ {each_old("~SLOW 1;")} }}
map $uri $by_key {{ {each_old("/OLD 1;")} }}
"""
NGINX = f"""location /bad/compression/ {{ gzip on; gzip_types text/plain; gzip_comp_level 9; }}
location /bad/password-hashing/ {{ auth_basic x; auth_basic_user_file @DIR@/slow; }}
location /bad/modsecurity/ {{ modsecurity on; modsecurity_rules_file @DIR@/waf.conf; }}
location /bad/script-function/ {{ content_by_lua_block {{ ngx.say(require("sums").checksum()) }} }}
location /bad/map/ {{ if ($by_regex) {{ return 410; }} }}
location /bad/rewrite/ {{ {each_old("rewrite SLOW /new permanent;")} }}
location /bad/location/ {{ {each_old("location ~ SLOW { return 410; }")} }}
location /good/compression/ {{ gzip on; gzip_types text/plain; gzip_comp_level 9; gzip_static on; }}
location /good/password-hashing/ {{ auth_basic x; auth_basic_user_file @DIR@/fast; }}
location /good/modsecurity/ {{ modsecurity off; modsecurity_rules_file @DIR@/waf.conf; }}
location /good/script-function/ {{ content_by_lua_block {{
    local results = ngx.shared.results
    if not results:get("sum") then results:set("sum", require("sums").checksum()) end
    ngx.say(results:get("sum"))
}} }}
location /good/map/ {{ if ($by_key) {{ return 410; }} }}
location /good/rewrite/ {{ if ($by_key) {{ return 301 /new; }} }}
location /good/location/ {{
    {each_old("location ~ SLOW { return 410; }")}
    location ^~ /good/location/a {{ }}
}}
"""
BASIC = "AuthType Basic\nAuthName x\nRequire valid-user\nAuthUserFile @DIR@"
HTTPD = f"""<Location /bad/compression/>
SetOutputFilter DEFLATE
</Location>
<Location /bad/password-hashing/>
{BASIC}/slow
</Location>
<Location /bad/modsecurity/>
SecRuleEngine On
Include @DIR@/waf.conf
</Location>
<Location /bad/script-function/>
</Location>
<Location /bad/htaccess/>
</Location>
<Directory @DIR@/htdocs/bad/htaccess>
AllowOverride All
</Directory>
<Location /bad/rewrite/>
</Location>
<Directory @DIR@/htdocs/bad/rewrite>
RewriteEngine On
{each_old("RewriteRule SLOW /new [R]")}
</Directory>
<Directory @DIR@/htdocs/good/compression>
SetOutputFilter DEFLATE
AddEncoding gzip .gz
RewriteEngine On
RewriteCond %{{HTTP:Accept-Encoding}} gzip
RewriteCond %{{REQUEST_FILENAME}}.gz -s
RewriteRule (.*) /good/compression/$1.gz [E=no-gzip:1]
</Directory>
<Location /good/password-hashing/>
{BASIC}/fast
</Location>
<Location /good/modsecurity/>
SecRuleEngine Off
SecRuleInheritance Off
</Location>
<Directory @DIR@/htdocs/good/htaccess>
AllowOverride None
{HTACCESS}
</Directory>
<Directory @DIR@/htdocs/good/rewrite>
RewriteEngine On
RewriteRule ^a - [L]
{each_old("RewriteRule SLOW /new [R]")}
</Directory>
"""
HTTPD_MODULES = "unique_id security2 auth_basic authn_file authn_core authz_user rewrite deflate"

# A fault's rule, its subject, and a directive that its advice names in nginx and in httpd.
FAULTS = {
    "compression": ("compression", "gzip", "gzip_static", "RewriteRule"),
    "password-hashing": ("password-hashing", "Password hashing", "{SSHA}", "htpasswd -s"),
    "modsecurity": ("modsecurity", "ModSecurity", "modsecurity off", "SecRuleEngine Off"),
    "script-function": ("script-function", "checksum", "lua_shared_dict", "line 4 of"),
    "htaccess": ("htaccess", ".htaccess", None, "AllowOverride None"),
    "rewrite": ("regex", "", "a map of exact keys", "- [L]"),
    "map": ("regex", "", "exact keys in the map", None),
    "location": ("regex", "", "^~", None),
}

kind = each_of("nginx", "prefork")


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    is_nginx = kind == "nginx"
    digest = base64.b64encode(hashlib.sha1(b"pw").digest()).decode()
    command = "openssl req -x509 -nodes -days 2 -subj /CN=example.test -keyout - -newkey rsa:3072"
    files = {
        f"htdocs/{how}/{name}/{TAIL}.txt": "hello\n" for how in ("bad", "good") for name in FAULTS
    }
    files |= {
        "tls.pem": subprocess.run(command.split(), check=True, capture_output=True).stdout,
        "slow": "u:" + subprocess.check_output("openssl passwd -6 pw".split(), text=True),
        "fast": f"u:{{{'SSHA' if is_nginx else 'SHA'}}}{digest}\n",
        "waf.conf": "SecRuleEngine On\n" * is_nginx + WAF,
        "sums.lua": LUA,
        "htdocs/bad/htaccess/.htaccess": HTACCESS,
        f"htdocs/bad/compression/{TAIL}.txt": TEXT,
        f"htdocs/good/compression/{TAIL}.txt": TEXT,
        f"htdocs/good/compression/{TAIL}.txt.gz": gzip.compress(TEXT.encode()),
        "htdocs/bad/script-function/a.php": PHP + "echo checksum();",
        "htdocs/good/script-function/a.php": PHP
        + "echo file_get_contents(__DIR__ . '/sum') ?: checksum();",
        "htdocs/good/script-function/sum": "2999997",
    }
    return serve_shared(
        kind,
        workers=1 if is_nginx else 3,
        tls=True,
        lua=is_nginx,
        php=not is_nginx,
        modules={"nginx": ["ngx_http_modsecurity_module"], "httpd": HTTPD_MODULES.split()},
        http={
            "nginx": NGINX_HTTP + "ssl_session_tickets off; ssl_ecdh_curve prime256v1;",
            "httpd": NO_OVERRIDES + "SSLSessionTickets Off\nSSLOpenSSLConfCmd Curves prime256v1",
        },
        server={"nginx": NGINX, "httpd": HTTPD},
        files=files,
    )


def diagnose(server, path, cpu_seconds=0.6, **how):
    """Adds `cpu_per_request`, as the kernel and the client counted."""
    meter = server.cpu_meter()
    with wrk(server, path, connections=2, headers=HEADERS, **how) as load:
        diagnosis = Diagnosis(server, seconds_to_use(server, cpu_seconds))
    diagnosis.cpu_per_request = meter.total() / load.requests
    return diagnosis


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_comes_first_and_goes_with_its_advice(server, fault):
    rule, what, *directives = FAULTS[fault]
    if not (directive := server.pick(*directives)):
        pytest.skip(f"{server.host} has no such thing")
    name = "a.php" if (server.host, fault) == ("httpd", "script-function") else f"{TAIL}.txt"
    diagnosis = diagnose(server, f"/bad/{fault}/{name}")
    finding = diagnosis.first(rule)
    where, amount = finding["where"], finding["amount"]

    assert what in finding["what"] and directive in finding["advice"], diagnosis
    assert where["location"] == f"/bad/{fault}/" and where["file"] == str(server.config_path)
    assert where["location"] in server.config_path.read_text().splitlines()[where["line"] - 1]
    assert f" in /bad/{fault}/ (server.conf:{where['line']}" in finding["summary"]
    assert amount["share"] == pytest.approx(amount["value"] / diagnosis.json["cpu_ns"], abs=0.001)
    assert f"/bad/{fault}/" in diagnosis.evidence(finding)

    after = diagnose(server, f"/good/{fault}/{name}", cpu_seconds=0.2)
    after.assert_gone(rule)
    assert after.cpu_per_request < diagnosis.cpu_per_request / 2


def test_handshakes_come_first_and_go_with_keepalive(server):
    diagnosis = diagnose(server, "/index.html", tls=True, keep_alive=False)
    finding = diagnosis.first("tls-handshakes")

    assert finding["what"] == "Full TLS handshakes", diagnosis
    assert server.pick("keepalive_timeout", "KeepAlive On") in finding["advice"]
    assert "tls-handshake" in diagnosis.evidence(finding)

    after = diagnose(server, "/index.html", cpu_seconds=0.2, tls=True)
    assert after.rules() == [], after
