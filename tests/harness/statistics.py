"""Comparing sampled figures with true ones, without flaking and without long runs."""

from collections import Counter


def check_pooled(measure, check, least=1, most=8):
    """Adds up rounds of `measure`, a dict of numbers, until `check` accepts the sums.

    More rounds shrink sampling noise but not a bias, so a real error still fails the last check.
    """
    sums = Counter()
    for rounds in range(1, most + 1):
        sums.update(measure())
        print(f"after {rounds} rounds: {dict(sums)}")
        if rounds >= least:
            try:
                check(sums)
                return
            except AssertionError:
                if rounds == most:
                    raise
