"""Checks that the core's folders depend on each other in one direction. scripts/lint runs it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder of core/ may include and call only itself, the folders before it and the public headers.
LAYERS = """
    base host unwind store capture context scripts sampling allocators engines stats worker
    profile symbols web render directory report diagnose incidents life http
""".split()

PUBLIC = ("core/profiler.h", "core/profiler_request.h")
ADAPTERS = ("ngx_module", "apache_module")

INCLUDE = re.compile(r'^#\s*include\s*["<](.+)[">]', re.M)
DEFINITION = re.compile(r"^(?!static|typedef|extern)\w[^(=;\n]*?\b(prof_\w+)\s*[(\[=;]", re.M)
NAME = re.compile(r"\b(?:prof|PROF)_\w+")
TEXT = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'""", re.S)


def folder(path: str) -> str:
    return path.split("/")[1]


def violations(files: dict[str, str]) -> Iterator[str]:
    """What breaks the rules in `files`, which maps each C file's path to its text."""
    code = {path: TEXT.sub(" ", text) for path, text in files.items()}
    rank = {
        path: LAYERS.index(folder(path))
        for path in files
        if path.startswith("core/") and folder(path) in LAYERS
    }
    homes = {
        name: path for path in rank if path[-1] == "c" for name in DEFINITION.findall(code[path])
    }
    public = {name for path in PUBLIC for name in NAME.findall(code[path])}

    for path in sorted(files):
        names = set(NAME.findall(code[path]))
        headers = sorted(rank.keys() & {f"core/{each}" for each in INCLUDE.findall(files[path])})
        if path in rank:
            later = {other for other in rank if rank[other] > rank[path]}
            yield from (f"{path} includes {each}" for each in headers if each in later)
            for name in sorted(names):
                if homes.get(name) in later:
                    yield f"{path} uses {name} of {homes[name]}"
        elif path in PUBLIC or path.startswith(ADAPTERS):
            yield from (f"{path} includes {each}" for each in headers)
            yield from (f"{path} uses {each}, which is private" for each in sorted(names - public))
        else:
            yield f"{path} is in no layer"


def prove_that_it_can_fail() -> None:
    files = {
        PUBLIC[0]: '#include "base/a.h"',
        PUBLIC[1]: "void prof_public(void);",
        "core/base/a.h": '#include "http/z.h"',
        "core/base/a.c": "/* prof_hidden */ void prof_low(void) { prof_public(); }",
        "core/http/z.h": '#include "base/a.h"',
        "core/http/z.c": "void prof_public(void) { prof_low(); }\nint prof_hidden;",
        "core/misc/m.c": "",
        "ngx_module/n.c": '#include "profiler.h"\n#include <base/a.h>\nprof_public(prof_hidden);',
    }
    assert list(violations(files)) == [
        "core/base/a.c uses prof_public of core/http/z.c",
        "core/base/a.h includes core/http/z.h",
        "core/misc/m.c is in no layer",
        "core/profiler.h includes core/base/a.h",
        "ngx_module/n.c includes core/base/a.h",
        "ngx_module/n.c uses prof_hidden, which is private",
    ]


def main() -> None:
    prove_that_it_can_fail()
    paths = [path for top in ("core", *ADAPTERS) for path in Path(top).rglob("*.[ch]")]
    if found := list(violations({str(path): path.read_text() for path in paths})):
        sys.exit("\n".join([*found, "The order of the layers is in scripts/lib/layers.py."]))


if __name__ == "__main__":
    main()
