"""MAGRPO: independent episodes of one question are compared, and all roles share the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from c3.credit.shape import Credits, Rewards, Shape, episodes, is_independent, minus_baseline, per_node, spread, tied

Baseline = Literal["group_mean", "rloo"]
Unit = Literal["joint_action", "per_role"]


def magrpo_credit(
    shape: Shape,
    rewards: Rewards,
    *,
    baseline: Baseline = "group_mean",
    unit: Unit = "joint_action",
    penalties: Sequence[float] | None = None,
    standardise: bool = True,
) -> Credits:
    """One credit a node. A return is the reward minus the episode's KL penalties, or with `per_role` the role's own.

    As in C3, returns whose rewards tie are not scaled.
    """
    if baseline not in get_args(Baseline) or unit not in get_args(Unit):
        raise ValueError(f"unknown baseline {baseline!r} or unit {unit!r}")
    if not is_independent(shape):
        raise ValueError("MAGRPO needs independent episodes: the fan-out B,1,...")
    penalty = per_node(shape, penalties)
    played = episodes(shape, rewards)
    scaled = standardise and not tied([reward for _, reward in played])
    credits: Credits = [None] * len(shape)
    for depth in range(max((len(path) for path, _ in played), default=0)):
        # An episode that has ended stays in the baseline, or a turn's credit would depend on who got that far.
        returns = [
            reward - sum(penalty[node] for node in (path[depth : depth + 1] if unit == "per_role" else path))
            for path, reward in played
        ]
        scale = spread(returns) if scaled else 1.0
        for (path, _), advantage in zip(played, minus_baseline(returns, leave_one_out=baseline == "rloo"), strict=True):
            if depth < len(path):
                credits[path[depth]] = advantage / scale
    return credits
