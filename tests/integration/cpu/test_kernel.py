"""What differs between kernels. scripts/kernels runs these on Debian's own."""

import pytest
from harness import Capture
from harness.features import can_run
from harness.latency import await_state
from harness.perf import HAS_PERF, PARANOIA
from harness.waits import waited

AS_OLD_KERNEL = ["setarch", "--uname-2.6"]


@pytest.mark.parametrize("host", ["nginx", "event"])
def test_cpu_samples_fail_no_poll(serve, host):
    server = serve(host, workers=1, threads=2)
    with Capture(server) as capture:
        assert server.get("/work?polls=300").text.split()[1] == "0"
    assert capture.stacks().under("workload_polls") > 0


def test_on_an_old_kernel_poll_is_replaced_and_waits_as_before(serve):
    if not can_run(*AS_OLD_KERNEL):
        pytest.skip("this machine forbids setarch")
    server = serve("event", workers=1, threads=4, wrapper=AS_OLD_KERNEL)
    with Capture(server) as capture:
        server.work(polls=100)
    assert any("ppoll" in name for name in capture.stacks().names())
    waited(server.get("/work?poll_pipe=20"))
    with server.connect() as slow:
        slow.socket.sendall(b"POST /work HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na")
        await_state(server, "reading the request body")
        assert slow.exchange(b"b").status == 200


@pytest.mark.skipif(PARANOIA < 3 or HAS_PERF, reason="this kernel lets workers open perf events")
@pytest.mark.parametrize("host", ["nginx", "event"])
def test_debians_refusal_of_perf_events_names_the_setting(serve, host):
    server = serve(host, workers=1, threads=2)
    cause = f"kernel.perf_event_paranoid is {PARANOIA}"
    refusal = server.profiler("top", expect=501, event="page-faults").text
    assert cause in refusal and "sysctl kernel.perf_event_paranoid=2" in refusal

    events = {each["event"]: each for each in server.profiler("status").json()["events"]}
    assert events["cpu"]["available"] and not events["page-faults"]["available"]
    sched = server.profiler("sched", seconds=0.1).json()
    assert sched["total"]["preemptions"] is None and sched["total"]["runqueue_wait_ns"] is not None
    assert any("histogram" in note and cause in note for note in sched["notes"])
    counts = server.profiler("counters", seconds=0.1).json()["total"]
    assert counts["details"]["page-faults"]["source"] == "getrusage"
    assert counts["counters"]["cycles"] is None and cause in counts["details"]["cycles"]["reason"]
