"""The figures of one suite. An episode whose verdict is `error` is counted as such, and left out of the rest."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from c3.evaluation.statistics import average, pass_at_k, proportion
from c3.evaluation.verifier_metrics import with_verifier_metrics
from c3.mas.tree import REFUSED, Node, Tree
from c3.verifiers.base import Verdict


def greedy_metrics(trees: Sequence[Tree]) -> dict[str, float]:
    """Accuracy, mean reward and the verifiers' own figures, from one episode a question."""
    verdicts = [verdict for tree in trees for verdict in _judged(tree)]
    if not verdicts:
        return {}
    metrics = proportion([verdict.status == "correct" for verdict in verdicts]).named("accuracy")
    metrics |= average([verdict.reward for verdict in verdicts if verdict.reward is not None]).named("reward_mean")
    return with_verifier_metrics(metrics | _by_reward(trees, "reward") | _by_source(trees), trees, "greedy")


def sampled_metrics(trees: Sequence[Tree], n: int) -> dict[str, float]:
    """pass@k, mean reward and the verifiers' own figures, from `n` episodes a question."""
    groups = [group for group in map(_judged, trees) if group]
    if not groups:
        return {}
    rewards = [fmean(verdict.reward for verdict in group if verdict.reward is not None) for group in groups]
    metrics = average(rewards).named("sampled_reward_mean")
    counts = [(len(group), sum(verdict.status == "correct" for verdict in group)) for group in groups]
    for k in sorted({n, *(k for k in (10, 100) if k < n), *(2**power for power in range(n.bit_length()))}):
        if chances := [pass_at_k(samples, correct, k) for samples, correct in counts if samples >= k]:
            # Weighted as n trials a question, which bounds the effective sample size.
            metrics |= proportion([chance * n for chance in chances], [n] * len(chances)).named(f"pass@{k}")
    return with_verifier_metrics(metrics | _by_reward(trees, "sampled_reward"), trees, "sampled")


def health_metrics(greedy: Sequence[Tree], sampled: Sequence[Tree]) -> dict[str, float]:
    """What a reader needs in order to trust the other figures."""
    trees = [*greedy, *sampled]
    nodes = [node for tree in trees for node in _written(tree)]
    failed = [verdict for tree in trees for verdict in tree.verdicts if verdict.status == "error"]
    counts = Counter(verdict.info.get(REFUSED, "errors") for verdict in failed)
    metrics: dict[str, float] = {"questions": len(greedy), "errors": 0, **counts}
    if nodes:
        metrics["response_length_mean"] = fmean(node.tokens for node in nodes)
        metrics["truncated_rate"] = fmean(node.truncated for node in nodes)
        metrics["thinking_cut_rate"] = fmean(node.thinking_cut for node in nodes)
    if any(node.depth for node in nodes):
        metrics["context_cut_rate"] = fmean(node.context_cut for node in nodes if node.depth)
    return metrics


def _by_reward(trees: Sequence[Tree], prefix: str) -> dict[str, float]:
    """Each of several rewards, before its weight. A question counts once."""
    means: defaultdict[str, list[float]] = defaultdict(list)
    for tree in trees:
        parts = [verdict.info.get("rewards", {}) for verdict in _judged(tree)]
        for label in dict.fromkeys(label for part in parts for label in part):
            means[label].append(fmean(part[label] for part in parts if label in part))
    return {k: v for label, own in means.items() for k, v in average(own).named(f"{prefix}/{label}").items()}


def _by_source(trees: Sequence[Tree]) -> dict[str, float]:
    verdicts: defaultdict[str, list[Verdict]] = defaultdict(list)
    for tree in trees:
        if (source := tree.question.data_source) and (judged := _judged(tree)):
            verdicts[source] += judged
    metrics: dict[str, float] = {}
    for source, own in sorted(verdicts.items()) if len(verdicts) > 1 else ():
        metrics |= proportion([verdict.status == "correct" for verdict in own]).named(f"source/{source}/accuracy")
        metrics |= average([verdict.reward or 0.0 for verdict in own]).named(f"source/{source}/reward_mean")
    return metrics


def _written(tree: Tree) -> list[Node]:
    """The messages of the episodes that no endpoint refused."""
    leaves = [leaf for leaf in tree.leaves if not (leaf.verdict and REFUSED in leaf.verdict.info)]
    return list({node.id: node for leaf in leaves for node in tree.path(leaf)}.values())


def _judged(tree: Tree) -> list[Verdict]:
    return [verdict for verdict in tree.verdicts if verdict.status != "error"]
