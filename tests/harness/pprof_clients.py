"""The real clients: go tool pprof, jeprof and google-pprof."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass

PERL_CLIENTS = ("jeprof", "google-pprof")
CLIENTS = ("go", *PERL_CLIENTS)

# Options that make each client print plain numbers for every function.
COMMANDS = {
    "go": "go tool pprof -top -nodefraction=0 -edgefraction=0",
    "jeprof": "jeprof --text --show_bytes",
    "google-pprof": "google-pprof --text --show_bytes",
}
ROW = re.compile(r"(?m)^ *([\d.]+)[a-zA-Z]* +\S+% +\S+% +([\d.]+)[a-zA-Z]* +\S+% +(.+?) *$")


def run(*command):
    """Runs a client with a home of its own, where it keeps what it fetches."""
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            command,
            env={"PATH": os.environ["PATH"], "HOME": home, "no_proxy": "*"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )


@dataclass
class Table:
    flat: dict[str, float]
    cumulative: dict[str, float]
    output: str

    @property
    def total(self):
        return sum(self.flat.values())


def top(client, *arguments, unit="B"):
    """A client's table of functions. Go's is in `unit`; the others count periods or bytes."""
    options = [f"-unit={unit}"] if client == "go" else []
    result = run(*COMMANDS[client].split(), *options, *map(str, arguments))
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    rows = ROW.findall(result.stdout)
    return Table(
        {name: float(flat) for flat, _, name in rows},
        {name: float(cumulative) for _, cumulative, name in rows},
        output,
    )
