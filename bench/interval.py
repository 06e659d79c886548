"""An estimate with its 95% confidence interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

TRIMMED_SHARE = 0.2  # at each end, so that one disturbed pair cannot decide a row


def student(degrees: int) -> float:
    """The 97.5th percentile of Student's t. The series is within 1% from three degrees on."""
    series = 1.96 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3
    return {1: 12.706, 2: 4.303}.get(degrees, series)


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error
    degrees: int  # of freedom; 0 if there was only one value

    @property
    def margin(self) -> float:
        return student(self.degrees) * self.error if self.degrees > 0 else math.inf


def trimmed_mean(values: Sequence[float]) -> Estimate:
    """Tukey and McLaughlin's interval: its error comes from the winsorized values."""
    count, cut = len(values), int(TRIMMED_SHARE * len(values))
    end = count - cut
    kept = sorted(values)[cut:end]
    if len(kept) < 2:
        return Estimate(kept[0], 0, 0)
    squares = statistics.variance([kept[0]] * cut + kept + [kept[-1]] * cut) * (count - 1)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(statistics.mean(kept), error, len(kept) - 1)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates, with Welch's degrees of freedom."""
    value = statistics.mean(each.value for each in estimates)
    variance = sum(each.error**2 for each in estimates)
    if variance == 0 or any(each.degrees == 0 for each in estimates):
        return Estimate(value, 0, 0)
    degrees = variance**2 / sum(each.error**4 / each.degrees for each in estimates)
    return Estimate(value, math.sqrt(variance) / len(estimates), max(1, int(degrees)))
