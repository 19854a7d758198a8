"""Tests whether two models differ, from their scores on the same questions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

from c3.evaluation.statistics import Estimate, student_p_value, student_quantile

_DIGITS = 9  # Sums of rewards differ in their last bits.


@dataclass(frozen=True)
class Paired:
    count: int
    before: float
    after: float
    better: int
    worse: int
    difference: Estimate
    p_value: float
    """Two-sided."""

    @property
    def reading(self) -> str:
        if self.p_value >= 0.05:
            return "within chance"
        return "higher" if self.difference.value > 0 else "lower"


def paired_test(pairs: Sequence[tuple[float, float]]) -> Paired:
    """Student's paired t-test. If all changes have one size, the exact sign test: McNemar's, for yes or no."""
    changes = [round(after - before, _DIGITS) for before, after in pairs]
    count, centre = len(changes), fmean(changes)
    better, worse = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    sizes = {abs(change) for change in changes if change}
    scores = {score for pair in pairs for score in pair}
    low: float | None = None
    high: float | None = None
    if len(sizes) > 1:
        error = stdev(changes) / math.sqrt(count)
        p_value, half = student_p_value(centre / error, count - 1), student_quantile(count - 1) * error
        low, high = centre - half, centre + half
    else:
        p_value = _sign_test(better, worse)
        if sizes or scores <= {0, 1}:
            low, high = (max(sizes, default=1) * end for end in _bonett_price(better, worse, count))
    if low is not None and high is not None and min(scores) >= 0 and max(scores) <= 1:
        low, high = max(low, -1.0), min(high, 1.0)
    before, after = (fmean(side) for side in zip(*pairs, strict=True))
    return Paired(count, before, after, better, worse, Estimate(centre, low, high), p_value)


def _sign_test(better: int, worse: int) -> float:
    total, ways, tail = better + worse, 1, 0
    for fewer in range(min(better, worse) + 1):
        tail += ways
        ways = ways * (total - fewer) // (fewer + 1)
    return min(1.0, 2 * tail / (1 << total))


def _bonett_price(better: int, worse: int, count: int) -> tuple[float, float]:
    """The interval of a difference of paired shares. One imagined change each way keeps it wide when few changed."""
    up, down = (better + 1) / (count + 2), (worse + 1) / (count + 2)
    half = NormalDist().inv_cdf(0.975) * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return max(up - down - half, -1.0), min(up - down + half, 1.0)
