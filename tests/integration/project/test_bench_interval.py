"""The benchmark's confidence intervals hold the true value as often as they claim."""

import random
import runpy
from pathlib import Path

import pytest

interval = runpy.run_path(str(Path(__file__).parents[3] / "bench/interval.py"))


@pytest.mark.parametrize("pairs, loads", [(3, 1), (12, 1), (8, 6)])
def test_95_of_100_intervals_hold_the_truth(pairs, loads):
    noise = random.Random(1)

    def holds():
        columns = [[noise.gauss(0.3, 1 + load) for _ in range(pairs)] for load in range(loads)]
        estimate = interval["mean_of"]([interval["trimmed_mean"](each) for each in columns])
        return abs(estimate.value - 0.3) <= estimate.margin

    assert 925 <= sum(holds() for _ in range(1000)) <= 975
