"""MAPPO: each role's turn is one step, and a central critic values the state before it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Literal

from c3.credit.shape import Credits, Rewards, Shape, episodes, groups, is_independent, minus_baseline, per_node, spread

Scope = Literal["global", "group", "group_role", "episode", "episode_role"]


def mappo_credit(
    shapes: Sequence[Shape],
    rewards: Sequence[Rewards],
    values: Sequence[Sequence[float]],
    *,
    penalties: Sequence[Sequence[float]] | None = None,
    lengths: Sequence[Sequence[int]] | None = None,
    gamma: float = 1.0,
    lambd: float = 1.0,
    scope: Scope = "global",
    standardise: bool = True,
) -> tuple[list[Credits], list[Credits]]:
    """The credits and the critic's targets of a batch, each by tree and node.

    Advantages are standardised within `scope`, and then divided by `lengths`, the response tokens, if given.
    """
    credits: list[Credits] = [[None] * len(shape) for shape in shapes]
    targets: list[Credits] = [[None] * len(shape) for shape in shapes]
    steps: list[tuple[int, int, float]] = []
    keys: list[Hashable] = []
    for tree, (shape, tree_rewards, tree_values) in enumerate(zip(shapes, rewards, values, strict=True)):
        if not is_independent(shape):
            raise ValueError("MAPPO needs independent episodes: the fan-out B,1,...")
        value = per_node(shape, tree_values)
        penalty = per_node(shape, None if penalties is None else penalties[tree])
        for path, reward in episodes(shape, tree_rewards):
            advantage = next_value = 0.0
            for depth, node in reversed(list(enumerate(path))):
                step_reward = (reward if node == path[-1] else 0.0) - penalty[node]
                advantage = step_reward + gamma * next_value - value[node] + gamma * lambd * advantage
                next_value = value[node]
                targets[tree][node] = advantage + value[node]
                steps.append((tree, node, advantage))
                keys.append(_scope_key(scope, tree, path[0], depth))

    for group in groups(enumerate(keys)):
        advantages = [steps[member][2] for member in group]
        if standardise:
            scale = spread(advantages)
            advantages = [centred / scale for centred in minus_baseline(advantages, leave_one_out=False)]
        for member, advantage in zip(group, advantages, strict=True):
            tree, node, _ = steps[member]
            credits[tree][node] = advantage if lengths is None else advantage / max(lengths[tree][node], 1)
    return credits, targets


def _scope_key(scope: Scope, tree: int, episode: int, depth: int) -> Hashable:
    return {
        "global": (),
        "group": (tree,),
        "group_role": (tree, depth),
        "episode": (tree, episode),
        "episode_role": (tree, episode, depth),
    }[scope]
