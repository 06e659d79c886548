"""What binutils say about a binary: a second opinion on the profiler's names."""

import functools
import re
import subprocess
from pathlib import Path


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


class Binary:
    def __init__(self, path):
        self.path = str(path)
        self.build_id = re.search(r"Build ID: (\w+)", output("readelf", "-n", self.path))[1]

    @property
    def debug_name(self):
        return f".build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug"

    @functools.cached_property
    def _symbols(self):
        listing = output("nm", "-SD", self.path) + output("nm", "-S", self.path)
        listing += output("nm", "-S", Path("/usr/lib/debug") / self.debug_name)
        rows = re.findall(r"^(\w{16}) (\w{16}) [TtWwi] ([^@\n]+)", listing, re.M)
        return [(int(start, 16), int(size, 16), name) for start, size, name in rows]

    @functools.cached_property
    def _functions(self):
        listing = output("readelf", "--debug-dump=frames,no-follow-links", self.path)
        rows = re.findall(r" FDE .*pc=(\w+)\.\.(\w+)", listing)
        return [range(int(start, 16), int(end, 16)) for start, end in rows]

    @functools.cached_property
    def _stubs(self):
        listing = output("objdump", "-d", "-j.plt", "-j.plt.got", "-j.plt.sec", self.path)
        rows = re.findall(r"^(\w{16}) <(.*)>:", listing, re.M)
        return sorted((int(start, 16), name) for start, name in rows)

    def symbols_at(self, address):
        return {name for start, size, name in self._symbols if 0 <= address - start < size}

    def function_start(self, address):
        return next((each.start for each in self._functions if address in each), None)

    def stub_at(self, address):
        return max((stub for stub in self._stubs if 0 <= address - stub[0] < 16), default=(0, ""))[
            1
        ]
