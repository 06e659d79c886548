"""httpd in front of an application that takes every path."""

import pytest
from harness import Capture

# DokuWiki's own rule.
RULE = "RewriteRule (.*) doku.php?id=$1 [QSA,L]"
HTACCESS = f"RewriteEngine On\nRewriteCond %{{REQUEST_FILENAME}} !-f\n{RULE}\n"
DOCUMENT_ROOT = "<Directory @DIR@/htdocs>\n{}\n</Directory>\n"
WAYS = {
    "htaccess": DOCUMENT_ROOT.format("AllowOverride All"),
    "fallback": DOCUMENT_ROOT.format("FallbackResource /doku.php"),
    "virtual host": "RewriteRule ^/(wiki.*|other|profiler.*) /doku.php?id=$1 [QSA]\n",
    "passthrough": "RewriteRule ^/(wiki.*|other) /doku.php?id=$1 [QSA,PT]\n",
}
WIKI = "<Location /wiki>\n</Location>\n"
# It computes for a fixed time on the CPU, so that it has samples even if it waits for a core.
SCRIPT = """<?php
function used() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}
for ($end = used() + 0.06; used() < $end;) md5(str_repeat('x', 2000000));
echo $_GET['page'];"""
SHORTCUT = "RewriteEngine On\nRewriteRule ^/quick$ /profiler/top?seconds=0.02&format=json [PT,L]\n"
CATCH_ALL = "<Location />\n</Location>\n"


@pytest.mark.parametrize(
    "way, first, rest",
    [(way, "", "handler:application/x-httpd-php") for way in WAYS] + [("htaccess", CATCH_ALL, "/")],
)
def test_locations_and_the_profiler_survive_the_rewrite(serve, way, first, rest):
    server = serve(
        "prefork",
        workers=1,
        php=True,
        modules=["rewrite"],
        main=first,
        server=SHORTCUT + WAYS[way] + WIKI,
        files={"htdocs/.htaccess": HTACCESS * (way == "htaccess"), "htdocs/doku.php": SCRIPT},
    )
    assert server.profiler("status").json()["workers"]
    assert server.profiler("TOP", seconds=0.01, format="json").json()["duration_seconds"] == 0.01
    assert server.get("/quick").json()["duration_seconds"] == 0.02
    assert "colour" in server.profiler("top", 400, colour="red").text

    with Capture(server) as capture:
        for path in ("/wiki/start", "/other", "/wiki/syntax"):
            assert server.get(f"{path}?page=7").text == "7"
    counts = {each["location"]: each["requests"] for each in capture.json()["locations"]}
    del counts["/profiler"]
    assert {name: count for name, count in counts.items() if count} == {"/wiki": 2, rest: 1}
    assert set(capture.by("location", focus="zend_execute")) == {"/wiki", rest}
