"""Estimates with 95% confidence intervals. The question is the unit of sampling throughout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    def named(self, name: str) -> dict[str, float]:
        keys = (name, f"{name}_low", f"{name}_high")
        return {key: number for key, number in zip(keys, self, strict=True) if number is not None}


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one: unbiased for pass@k."""
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)


def proportion(hits: Sequence[float], trials: Sequence[int] | None = None) -> Estimate:
    """Hits over trials, from one pair a question, with Wilson's interval.

    Trials within a question are correlated, so the interval uses the effective sample size (Korn and Graubard).
    For one yes or no a question, that is the number of questions.
    """
    trials = trials or [1] * len(hits)
    total = sum(trials)
    share = math.fsum(hits) / total
    spread = math.fsum((hit - share * count) ** 2 for hit, count in zip(hits, trials, strict=True)) / total**2
    if not 0 <= share <= 1:  # A user's verifier may count more hits than trials.
        return Estimate(share)
    return _wilson(share, max(min(share * (1 - share) / spread, total), 1) if spread > 1e-18 else len(hits))


def average(numbers: Sequence[float], may_be_rate: bool = True) -> Estimate:
    """The mean of one number a question, or a seed. One number gives no interval.

    Numbers from 0 to 1 are taken for a rate, and get Wilson's interval at the sample size that their spread is worth.
    That is never less than their count, which is the worst case of yes or no. Others get Student's interval.
    """
    centre, count = fmean(numbers), len(numbers)
    if count < 2:
        return Estimate(centre)
    half = student_quantile(count - 1) * math.sqrt(variance(numbers) / count)
    if not may_be_rate or min(numbers) < 0 or max(numbers) > 1:
        return Estimate(centre, centre - half, centre + half)
    return _wilson(centre, max(centre * (1 - centre) * (_Z / half) ** 2, count) if half > 1e-9 else count)


@cache
def student_quantile(freedom: int) -> float:
    """The 97.5th percentile of Student's t, by bisection."""
    low, high = 0.0, 13.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if student_p_value(middle, freedom) > 0.05 else (low, middle)
    return high


def student_p_value(t: float, freedom: int) -> float:
    """Two-sided, by the finite series for whole degrees of freedom (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""
    angle, is_odd = math.atan(abs(t) / math.sqrt(freedom)), freedom % 2
    cosine = math.cos(angle)
    term, total = cosine if is_odd else 1.0, 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * total
    return max(0.0, 1 - (2 / math.pi * (angle + inside) if is_odd else inside))


def _wilson(share: float, size: float) -> Estimate:
    centre = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return Estimate(share, max(min(centre - half, share), 0.0), min(max(centre + half, share), 1.0))
