"""The score by which dynamic filtering keeps or drops a group."""

from __future__ import annotations

from collections.abc import Sequence

from c3.mas.judging import ENVIRONMENT_REWARD
from c3.rewards.combine import deciding_index
from c3.verifiers.base import FILTER_SCORE, Verdict, VerifierSpec
from c3.verifiers.registry import reward_label


def filter_score(specs: Sequence[VerifierSpec], verdict: Verdict) -> float | None:
    """Of several rewards, the one that decides accuracy. By their sum, answers that are all wrong would differ."""
    if len(specs) < 2 or verdict.reward is None:
        return verdict.score
    if "answers" in verdict.info or FILTER_SCORE in verdict.info:  # These are known only as sums.
        return float(verdict.status == "correct")
    named: dict[str, float] = verdict.info.get("rewards", {})
    return named.get(reward_label(specs[deciding_index(specs)]), 0.0) + named.get(ENVIRONMENT_REWARD, 0.0)
