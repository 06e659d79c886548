"""tests/fixtures/php/work.php: how to run it, and what its stacks may be."""

import contextlib
import itertools
import os
import subprocess
import tempfile
from pathlib import Path

from . import processes
from .collapsed import Stacks
from .server import BUILD, ROOT, SANITIZER

WORK = ROOT / "tests/fixtures/php/work.php"
SPLIT = {"fifty": 0.5, "thirty": 0.3, "twenty": 0.2}
MODES = ("off", "tracing", "function")
LOADS = "loop recursion errors warnings callbacks regex objects fibers".split()
LOADS += ["compiling", "from_url", "cycles"]

# What each function calls. The engine runs a few builtins without a frame, so none is required.
CALLS = {
    "work.php": "fifty thirty twenty parse_str get_defined_functions explode array_intersect"
    " function_exists opcache_get_status opcache_reset",
    **dict.fromkeys(SPLIT, "repeat"),
    "repeat": " ".join(LOADS) + " cpu_ms hot_line",
    "cpu_ms": "getrusage",
    "loop": "spin",
    "recursion": "recursion spin",
    "errors": "thrower",
    "thrower": "spin Exception::__construct",
    "warnings": "set_error_handler restore_error_handler on_warning",
    "on_warning": "spin",
    "callbacks": "array_map range usort",
    "array_map": "{closure} md5",
    "usort": "compare",
    "compare": "spin",
    "regex": "preg_match str_repeat",
    "objects": "numbers Closure::fromCallable Shape::__call class@anonymous::run",
    "numbers": "spin",
    "Shape::__call": "Shape::area",
    "Shape::area": "spin",
    "class@anonymous::run": "spin",
    "fibers": "Fiber::__construct Fiber::start Fiber::resume Fiber::isTerminated",
    "Fiber::start": "in_fiber",
    "Fiber::resume": "in_fiber",
    "in_fiber": "spin Fiber::suspend",
    "compiling": "str_repeat eval",
    "eval": "{closure}",
    "from_url": "[stream]",
    "[stream]": "{closure}",
    "{closure}": "spin",
    "cycles": "gc_collect_cycles",
}
OWN_WORK = ("[PHP compiler]", "[PHP garbage collector]")


def ini(jit):
    return {
        "opcache.enable_cli": 1,
        "opcache.jit": jit,
        "opcache.jit_buffer_size": "16M",
        "opcache.file_update_protection": 0,
        "allow_url_include": 1,
        "error_reporting": 8191,  # all but deprecations, which that setting is
    }


def settings(jit="off", main=""):
    """For a prefork server that has /work.php."""
    lines = ["zend_extension=opcache", *(f"{name}={value}" for name, value in ini(jit).items())]
    return {
        "php": True,
        "main": f"PHPIniDir @DIR@\n{main}",
        "environment": {"PHP_INI_SCAN_DIR": ""},
        "files": {"htdocs/work.php": WORK.read_text(), "php.ini": "\n".join(lines) + "\n"},
    }


def fpm_name(server):
    """Processes are summed by name, and the host or another test may run a pool too."""
    return f"php-fpm-{server.port}"


@contextlib.contextmanager
def fpm(server, children):
    """Runs PHP-FPM on fpm.sock in the directory of `server`, and yields the pids of all of it."""
    pool = f"listen=fpm.sock\nlisten.mode=0666\npm=static\npm.max_children={children}\n"
    config = server.write("fpm.conf", f"[global]\nerror_log=fpm.log\n[www]\n{pool}")
    program = server.directory / fpm_name(server)
    program.unlink(missing_ok=True)
    program.symlink_to(max(Path("/usr/sbin").glob("php-fpm*")))
    # A session of its own, like the server's: with autogroups, sessions share the cores equally.
    command = ["setpriv", "--pdeathsig=TERM", program, "-nFR", "-p", server.directory, "-y", config]
    with subprocess.Popen(command, start_new_session=True) as master:
        try:
            processes.wait_for(lambda: len(processes.children(master.pid)) == children, "the pool")
            yield [master.pid, *processes.children(master.pid)]
        finally:
            master.terminate()


def run_command_line(program, arguments, hz, view="", jit="off"):
    """Profiles PHP with driver.c. Returns its output, the view, the samples and their median ns."""
    options = [f"-d{name}={value}" for name, value in ini(jit).items()]
    if "OPcache" not in subprocess.check_output([program, "-n", "-v"], text=True):
        options.append("-dzend_extension=opcache")
    with tempfile.NamedTemporaryFile() as output:
        driver = {
            "LD_PRELOAD": f"{SANITIZER or ''} {BUILD}/fixtures/libphp-driver.so",
            "DRIVER_HZ": str(hz),
            "DRIVER_VIEW": f"format=collapsed&{view}",
            "DRIVER_OUTPUT": output.name,
        }
        command = [program, "-n", *options, *map(str, arguments)]
        result = subprocess.run(command, env=os.environ | driver, capture_output=True, text=True)
        assert result.returncode == 0, (result.returncode, result.stdout, result.stderr)
        figures, _, text = Path(output.name).read_text().partition("\n")
        return result.stdout, text, *map(int, figures.split())


def bare(name):
    """A function's name without its place; for the body of a file, that file's."""
    return "eval" if name.endswith("eval()'d code") else name.split(" (")[0].split("/")[-1]


def by_bare_names(stacks):
    merged = Stacks()
    for stack, value in stacks.items():
        merged[tuple(map(bare, stack))] += value
    return merged


def is_valid(stack):
    """Whether a stack of bare names in `frames=script` follows the call graph from its root."""
    calls = [name for name in stack if name not in OWN_WORK]
    return calls[:1] == ["work.php"] and all(
        callee in CALLS.get(caller, "").split() for caller, callee in itertools.pairwise(calls)
    )


def line_of(comment):
    lines = WORK.read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
