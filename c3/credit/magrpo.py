"""MAGRPO: independent episodes of one question are compared, and all roles share the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from c3.credit.shape import (
    Credits,
    Rewards,
    Shape,
    episodes,
    is_independent,
    mean,
    minus_baseline,
    per_node,
    spread,
    tied,
)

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


def token_normalized(
    credits: Sequence[Credits], tokens: Sequence[Sequence[int]], rewards: Sequence[Rewards]
) -> list[Credits]:
    """A step's credits, by tree and node, standardised over its tokens: a credit counts once for each of its own.

    If the rewards tie in every tree, only noise in the KL is left, and that is not scaled.
    """
    counted = [
        (credit, count)
        for own, counts in zip(credits, tokens, strict=True)
        for credit, count in zip(own, counts, strict=True)
        if credit is not None and count
    ]
    if not counted or all(tied([reward for reward in own if reward is not None]) for own in rewards):
        return list(credits)
    numbers, weights = zip(*counted, strict=True)
    centre, scale = mean(numbers, weights), spread(numbers, weights)
    return [[None if credit is None else (credit - centre) / scale for credit in own] for own in credits]
