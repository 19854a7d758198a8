"""What a step's trees say about training, under the keys of `metrics.jsonl`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean, pstdev
from typing import get_args

from c3.credit.counterfactual import mean_rewards
from c3.credit.shape import comparison_keys, groups, tied
from c3.evaluation.rewarded import rewarded_metrics
from c3.evaluation.verifier_metrics import with_verifier_metrics
from c3.mas.tree import Node, Tree
from c3.verifiers.base import Status


def rollout_metrics(trees: Sequence[Tree], untrained: Collection[str] = ()) -> dict[str, float]:
    """Rewards are the verifier's own. A mean of nothing is absent, never 0. Call it once nodes have their credit."""
    seen: dict[str, list[float]] = defaultdict(list)
    for tree in trees:
        _observe_verdicts(tree, seen)
        for node in tree.nodes:
            _observe_message(node, seen, "")
        if len(tree.leaves) > 1:
            rewards = [reward for reward in tree.rewards if reward is not None]
            seen["groups_without_signal"].append(tied(rewards))
            seen["distinct_response_rate"].append(_distinct(tree.leaves))
        if len({node.role for node in tree.nodes}) > 1:
            _observe_roles(tree, seen, untrained)

    metrics = {key: fmean(numbers) for key, numbers in seen.items()}
    if "reward_mean" in seen:
        metrics["reward_std"] = pstdev(seen["reward_mean"])
    if log_probs := [node.log_probs for tree in trees for node in tree.nodes if node.log_probs]:
        # A sampled token's surprise is an unbiased estimate of the entropy that it was drawn from.
        metrics["entropy"] = -sum(map(sum, log_probs)) / sum(map(len, log_probs))
    metrics |= rewarded_metrics(trees)
    statuses = [verdict.status for tree in trees for verdict in tree.verdicts]
    metrics |= {f"verdicts/{status}": statuses.count(status) for status in get_args(Status)}
    return with_verifier_metrics(metrics, trees, "training")


def _observe_verdicts(tree: Tree, seen: dict[str, list[float]]) -> None:
    sources = {tree.question.source, tree.question.data_source or tree.question.source}
    for verdict in tree.verdicts:
        seen["verifier_error_rate"].append(verdict.reward is None)
        if verdict.reward is not None:
            seen["reward_mean"].append(verdict.reward)
            seen["accuracy"].append(verdict.status == "correct")
            for source in sources:
                seen[f"source/{source}/reward_mean"].append(verdict.reward)
                seen[f"source/{source}/accuracy"].append(verdict.status == "correct")
            for label, reward in verdict.info.get("rewards", {}).items():
                seen[f"reward/{label}"].append(reward)
            for name, number in verdict.info.get("extra_logs", {}).items():
                seen[f"extra_logs/{name}"].append(number)


def _observe_message(node: Node, seen: dict[str, list[float]], prefix: str) -> None:
    seen[f"{prefix}response_length_mean"].append(node.tokens)
    seen[f"{prefix}truncated_rate"].append(node.truncated)
    seen[f"{prefix}thinking_cut_rate"].append(node.thinking_cut)
    if node.depth:
        seen[f"{prefix}context_cut_rate"].append(node.context_cut)


def _observe_roles(tree: Tree, seen: dict[str, list[float]], untrained: Collection[str]) -> None:
    shape = tree.parents
    rewards, keys = mean_rewards(shape, tree.rewards), comparison_keys(shape)
    for group in groups((node.id, (keys[node.id], node.role)) for node in tree.nodes):
        nodes = [tree.nodes[member] for member in group]
        prefix = f"role/{nodes[0].role}/"
        if nodes[0].role not in untrained:
            seen[f"{prefix}groups_without_signal"].append(tied([r for i in group if (r := rewards[i]) is not None]))
        if len(nodes) > 1:
            seen[f"{prefix}distinct_response_rate"].append(_distinct(nodes))
        for node in nodes:
            _observe_message(node, seen, prefix)
            if node.credit is not None:
                seen[f"{prefix}credit_abs_mean"].append(abs(node.credit))
            if node.value is not None:
                seen[f"{prefix}value_mean"].append(node.value)


def _distinct(nodes: Sequence[Node]) -> float:
    return len({node.text for node in nodes}) / len(nodes)
