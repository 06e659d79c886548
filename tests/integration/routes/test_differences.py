"""Margins, a posted base and the gate, against work of a fixed CPU time."""

import gzip

import pytest

from harness import Capture, each_of, parse_pprof
from harness.contract import FORM, complaint, listed_ids

kind = each_of("nginx", "event")


def record(server, requests, burn):
    with server.connect() as connection, Capture(server) as capture:
        for _ in range(requests):
            connection.work(burn=burn)
    return capture


def post(server, route, body):
    return server.request("POST", f"{server.mount}/{route}", FORM, body)


@pytest.fixture(scope="module")
def captures(kind, serve_shared):
    """The cheap one's file, and both captures of a server that never saw it."""
    elsewhere, server = serve_shared(kind), serve_shared(kind)
    saved = record(elsewhere, 400, 1).get(format="pprof").body
    return saved, record(server, 400, 1), record(server, 60, 20)


def test_a_posted_base_is_compared_like_a_kept_one(captures):
    _, cheap, dear = captures
    kept = dear.json(base=cheap.id)
    posted = post(dear.server, f"profiles/{dear.id}?format=json", cheap.get(format="pprof").body)
    burn = [each for each in posted.json()["functions"] if each["name"] == "workload_burn"]

    assert posted.json()["base_id"] is None
    assert posted.json()["base_total"] == pytest.approx(kept["base_total"], rel=1e-3)
    assert posted.json()["margin"] == pytest.approx(kept["margin"], rel=0.05)
    assert len(burn) == 1 and burn[0]["total"] > 0 and burn[0]["base_total"] > 0
    work = next(each for each in posted.json()["locations"] if each["location"] == "/work")
    assert work["per_request"] - work["base_per_request"] > work["per_request_margin"] > 0
    assert work["per_request_within_chance"] is False
    assert " +/- " in posted.headers["X-Profiler-Change"]


def test_the_gate_tells_its_three_answers_apart(captures):
    saved, cheap, dear = captures
    for capture, base, limit, status, verdict in (
        (dear, saved, "10%", 412, "fail"),
        (cheap, saved, "300%25", 200, "pass"),
        (cheap, cheap.get(format="pprof").body, "0%", 422, "record longer"),
    ):
        route = f"profiles/{capture.id}?max={limit}"
        response = post(capture.server, route, base)
        assert (response.status, response.headers["X-Profiler-Verdict"]) == (status, verdict)
        assert f"Verdict: {verdict}. CPU per request went from " in response.text
        response = post(capture.server, f"{route}&format=json", base)
        assert (response.status, response.json()["verdict"]["result"]) == (status, verdict)


def test_an_idle_server_does_not_pass(captures):
    saved, cheap, _ = captures
    response = post(cheap.server, "top?seconds=0.05&max=10%", saved)
    assert response.status == 422 and "under load" in response.text


def test_pprof_labels_a_stack_whose_change_is_within_chance(captures):
    _, cheap, dear = captures
    samples = parse_pprof(dear.get(format="pprof", base=cheap.id).body).samples
    assert any(each.labels.get("change") == "within-chance" for each in samples)
    assert not any("change" in each.labels for each in dear.pprof().samples)


def test_a_base_that_cannot_serve_is_refused_before_recording(captures):
    saved, cheap, dear = captures
    server, before = cheap.server, listed_ids(cheap.server)
    for query, body, words in (
        ("", saved[: len(saved) // 2], "--data-binary"),
        ("", gzip.compress(b"hello"), "--data-binary"),
        ("", dear.get(format="pprof", base=cheap.id).body, "is a difference"),
        ("event=heap", saved, "of cpu"),
        (f"base={cheap.id}", saved, "one base"),
        ("max=10%", None, "needs a base"),
        ("max=10", saved, "percentage"),
        ("max=10%&value=count", saved, "value=count"),
        ("max=10%&event=heap", saved, "CPU"),
    ):
        assert words in complaint(post(server, f"top?{query}", body), 400), query
    assert listed_ids(server) == before
