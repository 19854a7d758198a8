"""OpenRLHF's group baselines for one agent, and two other ways to normalise, with `error` verdicts left out."""

from __future__ import annotations

import math
from collections.abc import Sequence

from c3.credit.shape import Credits, Rewards, minus_baseline, tied

GROUP_ESTIMATORS = ("rloo", "group_norm", "dr_grpo", "reinforce_baseline")


def group_credit(rewards: Rewards, estimator: str) -> Credits:
    """One credit a response to one question. Ties give exactly 0, and so does a lone response.

    This is OpenRLHF's step before per-token KL, and before `reinforce_baseline` whitens the batch.
    """
    if estimator not in GROUP_ESTIMATORS:
        raise ValueError(f"{estimator!r} is not one of {GROUP_ESTIMATORS}")
    scored = [reward for reward in rewards if reward is not None]
    if tied(scored):
        return [None if reward is None else 0.0 for reward in rewards]
    advantages = minus_baseline(scored, leave_one_out=estimator == "rloo")
    if estimator == "group_norm":
        deviation = _deviation(advantages)
        advantages = [advantage / deviation for advantage in advantages]
    remaining = iter(advantages)
    return [None if reward is None else next(remaining) for reward in rewards]


def batch_scaled_credit(groups: Sequence[Rewards]) -> list[Credits]:
    """Each reward minus its group's mean, over the deviation of all groups' rewards, as in Lite PPO and ScaleRL."""
    scored = [reward for rewards in groups for reward in rewards if reward is not None]
    deviation = 1.0 if tied(scored) else _deviation(minus_baseline(scored, leave_one_out=False))
    return [[credit and credit / deviation for credit in group_credit(rewards, "dr_grpo")] for rewards in groups]


def decoupled_rewards(parts: Sequence[Sequence[float]], weights: Sequence[float]) -> list[float]:
    """GDPO: for each response to one question, the weighted sum of its rewards, each normalised in the group."""
    normalised = [group_credit(column, "group_norm") for column in zip(*parts, strict=True)]
    return [
        math.fsum(weight * (part or 0.0) for weight, part in zip(weights, own, strict=True))
        for own in zip(*normalised, strict=True)
    ]


def _deviation(centred: Sequence[float]) -> float:
    return math.sqrt(math.fsum(number**2 for number in centred) / (len(centred) - 1)) + 1e-9
