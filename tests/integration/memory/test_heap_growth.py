"""A heap profile says how much of the RSS growth it explains, and who could see the rest."""

import pytest
from harness import Capture
from harness.allocators import MB, ON_DEMAND

LEAK = 32 * MB


def about(amount):
    return pytest.approx(amount, abs=0.2 * LEAK)


def grown(server, engine, **workloads):
    with Capture(server, event="heap", engine=engine) as capture:
        server.work(**workloads)
    profile = capture.json()
    memory = profile["memory"]
    assert memory["explained_bytes"] == profile["total"]
    assert memory["unexplained_bytes"] == memory["rss_growth_bytes"] - profile["total"]
    assert capture.json(focus="nothing")["memory"] == memory
    return memory, " ".join(profile["notes"]), capture


@pytest.mark.parametrize("engine", ["builtin", "jemalloc", "tcmalloc"])
@pytest.mark.parametrize("kind", ["nginx", "event"])
def test_blocks_are_explained_and_mappings_only_by_builtin(kind, engine, serve):
    server = serve(kind, threads=4, environment=ON_DEMAND.get(engine, {}))
    memory, _, capture = grown(server, engine, leak=LEAK)
    assert memory["explained_bytes"] == about(LEAK)
    assert memory["rss_growth_bytes"] > LEAK / 2  # an allocator pads the blocks that it samples
    assert "RSS of the workers: +" in capture.get(format="text").text

    memory, notes, _ = grown(server, engine, leak_mapping=LEAK)
    assert memory["rss_growth_bytes"] == about(LEAK)
    assert memory["explained_bytes"] == about(LEAK if engine == "builtin" else 0)
    assert ("RSS" in notes) == ("engine=builtin sees that" in notes) == (engine != "builtin")
    assert "idle" not in notes

    if engine == "builtin":
        memory, notes, _ = grown(server, engine, leak_file_view=LEAK)
        assert memory["unexplained_bytes"] == about(LEAK)
        assert "no engine sees" in notes
    elif kind == "event":
        assert "engine=builtin sees that" in grown(server, engine, pool_leak=LEAK)[1]
        assert grown(server, "builtin", pool_leak=LEAK)[0]["explained_bytes"] == about(LEAK)


def test_a_killed_worker_is_left_out_of_both_figures(serve):
    server = serve("nginx")
    with Capture(server, event="heap") as capture:
        server.kill_worker(server.work(leak=LEAK))
    profile = capture.json()
    assert profile["total"] == about(LEAK)
    assert profile["memory"]["explained_bytes"] == about(0)
    assert profile["memory"]["rss_growth_bytes"] == about(0)
    assert any("are those of" in note for note in profile["notes"])


def test_an_allocator_delivers_at_the_end_and_has_the_heap_since_start(serve):
    server = serve("nginx", workers=1, environment=ON_DEMAND["tcmalloc"])
    with Capture(server, event="heap", engine="tcmalloc") as capture:
        server.work(leak=LEAK, leak_mapping=LEAK)
        running = capture.json()
    notes = " ".join(running["notes"])
    assert "when the capture stops" in notes and "idle" not in notes
    assert "memory" not in running
    assert "when the capture stops" not in " ".join(capture.json()["notes"])

    snapshot = server.profiler("profile", event="heap", seconds=0, format="json").json()
    assert snapshot["memory"]["explained_bytes"] == about(LEAK)
    assert snapshot["memory"]["rss_bytes"] > 2 * LEAK
    assert any("engine=builtin" in note for note in snapshot["notes"])


def test_the_screen_names_the_caller_that_leaks_into_a_pool(serve):
    server = serve("event", threads=4)
    _, _, capture = grown(server, "builtin", pool_leak=LEAK)
    text = capture.get(format="text").text
    assert "< apr_palloc < workload_pool_leak <" in " ".join(text.split())
    assert len(text.splitlines()) <= 40


FFI_LEAK = """
location /ffi {
    content_by_lua_block {
        local ffi = require "ffi"
        ffi.cdef "void *malloc(size_t);"
        ngx.say(ffi.C.malloc(16 * 2^20) ~= nil)
    }
}
"""


@pytest.mark.parametrize("continuous", ["off", "heap"])
def test_a_leak_through_the_ffi_is_found_or_its_cause_is_named(serve, continuous):
    http = f"profiler_continuous {continuous};"
    server = serve("nginx", workers=1, lua=True, server=FFI_LEAK, http=http)
    assert server.get("/ffi").text == "true\n"
    with Capture(server, event="heap") as capture:
        server.get("/ffi")
    profile = capture.json(location="/ffi")
    assert profile["total"] == pytest.approx((16 << 20) * (continuous == "heap"), abs=2 << 20)
    assert any("ffi.C.malloc" in each and "continuous heap;" in each for each in profile["notes"])
