"""C3: each message is credited against its siblings, which were sampled from the same frozen context."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from c3.credit.shape import (
    Credits,
    Rewards,
    Shape,
    comparison_keys,
    episodes,
    groups,
    mean,
    minus_baseline,
    per_node,
    reach,
    spread,
    tied,
)

Variant = Literal["reward_only", "value_assisted", "value_only"]
Baseline = Literal["loo", "full_mean"]


def mean_rewards(shape: Shape, rewards: Rewards) -> list[float | None]:
    """R: each node's mean leaf reward, or None if no leaf below it has one."""
    means = _mean_below(shape, rewards, lambda rest, reward: reward)
    return [means.get(node) for node in range(len(shape))]


def c3_credit(
    shape: Shape,
    rewards: Rewards,
    *,
    variant: Variant = "reward_only",
    baseline: Baseline = "loo",
    alpha: float = 1.0,
    values: Sequence[float] | None = None,
    penalties: Sequence[float] | None = None,
    standardise: bool = True,
    budget: int | None = None,
) -> Credits:
    """One credit a node. `values` are the critic's Q, and `penalties` each message's summed KL penalty.

    A tree of independent episodes is the no-replay ablation: its groups are roles, not siblings.
    A group whose rewards tie is centred but not scaled, or noise in Q or KL would grow to unit variance.

    Give `budget`, the fan-out's product, for multi-turn episodes, whose trees are uneven. A turn that was not
    branched then shares the credit of the last that was, and a credit counts once for each of the `budget` episodes
    that its node stands for. Unstandardised, their sum then estimates the gradient without bias.
    """
    if variant not in get_args(Variant) or baseline not in get_args(Baseline):
        raise ValueError(f"unknown variant {variant!r} or baseline {baseline!r}")
    if variant != "reward_only" and values is None:
        raise ValueError(f"{variant} needs the critic's values")
    q = per_node(shape, values)
    r = {node: reward for node, reward in enumerate(mean_rewards(shape, rewards)) if reward is not None}
    own = per_node(shape, penalties)
    to_go = _mean_below(shape, rewards, lambda rest, reward: sum(own[later] for later in rest))
    keys = comparison_keys(shape) if budget is None else shape

    def relative(numbers: Sequence[float]) -> list[float]:
        return minus_baseline(numbers, leave_one_out=baseline == "loo")

    credits: Credits = [None] * len(shape)
    for group in groups((node, keys[node]) for node in r):
        signal = [q[node] if variant == "value_only" else r[node] for node in group]
        advantages = [a - k for a, k in zip(relative(signal), relative([to_go[node] for node in group]), strict=True)]
        if variant == "value_assisted" and len(group) > 1:
            # R - (1 - alpha) b(R) - alpha b(Q) = R - b(R) + alpha b(R - Q)
            gaps = [r[node] - q[node] for node in group]
            advantages = [a + alpha * (gap - d) for a, gap, d in zip(advantages, gaps, relative(gaps), strict=True)]
        if standardise:
            scale = 1.0 if tied(signal) else spread(advantages)
            advantages = [a / scale for a in minus_baseline(advantages, leave_one_out=False)]
        for node, advantage in zip(group, advantages, strict=True):
            credits[node] = advantage
    return credits if budget is None else _along_turns(shape, credits, budget)


def _along_turns(shape: Shape, credits: Credits, budget: int) -> Credits:
    siblings, shared = Counter(shape), list(credits)
    for node, parent in enumerate(shape):
        if parent is not None and siblings[parent] == 1:
            shared[node] = shared[parent]
    return [credit and credit * share * budget for credit, share in zip(shared, reach(shape), strict=True)]


def _mean_below(shape: Shape, rewards: Rewards, figure: Callable[[list[int], float], float]) -> dict[int, float]:
    """Each node's mean over its episodes of `figure`, which takes the path from that node on, and the reward.

    An episode that ended before it could branch weighs as much as all the branches that it would have had.
    """
    shares = reach(shape)
    figures: dict[int, list[float]] = defaultdict(list)
    weights: dict[int, list[float]] = defaultdict(list)
    for path, reward in episodes(shape, rewards):
        for depth, node in enumerate(path):
            figures[node].append(figure(path[depth:], reward))
            weights[node].append(shares[path[-1]])
    return {node: mean(figures[node], weights[node]) for node in sorted(figures)}
