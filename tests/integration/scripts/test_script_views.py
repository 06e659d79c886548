"""Script frames from a real runtime to each format and view."""

import xml.etree.ElementTree as ElementTree

import pytest
from harness import Capture, parse_collapsed

HOSTILE = "<b>&\"'\x1b"
SHOWN = "<b>&\"'\\x1b"

LUA = """-- A module.
local function digest(text)
    for _ = 1, 100 do
        local sum = ngx.md5(text)
    end
end
return digest
"""
PHP = """<?php
function digest($text) {
    for ($i = 0; $i < 100; $i++) {
        $sum = md5($text);
    }
}
"""
LOAD_LUA = r"""
    init_by_lua_block { package.loaded.digest = dofile("@DIR@/htdocs/<b>&\"'\27/sum.lua") }
    profiler_continuous cpu;
"""
CALL_LUA = """
    location /call { content_by_lua_block { require("digest")(("x"):rep(1e6)) ngx.say("ok") } }
"""
CALL_PHP = r"""<?php require "<b>&\"'\e/sum.php"; digest(str_repeat("x", 1000000)); echo "ok\n";"""


class Site:
    def __init__(self, server, language):
        self.server, self.language = server, language
        self.function = f"digest ({SHOWN}/sum.{language}:2)"
        with Capture(server) as self.capture:
            for _ in range(3):
                self.work()

    def work(self):
        assert self.server.get("/call.php").text == "ok\n"


def serve_lua(serve):
    files = {f"htdocs/{HOSTILE}/sum.lua": LUA}
    return serve("nginx", lua=True, http=LOAD_LUA, server=CALL_LUA, files=files)


@pytest.fixture(scope="module", params=["lua", "php"])
def site(request, serve_shared):
    if request.param == "lua":
        return Site(serve_lua(serve_shared), "lua")
    files = {f"htdocs/{HOSTILE}/sum.php": PHP, "htdocs/call.php": CALL_PHP}
    server = serve_shared("prefork", php=True, files=files, main="ProfilerContinuous cpu")
    return Site(server, "php")


def test_json_has_the_function_and_its_hot_line(site):
    document = site.capture.json()
    function = next(each for each in document["functions"] if each["name"] == site.function)
    assert function["naming"] == "script" and function["language"] == site.language
    assert function["file"].endswith(f"/htdocs/{SHOWN}/sum.{site.language}")
    assert function["line"] == 2
    # LuaJIT inlines ngx.md5 once the loop is hot, so one line has two rows.
    lines = [each for each in document["script_lines"] if "md5" in (each["inside"] or "")]
    assert {(each["function"], each["line"]) for each in lines} == {(site.function, 4)}
    assert sum(each["total"] for each in lines) > 0.6 * document["total"]


def test_text_leads_with_them(site):
    tables = site.capture.get(format="text").text.split("\n\n")[1:]
    assert tables[0].splitlines()[1].endswith(site.function)
    line, inside = tables[1].splitlines()[1].split()[-2:]
    assert line == f"{SHOWN}/sum.{site.language}:4" and "md5" in inside


def test_formats_agree(site):
    assert site.capture.pprof().stacks() == site.capture.stacks()
    graph = ElementTree.fromstring(site.capture.get(format="svg").text)
    assert site.function in "".join(graph.itertext())
    assert "<b>" not in site.capture.get(format="html").text
    assert b"# Script frames are left out" in site.capture.get(format="raw").body


def test_the_view_splits_frames_and_keeps_totals(site):
    functions = site.capture.json()["functions"]
    scripts = {each["name"] for each in functions if each["naming"] == "script"}
    natives = {each["name"] for each in functions if each["naming"] not in ("script", "marker")}
    script, native = (site.capture.stacks(frames=each) for each in ("script", "native"))
    assert script.total() == native.total() == site.capture.stacks(frames="all").total()
    assert script.names() & (scripts | natives) == scripts
    assert native.names() & (scripts | natives) == natives


def test_raw_refuses_the_view_that_it_cannot_show(site):
    response = site.server.get(f"/profiler/profiles/{site.capture.id}?format=raw&frames=script")
    assert response.status == 400 and "frames=script" in response.text


def test_two_captures_match_function_by_function(site):
    with Capture(site.server) as second:
        site.work()
    rows = second.json(base=site.capture.id)["functions"]
    (row,) = (each for each in rows if each["name"] == site.function)
    assert row["total"] > 0 and row["base_total"] > 0


def test_the_recent_past_has_them(site):
    stacks = parse_collapsed(site.server.profiler("recent", format="collapsed").text)
    assert stacks.under(site.function) > 0


def test_a_deployed_file_names_only_the_code_that_was_loaded_from_it(serve):
    site = Site(serve_lua(serve), "lua")
    assert site.capture.stacks().share(site.function) > 0.6

    files = {f"htdocs/{HOSTILE}/sum.lua": LUA.replace("digest", "checksum")}
    for deploy in (site.server.configure, site.server.reload):
        deploy(files=files)
        assert site.capture.stacks().share(site.function.replace("digest", "function")) > 0.6
        assert "older than the file" in " ".join(site.capture.json()["notes"])

    with Capture(site.server) as after:
        site.work()
    assert after.stacks().under(site.function.replace("digest", "checksum")) > 0


def test_a_link_that_is_turned_to_older_files_gives_no_name(serve):
    files = {"new/sum.lua": LUA, "old/sum.lua": LUA.replace("digest", "checksum")}
    http = 'lua_package_path "@DIR@/current/?.lua;;";'
    locations = CALL_LUA.replace("digest", "sum")
    server = serve("nginx", lua=True, workers=1, http=http, server=locations, files=files)
    link = server.directory / "current"
    link.symlink_to("new")
    server.reload()
    capture = Site(server, "lua").capture
    assert capture.stacks().share("digest (current/sum.lua:2)") > 0.6

    link.unlink()
    link.symlink_to("old")
    capture = Site(server, "lua").capture
    assert capture.stacks().share("function (current/sum.lua:2)") > 0.6
    assert "older than the file" in " ".join(capture.json()["notes"])
