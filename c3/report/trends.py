"""Troubles that show only as a change from the start of a run. Each check gives its evidence, or nothing."""

from __future__ import annotations

from statistics import fmean

from c3.report.metrics import Metrics, window

FEWEST_STEPS = 10
ENTROPY_KEYS = ("entropy", "entropy_loss")
GAP_KEYS = ("engine_gap", "vllm_kl")
"""Runs of earlier releases have at most the second of each."""
ENTROPY_LEFT = 0.25
GAP_FACTOR, SMALLEST_GAP_RISE = 2, 0.02
LENGTH_LEFT, FEWEST_TOKENS_LOST = 0.5, 10
SMALLEST_SIMILARITY_RISE = 0.3


def ends(metrics: Metrics, *keys: str) -> tuple[float, float] | None:
    """At the start and lately, of the first key that has enough steps to show a trend."""
    for values in map(metrics.values, keys):
        if len(values) >= FEWEST_STEPS:
            size = max(3, window(values))
            return fmean(values[:size]), fmean(values[-size:])
    return None


def entropy_collapse(metrics: Metrics) -> str | None:
    start, now = ends(metrics, *ENTROPY_KEYS) or (0, 0)
    return f"Entropy per token fell from {start:.3g} to {now:.3g} nats." if now < ENTROPY_LEFT * start else None


def growing_gap(metrics: Metrics) -> str | None:
    start, now = map(abs, ends(metrics, *GAP_KEYS) or (0, 0))
    if now > max(GAP_FACTOR * start, start + SMALLEST_GAP_RISE):
        return f"Their log-probabilities differed by {start:.2g} per token at the start, and lately by {now:.2g}."
    return None


def shorter_answers(metrics: Metrics) -> str | None:
    start, now = ends(metrics, "rewarded_length_mean") or (0, 0)
    if now < min(LENGTH_LEFT * start, start - FEWEST_TOKENS_LOST):
        return f"They went from {start:,.0f} tokens at the start to {now:,.0f} lately."
    return None


def more_alike_answers(metrics: Metrics) -> str | None:
    start, now = ends(metrics, "rewarded_similarity") or (0, 0)
    if now > start + SMALLEST_SIMILARITY_RISE:
        return f"Those to different prompts share {now:.0%} of their word pairs; at the start, {start:.0%}."
    return None
