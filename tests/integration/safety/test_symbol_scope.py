"""The module neither takes nor offers symbols through the scope that all modules share."""

import re
import subprocess

import pytest
from harness import BUILD, check_config, make_server, parse_pprof

LOAD = {
    "nginx": {
        "profiler": "load_module @DIR@/ngx_http_profiler_module.so;",
        "namesake": "load_module @DIR@/libnamesake.so;",
    },
    "event": {
        "profiler": "LoadModule profiler_module @DIR@/mod_profiler.so",
        "namesake": "LoadFile @DIR@/libnamesake.so",
    },
}
MOUNT = {
    "nginx": "location /profiler { profiler on; }",
    "httpd": "<Location /profiler>\nProfiler On\n</Location>",
}
MODULES = {"nginx": "ngx_http_profiler_module.so", "event": "mod_profiler.so"}


def loading(kind, *order):
    return {
        "load_profiler": False,
        "main": "\n".join(LOAD[kind][name] for name in order),
        "server": MOUNT if "profiler" in order else "",
        "files": {
            MODULES[kind]: (BUILD / MODULES[kind]).read_bytes(),
            "libnamesake.so": (BUILD / "fixtures/libnamesake.so").read_bytes(),
        },
    }


def lost_names(log):
    assert "namesake: loaded" in log
    return set(re.findall(r"namesake: lost (\w+)", log))


@pytest.mark.parametrize("order", ["namesake profiler", "profiler namesake"])
@pytest.mark.parametrize("kind", LOAD)
def test_a_module_with_the_same_names_is_neither_called_nor_rebound(kind, serve, order):
    server = serve(kind, workers=1, **loading(kind, *order.split()))
    assert server.profiler("status").json()["events"]
    server.profiler("start")
    server.work(burn=100)
    samples = parse_pprof(server.profiler("stop").body).samples
    assert any(frame.file.endswith("cpu.c") for each in samples for frame in each.frames)

    # nginx itself links zlib.
    alone = check_config(kind, **loading(kind, "namesake")).stdout
    assert lost_names(server.log()) == lost_names(alone)


@pytest.mark.parametrize("kind", MODULES)
def test_it_exports_only_what_the_server_looks_up(kind):
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / MODULES[kind]]
    names = subprocess.check_output(command, text=True).split()
    assert names and all(re.fullmatch(r"ngx_module\w+|\w*profiler_module", each) for each in names)


@pytest.mark.parametrize("kind", MODULES)
def test_a_library_that_does_not_load_fails_the_configuration(kind):
    server = make_server(kind, files={"broken/libdw.so.1": "not a library"})
    try:
        server.configure(environment={"LD_LIBRARY_PATH": str(server.directory / "broken")})
        result = server.check_config()
    finally:
        server.remove()
    assert result.returncode == 1 and re.search(r"libdw\.so\.1.*install", result.stdout)
