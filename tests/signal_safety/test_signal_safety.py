"""Nothing that a signal handler can reach is unsafe there. Run it with `make signal-safety`."""

import functools
import os
import re
from pathlib import Path

import pytest

import call_graph
from call_graph import output_of

ROOT = Path(__file__).resolve().parents[2]
CORE = ROOT / "core"
OBJECTS = ROOT / os.environ.get("BUILD", "build") / "signal-safety"

# Besides the handlers: what prefork calls from its own, and what must never block or allocate.
PROMISED = re.compile(
    r"(life|context)/.*:prof_(worker_stop\w*|label_\w+|request_\w+|serving_(announce|note_time))$"
)

SAFE = {
    # In signal-safety(7).
    *"clock_gettime close fcntl getpgrp getpid memchr memcmp memcpy memmove memset open".split(),
    *"pthread_self read sigaction stpcpy stpncpy strchr strcmp strlen strncmp strnlen".split(),
    *"faccessat openat strcspn strrchr strspn strstr write".split(),
    # Bare system calls, in glibc and in musl.
    *"getpgid getrlimit getrusage ioctl mmap munmap nanosleep prctl syscall".split(),
    # These only compute; the second reads the locale.
    *"strsep strtoll".split(),
    # These read one variable.
    *"__errno_location getpagesize".split(),
    # The compiler's own, and glibc's lock-free lookup for unwinders.
    "__stack_chk_fail",
    "_dl_find_object",
}

ITS_ARGUMENT = ()  # whoever passes a function takes its address, and so counts as calling it

NEVER_TAKEN = {
    # A handler starts no snapshot of stats: see is_signal_safe there, and test_sessions.c.
    ("worker/sessions.c:take_snapshot", "stats/memory.c:prof_stats_snapshot"),
    # Only in nginx, which does not exit from a handler.
    ("life/worker.c:prof_worker_stop", "worker/sessions.c:prof_sessions_close"),
    ("life/worker.c:prof_worker_stop", "report/saver.c:prof_saver_finish"),
    # Once in a thread's life, from the server's own code. It registers a destructor.
    ("context/threads.c:prof_serving_announce", "context/threads.c:publish_own_state"),
}


def pointers(graph):
    """Each function that calls through a pointer, and where that can lead."""
    engines = engine_callbacks()
    followers = follower_callbacks(graph)
    return {
        "worker/sessions.c:start_session": engines,
        "worker/sessions.c:take_snapshot": engines,
        "worker/sessions.c:stop_session": engines,
        "worker/sessions.c:sync_session": engines,
        "worker/sessions.c:advance": engines,
        "context/pending.c:move": ["engines/heap/builtin/accounting.c:move_allocation"],
        "sampling/trace.c:prof_trace_record": ["engines/heap/builtin/accounting.c:follow"],
        "sampling/trace.c:walk_event_loop": [
            "ngx_http_profiler_stack.c:ngx_http_profiler_find_work"
        ],
        "context/tags.c:prof_tags_peek": [
            "ngx_http_profiler_tags.c:ngx_http_profiler_peek_tags",
            "profiler_tags.c:profiler_peek_tags",
        ],
        "unwind/unwind.c:begin": ITS_ARGUMENT,
        "unwind/unwind.c:step_with_hook": ITS_ARGUMENT,
        "unwind/unwind.c:finish": ITS_ARGUMENT,
        "unwind/unwind.c:find_stack": ITS_ARGUMENT,
        "scripts/walk.c:find_stack_top": runtime_callbacks(graph, "find_stack_top"),
        "scripts/walk.c:visit": runtime_callbacks(graph, "visit"),
        "scripts/walk.c:finish": runtime_callbacks(graph, "finish"),
        "unwind/objects.c:add": ["store/dictionary.c:prof_dictionary_add_object"],
        "unwind/objects.c:add_from_loader": ["_dl_find_object"],
        "unwind/objects.c:is_mapped": ["_dl_find_object"],
        "unwind/objects.c:prof_objects_may_hold": ["_dl_find_object"],
        "context/threads.c:join": followers,
        "context/threads.c:leave": followers,
        "context/threads.c:prof_threads_each": ITS_ARGUMENT,
        "stats/cgroup.c:find_line": ITS_ARGUMENT,
        "base/proc.c:prof_proc_each_thread": ITS_ARGUMENT,
        "store/table.c:prof_table_each": ITS_ARGUMENT,
    }


def runtime_callbacks(graph, member):
    """The functions that the runtimes' folders give as `member` of a prof_runtime."""
    given = {
        name
        for path in CORE.glob("scripts/*/*.c")
        for name in re.findall(rf"\.{member} = (\w+)", path.read_text())
    }
    return [each for each in graph if each.startswith("scripts/") and each.split(":")[1] in given]


def follower_callbacks(graph):
    names = {
        f"{folder}/{path.stem}.c:{symbol}"
        for folder in ("engines/perf", "engines/timer", "stats")
        for path in OBJECTS.glob(f"core/{folder}/*.o")
        for symbol in call_graph.stored_in(path, "follower")
    }
    assert "engines/perf/sampler.c:join" in names
    return names & graph.keys()


@functools.cache
def engine_callbacks():
    program = OBJECTS / "list_engines"
    lines = output_of("addr2line", "-f", "-e", program, *output_of(program).split()).splitlines()
    return [
        f"{Path(place.rpartition(':')[0]).resolve().relative_to(CORE)}:{function}"
        for function, place in zip(lines[::2], lines[1::2])
    ]


@pytest.fixture(scope="module")
def graph():
    sources = [path.relative_to(CORE) for path in CORE.rglob("*.c")]
    objects = {each: OBJECTS / "core" / each.with_suffix(".o") for each in sources}
    for each in (ROOT / "ngx_module").glob("*.c"):
        objects[each.name] = OBJECTS / "ngx_module" / f"{each.stem}.o"
    objects["profiler_tags.c"] = OBJECTS / "apache_module/profiler_tags.o"
    return call_graph.read(objects)


def roots(graph):
    handlers = call_graph.given_to(graph, "sampling/signals.c:prof_signal_install")
    return call_graph.handlers(graph) | handlers | set(filter(PROMISED.match, graph))


def faults_in_core(graph, safe):
    return call_graph.find_faults(graph, roots(graph), safe, pointers(graph), NEVER_TAKEN)


def test_handlers_reach_only_safe_functions(graph):
    atomics = {name for each in graph.values() for name in each.calls if "__aarch64_" in name}
    faults = faults_in_core(graph, SAFE | atomics)
    assert not faults, "\n".join("\n  -> ".join(path) for path in faults)


def test_the_search_starts_at_the_handler_and_at_what_is_promised(graph):
    assert {
        "on_overflow",
        "on_signal",
        "prof_request_enter",
        "prof_serving_announce",
        "prof_worker_stop",
    } <= {name.partition(":")[2] for name in roots(graph)}


def test_the_search_goes_through_the_engines_and_the_unwinder(graph):
    reached = {name for path in faults_in_core(graph, safe=set()) for name in path}
    assert {
        "ngx_http_profiler_stack.c:ngx_http_profiler_read_request",
        "sampling/signals.c:prof_signal_timer_start",
        "stats/switches.c:open_ring",
        "stats/throttling.c:read_limit",
        "store/dictionary.c:prof_dictionary_add_object",
        "unwind/stack.c:probe",
        "life/worker.c:prof_worker_stop",
    } <= reached


def test_the_exceptions_are_still_needed(graph):
    assert [name for name in pointers(graph) if not graph[name].calls_pointer] == []
    assert [pair for pair in NEVER_TAKEN if pair[1] not in graph[pair[0]].calls] == []


def test_each_kind_of_fault_is_found():
    graph = call_graph.read({"f": OBJECTS / "tests/signal_safety/faults.o"})
    faults = call_graph.find_faults(
        graph, call_graph.handlers(graph), SAFE, {"f:each": ITS_ARGUMENT, "f:use_thread_local": ()}
    )
    assert sorted(faults) == [
        ["f:handler", "f:call_hook", "(a pointer)"],
        ["f:handler", "f:outer", "f:inner", "malloc"],
        ["f:handler", "f:use_thread_local", "__tls_get_addr"],
        ["f:handler", "f:visitor", "fflush"],
    ]
