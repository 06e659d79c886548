"""Comparing sampled figures with true ones, on an amount of data that is fixed in advance."""

from collections import Counter


def check_pooled(measure, check, rounds):
    """Adds up `rounds` results of `measure`, a dict of numbers, and calls `check` once on the sums.

    Choose `rounds` so that each tolerance is four standard deviations beyond any known bias: the
    deviation of one round, measured on a busy machine, divided by the root of `rounds`.
    """
    sums = Counter()
    for _ in range(rounds):
        measured = measure()
        print(measured)
        sums.update(measured)
    check(sums)
