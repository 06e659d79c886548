"""Stacks and names in the distribution's stripped binaries, under TLS, gzip and proxying."""

import functools
import os
import re
import subprocess

import pytest
from harness import Capture, Clients, each_of, wrk
from harness.binaries import Binary

BARE_OFFSET = re.compile(r"(.+)\+0x([0-9a-f]+)")
GZIP = {"Accept-Encoding": "gzip"}

binary = functools.cache(Binary)

# The worker MPM's threads are sampled as event's are.
kind = each_of("nginx", "prefork", "event")


@pytest.fixture(scope="module")
def loaded(kind, serve_shared):
    backend = serve_shared("nginx", load_profiler=False, workers=1)
    server = serve_shared(
        kind,
        tls=True,
        gzip=True,
        proxy=backend.url(),
        library="libworkload-stripped.so",
        workers=12 if kind == "prefork" else 2,
    )
    with Capture(server) as capture:
        server.work(hidden=100)
        with (
            wrk(server, "/index.html", tls=True, keep_alive=False),
            wrk(server, "/proxy/index.html", tls=True),
            wrk(server, "/proxy/text.txt", connections=1, tls=True, headers=GZIP),
        ):
            capture.wait_for_cpu(4)
    return capture


@pytest.fixture(scope="module")
def profile(loaded):
    return loaded.pprof()


def object_name(frame):
    return os.path.basename(frame.mapping.path) if frame.mapping else ""


def reaches_the_start(sample):
    """A thread starts in two functions of libc, which have names only if debug files do."""
    outermost = [object_name(frame) for frame in sample.frames[-2:]]
    return outermost == ["libc.so.6"] * 2 or any(frame.name == "main" for frame in sample.frames)


def test_stacks_reach_main_or_the_start_of_the_thread(profile):
    samples = [each for each in profile.samples if each.frames[0].name != "[unsampled]"]
    objects = " ".join({object_name(frame) for frame in profile.frames()})
    assert "libcrypto" in objects and "libz" in objects

    broken = [each for each in samples if not reaches_the_start(each)]
    share = sum(each.values[-1] for each in broken) / sum(each.values[-1] for each in samples)
    print(f"{1 - share:.2%} complete")
    assert share <= 0.01, [[frame.name for frame in each.frames] for each in broken[:5]]


def is_named_correctly(frame):
    file = binary(frame.mapping.path)
    assert frame.mapping.build_id == file.build_id
    address = frame.address - frame.mapping.start + frame.mapping.offset
    symbols = file.symbols_at(address)
    if bare := BARE_OFFSET.fullmatch(frame.name):
        start = file.function_start(address) or address
        return not symbols and bare[1] == object_name(frame) and int(bare[2], 16) == start
    if frame.name.startswith("["):
        return not symbols
    if frame.name.endswith("@plt"):
        stub = file.stub_at(address)
        return stub == frame.name or stub.startswith("*ABS*")  # objdump cannot name an IFUNC's
    return frame.linker_name in symbols


def test_binutils_agree_with_every_name(profile):
    frames = [each for each in profile.frames() if each.mapping and each.mapping.path[:1] == "/"]
    assert len(frames) > 300
    assert [frame for frame in frames if not is_named_correctly(frame)] == []


def test_static_functions_do_not_take_their_neighbours_names(loaded):
    stacks = loaded.stacks(focus="workload_hidden")
    assert not any("decoy" in name for name in loaded.stacks().names())
    [(stack, _)] = stacks.most_common(1)
    outer, inner = stack[stack.index("workload_hidden") + 1 :]
    assert outer != inner
    assert all(name.startswith("libworkload-stripped.so+0x") for name in (outer, inner))


def test_most_frames_of_the_server_have_a_name(profile):
    named = bare = 0
    for sample in profile.samples:
        for frame in sample.frames:
            if re.fullmatch(r"nginx|apache2|(ngx|mod)_.*", object_name(frame)):
                if BARE_OFFSET.fullmatch(frame.name):
                    bare += sample.values[-1]
                else:
                    named += sample.values[-1]
    print(f"{bare / (bare + named):.1%} bare offsets")
    assert bare / (bare + named) <= 0.20


def test_go_tool_pprof_needs_no_binary(server, tmp_path):
    """With -symbolize=none it opens no binary, so the names must be in the profile."""
    url = server.url("/profiler/profile?seconds=1")
    with Clients(server, "/work?burn=20", count=1):
        for options in ([], ["-symbolize=none"]):
            result = subprocess.run(
                ["go", "tool", "pprof", "-top", *options, url],
                env={**os.environ, "PPROF_TMPDIR": str(tmp_path)},
                capture_output=True,
                text=True,
                timeout=120,
            )
            assert result.returncode == 0, result.stderr
            assert "Type: cpu" in result.stdout
            assert re.search(r"flat%.*\n.* workload_burn\n", result.stdout), result.stdout
