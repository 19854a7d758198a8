"""Takes a group's rewards apart again, so that each can be normalised on its own (GDPO)."""

from __future__ import annotations

from collections.abc import Sequence

from c3.credit.group import decoupled_rewards
from c3.mas.judging import ENVIRONMENT_REWARD
from c3.mas.tree import Tree
from c3.training.length_shaping import Shaping
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.registry import reward_label
from openrlhf.trainer.ppo_trainer_plugins import Group


def normalise_each_reward(group: Group, shapings: Sequence[Shaping]) -> None:
    """Replace each episode's reward by the weighted sum of its normalised parts.

    What length shaping, group rewards and plugins added keeps its size: normalised, the slightest penalty would count
    as much as a wrong answer.
    """
    tree: Tree = group.source
    specs = tree.question.verifiers
    weights = [*(spec.weight for spec in specs), 1.0]
    scored = [
        (reward, [part * shaping.scale for part in _parts(specs, leaf.verdict)])
        for leaf, shaping in zip(tree.leaves, shapings, strict=True)
        if (reward := group.rows[leaf.id].rewards) is not None
    ]
    for (reward, parts), total in zip(scored, decoupled_rewards([own for _, own in scored], weights), strict=True):
        reward.add_(total - sum(weight * part for weight, part in zip(weights, parts, strict=True)))


def _parts(specs: Sequence[VerifierSpec], verdict: Verdict | None) -> list[float]:
    """Each verifier's reward before its weight, and then the environment's."""
    if verdict is None or verdict.reward is None:
        return [0.0] * (len(specs) + 1)  # A plugin has given this episode a reward.
    named: dict[str, float] = verdict.info.get("rewards", {})
    earned = named.get(ENVIRONMENT_REWARD, 0.0)
    if len(specs) == 1:  # A lone verifier's reward is not listed.
        return [(verdict.reward - earned) / (specs[0].weight or 1), earned]
    return [*(named.get(reward_label(spec), 0.0) for spec in specs), earned]
