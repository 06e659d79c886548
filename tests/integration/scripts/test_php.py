"""PHP's frames in mod_php, against tests/fixtures/php/work.php."""

import functools
import os
import re

import pytest
from harness import BUILD, Capture, Stacks, parse_collapsed, php, wait_for
from harness.perf import is_asleep, needs_perf, perf_resources
from pytest import approx

MB = 1 << 20
OTHER_PROGRAMS = os.environ.get("TEST_PHP_BINARIES", "").split()


@pytest.fixture(scope="module")
def server(serve_shared):
    return serve_shared("prefork", workers=2, **php.settings(main="ProfilerContinuous cpu"))


def run(server, loads, ms=0, **parameters):
    with Capture(server, **parameters) as capture:
        capture.answer = server.get(f"/work.php?loads={loads}&ms={ms}").text
    return capture


@pytest.fixture(scope="module")
def mixed(serve_shared):
    """Gives the capture of every load in a mode of the JIT."""

    @functools.cache
    def capture_in(mode):
        server = serve_shared("prefork", workers=2, **php.settings(mode))
        capture = run(server, ",".join(php.LOADS), ms=300)
        assert capture.answer == ("interpreted\n" if mode == "off" else "compiled\n")
        return capture

    return capture_in


def scripts_of(stacks):
    return php.by_bare_names(stacks).sampled().where(lambda stack: "[native code]" not in stack)


def check_split_and_call_graph(stacks):
    """Each phase lasts for its share of the CPU, so only its ends add chance: 0.4 points,
    or twice that on a busy machine, where one sample can stand for several."""
    assert {name: stacks.share(name) for name in php.SPLIT} == approx(php.SPLIT, abs=0.04)
    invalid = stacks.where(lambda stack: not php.is_valid(stack))
    assert invalid.total() <= 0.01 * stacks.total(), invalid


def follows(stack, *names):
    rest = iter(stack)
    return all(name in rest for name in names)


def share_in_order(stacks, load, *names):
    own = php.by_bare_names(stacks).where(lambda stack: load in stack)
    return own.where(lambda stack: follows(stack, *names)).total() / own.total()


@pytest.mark.parametrize("mode", php.MODES)
def test_split_and_call_graph(mixed, mode):
    stacks = scripts_of(mixed(mode).stacks(frames="script"))
    check_split_and_call_graph(stacks)
    assert {*php.LOADS, "Shape::area", "class@anonymous::run", "numbers", "eval"} <= stacks.names()


@pytest.mark.parametrize("mode", php.MODES)
def test_order_among_native_frames(mixed, mode):
    stacks = mixed(mode).stacks()
    interpreter = "execute_ex" if mode == "off" else "[jit: PHP]"
    outer = ("php_execute_script", "work.php", "repeat")
    assert share_in_order(stacks, "loop", "zend_execute", interpreter, "spin") > 0.75
    assert share_in_order(stacks, "compare", *outer, "usort", "zend_call_function", "compare") > 0.8
    assert share_in_order(stacks, "on_warning", *outer, "zend_call_function", "on_warning") > 0.8
    assert share_in_order(stacks, "numbers", *outer, "zend_generator_resume", "numbers") > 0.4
    assert share_in_order(stacks, "in_fiber", "fibers", "zend_call_function", "in_fiber") > 0.8


def test_the_engines_own_work_is_named(mixed):
    stacks = mixed("off").stacks()
    assert share_in_order(stacks, "compiling", "compiling", "[PHP compiler]") > 0.25
    assert share_in_order(stacks, "cycles", "gc_collect_cycles", "[PHP garbage collector]") > 0.1
    assert "[jit: PHP]" not in stacks.names()


@pytest.mark.parametrize("mode", php.MODES)
def test_a_compiled_regex_keeps_its_callers(mixed, mode):
    callers = ("php_execute_script", "regex", "preg_match", "[jit: PCRE]")
    assert share_in_order(mixed(mode).stacks(), "regex", *callers) > 0.5
    assert share_in_order(mixed(mode).stacks(), "[jit: PCRE]", *callers) > 0.9


def test_no_text_or_value_shows(mixed):
    capture = mixed("off")
    for name in ("text", "json", "collapsed", "html"):
        assert "SECRET" not in capture.get(format=name).text
    frames = capture.pprof().frames()
    assert not [frame for frame in frames if "SECRET" in frame.name + frame.file]
    assert {"[stream]"} == {frame.file for frame in frames if "[stream]" in frame.name}


def share_of_line(capture, function, comment):
    lines = Stacks()
    for sample in capture.pprof().samples:
        for frame in sample.frames:
            if php.bare(frame.name) == function:
                assert frame.file.endswith("/htdocs/work.php")
                lines[frame.line,] += sample.values[-1]
    return lines.share(php.line_of(comment))


def test_a_hot_line(server):
    assert share_of_line(run(server, "hot_line", ms=500), "hot_line", "hot") > 0.7


def test_a_wait(server):
    def has_naps():
        server.get("/work.php?loads=naps&ms=0")
        return php.by_bare_names(capture.stacks()).under("naps") > 30e6

    with Capture(server, event="block", hz=500) as capture:
        wait_for(has_naps, "the sampler to get a turn during a nap")
    assert share_in_order(capture.stacks(), "naps", "zend_execute", "naps", "usleep") == 1
    assert share_of_line(capture, "naps", "nap") == 1


@pytest.mark.parametrize("event", ["heap", "alloc"])
def test_the_heap_shows_who_grew_it(server, event):
    capture = run(server, "grows", event=event, engine="builtin")
    assert any("who grew" in note for note in capture.json()["notes"])
    if event == "alloc":
        assert php.by_bare_names(capture.stacks()).under("grows") >= 3 * 4 * MB
        assert share_of_line(capture, "grows", "grow") == 1


@needs_perf
def test_page_faults(server):
    with Capture(server, event="page-faults", interval=11) as capture:
        pids = server.worker_pids()
        wait_for(lambda: all(perf_resources(pid)[0] and is_asleep(pid) for pid in pids), "events")
        server.get("/work.php?loads=grows&ms=0")
    assert share_of_line(capture, "grows", "grow") == 1


def test_the_recent_past(server):
    server.get("/work.php?loads=loop&ms=300")
    stacks = parse_collapsed(server.profiler("recent", format="collapsed", frames="script").text)
    assert scripts_of(stacks).under("spin") > 100e6


def test_a_deep_recursion_keeps_its_leaf(server):
    stacks = php.by_bare_names(run(server, "deep", ms=200).stacks())
    deep = stacks.where(lambda stack: stack.count("deep") > 200 and stack[0] == "[truncated]")
    assert deep.under("spin") > 100e6


@pytest.mark.parametrize(("size", "depth"), [("16K", 8), ("32K", 32)])
def test_cpu_in_a_fiber_with_little_stack_left(server, size, depth):
    capture = run(server, f"cramped&stack={size}&depth={depth}", ms=200)
    assert capture.answer == "interpreted\n"
    stacks = php.by_bare_names(capture.stacks(frames="script"))
    assert stacks.where(lambda stack: stack.count("nest") == depth + 1).total() > 100e6


@pytest.mark.parametrize("event", ["heap", "alloc"])
@pytest.mark.parametrize(("size", "name"), [("8K", "[unwind stopped]"), ("64K", "grows")])
def test_an_allocation_in_a_fiber_is_walked_if_there_is_room(server, event, size, name):
    loads = f"cramped&stack={size}&depth=0&leaf=grows"
    capture = run(server, loads, event=event, engine="builtin")
    assert capture.answer == "interpreted\n"
    if event == "alloc":
        stacks = php.by_bare_names(capture.stacks())
        assert stacks.under(name) >= 3 * 4 * MB
        assert ("grows" in stacks.names()) == (name == "grows")


def test_a_closure_around_a_builtin_call_hides_its_name(serve):
    settings = php.settings()
    settings["files"]["php.ini"] += "extension=soap\n"
    capture = run(serve("prefork", workers=2, **settings), "soap", ms=200)
    assert "SECRET" not in capture.get(format="collapsed").text
    callers = ("soap", "SoapClient::{closure}", "SoapClient::__call", "spin")
    assert share_in_order(capture.stacks(), "soap", *callers) > 0.5


def test_status(server):
    [runtime] = server.profiler("status").json()["runtimes"]
    assert (runtime["name"], runtime["recognised"]) == ("PHP", True)
    assert re.fullmatch(r"7\.4|8\.\d\.\d+", runtime["version"])


def impostor(version):
    library = BUILD / "fixtures/libphp-impostor.so"
    return {"LD_PRELOAD": str(library), "IMPOSTOR": f"Zend Engine v{version}, Copyright"}


def test_an_unknown_version_gives_native_frames(serve):
    settings = php.settings()
    settings["environment"] |= impostor("4.9.1")
    capture = run(serve("prefork", workers=2, **settings), "loop", ms=200)
    assert capture.stacks().under("execute_ex") > 100e6
    assert not any("work.php" in name for name in capture.stacks().names())
    assert any("PHP 8.9.1 shows only as native" in note for note in capture.json()["notes"])


def test_a_thread_safe_build_is_refused(serve):
    """Like this one, it has no executor_globals."""
    server = serve("event", workers=1, environment=impostor("4.2.0"))
    [runtime] = server.profiler("status").json()["runtimes"]
    assert (runtime["recognised"], runtime["reason"]) == (False, "it is a thread-safe build")


if OTHER_PROGRAMS:

    @pytest.mark.parametrize("mode", php.MODES)
    @pytest.mark.parametrize("program", OTHER_PROGRAMS)
    def test_another_version(program, mode):
        arguments = [php.WORK, f"loads={','.join(php.LOADS)},hot_line&ms=300"]
        _, text, *_ = php.run_command_line(program, arguments, 2000, "frames=script", mode)
        stacks = scripts_of(parse_collapsed(text))
        check_split_and_call_graph(stacks)
        assert {"Shape::area", "{closure}", "usort", "eval", *php.OWN_WORK} <= stacks.names()
        assert "SECRET" not in text
