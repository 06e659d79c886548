"""Which files the names come from."""

import pytest
from harness import BUILD, Capture
from harness.binaries import Binary

LIBRARY = BUILD / "fixtures/libworkload.so"


def another_build():
    """The library with another build id, and other names at the same addresses."""
    build_id = bytes.fromhex(Binary(LIBRARY).build_id)
    data = LIBRARY.read_bytes().replace(build_id, build_id[::-1])
    return data.replace(b"hidden", b"WRONG!")


def busiest_stack(capture):
    return capture.stacks().sampled().most_common(1)[0][0]


@pytest.mark.parametrize("when", ["before the capture", "after the capture"])
def test_a_replaced_binary_lends_no_names(kind, serve, when):
    server = serve(kind)
    if when == "before the capture":
        server.write(LIBRARY.name, another_build())
    with Capture(server) as capture:
        server.work(hidden=100)
    server.write(LIBRARY.name, another_build())

    assert not any("WRONG!" in name for name in capture.stacks().names())
    leaf = busiest_stack(capture)[-1]
    assert leaf == "hidden_inner" or leaf.startswith("libworkload.so+0x")


def test_symbol_path_names_a_stripped_library(kind, serve):
    server = serve(
        kind,
        library="libworkload-stripped.so",
        http={
            "nginx": "profiler_symbol_path @DIR@/debug;",
            "httpd": "ProfilerSymbolPath @DIR@/debug",
        },
        files={"debug/empty": ""},
    )
    debug_file = f"debug/{Binary(LIBRARY).debug_name}"
    with Capture(server) as capture:
        server.work(hidden=100)

    server.write(debug_file, another_build())
    assert busiest_stack(capture)[-1].startswith("libworkload-stripped.so+0x")

    server.write(debug_file, LIBRARY.read_bytes())
    assert busiest_stack(capture)[-3:] == ("workload_hidden", "hidden_outer", "hidden_inner")
    frames = [frame for frame in capture.pprof().frames() if frame.name == "hidden_outer"]
    assert frames and all(frame.file.endswith("names.c") and frame.line > 0 for frame in frames)
