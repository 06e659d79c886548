"""scripts/demo, as the README runs it."""

import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from harness import processes

ROOT = Path(__file__).resolve().parents[3]


def read_until(stream, text):
    output = ""
    while text not in output:
        line = stream.readline()
        assert line, output
        output += line
    return output


def test_the_demo_diagnoses_both_servers_and_cleans_up_on_ctrl_c():
    command = ["setpriv", "--pdeathsig=TERM", *processes.INTERRUPTIBLE]
    command += [ROOT / "scripts/demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = read_until(demo.stdout, "go tool pprof")
            children = processes.children(demo.pid)
            workers = [pid for child in children for pid in processes.children(child)]
        finally:
            demo.send_signal(signal.SIGINT)

    assert demo.returncode == 130
    assert len(workers) == 4 and not any(map(processes.is_alive, children + workers))
    assert not Path(re.search(r"/tmp/profiler-demo\.\w+", output)[0]).exists()
    assert re.search(r"\d\. Queueing for limit_req zone=feed in /feed/ \(nginx.conf:\d+\)", output)
    assert "Diagnosis of Apache" in output
    tables = "".join(path.read_text() for path in ROOT.glob("demo-output/*.top.txt"))
    assert "/catalog/" in tables and "/app/search/" in tables  # the text lists only the largest
    assert "= /login" in (ROOT / "demo-output/nginx.html").read_text()
    assert "cheapest_offer (lua/prices.lua:5)" in (ROOT / "demo-output/nginx.svg").read_text()
    for server in ("nginx", "httpd"):
        assert "deflate" in (ROOT / f"demo-output/{server}.html").read_text()
        graph = ElementTree.parse(ROOT / f"demo-output/{server}.svg").getroot()
        assert "deflate" in "".join(graph.itertext())
