"""Who calls whom, read from x86-64 or arm64 objects built with -O0 -ffunction-sections.

A function of ours is named "file.c:function", and any other by its symbol.
"""

import re
import subprocess
from collections import deque
from dataclasses import dataclass, field

START = re.compile(r"[0-9a-f]+ <(.+)>:$")
RELOCATION = re.compile(r"\s+[0-9a-f]+: R_(\w+)\s+(?:\.text\.)?([\w.$]+)")
INSTRUCTION = re.compile(r"\s+[0-9a-f]+:\t(.*)")
CALL = re.compile(r"(data16 |rex\.W )*(callq?|jmpq?|bl?)\s")
INDIRECT = re.compile(r"(notrack )?(callq?|jmpq?)\s+\*|bl?r\s")


@dataclass
class Function:
    calls: set = field(default_factory=set)
    mentions: set = field(default_factory=set)  # our functions whose address it takes
    calls_pointer: bool = False


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def disassemble(path):
    """The object's functions, which refer to bare symbols."""
    functions = {}
    for line in output_of("objdump", "-dr", "--no-show-raw-insn", path).splitlines():
        if match := START.match(line):
            function = functions[match[1]] = Function()
        elif match := INSTRUCTION.match(line):
            instruction = match[1]
            function.calls_pointer |= bool(INDIRECT.match(instruction))
        elif match := RELOCATION.match(line):
            if re.search("TLS(GD|LD|DESC)", match[1]):
                function.calls.add("__tls_get_addr")
            else:
                (function.calls if CALL.match(instruction) else function.mentions).add(match[2])
    return functions


def read(objects):
    """The graph of `objects`, which maps each source file's name to its object."""
    files = {source: disassemble(path) for source, path in objects.items()}
    exported = {
        symbol: f"{source}:{symbol}"
        for source, path in objects.items()
        for symbol in output_of("nm", "--extern-only", "--defined-only", "-j", path).split()
        if symbol in files[source]
    }
    graph = {}
    for source, functions in files.items():
        names = exported | {symbol: f"{source}:{symbol}" for symbol in functions}
        for symbol, function in functions.items():
            graph[names[symbol]] = Function(
                {names.get(callee, callee) for callee in function.calls},
                {names[other] for other in function.mentions if other in names},
                function.calls_pointer,
            )
    return graph


def stored_in(path, variable):
    """The symbols that an object's static variables of this name point to."""
    found = set()
    places = rf"^(\w+) l +O (\S+)\t(\w+) +{variable}(?:\.\d+)?$"
    for start, section, size in re.findall(places, output_of("objdump", "-t", path), re.M):
        relocations = output_of("objdump", "-r", "-j", section, path)
        for offset, symbol in re.findall(r"^(\w+) R_\w+ +(?:\.text\.)?(\w+)", relocations, re.M):
            if 0 <= int(offset, 16) - int(start, 16) < int(size, 16):
                found.add(symbol)
    return found


def given_to(graph, *callees):
    """The functions whose address is taken by one that calls any of `callees`."""
    callers = [each for each in graph.values() if each.calls.intersection(callees)]
    return {name for each in callers for name in each.mentions}


def handlers(graph):
    """What is given to sigaction, directly or through other functions of the file that calls it."""
    installers = {"sigaction", "signal"}
    files = {name.partition(":")[0] for name in graph if graph[name].calls & installers}
    nearby = {name: each for name, each in graph.items() if name.partition(":")[0] in files}
    while found := {name for name in nearby if nearby[name].calls & installers} - installers:
        installers |= found
    return given_to(nearby, *installers)


def find_faults(graph, roots, safe, pointers, never_taken=()):
    """A shortest path to each unsafe call, and to each call through a pointer not in `pointers`.

    To take a function's address counts as calling it, which covers visitors.
    """
    paths = {root: [root] for root in sorted(roots)}
    waiting = deque(paths)
    faults = []
    while waiting:
        name = waiting.popleft()
        function = graph[name]
        if function.calls_pointer and name not in pointers:
            faults.append([*paths[name], "(a pointer)"])
        for callee in sorted(function.calls | function.mentions | set(pointers.get(name, ()))):
            if (name, callee) in never_taken or callee in paths or callee in safe:
                continue
            if callee in graph:
                paths[callee] = [*paths[name], callee]
                waiting.append(callee)
            else:
                faults.append([*paths[name], callee])
    return faults
