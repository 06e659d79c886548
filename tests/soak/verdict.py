"""Judges a server against its control, and prints the figures."""

import itertools
import math
from collections.abc import Iterator

from .footprint import ALLOCATED, EXACT, MEMORY, REGION, Footprint
from .ledger import Cause
from .trial import Trial

# What may still be added in each calm spell, for each process: allocators keep freed
# memory, and stacks are touched ever deeper.
SLACK = {MEMORY: 512, ALLOCATED: 64, "mappings": 8}
TCMALLOC_SLACK = {MEMORY: 1024}  # its thread caches go on filling, up to 32 MB
# A run with fewer is still warming up, and gets four times the slack: each arena of glibc keeps
# 3.3 MB from the first pprof that is rendered in it.
WARM_REQUESTS = 10_000
MASTER_SLACK_KB = 2048
REGION_AT_REST_KB = 512


def growth(readings: list[Footprint], name: str) -> int:
    """What all spells but one add at least, after the first. A leak adds in each, a cache once."""
    added = sorted(
        after[name] - before[name]
        for before, after in itertools.pairwise(readings[1:])
        if name in before and name in after
    )
    return added[1] if len(added) > 1 else 0


def judge_requests(trial: Trial, control: Trial) -> Iterator[str]:
    lost, usual = (each.ledger.lost(Cause.NONE) for each in (trial, control))
    if len(lost) > len(usual):
        yield f"{len(lost)} requests lost with no disruption, such as {lost[0].what}"

    # The servers themselves lose a few by chance, so allow four standard deviations.
    lost, usual = (each.ledger.lost(Cause.GRACEFUL) for each in (trial, control))
    share = 1.5  # operators make connections too
    if len(lost) - share * len(usual) > 4 * math.sqrt(len(usual)) + 3:
        yield f"{len(lost)} requests lost at graceful exits, such as {lost[0].what}"


def judge_footprint(trial: Trial, control: Trial) -> Iterator[str]:
    for name in EXACT:
        for who, readings in (("master", trial.master), ("workers", trial.workers)):
            if readings[-1][name] > readings[0][name]:
                yield f"{name} of the {who} grew: {[each[name] for each in readings]}"
    shares = trial.server.worker_count * (
        1 if trial.ledger.counts["requests"] > WARM_REQUESTS else 4
    )
    slacks = SLACK | (TCMALLOC_SLACK if trial.subject.allocator == "tcmalloc" else {})
    for name, slack in slacks.items():
        allowed = max(0, growth(control.workers, name)) + slack * shares
        if growth(trial.workers, name) > allowed:
            yield f"{name} of the workers grew: {[each[name] for each in trial.workers]}"

    own, usual = (each.master[1][MEMORY] - each.master[0][MEMORY] for each in (trial, control))
    if own > 2 * max(0, usual) + MASTER_SLACK_KB:
        yield f"the master grew by {own} kB, and the control's by {usual} kB"
    if not trial.subject.continuous and trial.workers[-1][REGION] > REGION_AT_REST_KB:
        yield f"with no capture left, {trial.workers[-1][REGION]} kB of the region are in use"


def judge(trial: Trial, control: Trial) -> list[str]:
    problems = [*trial.ledger.faults[:10], *(f"control: {each}" for each in control.ledger.faults)]
    problems += judge_requests(trial, control)
    if len(trial.master) == len(control.master) == 2:
        problems += judge_footprint(trial, control)
    return problems


def describe(trial: Trial) -> Iterator[str]:
    counts = trial.ledger.counts
    yield trial.ledger.name
    groups = {"profiles of ": "profiles", "answers from ": "routes", "status ": "statuses"}
    groups["incidents of "] = "incidents"
    plain = [name for name in sorted(counts) if counts[name] and not name.startswith(tuple(groups))]
    yield "  " + ", ".join(f"{counts[name]} {name}" for name in plain)
    for prefix, title in groups.items():
        if names := sorted(name for name in counts if name.startswith(prefix)):
            yield f"  {title}: " + ", ".join(f"{n[len(prefix):]} {counts[n]}" for n in names)
    yield "  lost: " + ", ".join(f"{len(trial.ledger.lost(each))} {each.value}" for each in Cause)
    for who, readings in (("master", trial.master), ("workers", trial.workers)):
        for name in dict.fromkeys(itertools.chain(*readings)):
            cells = "".join(f"{each.get(name, '-'):>8}" for each in readings)
            yield f"  {who + ' ' + name:<22}{cells}"
