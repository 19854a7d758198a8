"""The score by which dynamic filtering keeps or drops a group."""

from __future__ import annotations

from collections.abc import Sequence

from c3.verifiers.base import FILTER_SCORE, Verdict, VerifierSpec
from c3.verifiers.registry import reward_label


def filter_score(specs: Sequence[VerifierSpec], verdict: Verdict) -> float | None:
    """Of several rewards, the one that decides accuracy. By their sum, answers that are all wrong would differ."""
    if len(specs) < 2 or verdict.reward is None:
        return verdict.score
    if "answers" in verdict.info or FILTER_SCORE in verdict.info:  # These are known only as sums.
        return float(verdict.status == "correct")
    named: dict[str, float] = verdict.info.get("rewards", {})
    decider = next((spec for spec in specs if spec.weight >= 0), specs[0])
    return named.get(reward_label(decider), 0.0) + named.get("environment", 0.0)
